/* SPDX-License-Identifier: Apache-2.0 */
#include "model/report.h"

#include <stdlib.h>

void node_report_clear(struct node_report *node)
{
    for (size_t i = 0; i < node->finding_count; i++) {
        free(node->findings[i].id);
        free(node->findings[i].summary);
    }
    free(node->findings);
    node->findings = NULL;
    node->finding_count = 0;
}
