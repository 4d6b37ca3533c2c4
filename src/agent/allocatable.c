/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/allocatable.h"

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "judge/drill.h"
#include "k8s/device_plugin/devices.h"
#include "k8s/names.h"
#include "k8s/node.h"

enum {
    DISCORD_MS = 15000 /* the kubelet reports every 10 s */
};

static const struct node_state *state_of(const struct stock *stock)
{
    return stock->herald->keeper->state;
}

static bool is_healthy(void *context, const char *id, bool by_vendor)
{
    const struct stock *stock = context;
    gpu_set gpu = gpu_set_of(state_of(stock), devices_find_gpu(state_of(stock), id));
    if (stock->herald->dry_run || !(gpu & (stock->out | stock->vouched)))
        return by_vendor;
    return !(gpu & stock->out);
}

static void on_changed(void *context)
{
    const struct stock *stock = context;
    stock->changed(stock->context);
}

void stock_start(struct stock *stock, struct event_base *base, struct herald *herald,
                 void (*changed)(void *context), void *context)
{
    const struct site *site = herald->keeper->site;
    AUTO_FREE char *folder =
        xasprintf("%s/device-plugins", site_text(site, SETTING_KUBERNETES_KUBELET_DIR));
    *stock = (struct stock){herald, NULL, changed, context};
    if (site_flag(site, SETTING_KUBERNETES_PROXY))
        stock->proxy = proxy_new((struct front_role){base, folder, is_healthy, on_changed, stock});
    herald->keeper->wants_mig = true;
}

void stock_stop(struct stock *stock)
{
    proxy_free(stock->proxy);
}

struct offer {
    const struct node_state *state;
    gpu_set gpus;
    size_t devices, strangers;
};

static void add_to_offer(void *context, const char *id)
{
    struct offer *offer = context;
    gpu_set gpu = gpu_set_of(offer->state, devices_find_gpu(offer->state, id));
    offer->gpus |= gpu;
    offer->strangers += !gpu;
}

static struct offer read_offer(const struct stock *stock)
{
    struct offer offer = {state_of(stock)};
    offer.devices = proxy_visit_devices(stock->proxy, add_to_offer, &offer);
    return offer;
}

/* The driver's manager puts back the label that it found, so that must not change beneath it. */
static bool may_change_label(const struct stock *stock)
{
    return state_of(stock)->watch.driver_work != DRIVER_CHANGING;
}

static bool withdraws_by_label(const struct stock *stock)
{
    return site_flag(stock->herald->keeper->site, SETTING_KUBERNETES_BY_LABEL);
}

enum plugin_wish stock_wish_for_plugin(const struct stock *stock, const struct removal *removal)
{
    if (!may_change_label(stock))
        return PLUGIN_LEAVE;
    return removal->reach.some_gpu && withdraws_by_label(stock) ? PLUGIN_STOP : PLUGIN_RUN;
}

struct confinement stock_confinement(const struct stock *stock, const json_t *node)
{
    const struct site *site = stock->herald->keeper->site;
    unsigned holdings = node_holdings(node);
    if (strcmp(site_text(site, SETTING_KUBERNETES_SCOPE), "gpu") != 0)
        return (struct confinement){0};
    if (!stock->proxy) {
        bool runs = tree_says(tree_at(node, "metadata", "labels"), OPERATOR_PLUGIN_LABEL, "true");
        bool can_stop = (holdings & HOLDS_PLUGIN) || (runs && may_change_label(stock));
        return (struct confinement){.all_gpus = withdraws_by_label(stock) && can_stop};
    }

    /* While we or the vendor restart, the taint stays as it is. */
    if (proxy_is_settling(stock->proxy))
        return (struct confinement){holdings & HOLDS_TAINT ? 0 : ~(gpu_set)0};
    /* A device that we cannot place may be the bad GPU's. */
    struct offer offer = read_offer(stock);
    return (struct confinement){offer.devices && !offer.strangers ? ~(gpu_set)0 : offer.gpus};
}

/* A drill only if there is no other. */
static const struct fault_key *cause_of(const struct node_state *state, const struct gpu_state *gpu)
{
    const struct fault_key *cause = NULL;
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if ((!cause || cause->drill) && fault_acts(fault) &&
            (fault_gpus(state, fault) & gpu_set_of(state, gpu)))
            cause = &fault->key;
    }
    return cause;
}

/* Notes that the GPUs `out` are withdrawn, and no others. Only one that is `offered` becomes so. */
static void note_withdrawals(struct stock *stock, gpu_set out, gpu_set offered, bool tell)
{
    const struct node_state *state = state_of(stock);
    size_t kept = 0;
    for (size_t i = 0; i < stock->withdrawal_count; i++) {
        struct withdrawal withdrawal = stock->withdrawals[i];
        const struct gpu_state *gpu = node_state_find_gpu(state, withdrawal.pci.text);
        if (withdrawal.cause.drill && (out & gpu_set_of(state, gpu)) &&
            !cause_of(state, gpu)->drill)
            continue; /* it is told anew, as a real one */
        offered &= ~gpu_set_of(state, gpu);
        if (out & gpu_set_of(state, gpu))
            stock->withdrawals[kept++] = withdrawal;
        else if (gpu && tell)
            herald_tell_device(stock->herald, gpu, false, &withdrawal.cause);
    }

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        if (!(out & offered & gpu_set_of(state, gpu)))
            continue;
        stock->withdrawals[kept] = (struct withdrawal){gpu->pci, *cause_of(state, gpu)};
        if (tell)
            herald_tell_device(stock->herald, gpu, true, &stock->withdrawals[kept].cause);
        kept++;
    }
    stock->withdrawal_count = kept;
}

void stock_take_up(struct stock *stock, bool new_state)
{
    gpu_set out = removal_plan(state_of(stock), (struct confinement){0}).reach.gpus;
    stock->withdrawal_count = 0;
    if (stock->proxy && new_state)
        note_withdrawals(stock, out, out, false);
}

size_t stock_count_withdrawn(const struct stock *stock)
{
    return stock->herald->dry_run ? 0 : stock->withdrawal_count;
}

static bool review_proxy(struct stock *stock, const struct removal *removal)
{
    struct keeper *keeper = stock->herald->keeper;
    stock->out = removal->reach.gpus;
    stock->vouched = devices_vouched_for(keeper->state);
    proxy_review(stock->proxy);

    struct offer offer = read_offer(stock);
    note_withdrawals(stock, stock->out, offer.gpus, true);

    const char *trouble = proxy_trouble(stock->proxy);
    bool no_gpus = !offer.devices && keeper->state->sources[SOURCE_NVML].state == COVERAGE_ABSENT;
    AUTO_FREE char *detail = xasprintf("%zu device%s", offer.devices, plural(offer.devices));
    if (no_gpus)
        keeper_cover(keeper, SOURCE_DEVICE_PLUGIN, COVERAGE_ABSENT, "");
    else if (trouble || offer.devices)
        keeper_cover(keeper, SOURCE_DEVICE_PLUGIN, trouble ? COVERAGE_BLIND : COVERAGE_OK,
                     trouble ? trouble : detail);

    bool had_strangers = stock->has_strangers;
    stock->has_strangers = offer.strangers > 0;
    return stock->has_strangers && !had_strangers;
}

/* A plugin that the Operator or we have stopped is not out of step. */
static void review_allocatable(struct stock *stock, const json_t *node)
{
    const char *label = tree_text(node, "metadata", "labels", OPERATOR_PLUGIN_LABEL);
    struct node_devices devices = node_count_devices(node);
    char evidence[EVIDENCE_SIZE] = "";
    const struct rule *broken =
        devices.advertised && (!*label || strcmp(label, "true") == 0)
            ? devices_audit(state_of(stock), devices.capacity, devices.allocatable, evidence)
            : NULL;
    if (broken != stock->discord)
        stock->discord_ms = clock_uptime_ms();
    stock->discord = broken;

    struct keeper *keeper = stock->herald->keeper;
    for (const struct rule *rule = &rules[RULE_OVERCOUNT]; rule <= &rules[RULE_UNDERCOUNT]; rule++)
        if (rule != broken)
            keeper_set_rule(keeper, rule, NULL);
    if (!broken || clock_uptime_ms() - stock->discord_ms < DISCORD_MS ||
        !keeper_set_rule(keeper, broken, evidence))
        return;
    AUTO_FREE char *message = xasprintf("%s: %s. %s", broken->summary, evidence, broken->next_step);
    herald_notify(stock->herald, true, "GPUCountDisagrees", message);
}

bool stock_review(struct stock *stock, const struct removal *removal, const json_t *node)
{
    if (drill_is_on(state_of(stock)))
        stock->discord_ms = clock_uptime_ms(); /* our own count is not true meanwhile */
    else if (node)
        review_allocatable(stock, node);
    return stock->proxy && review_proxy(stock, removal);
}
