/* SPDX-License-Identifier: Apache-2.0 */
/* csv_cell: what the writers and readers of CSV must agree on. */
#pragma once

#include "base/span.h"

/* Whether text needs a leading apostrophe, so that a spreadsheet does not run it as a formula. A
 * formula that already has one gets another, so that a reader can always remove exactly one. */
static inline bool csv_cell_needs_guard(struct span text)
{
    while (span_take(&text, "'"))
        continue;
    span_skip_blanks(&text);
    return !span_empty(text) && *text.at && strchr("=+-@", *text.at);
}
