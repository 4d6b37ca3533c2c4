/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/scheduler.h"

#include <errno.h>

#include "base/json_path.h"
#include "base/text.h"
#include "k8s/evict.h"
#include "k8s/names.h"
#include "k8s/node_marks.h"
#include "model/mark.h"
#include "slurm/drain.h"
#include "slurm/reason.h"
#include "slurm/requeue.h"

struct bay bay_make(const struct site *site)
{
    bool on_kubernetes = site_flag(site, SETTING_KUBERNETES_ENABLED);
    struct bay bay = {
        on_kubernetes ? kube_new(site_text(site, SETTING_KUBERNETES_KUBECONFIG), NULL) : NULL,
        site_flag(site, SETTING_SLURM_ENABLED),
        slurm_make(&site->settings, SLURM_TIMEOUT_MS),
        .slurm_node = slurm_node_name(&site->settings),
    };
    kube_name_node(bay.kube_node.text, sizeof bay.kube_node.text, site->node);
    return bay;
}

void bay_clear(struct bay *bay)
{
    kube_free(&bay->kube);
    slurm_clear(&bay->slurm);
    *bay = (struct bay){0};
}

static int fail_as(const struct kube_reply *reply, struct error *err)
{
    *err = reply->err;
    return -EIO;
}

static enum repair_phase phase_of_reason(const char *reason)
{
    AUTO_FREE char *marks = reason_marks(reason);
    struct span lines = span_of(marks);
    struct mark mark = {0};
    mark_parse(span_take_field(&lines, '\n'), &mark);
    return mark.phase;
}

static int refuse_unmarked(struct error *err)
{
    return error_set(err, -EAGAIN, "the node's mark does not show the repair");
}

static int check_node(struct bay *bay, enum repair_phase phase, bool confined, struct error *err)
{
    AUTO_FREE char *path = xasprintf(KUBE_NODES "/%s", bay->kube_node.text);
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (!kube_get(bay->kube, path, &reply))
        return fail_as(&reply, err);

    unsigned holdings = node_holdings(reply.body);
    if (json_is_true(tree_at(reply.body, "spec", "unschedulable")) && !(holdings & HOLDS_CORDON))
        return error_set(err, -EBUSY, "somebody else has cordoned the node");
    bool shown = tree_says(tree_at(reply.body, "metadata", "labels"), LABEL_REPAIR,
                           repair_phase_names[phase]);
    return shown && (confined || (holdings & HOLDS_TAINT)) ? 0 : refuse_unmarked(err);
}

static int check_drain(struct bay *bay, enum repair_phase phase, struct error *err)
{
    struct drain_view view;
    int rc = drain_read(&bay->slurm, bay->slurm_node.text, &view, err);
    if (rc == 0 && drain_view_is_foreign(&view))
        return error_set(err, -EBUSY, "somebody else has taken the node out");
    return rc < 0 || phase_of_reason(view.reason) == phase ? rc : refuse_unmarked(err);
}

int bay_check_mark(struct bay *bay, enum repair_phase phase, bool confined, struct error *err)
{
    int rc = bay->kube ? check_node(bay, phase, confined, err) : 0;
    return rc == 0 && bay->on_slurm ? check_drain(bay, phase, err) : rc;
}

static bool note_turn(void *holders, json_t *node)
{
    int phase = text_index(repair_phase_names, tree_text(node, "metadata", "labels", LABEL_REPAIR));
    if (phase >= 0 && phase_holds_turn(phase))
        json_object_set_new(holders, tree_text(node, "metadata", "name"), json_true());
    return true;
}

static int note_slurm_turns(struct bay *bay, json_t *holders, struct error *err)
{
    static const char *const columns[] = {"NodeList", "Reason", NULL};
    json_auto_t *rows = NULL;
    int rc = slurm_table(&bay->slurm, json_pack("[sss]", "sinfo", "--Node", "--all"), columns,
                         &rows, err);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (phase_holds_turn(phase_of_reason(tree_text(row, "Reason"))))
            json_object_set_new(holders, tree_text(row, "NodeList"), json_true());
    }
    return rc;
}

int bay_count_turns(struct bay *bay, size_t *out, struct error *err)
{
    json_auto_t *holders = json_object();
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (bay->kube &&
        !kube_list(bay->kube, KUBE_NODES "?labelSelector=" LABEL_REPAIR, KUBE_AS_METADATA, false,
                   (struct kube_reader){note_turn, holders}, &reply))
        return fail_as(&reply, err);
    int rc = bay->on_slurm ? note_slurm_turns(bay, holders, err) : 0;
    json_object_del(holders, bay->kube_node.text);
    json_object_del(holders, bay->slurm_node.text);
    *out = json_object_size(holders);
    return rc;
}

static int read_jobs(struct bay *bay, struct roster *out, struct error *err)
{
    AUTO_FREE char *choice = xasprintf("--nodelist=%s", bay->slurm_node.text);
    return bay->on_slurm ? slurm_roster(&bay->slurm, choice, out, err) : 0;
}

static bool is_work(const struct job_entry *job)
{
    return !job_entry_is_over(job) && strcmp(job->state, "PENDING") != 0;
}

int bay_list_work(struct bay *bay, const json_t *pods, json_t *work, struct error *err)
{
    json_auto_t *bound = NULL;
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (bay->kube && !evict_list_work(bay->kube, bay->kube_node.text, &bound, &reply))
        return fail_as(&reply, err);
    if (!pods)
        json_object_update(work, bound);
    for (size_t i = 0; i < json_array_size(pods); i++)
        if (json_object_get(bound, tree_string(json_array_get(pods, i))))
            json_object_set_new(work, tree_string(json_array_get(pods, i)), json_true());

    AUTO(roster_clear) struct roster roster = {0};
    int rc = read_jobs(bay, &roster, err);
    for (size_t i = 0; i < roster.count; i++) {
        AUTO_FREE char *name = xasprintf("job %s", roster.entries[i].label);
        if (is_work(&roster.entries[i]))
            json_object_set_new(work, name, json_true());
    }
    return rc;
}

int bay_evict_jobs(struct bay *bay, struct error *err)
{
    AUTO(roster_clear) struct roster roster = {0};
    int rc = read_jobs(bay, &roster, err);
    for (size_t i = 0; i < roster.count; i++) {
        const struct job_entry *job = &roster.entries[i];
        struct error trouble;
        if (!job_entry_is_under_way(job))
            continue;
        int done = requeue_or_cancel(&bay->slurm, job, &trouble);
        if (done < 0 && done != -ESRCH)
            rc = error_set(err, done, "job %s: %s", job->label, trouble.text);
    }
    return rc;
}

/* With ASAP or a next state, Slurm would lift the drain when the node is back, before any
 * probation. And given a word of its own for a name, it would reboot every node. */
int bay_reboot(struct bay *bay, struct error *err)
{
    static const char *const keywords[] = {"all", "asap", "force", NULL};
    const char *node = bay->slurm_node.text;
    if (text_index(keywords, node) >= 0)
        return error_set(err, -EINVAL, "scontrol reboot would not take %s for a node's name", node);
    return slurm_run(&bay->slurm, json_pack("[sss]", "scontrol", "reboot", node), NULL, err);
}
