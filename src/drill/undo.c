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
static int patch_node(struct witness *witness, const char *part, enum kube_patch kind,
                      json_t *patch, struct error *err)
{
    json_auto_t *owned = patch;
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    AUTO_FREE char *path = xasprintf("%s%s", witness->node_path, part);
    return !owned || kube_patch(witness->kube, path, kind, owned, &reply)
               ? 0
               : error_set(err, -EIO, "%s", reply.err.text);
}

static int lift_marks(struct witness *witness, const json_t *node, struct error *err)
{
    struct fault_key cause = node_cause(node);
    if (cause.rule[0] && !cause.drill)
        return 0;
    const json_t *pool = tree_at(node, "metadata", "labels", LABEL_POOL);
    AUTO(wish_clear) struct wish wish = {json_pack("{sO*}", LABEL_POOL, pool)};
    return patch_node(witness, "", KUBE_MERGE, wish_patch(&wish, node), err);
}

/* With no agent, nobody can say that the node is fit. */
static int lift_conditions(struct witness *witness, const json_t *node, struct error *err)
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
    return patch_node(witness, "/status", KUBE_STRATEGIC,
                      conditions_patch(wanted, node, false, clock_wall_ms()), err);
}

static int lift_drain(struct witness *witness, const char *reason, struct error *err)
{
    struct drain_view before = {""}, after;
    return reason_cause(reason).drill ? drain_write(&witness->slurm, witness->slurm_name.text,
                                                    reason, NULL, &before, &after, err)
                                      : 0;
}

int drill_lift(struct witness *witness, struct error *err)
{
    const json_t *node = witness->node.answer;
    if (settings_flag(&witness->settings, SETTING_DRY_RUN))
        return 0;
    int rc = lift_drain(witness, tree_text(witness->drain.answer, "reason"), err);
    if (node && lift_marks(witness, node, err) < 0)
        rc = -EIO;
    return node && lift_conditions(witness, node, err) < 0 ? -EIO : rc;
}
