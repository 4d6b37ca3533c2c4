/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/k8s_agent.h"

#include <math.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "engine/budget_client.h"
#include "judge/gpu/inventory.h"
#include "judge/repair_record.h"
#include "k8s/action_log.h"
#include "k8s/affected_pods.h"
#include "k8s/allocatable.h"
#include "k8s/conditions.h"
#include "k8s/evict.h"
#include "k8s/names.h"
#include "model/mark.h"
#include "read/gpu/backend.h"

struct k8s_agent {
    struct actor_env env;
    struct timer *settle_timer, *budget_timer;
    char name[NODE_NAME_SIZE];

    struct node_writer *writer; /* NULL if only the proxy is on */
    struct kube_worker *count_worker;
    struct budget_client budget_client;
    struct action_log action_log;
    struct allocatable allocatable;
    struct affected_pods affected_pods;
    char adopted_uid[64]; /* of the Node whose marks were adopted */
    uint64_t posted_wait; /* the hash of the last RepairWaiting Event of this repair */
    bool unreadable, dry_run;
};

/* Uses a timer, so that a review never starts inside another. */
static void settle_soon(void *context)
{
    timer_set(((struct k8s_agent *)context)->settle_timer, 0);
}

static const json_t *real_node(const struct k8s_agent *k8s)
{
    return k8s->writer ? node_writer_node(k8s->writer) : NULL;
}

static const char *read_error(const struct k8s_agent *k8s)
{
    return k8s->writer ? node_writer_read_error(k8s->writer)
                       : "kubernetes.enabled is off, so the marks cannot be counted";
}

/* A node that has lost all its GPUs and its history stays in the GPU pool, by its label. */
static const char *pool_of(const struct k8s_agent *k8s)
{
    const struct monitor *monitor = k8s->env.monitor;
    bool has_gpus =
        inventory_size(monitor_state(monitor)) ||
        reading_is_raised(monitor_config(monitor)->policy.gpus_expected) ||
        json_path_equals(json_path_at(real_node(k8s), "metadata", "labels"), LABEL_POOL, POOL_GPU);
    return has_gpus ? POOL_GPU : POOL_CPU;
}

struct mark_counter {
    const char *self;
    json_int_t pool, marked, enough;
    json_t *by_rule;
};

/* The cells of a row are the columns of `kubectl get nodes`. The second is the status. */
static bool count_pool_node(void *context, json_t *row)
{
    struct mark_counter *counter = context;
    const char *status = json_path_string(json_array_get(json_path_at(row, "cells"), 1));
    counter->pool += !span_starts(span_of(status), "NotReady");
    return true;
}

static bool count_marked_node(void *context, json_t *node)
{
    struct mark_counter *counter = context;
    if (json_path_equals(json_path_at(node, "metadata"), "name", counter->self))
        return true;

    const char *label;
    const json_t *value;
    char rule[RULE_NAME_SIZE];
    json_object_foreach (json_path_at(node, "metadata", "labels"), label, value)
        if (parse_inferred_label(label, rule))
            json_path_count_up(counter->by_rule, rule);
    return ++counter->marked != counter->enough;
}

/* Runs on the worker's thread. The pool's size may come from the API server's cache. The marks must
 * be current, or the budget could be exceeded. */
static void count_marks(struct kube_request *request)
{
    const json_t *input = request->input;
    json_auto_t *by_rule = json_object();
    struct mark_counter counter = {json_path_text(input, "self"), .by_rule = by_rule,
                                   .enough = json_path_integer(input, "enough")};
    AUTO_FREE char *pool =
        xasprintf(KUBE_NODES "?labelSelector=" LABEL_POOL "%%3D%s", json_path_text(input, "pool"));
    AUTO_FREE char *rows = xasprintf("%s&includeObject=None", pool);
    AUTO_FREE char *marks =
        xasprintf("%s," LABEL_MARK "%%3D%s", pool, json_path_text(input, "marks"));

    if (json_is_true(json_path_at(input, "count_pool")) &&
        !kube_list(request->kube, rows, KUBE_AS_TABLE, true,
                   (struct kube_reader){count_pool_node, &counter}, &request->reply))
        return;
    if (json_path_at(input, "marks") &&
        !kube_list(request->kube, marks, KUBE_AS_METADATA, false,
                   (struct kube_reader){count_marked_node, &counter}, &request->reply))
        return;
    json_decref(request->reply.body);
    request->reply.body =
        json_pack("{sI sI sO}", "pool", counter.pool, "marked", counter.marked, "by_rule", by_rule);
}

static void start_count(void *context, struct mark_count_query query)
{
    struct k8s_agent *k8s = context;
    const char *marks = query.marks ? certainty_name(query.marks == MARKS_CERTAIN) : NULL;
    kube_worker_send(k8s->count_worker, count_marks,
                     json_pack("{ss ss sb ss* sI}", "pool", pool_of(k8s), "self", k8s->name,
                               "count_pool", query.pool, "marks", marks, "enough",
                               (json_int_t)query.enough));
}

static void on_counted(void *context, const struct kube_request *request)
{
    struct k8s_agent *k8s = context;
    const json_t *body = request->reply.body;
    struct mark_count mark_count = {(size_t)json_path_integer(body, "pool"),
                                    (size_t)json_path_integer(body, "marked"),
                                    json_path_at(body, "by_rule")};
    budget_client_counted(&k8s->budget_client, request->reply.ok ? &mark_count : NULL,
                          request->reply.err.text);
    settle_soon(k8s);
}

static void on_written(void *context, enum node_part part, const json_t *before,
                       const json_t *after)
{
    action_log_add_write(&((struct k8s_agent *)context)->action_log, part, before, after);
}

static void on_marks_failed(void *context, const char *error)
{
    budget_client_write_failed(&((struct k8s_agent *)context)->budget_client, error);
}

bool k8s_agent_awaits_node(const struct k8s_agent *k8s)
{
    return k8s && !real_node(k8s) && !read_error(k8s);
}

/* Finds what a GPU operator is doing to the driver, from Node labels and files under `root`. */
static enum driver_work node_driver_work(const json_t *node, const char *root)
{
    enum driver_work work = DRIVER_NO_WORK;
    for (size_t i = 0; i < GPU_VENDOR_COUNT && work == DRIVER_NO_WORK; i++)
        work = gpu_readers[i]->find_driver_work(json_path_at(node, "metadata", "labels"), root);
    return work;
}

void k8s_agent_read_node(struct k8s_agent *k8s)
{
    const json_t *node = k8s ? real_node(k8s) : NULL;
    if (!node)
        return;

    struct monitor *monitor = k8s->env.monitor;
    enum driver_work was = monitor_state(monitor)->watch.driver_work;
    enum driver_work now =
        node_driver_work(node, run_config_text(monitor_config(monitor), SETTING_ROOT));
    bool is_new = !json_path_equals(json_path_at(node, "metadata"), "uid", k8s->adopted_uid);
    text_copy(k8s->adopted_uid, sizeof k8s->adopted_uid,
              span_of(json_path_text(node, "metadata", "uid")));
    if (is_new)
        budget_client_adopt(
            monitor, span_of(json_path_text(node, "metadata", "annotations", ANNOTATION_MARKS)));
    monitor_note_driver_work(monitor, now);

    /* A mark can say how many GPUs there should be, and labels can say that the driver is not
     * ready. Either changes what the last snapshot means. A snapshot taken during work on the
     * driver is not valid afterwards. */
    if (was != now && (was || now == DRIVER_CHANGING))
        k8s->env.ask_prober(k8s->env.context, PROBER_RESTART);
    else if (is_new || was != now)
        k8s->env.ask_prober(k8s->env.context, PROBER_JUDGE_AGAIN);
}

static void report_api_coverage(struct k8s_agent *k8s)
{
    const char *cause = node_writer_error(k8s->writer);
    AUTO_FREE char *detail = xasprintf("Node %s%s", k8s->name, k8s->dry_run ? ", dry run" : "");
    if (cause || real_node(k8s))
        monitor_cover(k8s->env.monitor, SOURCE_KUBERNETES, cause ? COVERAGE_BLIND : COVERAGE_OK,
                      cause ? cause : detail);
    if (k8s->unreadable && !read_error(k8s))
        budget_client_retry(&k8s->budget_client);
    k8s->unreadable = read_error(k8s) != NULL;
}

/* Returns the pods on the GPUs that will be reset, one on each line, or NULL if there are none. */
static char *pods_to_evict(const struct monitor *monitor)
{
    json_auto_t *pods = monitor_pods_on(monitor, repair_gpus(monitor_state(monitor)));
    return json_array_size(pods) ? json_path_join(pods, "\n") : NULL;
}

static void mark_node(struct k8s_agent *k8s, const struct removal *removal)
{
    const struct monitor *monitor = k8s->env.monitor;
    const struct node_state *state = monitor_state(monitor);
    const struct run_config *config = monitor_config(monitor);
    AUTO(node_marks_clear)
    struct node_marks marks = node_marks_make(state, monitor_boot_id(monitor), pool_of(k8s),
                                              k8s->budget_client.claim.rule);
    bool confined = repair_is_confined(state, &config->policy);
    bool takes_node_out = removal->scope.node || (marks.marks && state->repair.phase && !confined);
    marks.taint_key = takes_node_out ? run_config_text(config, SETTING_KUBERNETES_TAINT_KEY) : NULL;
    marks.cordon = takes_node_out && run_config_flag(config, SETTING_KUBERNETES_CORDON);
    marks.slinky_reason = run_config_flag(config, SETTING_KUBERNETES_SLINKY_REASON);
    if (marks.marks && state->repair.phase == PHASE_EVICTING) {
        marks.evict = confined ? pods_to_evict(monitor) : xstrdup(EVICT_ALL);
        marks.evict_also = evict_also_text(&config->settings);
    }
    marks.plugin = allocatable_plugin_marks(&k8s->allocatable, removal);

    AUTO(node_report_clear) struct node_report report = {0};
    monitor_node_report(monitor, &report);
    json_auto_t *conditions = conditions_make(state, &report);
    node_writer_converge(k8s->writer, &marks, conditions);
}

static void post_repair_wait(struct k8s_agent *k8s)
{
    const struct repair_wait *wait = monitor_repair_wait(k8s->env.monitor);
    if (!monitor_state(k8s->env.monitor)->repair.phase)
        k8s->posted_wait = 0;
    if (!wait || !wait->is_obstacle || !real_node(k8s))
        return;
    uint64_t hash = span_hash(span_of(wait->message.text));
    if (hash != k8s->posted_wait)
        action_log_notify(&k8s->action_log, true, "RepairWaiting", wait->message.text);
    k8s->posted_wait = hash;
}

void k8s_agent_review(struct k8s_agent *k8s)
{
    if (!k8s)
        return;
    k8s_agent_read_node(k8s);
    const json_t *node = k8s->writer ? node_writer_node_as_marked(k8s->writer) : NULL;
    if (k8s->writer)
        report_api_coverage(k8s);

    struct mark_source_state mark_source = {
        real_node(k8s) != NULL, read_error(k8s),
        node_has_inferred_label(node, k8s->budget_client.claim.rule)};
    struct removal removal = budget_client_review(
        &k8s->budget_client, allocatable_isolatable(&k8s->allocatable, node), mark_source);
    if (allocatable_review(&k8s->allocatable, &removal, real_node(k8s)))
        k8s->env.ask_prober(k8s->env.context, PROBER_READ_NOW);
    affected_pods_review(&k8s->affected_pods);
    post_repair_wait(k8s);
    if (k8s->writer)
        mark_node(k8s, &removal);

    int64_t wait_ms = budget_client_due_ms(&k8s->budget_client) - loop_now_ms(k8s->env.loop);
    if (wait_ms > 0 && wait_ms <= SECOND_MS)
        timer_set(k8s->budget_timer, wait_ms);
    if (monitor_needs_settling(k8s->env.monitor))
        settle_soon(k8s);
}

void k8s_agent_configure(struct k8s_agent *k8s, bool new_state)
{
    if (!k8s)
        return;
    bool dry_run = monitor_config(k8s->env.monitor)->policy.dry_run;
    if (new_state || dry_run != k8s->dry_run) {
        k8s->adopted_uid[0] = '\0';
        k8s->dry_run = dry_run;
        allocatable_configure(&k8s->allocatable, new_state);
        if (k8s->writer)
            node_writer_set_dry_run(k8s->writer, dry_run);
    }
    budget_client_retry(&k8s->budget_client);
}

struct k8s_agent *k8s_agent_new(struct actor_env env)
{
    const struct loop *loop = env.loop;
    struct monitor *monitor = env.monitor;
    const struct run_config *config = monitor_config(monitor);
    const char *kubeconfig = run_config_text(config, SETTING_KUBERNETES_KUBECONFIG);
    bool enabled = run_config_flag(config, SETTING_KUBERNETES_ENABLED);
    if (!enabled && !run_config_flag(config, SETTING_KUBERNETES_PROXY))
        return NULL;

    struct k8s_agent *k8s = xcalloc(1, sizeof *k8s);
    *k8s = (struct k8s_agent){
        .env = env,
        .settle_timer = timer_new(loop, env.settle, env.context),
        .budget_timer = timer_new(loop, env.settle, env.context),
    };
    kube_name_node(k8s->name, sizeof k8s->name, config->node);

    if (enabled) {
        k8s->writer = node_writer_new(
            loop, kubeconfig, k8s->name,
            (struct node_writer_callbacks){settle_soon, on_written, on_marks_failed, k8s});
        k8s->count_worker = kube_worker_new(loop->base, kubeconfig,
                                            (struct kube_worker_callbacks){on_counted, NULL, k8s});
    }
    k8s->budget_client = (struct budget_client){monitor, start_count, k8s};
    action_log_start(&k8s->action_log, loop, monitor, k8s->writer);
    allocatable_start(&k8s->allocatable, loop, monitor, &k8s->action_log, k8s->settle_timer);
    affected_pods_start(&k8s->affected_pods, loop, monitor, &k8s->action_log);
    return k8s;
}

void k8s_agent_free(struct k8s_agent *k8s)
{
    if (!k8s)
        return;
    allocatable_stop(&k8s->allocatable);
    affected_pods_stop(&k8s->affected_pods);
    action_log_stop(&k8s->action_log);
    kube_worker_free(k8s->count_worker);
    node_writer_free(k8s->writer);
    timer_free(k8s->settle_timer);
    timer_free(k8s->budget_timer);
    free(k8s);
}

void k8s_agent_metrics(const struct k8s_agent *k8s, double figures[FIGURE_COUNT])
{
    figures[FIGURE_DRIVER_MAINTENANCE] = figures[FIGURE_TAINTED] = NAN;
    figures[FIGURE_GPUS_WITHDRAWN] = figures[FIGURE_BUDGET_EXCEEDED] = NAN;
    if (!k8s)
        return;

    const struct node_state *state = monitor_state(k8s->env.monitor);
    unsigned restrictions = node_restrictions(real_node(k8s));
    figures[FIGURE_DRIVER_MAINTENANCE] =
        state->watch.driver_work && state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_BLIND;
    figures[FIGURE_BUDGET_EXCEEDED] = k8s->budget_client.exceeded;
    figures[FIGURE_GPUS_WITHDRAWN] = restrictions & HAS_PLUGIN_STOPPED
                                         ? (double)inventory_size(state)
                                         : (double)allocatable_count_withdrawn(&k8s->allocatable);
    if (real_node(k8s))
        figures[FIGURE_TAINTED] = (restrictions & HAS_TAINT) != 0;
}
