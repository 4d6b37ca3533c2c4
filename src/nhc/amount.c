/* SPDX-License-Identifier: Apache-2.0 */
/* Parses NHC's sizes and counts, and writes them as ranges. */
#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "config/range.h"
#include "nhc/line.h"

static const char prefixes[] = "KMGTPE";

/* A size with no suffix is in KiB. The suffixes of a count are powers of 1000. */
struct nhc_amount nhc_amount_read(struct nhc_line *line, const char *word, enum nhc_unit unit,
                                  bool may_be_percent)
{
    struct span rest = span_of(word);
    uint64_t number = 0;
    bool has_number = span_take_number(&rest, &number);
    struct nhc_amount amount = {(double)number, may_be_percent && span_equals(rest, "%")};
    const char *prefix = *rest.at ? strchr(prefixes, toupper((unsigned char)*rest.at)) : NULL;
    if (prefix) {
        double power = (double)(prefix - prefixes);
        amount.value *= unit == NHC_KIB ? pow(1024, power) : pow(1000, power + 1);
        rest.at++;
    }
    bool is_all_read = !*rest.at || (unit == NHC_KIB && strcasecmp(rest.at, "b") == 0);
    if (!has_number || !(is_all_read || amount.is_percent) || amount.value > 0x1p53)
        nhc_refuse(line, "\"%.60s\" is not a %s that NHC reads", word,
                   unit == NHC_KIB ? "size" : "count");
    return amount;
}

uint64_t nhc_number_read(struct nhc_line *line, const char *word)
{
    uint64_t number = 0;
    if (!span_to_number(span_of(word), &number))
        nhc_refuse(line, "\"%.60s\" is not a whole number", word);
    return number;
}

struct nhc_bound nhc_bound(struct nhc_amount amount, enum nhc_unit unit)
{
    struct nhc_bound bound;
    bool is_size = unit == NHC_KIB && !amount.is_percent && amount.value > 0;
    size_t power = 0;
    for (; is_size && prefixes[power] != 'P' && fmod(amount.value, 1024) == 0; power++)
        amount.value /= 1024;
    text_format(bound.text, sizeof bound.text, "%.0f%.*s%s", amount.value, is_size,
                &prefixes[power], amount.is_percent ? "%" : "");
    return bound;
}

/* Returns the index (0 or 1) of the stricter bound, or -1 if only one is a percentage. */
static int stricter(struct bound first, struct bound second, double sign)
{
    if (!first.is_set || !second.is_set)
        return second.is_set;
    return first.is_percent == second.is_percent ? sign * (second.amount - first.amount) > 0 : -1;
}

json_t *nhc_ranges_intersect(const char *first, const char *second)
{
    const char *texts[] = {first, second};
    struct range ranges[2];
    if (!range_parse(first, &ranges[0]) || !range_parse(second, &ranges[1]))
        return NULL;
    int min = stricter(ranges[0].least, ranges[1].least, 1);
    int max = stricter(ranges[0].most, ranges[1].most, -1);
    if (min < 0 || max < 0)
        return NULL;

    /* Every range that the import writes contains "..". */
    AUTO_FREE char *both = xasprintf("%.*s%s", (int)(strstr(texts[min], "..") - texts[min]),
                                     texts[min], strstr(texts[max], ".."));
    return range_parse(both, &ranges[0]) ? json_string(both) : NULL;
}
