/* SPDX-License-Identifier: Apache-2.0 */
/* Finds ports that are down, slow, flapping or have errors. A port that has never been up is
 * assumed to have no cable. */
#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "config/expected.h"
#include "judge/host/host_items.h"
#include "judge/host/port_baseline.h"
#include "judge/reading.h"

static bool is_a(const struct host_item *port, const char *type)
{
    return strcmp(port->type, type) == 0;
}

static double gbps_of(const struct host_item *port)
{
    return (double)host_item_number(port, VALUE_MBPS) / 1000;
}

/* A bond keeps working without one of its ports, so a bonded port is only `degraded`. */
static struct candidate candidate_port(const struct judge_step *step, enum rule_id rule,
                                       const struct host_item *port)
{
    struct candidate candidate = candidate_make(step, rule, port->name, NULL);
    if (host_item_is(port, VALUE_BONDED) || (rule == RULE_PORT_SLOW && !is_a(port, "rdma")))
        candidate.verdict.status = STATUS_DEGRADED;
    return candidate;
}

static struct evidence describe_down(const struct host_item *port)
{
    return evidence_text("%s is not up: its state is %s%s", port->name, port->detail,
                         host_item_is(port, VALUE_DISABLED) ? ", and it is disabled" : "");
}

/* Some drivers, such as EFA's, do not count link losses. So also count those seen in our
 * readings. */
static void judge_flapping(const struct judge_step *step, const struct host_item *port)
{
    struct baseline_name name = baseline_name("falls", port->name);
    const struct baseline *baseline = baseline_find(step, name);
    uint64_t changes = baseline ? baseline->value : 0; /* odd while it is down */
    changes += changes % 2 == host_item_is(port, VALUE_UP);
    baseline_set(step, name, changes);

    struct candidate candidate = candidate_port(step, RULE_PORT_FLAPPING, port);
    candidate_growth(candidate, "losses of its link", host_item_get(port, VALUE_DOWNS));
    candidate_growth(candidate, "falls seen", (struct reading){true, (changes + 1) / 2});
}

/* Whether the settings replace the port's baseline. They do if an entry has its exact name, or
 * matches it and has a count. An entry with `state: any` only requires the port to exist. */
static bool is_configured(const struct judge_step *step, const char *port)
{
    const json_t *entries = expected_get(step->policy->expected, SETTING_PORTS);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (json_path_equals(entry, "state", "any"))
            continue;
        if (json_path_equals(entry, "name", port) ||
            (json_path_at(entry, "count") && match_text(json_path_text(entry, "name"), port)))
            return true;
    }
    return false;
}

static void judge_port(const struct judge_step *step, const struct host_item *port)
{
    struct baseline_name name = port_baseline_name(port);
    if (!host_item_get(port, VALUE_UP).known)
        reading_withhold(step, candidate_port(step, RULE_PORT_DOWN, port).key);
    if (!host_item_get(port, VALUE_UP).known || is_a(port, "virtual"))
        return;
    if (host_item_is(port, VALUE_TRANSIENT) && host_item_is(port, VALUE_DISABLED))
        baseline_forget(step, name);

    if (host_item_is(port, VALUE_UP)) {
        double best = (double)baseline_raise(step, name, host_item_number(port, VALUE_MBPS)) / 1000;
        if (!is_configured(step, port->name) && gbps_of(port) > 0 && gbps_of(port) < best)
            candidate_raise(candidate_port(step, RULE_PORT_SLOW, port),
                            evidence_text("%s runs at %g Gb/s; it has run at %g", port->name,
                                          gbps_of(port), best));
    } else if (!baseline_find(step, name)) {
        return;
    } else if (!is_configured(step, port->name)) {
        candidate_lost(candidate_port(step, RULE_PORT_DOWN, port), NULL, name, describe_down(port));
    }
    judge_flapping(step, port);
    candidate_growth(candidate_port(step, RULE_PORT_ERRORS, port), "link errors",
                     host_item_get(port, VALUE_ERRORS));
}

/* An RDMA port disappears when its driver fails. An interface that disappeared while it was up may
 * have been moved into a pod, so it is no fault here. The PCIe rules find a missing adapter. */
static void judge_missing(const struct judge_step *step, struct baseline_name name,
                          const struct baseline_port *port)
{
    const struct host_item *same_name =
        host_items_find(step->observation->items, ITEM_PORT, port->name);
    struct candidate candidate = candidate_make(step, RULE_PORT_DOWN, port->name, NULL);
    bool is_down = same_name && !port->place[0];
    bool is_missed =
        is_down || strcmp(port->kind, "rdma") == 0 ||
        (strcmp(port->kind, "ethernet") == 0 && step_finds_active(step, candidate.key));
    if (!is_missed || is_configured(step, port->name))
        baseline_forget(step, name);
    else if (is_down)
        candidate_lost(candidate_port(step, RULE_PORT_DOWN, same_name), NULL, name,
                       describe_down(same_name));
    else
        candidate_lost(candidate, NULL, name,
                       evidence_text("%s was up%s%s, and is no longer there", port->name,
                                     port->place[0] ? " at " : "", port->place));
}

static void judge_baselines(const struct judge_step *step)
{
    for (size_t i = step->state->baseline_count; i-- > 0;) {
        const struct baseline *baseline = &step->state->baselines[i];
        const char *counted_port = baseline_of(baseline, "falls");
        struct baseline_port port;
        struct baseline_name name;
        memcpy(name.text, baseline->name, sizeof name.text);
        if (counted_port && !host_items_find(step->observation->items, ITEM_PORT, counted_port))
            baseline_forget(step, name);
        else if (port_baseline_is_missing(step, baseline, &port))
            judge_missing(step, name, &port);
    }
}

/* `port` may be NULL. */
static struct candidate candidate_entry(const struct judge_step *step, enum rule_id rule,
                                        const json_t *entry, const struct host_item *port)
{
    struct candidate candidate = candidate_make(step, rule, json_path_text(entry, "name"), entry);
    if (port && host_item_is(port, VALUE_BONDED) && !json_path_at(entry, "status"))
        candidate.verdict.status = STATUS_DEGRADED;
    return candidate;
}

/* Returns `first`, unless it is NULL, or it is in a bond and `next` is not. */
static const struct host_item *worse_of(const struct host_item *first, const struct host_item *next)
{
    return !first || (host_item_is(first, VALUE_BONDED) && !host_item_is(next, VALUE_BONDED))
               ? next
               : first;
}

static void judge_expected(const struct judge_step *step, const json_t *entry)
{
    const char *pattern = json_path_text(entry, "name");
    size_t wanted = json_path_at(entry, "count") ? (size_t)json_path_integer(entry, "count") : 1;
    double gbps = strtod(json_path_text(entry, "gbps"), NULL);
    const struct host_item *down = NULL, *slow = NULL;
    bool may_be_down = json_path_equals(entry, "state", "any");
    size_t up = 0, fast = 0;

    FOR_EACH_ITEM (port, step) {
        if (!match_text(pattern, port->name))
            continue;
        if (may_be_down && !host_item_is(port, VALUE_UP)) {
            up++;
            fast++;
            continue;
        }
        if (!host_item_get(port, VALUE_UP).known ||
            (host_item_is(port, VALUE_UP) && gbps > 0 && !host_item_get(port, VALUE_MBPS).known))
            step_go_blind(step, SOURCE_NETWORK,
                          evidence_text("%s does not report its state or its rate", port->name));
        bool is_up = host_item_is(port, VALUE_UP) || !host_item_get(port, VALUE_UP).known;
        bool is_slow = is_up && gbps_of(port) > 0 && gbps_of(port) < gbps;
        down = is_up ? down : worse_of(down, port);
        slow = is_slow ? worse_of(slow, port) : slow;
        up += is_up;
        fast += is_up && !is_slow;
    }

    struct baseline_name name = baseline_name("stated", pattern);
    if (up >= wanted)
        baseline_set(step, name, 1);
    else
        candidate_lost(
            candidate_entry(step, RULE_PORT_DOWN, entry, down), entry, name,
            down ? describe_down(down)
                 : evidence_text("%zu of %zu ports named %s are there", up, wanted, pattern));
    if (up >= wanted && fast < wanted && slow)
        candidate_raise(candidate_entry(step, RULE_PORT_SLOW, entry, slow),
                        evidence_text("%s runs at %g Gb/s; it should run at %g", slow->name,
                                      gbps_of(slow), gbps));
}

size_t judge_ports(const struct judge_step *step)
{
    const struct host_items *items = step->observation->items;
    const json_t *expected = expected_get(step->policy->expected, SETTING_PORTS);
    port_baseline_follow_renames(step);
    FOR_EACH_ITEM (port, step)
        judge_port(step, port);
    if (!items->trouble[0])
        judge_baselines(step);
    for (size_t i = 0; !items->trouble[0] && i < json_array_size(expected); i++)
        judge_expected(step, json_array_get(expected, i));
    return items->count;
}
