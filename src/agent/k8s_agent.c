/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/k8s_agent.h"

#include <math.h>
#include <stdlib.h>

#include "agent/action_log.h"
#include "agent/affected_pods.h"
#include "agent/allocatable.h"
#include "base/json_path.h"
#include "base/text.h"
#include "base/timer.h"
#include "engine/budget_client.h"
#include "judge/gpu/inventory.h"
#include "judge/repair.h"
#include "k8s/conditions.h"
#include "k8s/mark_count.h"
#include "k8s/names.h"
#include "k8s/node.h"

struct cluster {
    struct keeper *keeper;
    struct prober *prober;
    void (*changed)(void *context);
    void *context;
    struct event *nudge, *turn;
    char name[NODE_NAME_SIZE];

    struct marker *marker; /* NULL with only the proxy, and so is `census` */
    struct courier *census;
    struct gate gate;
    struct herald herald;
    struct stock stock;
    struct tenants tenants;
    char adopted[64]; /* the UID of the Node whose marks we have read */
    bool unreadable;
};

/* Reviews come from the loop alone, and so never start inside one another. */
static void nudge(void *context)
{
    timer_set(((struct cluster *)context)->nudge, 0);
}

static void on_nudge(int fd UNUSED, short what UNUSED, void *argument)
{
    const struct cluster *cluster = argument;
    cluster->changed(cluster->context);
}

static const json_t *real_node(const struct cluster *cluster)
{
    return cluster->marker ? marker_node(cluster->marker) : NULL;
}

static const char *read_trouble(const struct cluster *cluster)
{
    return cluster->marker ? marker_read_trouble(cluster->marker)
                           : "kubernetes.enabled is off, so the marks cannot be counted";
}

/* A node whose GPUs have all vanished, along with its history, stays among its kind. */
static const char *pool_of(const struct cluster *cluster)
{
    const struct keeper *keeper = cluster->keeper;
    bool has_gpus =
        inventory_size(keeper->state) || reading_is_raised(keeper->site->policy.gpus_expected) ||
        tree_says(tree_at(real_node(cluster), "metadata", "labels"), LABEL_POOL, POOL_GPU);
    return has_gpus ? POOL_GPU : POOL_CPU;
}

static void count_marks(void *context, struct census_order order)
{
    struct cluster *cluster = context;
    census_send(cluster->census, pool_of(cluster), cluster->name, order);
}

static void on_counted(void *context, const struct errand *errand)
{
    struct cluster *cluster = context;
    struct census census = census_read(errand);
    gate_counted(&cluster->gate, errand->reply.ok ? &census : NULL, errand->reply.err.text);
    nudge(cluster);
}

static void on_written(void *context, enum node_part part, const json_t *before,
                       const json_t *after)
{
    herald_tell_write(&((struct cluster *)context)->herald, part, before, after);
}

static void on_marks_failed(void *context, const char *trouble)
{
    gate_write_failed(&((struct cluster *)context)->gate, trouble);
}

bool cluster_awaits_node(const struct cluster *cluster)
{
    return cluster && !real_node(cluster) && !read_trouble(cluster);
}

void cluster_read_node(struct cluster *cluster)
{
    const json_t *node = cluster ? real_node(cluster) : NULL;
    if (!node)
        return;

    struct keeper *keeper = cluster->keeper;
    enum driver_work was = keeper->state->watch.driver_work;
    enum driver_work now = node_driver_work(node, site_text(keeper->site, SETTING_ROOT));
    bool is_new = !tree_says(tree_at(node, "metadata"), "uid", cluster->adopted);
    text_copy(cluster->adopted, sizeof cluster->adopted,
              span_of(tree_text(node, "metadata", "uid")));
    if (is_new)
        gate_adopt(keeper, span_of(tree_text(node, "metadata", "annotations", ANNOTATION_MARKS)));
    keeper_note_driver_work(keeper, now);

    /* The same survey means something else once a mark has said how many GPUs there should be, or
     * the labels that the driver is not ready. But one that was taken during work on the driver
     * means nothing after it. */
    if (was != now && (was || now == DRIVER_CHANGING))
        prober_restart(cluster->prober);
    else if (is_new || was != now)
        prober_judge_again(cluster->prober);
}

static void cover_api(struct cluster *cluster)
{
    const char *cause = marker_trouble(cluster->marker);
    AUTO_FREE char *detail =
        xasprintf("Node %s%s", cluster->name, cluster->herald.dry_run ? ", dry run" : "");
    if (cause || real_node(cluster))
        keeper_cover(cluster->keeper, SOURCE_KUBERNETES, cause ? COVERAGE_BLIND : COVERAGE_OK,
                     cause ? cause : detail);
    if (cluster->unreadable && !read_trouble(cluster))
        gate_retry(&cluster->gate);
    cluster->unreadable = read_trouble(cluster) != NULL;
}

/* Those that hold the GPUs to be reset, one to a line; or NULL. */
static char *name_pods(const struct keeper *keeper)
{
    json_auto_t *pods = keeper_pods_on(keeper, repair_gpus(keeper->state));
    return json_array_size(pods) ? tree_join(pods, "\n") : NULL;
}

static void mark_node(struct cluster *cluster, const struct removal *removal)
{
    const struct keeper *keeper = cluster->keeper;
    AUTO(wish_clear)
    struct wish wish = wish_make(keeper->state, keeper->machine.boot_id, pool_of(cluster),
                                 cluster->gate.claim.rule);
    bool confined = repair_is_confined(keeper->state, &keeper->site->policy);
    bool whole = removal->reach.node || (wish.marks && keeper->state->repair.phase && !confined);
    wish.taint_key = whole ? site_text(keeper->site, SETTING_KUBERNETES_TAINT_KEY) : NULL;
    wish.cordon = whole && site_flag(keeper->site, SETTING_KUBERNETES_CORDON);
    if (wish.marks && keeper->state->repair.phase == PHASE_EVICTING)
        wish.evict = confined ? name_pods(keeper) : xstrdup(EVICT_ALL);
    wish.plugin = stock_wish_for_plugin(&cluster->stock, removal);

    AUTO(node_report_clear) struct node_report report = {0};
    keeper_node_report(keeper, &report);
    json_auto_t *conditions = conditions_make(keeper->state, &report);
    marker_converge(cluster->marker, &wish, conditions);
}

void cluster_review(struct cluster *cluster)
{
    if (!cluster)
        return;
    cluster_read_node(cluster);
    const json_t *node = cluster->marker ? marker_node_as_marked(cluster->marker) : NULL;
    if (cluster->marker)
        cover_api(cluster);

    struct ledger_state ledger = {real_node(cluster) != NULL, read_trouble(cluster),
                                  node_has_place(node, cluster->gate.claim.rule)};
    struct removal removal =
        gate_review(&cluster->gate, stock_confinement(&cluster->stock, node), ledger);
    if (stock_review(&cluster->stock, &removal, real_node(cluster)))
        prober_hurry(cluster->prober); /* to learn whose the new devices are */
    tenants_review(&cluster->tenants);
    if (cluster->marker)
        mark_node(cluster, &removal);

    int64_t turn_ms = gate_due_ms(&cluster->gate) - clock_uptime_ms();
    if (turn_ms > 0 && turn_ms <= SECOND_MS)
        timer_set(cluster->turn, turn_ms);
    if (json_array_size(cluster->keeper->news) || cluster->keeper->changes.count)
        nudge(cluster);
}

void cluster_take_up(struct cluster *cluster, bool new_state)
{
    if (!cluster)
        return;
    bool dry_run = site_flag(cluster->keeper->site, SETTING_DRY_RUN);
    if (new_state || dry_run != cluster->herald.dry_run) {
        cluster->adopted[0] = '\0';
        cluster->herald.dry_run = dry_run;
        stock_take_up(&cluster->stock, new_state);
        if (cluster->marker)
            marker_set_dry_run(cluster->marker, dry_run);
    }
    gate_retry(&cluster->gate);
}

struct cluster *cluster_new(struct prober *prober, void (*changed)(void *context), void *context)
{
    struct event_base *base = prober->base;
    struct keeper *keeper = prober->keeper;
    const struct site *site = keeper->site;
    const char *kubeconfig = site_text(site, SETTING_KUBERNETES_KUBECONFIG);
    bool enabled = site_flag(site, SETTING_KUBERNETES_ENABLED);
    if (!enabled && !site_flag(site, SETTING_KUBERNETES_PROXY))
        return NULL;

    struct cluster *cluster = xcalloc(1, sizeof *cluster);
    *cluster = (struct cluster){
        .keeper = keeper,
        .prober = prober,
        .changed = changed,
        .context = context,
        .nudge = xcheck(evtimer_new(base, on_nudge, cluster)),
        .turn = xcheck(evtimer_new(base, on_nudge, cluster)),
    };
    kube_name_node(cluster->name, sizeof cluster->name, site->node);

    if (enabled) {
        cluster->marker =
            marker_new(base, kubeconfig, cluster->name,
                       (struct marker_role){nudge, on_written, on_marks_failed, cluster});
        cluster->census =
            courier_new(base, kubeconfig, (struct courier_role){on_counted, NULL, cluster});
    }
    cluster->gate = (struct gate){keeper, count_marks, cluster};
    herald_start(&cluster->herald, base, keeper, cluster->marker);
    stock_start(&cluster->stock, base, &cluster->herald, nudge, cluster);
    tenants_start(&cluster->tenants, base, &cluster->herald);
    return cluster;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    stock_stop(&cluster->stock);
    tenants_stop(&cluster->tenants);
    herald_stop(&cluster->herald);
    courier_free(cluster->census);
    marker_free(cluster->marker);
    event_free(cluster->nudge);
    event_free(cluster->turn);
    free(cluster);
}

void cluster_give_figures(const struct cluster *cluster, double figures[FIGURE_COUNT])
{
    figures[FIGURE_DRIVER_MAINTENANCE] = figures[FIGURE_TAINTED] = NAN;
    figures[FIGURE_GPUS_WITHDRAWN] = figures[FIGURE_BUDGET_EXCEEDED] = NAN;
    if (!cluster)
        return;

    const struct node_state *state = cluster->keeper->state;
    unsigned holdings = node_holdings(real_node(cluster));
    figures[FIGURE_DRIVER_MAINTENANCE] =
        state->watch.driver_work && state->sources[SOURCE_NVML].state == COVERAGE_BLIND;
    figures[FIGURE_BUDGET_EXCEEDED] = cluster->gate.exceeded;
    figures[FIGURE_GPUS_WITHDRAWN] = holdings & HOLDS_PLUGIN
                                         ? (double)inventory_size(state)
                                         : (double)stock_count_withdrawn(&cluster->stock);
    if (real_node(cluster))
        figures[FIGURE_TAINTED] = (holdings & HOLDS_TAINT) != 0;
}
