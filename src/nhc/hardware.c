/* SPDX-License-Identifier: Apache-2.0 */
/* Translates NHC's checks of CPUs, memory, load and ports. An empty argument skips its test. */
#include <inttypes.h>
#include <math.h>

#include "nhc/line.h"

void nhc_cpus(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    static const enum setting_id ids[] = {SETTING_EXPECT_SOCKETS, SETTING_EXPECT_CORES,
                                          SETTING_EXPECT_THREADS};
    for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
        if (!*nhc_word(line, i + 1))
            continue;
        uint64_t count = nhc_number_read(line, line->words[i + 1]);
        nhc_set(line, ids[i], "%" PRIu64 "..%" PRIu64, count, count);
    }
}

/* In NHC, a tolerance in percent is a share of the node's actual memory, not of the limits. */
void nhc_memory(struct nhc_line *line, const struct nhc_check *check)
{
    struct nhc_amount min = nhc_amount_read(line, line->words[1], NHC_KIB, false);
    struct nhc_amount max = nhc_amount_read(line, line->words[2], NHC_KIB, false), tolerance = {0};
    if (*nhc_word(line, 3))
        tolerance = nhc_amount_read(line, line->words[3], NHC_KIB, true);

    bool has_max = !tolerance.is_percent || tolerance.value < 100;
    if (tolerance.is_percent) {
        min.value = ceil(min.value * 100 / (100 + tolerance.value));
        max.value = has_max ? floor(max.value * 100 / (100 - tolerance.value)) : 0;
    } else {
        min.value = fmax(min.value - tolerance.value, 0);
        max.value += tolerance.value;
    }
    nhc_set(line, check->setting, "%s..%s", nhc_bound(min, NHC_KIB).text,
            has_max ? nhc_bound(max, NHC_KIB).text : "");
}

void nhc_free_memory(struct nhc_line *line, const struct nhc_check *check)
{
    struct nhc_amount min = nhc_amount_read(line, line->words[1], NHC_KIB, false);
    nhc_set(line, check->setting, "%s..", nhc_bound(min, NHC_KIB).text);
}

/* NHC fails at the limit itself, and the load has two decimals, so a limit of 8 becomes 7.99. */
void nhc_load(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    static const enum setting_id ids[] = {SETTING_EXPECT_LOAD1, SETTING_EXPECT_LOAD5,
                                          SETTING_EXPECT_LOAD15};
    for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
        if (!*nhc_word(line, i + 1))
            continue;
        uint64_t limit = nhc_number_read(line, line->words[i + 1]);
        if (!limit)
            nhc_refuse(line, "a limit of 0 can never pass");
        nhc_set(line, ids[i], "..%" PRIu64 ".99", limit - 1);
    }
}

static struct nhc_entry add_port(struct nhc_line *line, const char *name)
{
    if (*name == '!' || *name == '/' || *name == '-')
        nhc_refuse(line, "\"%.60s\" is not the name of a port", name);
    struct nhc_entry port = nhc_entry_add(line, SETTING_PORTS, name);
    nhc_entry_set(port, "window", "0s");
    nhc_entry_set(port, "status", "unhealthy");
    return port;
}

void nhc_infiniband(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    const char *rate = nhc_word(line, 1), *name = nhc_word(line, 2);
    if (*name && !strchr(name, ':'))
        nhc_refuse(line, "%.60s names no port, so NHC always failed. Write DEVICE:PORT", name);
    struct nhc_entry port = add_port(line, *name ? name : "*:*");
    if (*rate)
        nhc_entry_set(port, "gbps", rate);
}

void nhc_interface(struct nhc_line *line, const struct nhc_check *check)
{
    nhc_entry_set(add_port(line, nhc_match(line, line->words[1])), "state", check->key);
}

/* For a check that fails where our rule gives only degraded: makes the rule unhealthy. */
void nhc_enforce_rule(struct nhc_line *line, const struct nhc_check *check)
{
    nhc_entry_set(nhc_entry_add(line, SETTING_RULES, check->key), "status", "unhealthy");
}
