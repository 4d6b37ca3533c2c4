/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/drain.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "slurm/own_reasons.h"
#include "slurm/reason.h"

/* The time that a node's agent has to write its marks back, after Slurm has replaced them. */
#define WRITE_BACK_MS (2 * MINUTE_MS)

static const char *const columns[] = {
    "NodeList", "PartitionName", "StateComplete", "Gres", "TimeStamp", "Reason", NULL};

/* A state is words such as "idle+cloud+drain". */
static bool has_state(const json_t *row, const char *word)
{
    for (struct span rest = span_of(json_path_text(row, "StateComplete")); !span_empty(rest);)
        if (span_starts(span_take_field(&rest, '+'), word))
            return true;
    return false;
}

/* For an unknown node, sinfo succeeds and prints nothing. */
static int unknown_node_error(const char *node, struct error *err)
{
    return error_set(err, -ENOENT,
                     "Slurm has no node %s in any partition; set node or SLURMD_NODENAME", node);
}

static bool is_out(const json_t *row)
{
    return has_state(row, "drain") || has_state(row, "down") || has_state(row, "fail");
}

static int64_t reason_time_ms(const json_t *row)
{
    return (int64_t)slurm_number(row, "TimeStamp") * SECOND_MS;
}

void drain_view_of_row(const json_t *row, struct drain_view *out)
{
    *out = (struct drain_view){
        .reason_ms = reason_time_ms(row),
        .is_out = is_out(row),
        .is_drained = has_state(row, "drain"),
        .is_down = has_state(row, "down"),
        .is_cloud = has_state(row, "cloud"),
        .is_unknown = has_state(row, "unknown"),
        .is_invalid = has_state(row, "invalid_reg"),
        .has_reboot_request = has_state(row, "reboot_requested"),
        .is_rebooting = has_state(row, "reboot_issued"),
        .power = has_state(row, "powering_down")  ? POWER_GOING_DOWN
                 : has_state(row, "power_down")   ? POWER_DOWN_REQUESTED
                 : has_state(row, "powered_down") ? POWER_OFF
                 : has_state(row, "powering_up")  ? POWER_COMING_UP
                                                  : POWER_ON,
    };
    text_copy(out->reason, sizeof out->reason, span_of(json_path_text(row, "Reason")));
}

int drain_read(struct slurm *slurm, const char *node, struct drain_view *out, struct error *err)
{
    json_auto_t *rows = NULL;
    int rc = slurm_table(slurm, json_pack("[sss+]", "sinfo", "--Node", "--nodes=", node), columns,
                         &rows, err);
    const json_t *row = json_path_find(rows, "NodeList", node);
    if (!row)
        return rc < 0 ? rc : unknown_node_error(node, err);

    drain_view_of_row(row, out);
    out->is_nhc_drain =
        slurm->takes_over_nhc && out->is_drained && span_starts(span_of(out->reason), "NHC:");
    return 0;
}

/* Before 23.11, a reboot that times out replaces DRAIN with DOWN. Any other node that is only down
 * was resumed first, and sickbay's reason is left over. A person may also write the prefix. */
bool drain_view_shows_our_drain(const struct drain_view *view)
{
    bool timed_out = view->is_down && reason_shows_reboot(view->reason) &&
                     strstr(own_reason_appended(view->reason), "reboot timed out");
    bool is_our_text = reason_first_mark(view->reason).rule[0] ||
                       span_starts(span_of(view->reason), REASON_RECOVERED);
    return is_our_text && (view->is_drained || timed_out);
}

/* Slurm refuses the first, but forgets that when the controller restarts. In the last two it may
 * give jobs to a node that is about to go off. */
const char *drain_view_resume_obstacle(const struct drain_view *view)
{
    if (view->is_invalid)
        return "Slurm has refused the node's resources; restart slurmd";
    if (view->is_unknown)
        return "slurmd has not registered since the controller started";
    if (view->is_rebooting)
        return "Slurm is rebooting the node";
    if (view->power == POWER_DOWN_REQUESTED || (view->power == POWER_GOING_DOWN && view->is_down))
        return "Slurm is powering the node down";
    return NULL;
}

/* In these states scontrol reboot does nothing or waits, and still succeeds. */
const char *drain_view_repair_obstacle(const struct drain_view *view)
{
    if (view->power != POWER_ON)
        return "Slurm's power saving is turning the node off or on";
    if (view->has_reboot_request || view->is_rebooting)
        return "Slurm has not finished another reboot of the node";
    return NULL;
}

bool drain_views_agree(const struct drain_view *a, const struct drain_view *b)
{
    return strcmp(a->reason, b->reason) == 0 && a->is_out == b->is_out &&
           a->is_drained == b->is_drained && a->is_down == b->is_down &&
           a->is_invalid == b->is_invalid && a->is_rebooting == b->is_rebooting &&
           a->is_unknown == b->is_unknown && a->power == b->power;
}

void drain_view_apply(struct drain_view *view, enum drain_change change, const char *reason)
{
    if (change != CHANGE_REASON)
        view->is_out = view->is_drained = change == CHANGE_DRAIN;
    view->is_down &= change != CHANGE_RESUME;
    view->is_nhc_drain = false;
    view->reason_ms = 0;
    text_copy(view->reason, sizeof view->reason, span_of(reason));
}

static int update_node(struct slurm *slurm, const char *node, enum drain_change change,
                       const char *reason, struct drain_view *view, struct error *err)
{
    /* Use "resume" only for a node that is down, as it is after a reboot. Otherwise use "undrain",
     * because "resume" also cancels a reboot that somebody has requested. */
    const char *state = change == CHANGE_DRAIN ? "drain" : view->is_down ? "resume" : "undrain";
    json_t *words = json_pack("[sss+]", "scontrol", "update", "nodename=", node);
    if (change != CHANGE_REASON)
        json_array_append_new(words, json_sprintf("state=%s", state));
    json_array_append_new(words, json_sprintf("reason=%s", reason));
    int rc = slurm_run(slurm, words, NULL, err);
    if (rc == 0)
        drain_view_apply(view, change, reason);
    return rc;
}

int drain_write(struct slurm *slurm, const char *node, enum drain_change change, const char *reason,
                struct drain_view *view, struct error *err)
{
    struct drain_view expected = *view;
    int rc = drain_read(slurm, node, view, err);
    if (rc < 0 || !drain_views_agree(&expected, view))
        return rc;
    rc = update_node(slurm, node, change, reason, view, err);
    return rc < 0 ? rc : 1;
}

int drain_undo(struct slurm *slurm, const char *node, const char *reason, struct error *err)
{
    struct drain_view view = {""};
    int rc = drain_read(slurm, node, &view, err);
    if (rc < 0 || !view.is_drained || strcmp(view.reason, reason) != 0)
        return rc;
    const char *obstacle = drain_view_resume_obstacle(&view);
    return obstacle ? error_set(err, -EBUSY, "%s", obstacle)
                    : update_node(slurm, node, CHANGE_RESUME, REASON_RETURNED, &view, err);
}

/* Slurm reboots only a node that is idle or down. One that it refuses is neither after the
 * controller restarts, as it does for scontrol reconfigure from 23.11. The drain stays. */
int drain_prepare_reboot(struct slurm *slurm, const char *node, struct error *err)
{
    struct drain_view view = {""};
    int rc = drain_read(slurm, node, &view, err);
    if (rc < 0 || !view.is_unknown || !view.is_invalid || !drain_view_shows_our_drain(&view))
        return rc;
    return slurm_run(slurm,
                     json_pack("[sss+ss+]", "scontrol", "update", "nodename=", node, "state=down",
                               "reason=", view.reason),
                     NULL, err);
}

/* Each line of `config` is like "ReturnToService         = 1". */
static struct span config_value(const char *config, const char *key)
{
    struct span rest = span_of(config);
    if (!span_take_through(&rest, key) || !span_take_through(&rest, "= "))
        return span_of("");
    return span_take_field(&rest, '\n');
}

int drain_check_outlasts_reboot(struct slurm *slurm, struct error *err)
{
    AUTO_FREE char *config = NULL;
    int rc = slurm_run(slurm, json_pack("[sss]", "scontrol", "show", "config"), &config, err);
    if (rc < 0 || !span_equals(config_value(config, "\nReturnToService "), "2") ||
        strcmp(config_value(config, "\nSLURM_VERSION ").at, "23.11") >= 0)
        return rc;
    return error_set(err, -EBUSY,
                     "nothing would count it: state_dir does not keep the history, and with "
                     "ReturnToService=2, Slurm before 23.11 removes the mark after a slow reboot");
}

/* Whether Slurm may have just replaced the node's marks. Only that node's agent knows. */
static bool may_hide_marks(const json_t *row, int64_t wall_ms)
{
    return is_out(row) && llabs(wall_ms - reason_time_ms(row)) < WRITE_BACK_MS &&
           own_reason_find(json_path_text(row, "Reason"));
}

/* The marks on a node in service are left over from a resume. */
static const char *counted_reason(const json_t *row)
{
    return is_out(row) ? json_path_text(row, "Reason") : "";
}

bool drain_row_holds_slot(const json_t *row, int64_t wall_ms)
{
    return phase_holds_slot(reason_first_mark(counted_reason(row)).phase) ||
           may_hide_marks(row, wall_ms);
}

int drain_list_repairs(struct slurm *slurm, json_t *nodes, struct error *err)
{
    json_auto_t *rows = NULL;
    int rc = slurm_table(slurm, json_pack("[ss]", "sinfo", "--Node"), columns, &rows, err);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (drain_row_holds_slot(row, clock_wall_ms()))
            json_object_set_new(nodes, json_path_text(row, "NodeList"), json_true());
    }
    return rc;
}

static bool in_same_pool(const json_t *row, const json_t *own)
{
    return json_path_equals(row, "PartitionName", json_path_text(own, "PartitionName")) &&
           !strstr(json_path_text(row, "Gres"), "gpu") ==
               !strstr(json_path_text(own, "Gres"), "gpu") &&
           !has_state(row, "powered_down") && !has_state(row, "powering_down") &&
           !has_state(row, "future");
}

static void count_marks(const char *reason, bool certain, struct mark_count *mark_count)
{
    AUTO_FREE char *lines = reason_marks(reason);
    json_auto_t *seen = json_object();
    struct mark mark;
    for (struct span rest = span_of(lines); !span_empty(rest);) {
        if (!mark_parse(span_take_field(&rest, '\n'), &mark) || mark.certain != certain ||
            mark.approval == APPROVAL_COVERED || (certain && mark.drill[0]) ||
            json_object_get(seen, mark.rule))
            continue;
        json_object_set_new(seen, mark.rule, json_true());
        json_path_count_up(mark_count->by_rule, mark.rule);
    }
    mark_count->marked += json_object_size(seen) > 0;
}

int drain_count_rows(const json_t *rows, const char *node, bool certain, int64_t wall_ms,
                     struct mark_count *out, struct error *err)
{
    const json_t *own = NULL;
    size_t pool = SIZE_MAX;

    /* A node has a row for each of its partitions. */
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        size_t size = 0;
        if (!json_path_equals(row, "NodeList", node))
            continue;
        for (size_t j = 0; j < json_array_size(rows); j++)
            size += in_same_pool(json_array_get(rows, j), row);
        own = size < pool ? row : own;
        pool = size < pool ? size : pool;
    }
    if (!own)
        return unknown_node_error(node, err);

    *out = (struct mark_count){.pool = pool, .by_rule = json_object()};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (row == own || !in_same_pool(row, own))
            continue;
        count_marks(counted_reason(row), certain, out);
        out->hidden += !certain && may_hide_marks(row, wall_ms);
    }
    out->marked += out->hidden;
    return 0;
}

int drain_count_marks(struct slurm *slurm, const char *node, bool certain, struct mark_count *out,
                      struct error *err)
{
    json_auto_t *rows = NULL;
    int rc = slurm_table(slurm, json_pack("[ss]", "sinfo", "--Node"), columns, &rows, err);
    return rc < 0 ? rc : drain_count_rows(rows, node, certain, clock_wall_ms(), out, err);
}

static int check_budget(struct slurm *slurm, const struct run_config *config, const char *node,
                        const char *rule, struct error *err)
{
    struct mark_count mark_count = {0};
    int rc = drain_count_marks(slurm, node, false, &mark_count, err);
    json_auto_t *by_rule UNUSED = mark_count.by_rule;
    if (rc == 0 &&
        !budget_has_room(budget_for(config->policy.budget, mark_count.pool), &mark_count, rule))
        return error_set(err, -EBUSY, "the budget has no room");
    return rc;
}

int drain_other(struct slurm *slurm, const struct run_config *config, const char *node,
                const struct rule *rule, struct error *err)
{
    struct drain_view view = {""};
    int rc = drain_read(slurm, node, &view, err);
    if (rc == 0 && view.is_out)
        rc = error_set(err, -EBUSY, "it is out of service already");
    if (rc == 0 && view.is_cloud && !run_config_flag(config, SETTING_SLURM_DRAIN_CLOUD))
        rc = error_set(err, -EPERM, CLOUD_REFUSAL);
    if (rc < 0 || (rc = check_budget(slurm, config, node, rule->name, err)) < 0 ||
        config->policy.dry_run)
        return rc;

    struct mark mark = {.from_event = true, .remedy = rule->remedy, .approval = APPROVAL_GRANTED};
    text_copy(mark.rule, sizeof mark.rule, span_of(rule->name));
    text_copy(mark.subject, sizeof mark.subject, span_of(rule->about));
    AUTO_FREE char *reason =
        xasprintf(REASON_PREFIX "%s; %s", mark_format(&mark).text, rule->summary);
    rc = drain_write(slurm, node, CHANGE_DRAIN, reason, &view, err);
    if (rc == 0)
        return error_set(err, -EBUSY, "its state has just changed");
    if (rc > 0 && (rc = check_budget(slurm, config, node, rule->name, err)) < 0)
        drain_undo(slurm, node, reason, &(struct error){""});
    return rc;
}
