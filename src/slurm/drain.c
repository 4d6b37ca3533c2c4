/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/drain.h"

#include <errno.h>

#include "base/json_path.h"
#include "base/text.h"
#include "model/mark.h"
#include "slurm/reason.h"

static const char *const columns[] = {"NodeList", "PartitionName", "StateComplete",
                                      "Gres",     "Reason",        NULL};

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

bool drain_view_is_external(const struct drain_view *view)
{
    return view->is_out && !view->is_nhc_drain && !reason_is_sickbay(view->reason);
}

int drain_read(struct slurm *slurm, const char *node, struct drain_view *out, struct error *err)
{
    json_auto_t *rows = NULL;
    int rc = slurm_table(slurm, json_pack("[sss+]", "sinfo", "--Node", "--nodes=", node), columns,
                         &rows, err);
    const json_t *row = json_path_find(rows, "NodeList", node);
    if (!row)
        return rc < 0 ? rc : unknown_node_error(node, err);

    out->is_down = has_state(row, "down");
    out->is_out = out->is_down || has_state(row, "drain") || has_state(row, "fail");
    out->is_cloud = has_state(row, "cloud");
    text_copy(out->reason, sizeof out->reason,
              span_of(out->is_out ? json_path_text(row, "Reason") : ""));
    out->is_nhc_drain = slurm->takes_over_nhc && span_starts(span_of(out->reason), "NHC:");
    return 0;
}

int drain_write(struct slurm *slurm, const char *node, const char *expected, const char *reason,
                struct drain_view *before, struct drain_view *after, struct error *err)
{
    int rc = drain_read(slurm, node, before, err);
    *after = *before;
    if (rc < 0 || drain_view_is_external(before) ||
        (before->is_out && strcmp(before->reason, expected) != 0) ||
        strcmp(before->reason, reason ?: "") == 0)
        return rc;

    /* Use "resume" only for a node that is down, as it is after a reboot. Otherwise use "undrain",
     * because "resume" also cancels a reboot that somebody has requested. */
    const char *state = reason ? "drain" : before->is_down ? "resume" : "undrain";
    json_t *words = json_pack("[sss+s+]", "scontrol", "update", "nodename=", node, "state=", state);
    if (reason)
        json_array_append_new(words, json_sprintf("reason=%s", reason));
    rc = slurm_run(slurm, words, NULL, err);
    if (rc < 0)
        return rc;
    after->is_out = reason != NULL;
    after->is_nhc_drain = false;
    after->is_down &= reason != NULL;
    text_copy(after->reason, sizeof after->reason, span_of(reason ?: ""));
    return 0;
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

int drain_count_marks(struct slurm *slurm, const char *node, bool certain, struct mark_count *out,
                      struct error *err)
{
    json_auto_t *rows = NULL;
    int rc = slurm_table(slurm, json_pack("[ss]", "sinfo", "--Node"), columns, &rows, err);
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
        return rc < 0 ? rc : unknown_node_error(node, err);

    *out = (struct mark_count){.pool = pool, .by_rule = json_object()};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (row != own && in_same_pool(row, own))
            count_marks(json_path_text(row, "Reason"), certain, out);
    }
    return 0;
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
    struct drain_view before = {""}, after;
    int rc = drain_read(slurm, node, &before, err);
    if (rc == 0 && before.is_out)
        rc = error_set(err, -EBUSY, "it is out of service already");
    if (rc == 0 && before.is_cloud && !run_config_flag(config, SETTING_SLURM_DRAIN_CLOUD))
        rc = error_set(err, -EPERM, CLOUD_REFUSAL);
    if (rc < 0 || (rc = check_budget(slurm, config, node, rule->name, err)) < 0 ||
        config->policy.dry_run)
        return rc;

    struct mark mark = {.from_event = true, .remedy = rule->remedy, .approval = APPROVAL_GRANTED};
    text_copy(mark.rule, sizeof mark.rule, span_of(rule->name));
    text_copy(mark.subject, sizeof mark.subject, span_of(rule->about));
    AUTO_FREE char *reason =
        xasprintf(REASON_PREFIX "%s; %s", mark_format(&mark).text, rule->summary);
    rc = drain_write(slurm, node, "", reason, &before, &after, err);
    if (rc == 0 && (rc = check_budget(slurm, config, node, rule->name, err)) < 0)
        drain_write(slurm, node, reason, NULL, &before, &after, &(struct error){""});
    return rc;
}
