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

struct repair_scheduler repair_scheduler_make(const struct run_config *config)
{
    bool on_kubernetes = run_config_flag(config, SETTING_KUBERNETES_ENABLED);
    struct repair_scheduler scheduler = {
        on_kubernetes ? kube_new(run_config_text(config, SETTING_KUBERNETES_KUBECONFIG), NULL)
                      : NULL,
        run_config_flag(config, SETTING_SLURM_ENABLED),
        slurm_make(&config->settings, SLURM_TIMEOUT_MS),
        .slurm_node = slurm_node_name(&config->settings),
    };
    kube_name_node(scheduler.kube_node.text, sizeof scheduler.kube_node.text, config->node);
    return scheduler;
}

void repair_scheduler_clear(struct repair_scheduler *scheduler)
{
    kube_free(&scheduler->kube);
    slurm_clear(&scheduler->slurm);
    *scheduler = (struct repair_scheduler){0};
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

static int check_node(struct repair_scheduler *scheduler, enum repair_phase phase, bool confined,
                      struct error *err)
{
    AUTO_FREE char *path = xasprintf(KUBE_NODES "/%s", scheduler->kube_node.text);
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (!kube_get(scheduler->kube, path, &reply))
        return fail_as(&reply, err);

    unsigned holdings = node_holdings(reply.body);
    if (json_is_true(json_path_at(reply.body, "spec", "unschedulable")) &&
        !(holdings & HOLDS_CORDON))
        return error_set(err, -EBUSY, "somebody else has cordoned the node");
    bool shown = json_path_equals(json_path_at(reply.body, "metadata", "labels"), LABEL_REPAIR,
                                  repair_phase_names[phase]);
    return shown && (confined || (holdings & HOLDS_TAINT)) ? 0 : refuse_unmarked(err);
}

static int check_drain(struct repair_scheduler *scheduler, enum repair_phase phase,
                       struct error *err)
{
    struct drain_view view;
    int rc = drain_read(&scheduler->slurm, scheduler->slurm_node.text, &view, err);
    if (rc == 0 && drain_view_is_foreign(&view))
        return error_set(err, -EBUSY, "somebody else has taken the node out");
    return rc < 0 || phase_of_reason(view.reason) == phase ? rc : refuse_unmarked(err);
}

int repair_scheduler_check_mark(struct repair_scheduler *scheduler, enum repair_phase phase,
                                bool confined, struct error *err)
{
    int rc = scheduler->kube ? check_node(scheduler, phase, confined, err) : 0;
    return rc == 0 && scheduler->on_slurm ? check_drain(scheduler, phase, err) : rc;
}

static bool note_turn(void *openers, json_t *node)
{
    int phase =
        text_index(repair_phase_names, json_path_text(node, "metadata", "labels", LABEL_REPAIR));
    if (phase >= 0 && phase_holds_slot(phase))
        json_object_set_new(openers, json_path_text(node, "metadata", "name"), json_true());
    return true;
}

static int note_slurm_slots(struct repair_scheduler *scheduler, json_t *openers, struct error *err)
{
    static const char *const columns[] = {"NodeList", "Reason", NULL};
    json_auto_t *rows = NULL;
    int rc = slurm_table(&scheduler->slurm, json_pack("[sss]", "sinfo", "--Node", "--all"), columns,
                         &rows, err);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (phase_holds_slot(phase_of_reason(json_path_text(row, "Reason"))))
            json_object_set_new(openers, json_path_text(row, "NodeList"), json_true());
    }
    return rc;
}

int repair_scheduler_count_slots(struct repair_scheduler *scheduler, size_t *out, struct error *err)
{
    json_auto_t *openers = json_object();
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (scheduler->kube &&
        !kube_list(scheduler->kube, KUBE_NODES "?labelSelector=" LABEL_REPAIR, KUBE_AS_METADATA,
                   false, (struct kube_reader){note_turn, openers}, &reply))
        return fail_as(&reply, err);
    int rc = scheduler->on_slurm ? note_slurm_slots(scheduler, openers, err) : 0;
    json_object_del(openers, scheduler->kube_node.text);
    json_object_del(openers, scheduler->slurm_node.text);
    *out = json_object_size(openers);
    return rc;
}

static int read_jobs(struct repair_scheduler *scheduler, struct job_list *out, struct error *err)
{
    AUTO_FREE char *choice = xasprintf("--nodelist=%s", scheduler->slurm_node.text);
    return scheduler->on_slurm ? slurm_job_list(&scheduler->slurm, choice, out, err) : 0;
}

static bool is_work(const struct job_entry *job)
{
    return !job_entry_is_over(job) && strcmp(job->state, "PENDING") != 0;
}

int repair_scheduler_list_work(struct repair_scheduler *scheduler, const json_t *pods, json_t *work,
                               struct error *err)
{
    json_auto_t *bound = NULL;
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (scheduler->kube &&
        !evict_list_work(scheduler->kube, scheduler->kube_node.text, &bound, &reply))
        return fail_as(&reply, err);
    if (!pods)
        json_object_update(work, bound);
    for (size_t i = 0; i < json_array_size(pods); i++)
        if (json_object_get(bound, json_path_string(json_array_get(pods, i))))
            json_object_set_new(work, json_path_string(json_array_get(pods, i)), json_true());

    AUTO(job_list_clear) struct job_list job_list = {0};
    int rc = read_jobs(scheduler, &job_list, err);
    for (size_t i = 0; i < job_list.count; i++) {
        AUTO_FREE char *name = xasprintf("job %s", job_list.entries[i].label);
        if (is_work(&job_list.entries[i]))
            json_object_set_new(work, name, json_true());
    }
    return rc;
}

int repair_scheduler_evict_jobs(struct repair_scheduler *scheduler, struct error *err)
{
    AUTO(job_list_clear) struct job_list job_list = {0};
    int rc = read_jobs(scheduler, &job_list, err);
    for (size_t i = 0; i < job_list.count; i++) {
        const struct job_entry *job = &job_list.entries[i];
        struct error error;
        if (!job_entry_is_under_way(job))
            continue;
        int done = requeue_or_cancel(&scheduler->slurm, job, &error);
        if (done < 0 && done != -ESRCH)
            rc = error_set(err, done, "job %s: %s", job->label, error.text);
    }
    return rc;
}

/* With ASAP or a next state, Slurm would lift the drain when the node is back, before any
 * probation. And given a word of its own for a name, it would reboot every node. */
int repair_scheduler_reboot(struct repair_scheduler *scheduler, struct error *err)
{
    static const char *const keywords[] = {"all", "asap", "force", NULL};
    const char *node = scheduler->slurm_node.text;
    if (text_index(keywords, node) >= 0)
        return error_set(err, -EINVAL, "scontrol reboot would not take %s for a node's name", node);
    return slurm_run(&scheduler->slurm, json_pack("[sss]", "scontrol", "reboot", node), NULL, err);
}
