/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/host/port_baseline.h"

#include "base/text.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/trend.h"

/* The ways to tell that a port is the one remembered, the surest first. All but the first are for
 * an address that has changed, as after a firmware update, or that was never recorded. */
enum likeness {
    SAME_PLACE,
    SAME_NAME_AND_RATE,
    SAME_RATE,
    SAME_NAME,
    NEWLY_UP,
    LIKENESS_COUNT,
};

static const char *kind_of(const struct part *port)
{
    return part_is(port, VALUE_TRANSIENT) ? "transient" : port->type;
}

/* As "rdma @0000:14:00.0:1 mlx5_0:1", or "rdma mlx5_0:1" for a port with no address. */
static struct norm_name name_as(const char *kind, const struct part *port)
{
    return norm_name(kind,
                     port->place[0] ? say("@%s %s", port->place, port->name).text : port->name);
}

struct norm_name port_norm_name(const struct part *port)
{
    return name_as(kind_of(port), port);
}

bool port_norm_is_missing(const struct fold *fold, const struct norm *norm,
                          struct remembered_port *out)
{
    static const char *const kinds[] = {"rdma", "ethernet", "transient"};
    const char *kind = NULL;
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        kind = norm_of(norm, kinds[i]) ? kinds[i] : kind;
    if (!kind)
        return false;
    FOR_EACH_PART (port, fold)
        if (strcmp(name_as(kind, port).text, norm->name) == 0)
            return false;

    struct span rest = span_of(norm_of(norm, kind));
    *out = (struct remembered_port){kind};
    if (span_take(&rest, "@"))
        text_copy(out->place, sizeof out->place, span_take_field(&rest, ' '));
    text_copy(out->name, sizeof out->name, rest);
    return true;
}

static bool is_like(const struct fold *fold, const struct norm *norm,
                    const struct remembered_port *was, const struct part *port, enum likeness way)
{
    bool is_up = part_is(port, VALUE_UP), has_name = strcmp(was->name, port->name) == 0;
    bool has_rate = is_up && part_number(port, VALUE_MBPS) == norm->value;
    switch (way) {
    case SAME_PLACE:
        return was->place[0] && strcmp(was->place, port->place) == 0;
    case SAME_NAME_AND_RATE:
        return has_name && has_rate;
    case SAME_RATE:
        return has_rate;
    case SAME_NAME:
        /* A port that is down may be an uncabled one that has taken the name. So it will do only
         * if no address says otherwise, and the right port has had time to come up. */
        return has_name && (is_up || (!was->place[0] && !lifecycle_is_booting(fold->state)));
    default:
        return is_up;
    }
}

/* Counters are followed by name, and the name may now be another port's. */
static void restart_counters(const struct fold *fold, const char *port)
{
    struct fault_key flapping = charge_make(fold, RULE_PORT_FLAPPING, port, NULL).key;
    struct fault_key errors = charge_make(fold, RULE_PORT_ERRORS, port, NULL).key;
    trends_restart(fold, &flapping);
    trends_restart(fold, &errors);
}

static void move_norm(const struct fold *fold, struct norm *norm, const char *old_name,
                      const struct part *port)
{
    memcpy(norm->name, port_norm_name(port).text, sizeof norm->name);
    if (strcmp(old_name, port->name) == 0)
        return;
    restart_counters(fold, old_name);
    restart_counters(fold, port->name);
    /* A port that has been found down gets no second window under its new name. */
    if (fold_finds_active(fold, charge_make(fold, RULE_PORT_DOWN, old_name, NULL).key))
        norm->boot = BOOT_EARLIER;
}

/* Returns false if the norm is still of a missing port. */
static bool follow(const struct fold *fold, struct norm *norm, enum likeness way)
{
    struct remembered_port was;
    if (!port_norm_is_missing(fold, norm, &was))
        return true;
    FOR_EACH_PART (port, fold) {
        if (strcmp(kind_of(port), was.kind) != 0 || !is_like(fold, norm, &was, port, way) ||
            norm_find(fold, port_norm_name(port)))
            continue;
        move_norm(fold, norm, was.name, port);
        if (way == NEWLY_UP)
            norm->value = 0; /* it may be other hardware, which has a rate of its own */
        return true;
    }
    return false;
}

void port_norms_follow_changes(const struct fold *fold)
{
    bool is_done = false;
    for (enum likeness way = 0; !is_done && way < LIKENESS_COUNT; way++) {
        is_done = true;
        for (size_t i = 0; i < fold->state->norm_count; i++)
            is_done &= follow(fold, &fold->state->norms[i], way);
    }
}
