/* SPDX-License-Identifier: Apache-2.0 */
/* Ports that are down, slow, flapping or noisy. One that has never been up is not cabled. */
#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "config/expected.h"
#include "judge/host/host_items.h"
#include "judge/host/port_baseline.h"
#include "judge/reading.h"

static bool is_a(const struct part *port, const char *type)
{
    return strcmp(port->type, type) == 0;
}

static double gbps_of(const struct part *port)
{
    return (double)part_number(port, VALUE_MBPS) / 1000;
}

/* A bond goes on without one of its ports. */
static struct charge charge_port(const struct fold *fold, enum rule_id rule,
                                 const struct part *port)
{
    struct charge charge = charge_make(fold, rule, port->name, NULL);
    if (part_is(port, VALUE_BONDED) || (rule == RULE_PORT_SLOW && !is_a(port, "rdma")))
        charge.verdict.status = STATUS_DEGRADED;
    return charge;
}

static struct sentence describe_down(const struct part *port)
{
    return say("%s is not up: its state is %s%s", port->name, port->detail,
               part_is(port, VALUE_DISABLED) ? ", and it is disabled" : "");
}

/* Some drivers, such as EFA's, keep no count. Then there are only the falls that we have seen. */
static void judge_flapping(const struct fold *fold, const struct part *port)
{
    struct norm_name name = norm_name("falls", port->name);
    const struct norm *norm = norm_find(fold, name);
    uint64_t changes = norm ? norm->value : 0; /* odd while it is down */
    changes += changes % 2 == part_is(port, VALUE_UP);
    norm_set(fold, name, changes);

    struct charge charge = charge_port(fold, RULE_PORT_FLAPPING, port);
    charge_growth(charge, "losses of its link", part_get(port, VALUE_DOWNS));
    charge_growth(charge, "falls seen", (struct reading){true, (changes + 1) / 2});
}

/* An entry that names just this port, or counts it, says all that is expected of its state and
 * rate; but not one that asks only for it to exist. */
static bool is_stated(const struct fold *fold, const char *port)
{
    const json_t *entries = expected_get(fold->policy->expected, SETTING_PORTS);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (tree_says(entry, "state", "any"))
            continue;
        if (tree_says(entry, "name", port) ||
            (tree_at(entry, "count") && match_text(tree_text(entry, "name"), port)))
            return true;
    }
    return false;
}

static void judge_port(const struct fold *fold, const struct part *port)
{
    struct norm_name name = port_norm_name(port);
    if (!part_get(port, VALUE_UP).known)
        reading_withhold(fold, charge_port(fold, RULE_PORT_DOWN, port).key);
    if (!part_get(port, VALUE_UP).known || is_a(port, "virtual"))
        return;
    if (part_is(port, VALUE_TRANSIENT) && part_is(port, VALUE_DISABLED))
        norm_forget(fold, name);

    if (part_is(port, VALUE_UP)) {
        double best = (double)norm_raise(fold, name, part_number(port, VALUE_MBPS)) / 1000;
        if (!is_stated(fold, port->name) && gbps_of(port) > 0 && gbps_of(port) < best)
            charge_press(
                charge_port(fold, RULE_PORT_SLOW, port),
                say("%s runs at %g Gb/s; it has run at %g", port->name, gbps_of(port), best));
    } else if (!norm_find(fold, name)) {
        return;
    } else if (!is_stated(fold, port->name)) {
        charge_absence(charge_port(fold, RULE_PORT_DOWN, port), NULL, name, describe_down(port));
    }
    judge_flapping(fold, port);
    charge_growth(charge_port(fold, RULE_PORT_ERRORS, port), "link errors",
                  part_get(port, VALUE_ERRORS));
}

/* An RDMA port goes with its driver's failure. An interface that was up when it went may have been
 * given to a pod, and the bus shows whether its adapter is missing. */
static void judge_vanished(const struct fold *fold, struct norm_name name,
                           const struct remembered_port *port)
{
    const struct part *namesake = parts_find(fold->observation->parts, PART_PORT, port->name);
    struct charge charge = charge_make(fold, RULE_PORT_DOWN, port->name, NULL);
    bool is_down = namesake && !port->place[0];
    bool is_missed = is_down || strcmp(port->kind, "rdma") == 0 ||
                     (strcmp(port->kind, "ethernet") == 0 && fold_finds_active(fold, charge.key));
    if (!is_missed || is_stated(fold, port->name))
        norm_forget(fold, name);
    else if (is_down)
        charge_absence(charge_port(fold, RULE_PORT_DOWN, namesake), NULL, name,
                       describe_down(namesake));
    else
        charge_absence(charge, NULL, name,
                       say("%s was up%s%s, and is no longer there", port->name,
                           port->place[0] ? " at " : "", port->place));
}

static void judge_remembered(const struct fold *fold)
{
    for (size_t i = fold->state->norm_count; i-- > 0;) {
        const struct norm *norm = &fold->state->norms[i];
        const char *fallen = norm_of(norm, "falls");
        struct remembered_port port;
        struct norm_name name;
        memcpy(name.text, norm->name, sizeof name.text);
        if (fallen && !parts_find(fold->observation->parts, PART_PORT, fallen))
            norm_forget(fold, name);
        else if (port_norm_is_missing(fold, norm, &port))
            judge_vanished(fold, name, &port);
    }
}

/* `port` may be NULL. */
static struct charge charge_stated(const struct fold *fold, enum rule_id rule, const json_t *entry,
                                   const struct part *port)
{
    struct charge charge = charge_make(fold, rule, tree_text(entry, "name"), entry);
    if (port && part_is(port, VALUE_BONDED) && !tree_at(entry, "status"))
        charge.verdict.status = STATUS_DEGRADED;
    return charge;
}

/* The first, unless its bond makes up for it and another has none. */
static const struct part *worse_of(const struct part *first, const struct part *next)
{
    return !first || (part_is(first, VALUE_BONDED) && !part_is(next, VALUE_BONDED)) ? next : first;
}

static void judge_stated(const struct fold *fold, const json_t *entry)
{
    const char *pattern = tree_text(entry, "name");
    size_t wanted =
        tree_at(entry, "count") ? (size_t)json_integer_value(tree_at(entry, "count")) : 1;
    double gbps = strtod(tree_text(entry, "gbps"), NULL);
    const struct part *down = NULL, *slow = NULL;
    bool may_be_down = tree_says(entry, "state", "any");
    size_t up = 0, fast = 0;

    FOR_EACH_PART (port, fold) {
        if (!match_text(pattern, port->name))
            continue;
        if (may_be_down && !part_is(port, VALUE_UP)) {
            up++;
            fast++;
            continue;
        }
        if (!part_get(port, VALUE_UP).known ||
            (part_is(port, VALUE_UP) && gbps > 0 && !part_get(port, VALUE_MBPS).known))
            fold_go_blind(fold, SOURCE_NETWORK,
                          say("%s does not give its state or its rate", port->name));
        bool is_up = part_is(port, VALUE_UP) || !part_get(port, VALUE_UP).known;
        bool is_slow = is_up && gbps_of(port) > 0 && gbps_of(port) < gbps;
        down = is_up ? down : worse_of(down, port);
        slow = is_slow ? worse_of(slow, port) : slow;
        up += is_up;
        fast += is_up && !is_slow;
    }

    struct norm_name name = norm_name("stated", pattern);
    if (up >= wanted)
        norm_set(fold, name, 1);
    else
        charge_absence(charge_stated(fold, RULE_PORT_DOWN, entry, down), entry, name,
                       down ? describe_down(down)
                            : say("%zu of %zu ports named %s are there", up, wanted, pattern));
    if (up >= wanted && fast < wanted && slow)
        charge_press(
            charge_stated(fold, RULE_PORT_SLOW, entry, slow),
            say("%s runs at %g Gb/s; it should run at %g", slow->name, gbps_of(slow), gbps));
}

size_t judge_ports(const struct fold *fold)
{
    const struct parts *parts = fold->observation->parts;
    const json_t *stated = expected_get(fold->policy->expected, SETTING_PORTS);
    port_norms_follow_changes(fold);
    FOR_EACH_PART (port, fold)
        judge_port(fold, port);
    if (!parts->trouble[0])
        judge_remembered(fold);
    for (size_t i = 0; !parts->trouble[0] && i < json_array_size(stated); i++)
        judge_stated(fold, json_array_get(stated, i));
    return parts->count;
}
