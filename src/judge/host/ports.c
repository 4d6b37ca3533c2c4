/* SPDX-License-Identifier: Apache-2.0 */
/* Finds ports that are down, slow, flapping or have errors. A port that has never been up is
 * assumed to have no cable. A baseline identifies its port by the PCI address and port number,
 * because udev or a new kernel can rename it. */
#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "config/expected.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/reading.h"

/* The ways to match a port to a baseline, most reliable first. The later ones are needed if the
 * address was never recorded, or has changed, for example after a firmware update. */
enum port_match {
    SAME_ADDRESS,
    SAME_NAME_AND_RATE,
    SAME_RATE,
    SAME_NAME,
    NEWLY_UP,
    PORT_MATCH_COUNT,
};

struct baseline_port {
    const char *kind;               /* rdma, ethernet or transient */
    char place[BASELINE_NAME_SIZE]; /* its address; empty if only the name is known */
    char name[BASELINE_NAME_SIZE];  /* its most recent name */
};

static const char *kind_of(const struct host_item *port)
{
    return host_item_is(port, VALUE_TRANSIENT) ? "transient" : port->type;
}

/* Returns "rdma @0000:14:00.0:1 mlx5_0:1", or "rdma mlx5_0:1" for a port with no address. */
static struct baseline_name name_as(const char *kind, const struct host_item *port)
{
    return baseline_name(
        kind, port->place[0] ? evidence_text("@%s %s", port->place, port->name).text : port->name);
}

static struct baseline_name port_baseline_name(const struct host_item *port)
{
    return name_as(kind_of(port), port);
}

/* Whether the baseline belongs to a port that is not in the observation. If so, fills *out. */
static bool is_missing(const struct judge_step *step, const struct baseline *baseline,
                       struct baseline_port *out)
{
    static const char *const kinds[] = {"rdma", "ethernet", "transient"};
    const char *kind = NULL;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        kind = baseline_of(baseline, kinds[i]) ? kinds[i] : kind;
    if (!kind)
        return false;
    FOR_EACH_ITEM (port, step)
        if (strcmp(name_as(kind, port).text, baseline->name) == 0)
            return false;

    struct span rest = span_of(baseline_of(baseline, kind));
    *out = (struct baseline_port){kind};
    if (span_take(&rest, "@"))
        text_copy(out->place, sizeof out->place, span_take_field(&rest, ' '));
    text_copy(out->name, sizeof out->name, rest);
    return true;
}

static bool matches(const struct judge_step *step, const struct baseline *baseline,
                    const struct baseline_port *was, const struct host_item *port,
                    enum port_match way)
{
    bool is_up = host_item_is(port, VALUE_UP), has_name = strcmp(was->name, port->name) == 0;
    bool has_rate = is_up && host_item_number(port, VALUE_MBPS) == baseline->value;
    switch (way) {
    case SAME_ADDRESS:
        return was->place[0] && strcmp(was->place, port->place) == 0;
    case SAME_NAME_AND_RATE:
        return has_name && has_rate;
    case SAME_RATE:
        return has_rate;
    case SAME_NAME:
        /* A port that is down may be an uncabled port that took over the name. Accept it only if
         * the baseline has no address, and the right port has had time to come up. */
        return has_name && (is_up || (!was->place[0] && !lifecycle_is_booting(step->state)));
    default:
        return is_up;
    }
}

/* Counters are tracked by port name, and the name may have moved to another port. */
static void restart_counters(const struct judge_step *step, const char *port)
{
    struct fault_key flapping = candidate_make(step, RULE_PORT_FLAPPING, port, NULL).key;
    struct fault_key errors = candidate_make(step, RULE_PORT_ERRORS, port, NULL).key;
    trends_restart(step, &flapping);
    trends_restart(step, &errors);
}

static void move_baseline(const struct judge_step *step, struct baseline *baseline,
                          const char *old_name, const struct host_item *port)
{
    memcpy(baseline->name, port_baseline_name(port).text, sizeof baseline->name);
    if (strcmp(old_name, port->name) == 0)
        return;
    restart_counters(step, old_name);
    restart_counters(step, port->name);
    /* If the port was already found down, do not wait for the window again under its new name. */
    if (step_finds_active(step, candidate_make(step, RULE_PORT_DOWN, old_name, NULL).key))
        baseline->boot = BOOT_EARLIER;
}

/* Returns false if the baseline's port is still missing. */
static bool follow(const struct judge_step *step, struct baseline *baseline, enum port_match way)
{
    struct baseline_port was;
    if (!is_missing(step, baseline, &was))
        return true;
    FOR_EACH_ITEM (port, step) {
        if (strcmp(kind_of(port), was.kind) != 0 || !matches(step, baseline, &was, port, way) ||
            baseline_find(step, port_baseline_name(port)))
            continue;
        move_baseline(step, baseline, was.name, port);
        if (way == NEWLY_UP)
            baseline->value = 0; /* it may be different hardware, with a different rate */
        return true;
    }
    return false;
}

/* Moves the baseline of each missing port to the same port under its new name or address, if there
 * is such a port. */
static void follow_renames(const struct judge_step *step)
{
    bool is_done = false;
    for (enum port_match way = 0; !is_done && way < PORT_MATCH_COUNT; way++) {
        is_done = true;
        for (size_t i = 0; i < step->state->baseline_count; i++)
            is_done &= follow(step, &step->state->baselines[i], way);
    }
}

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
        reading_undo_pass(step, candidate_port(step, RULE_PORT_DOWN, port).key);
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
        else if (is_missing(step, baseline, &port))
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
            step_set_blind(step, SOURCE_NETWORK,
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
    follow_renames(step);
    FOR_EACH_ITEM (port, step)
        judge_port(step, port);
    if (!items->error[0])
        judge_baselines(step);
    for (size_t i = 0; !items->error[0] && i < json_array_size(expected); i++)
        judge_expected(step, json_array_get(expected, i));
    return items->count;
}
