/* SPDX-License-Identifier: Apache-2.0 */
#include "config/range.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"

static const char prefixes[] = "KMGTP";

static bool parse_bound(struct span text, struct bound *out)
{
    static const char *const endings[] = {"", "B", "iB", NULL};
    char typed[48], *unit = NULL;
    text_copy(typed, sizeof typed, span_trim(text));
    *out = (struct bound){strtod(typed, &unit), *typed};
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix)
        out->amount = ldexp(out->amount, 10 * (int)(prefix - prefixes + 1));
    out->is_percent = strcmp(unit, "%") == 0;
    if (!*typed || !is_digit(*typed) || !isfinite(out->amount))
        return !*typed;
    return out->is_percent ? out->amount <= 100 : text_index(endings, unit + !!prefix) >= 0;
}

bool range_parse(const char *text, struct range *out)
{
    struct span all = span_of(text);
    const char *dots = span_find(all, "..");
    struct span least = {all.at, dots ? dots : all.end},
                most = {dots ? dots + 2 : all.end, all.end};
    if (!parse_bound(least, &out->least) || !parse_bound(most, &out->most))
        return false;
    if (!out->most.is_set || out->least.is_percent != out->most.is_percent)
        return out->least.is_set || out->most.is_set;
    return out->least.amount <= out->most.amount;
}

static double amount_of(struct bound bound, double whole)
{
    return bound.is_percent ? bound.amount * whole / 100 : bound.amount;
}

bool range_has(struct range range, double amount, double whole)
{
    return amount >= amount_of(range.least, whole) &&
           (!range.most.is_set || amount <= amount_of(range.most, whole));
}

struct time_text size_format(double bytes)
{
    struct time_text size;
    int power = 0;
    for (; bytes >= 1024 && prefixes[power]; power++)
        bytes /= 1024;
    text_format(size.text, sizeof size.text, "%.4g%.*s", bytes, !!power,
                &prefixes[power - !!power]);
    return size;
}
