/* SPDX-License-Identifier: Apache-2.0 */
#include "model/report.h"

#include <stdlib.h>

void finding_clear(struct finding *finding)
{
    free(finding->id);
    free(finding->summary);
    free(finding->clears);
}

void node_report_clear(struct node_report *node)
{
    for (size_t i = 0; i < node->finding_count; i++)
        finding_clear(&node->findings[i]);
    free(node->findings);
    node->findings = NULL;
    node->finding_count = 0;
}
