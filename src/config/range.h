/* SPDX-License-Identifier: Apache-2.0 */
/* range: parses and tests the limits on an amount, such as "250G" (or more), "..95%" or "2..4". */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

struct bound {
    double amount;
    bool is_set, is_percent;
};

struct range {
    struct bound least, most;
};

/* K, M, G, T and P are powers of 1024, and may be followed by "B" or "iB". */
bool range_parse(const char *text, struct range *out);

/* A percentage is of `whole`. */
bool range_has(struct range range, double amount, double whole);

/* Formats a size, such as "1.5G". */
struct time_text size_format(double bytes);
