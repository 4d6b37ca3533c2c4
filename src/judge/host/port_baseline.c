/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/host/port_baseline.h"

#include "base/text.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/trend.h"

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

struct baseline_name port_baseline_name(const struct host_item *port)
{
    return name_as(kind_of(port), port);
}

bool port_baseline_is_missing(const struct judge_step *step, const struct baseline *baseline,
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
    if (!port_baseline_is_missing(step, baseline, &was))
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

void port_baseline_follow_renames(const struct judge_step *step)
{
    bool is_done = false;
    for (enum port_match way = 0; !is_done && way < PORT_MATCH_COUNT; way++) {
        is_done = true;
        for (size_t i = 0; i < step->state->baseline_count; i++)
            is_done &= follow(step, &step->state->baselines[i], way);
    }
}
