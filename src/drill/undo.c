/* SPDX-License-Identifier: Apache-2.0 */
#include "drill/undo.h"

#include <errno.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "k8s/conditions.h"
#include "k8s/names.h"
#include "k8s/node_marks.h"
#include "slurm/reason.h"

/* Takes over `patch`, which may be NULL. */
static int patch_node(struct drill_observer *observer, const char *part, enum kube_patch kind,
                      json_t *patch, struct error *err)
{
    json_auto_t *owned = patch;
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    AUTO_FREE char *path = xasprintf("%s%s", observer->node_path, part);
    return !owned || kube_patch(observer->kube, path, kind, owned, &reply)
               ? 0
               : error_set(err, -EIO, "%s", reply.err.text);
}

static int undo_marks(struct drill_observer *observer, const json_t *node, struct error *err)
{
    struct fault_key cause = node_cause(node);
    if (cause.rule[0] && !cause.drill)
        return 0;
    const json_t *pool = json_path_at(node, "metadata", "labels", LABEL_POOL);
    AUTO(node_marks_clear) struct node_marks marks = {json_pack("{sO*}", LABEL_POOL, pool)};
    return patch_node(observer, "", KUBE_MERGE, node_marks_patch(&marks, node), err);
}

/* With no agent, nobody can say that the node is fit. */
static int undo_conditions(struct drill_observer *observer, const json_t *node, struct error *err)
{
    static const char *const types[] = {CONDITION_GPU, CONDITION_HOST};
    json_auto_t *wanted = json_array();
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        const json_t *condition = node_condition(node, types[i]);
        json_array_append_new(wanted,
                              condition_is_drill(condition)
                                  ? json_pack("{ss ss ss ss}", "type", types[i], "status",
                                              "Unknown", "reason", REASON_COVERAGE_LOST, "message",
                                              "The agent went away during a drill.")
                                  : json_deep_copy(condition));
    }
    return patch_node(observer, "/status", KUBE_STRATEGIC,
                      conditions_patch(wanted, node, false, clock_wall_ms()), err);
}

static int undo_drain(struct drill_observer *observer, const char *reason, struct error *err)
{
    struct drain_view before = {""}, after;
    return reason_cause(reason).drill ? drain_write(&observer->slurm, observer->slurm_name.text,
                                                    reason, NULL, &before, &after, err)
                                      : 0;
}

int drill_undo(struct drill_observer *observer, struct error *err)
{
    const json_t *node = observer->node.reply;
    if (settings_flag(&observer->settings, SETTING_DRY_RUN))
        return 0;
    int rc = undo_drain(observer, json_path_text(observer->drain.reply, "reason"), err);
    if (node && undo_marks(observer, node, err) < 0)
        rc = -EIO;
    return node && undo_conditions(observer, node, err) < 0 ? -EIO : rc;
}
