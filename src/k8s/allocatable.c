/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/allocatable.h"

#include "base/text.h"
#include "judge/device_count.h"
#include "k8s/device_plugin/devices.h"

static const struct node_state *state_of(const struct allocatable *allocatable)
{
    return monitor_state(allocatable->monitor);
}

static bool is_healthy(void *context, const char *id, bool plugin_healthy)
{
    const struct allocatable *allocatable = context;
    gpu_set gpu = gpu_set_of(state_of(allocatable), devices_find_gpu(state_of(allocatable), id));
    if (monitor_config(allocatable->monitor)->policy.dry_run ||
        !(gpu & (allocatable->out | allocatable->known_fit)))
        return plugin_healthy;
    return !(gpu & allocatable->out);
}

void allocatable_start(struct allocatable *allocatable, const struct loop *loop,
                       struct monitor *monitor, struct action_log *action_log, struct timer *review)
{
    const struct run_config *config = monitor_config(monitor);
    AUTO_FREE char *folder =
        xasprintf("%s/device-plugins", run_config_text(config, SETTING_KUBERNETES_KUBELET_DIR));
    *allocatable = (struct allocatable){monitor, action_log};
    if (run_config_flag(config, SETTING_KUBERNETES_PROXY))
        allocatable->proxy =
            proxy_new((struct proxy_resource_env){loop, folder, is_healthy, allocatable, review});
}

void allocatable_stop(struct allocatable *allocatable)
{
    proxy_free(allocatable->proxy);
}

struct offered_devices {
    const struct node_state *state;
    gpu_set gpus;
    size_t devices, unknown_devices;
};

static void add_offered(void *context, const char *id)
{
    struct offered_devices *offered = context;
    gpu_set gpu = gpu_set_of(offered->state, devices_find_gpu(offered->state, id));
    offered->gpus |= gpu;
    offered->unknown_devices += !gpu;
}

static struct offered_devices list_offered(const struct allocatable *allocatable)
{
    struct offered_devices offered = {state_of(allocatable)};
    offered.devices = proxy_visit_devices(allocatable->proxy, add_offered, &offered);
    return offered;
}

/* The GPU Operator's driver manager saves the plugin's label and restores it afterwards. So do not
 * change the label while the driver is being changed. */
static bool may_change_label(const struct allocatable *allocatable)
{
    return state_of(allocatable)->watch.driver_work != DRIVER_CHANGING;
}

static bool withdraws_by_label(const struct allocatable *allocatable)
{
    return run_config_flag(monitor_config(allocatable->monitor), SETTING_KUBERNETES_BY_LABEL);
}

enum plugin_marks allocatable_plugin_marks(const struct allocatable *allocatable,
                                           const struct removal *removal)
{
    if (!may_change_label(allocatable))
        return PLUGIN_LEAVE;
    return removal->scope.some_gpu && withdraws_by_label(allocatable) ? PLUGIN_STOP : PLUGIN_RUN;
}

struct isolatable allocatable_isolatable(const struct allocatable *allocatable, const json_t *node)
{
    const struct run_config *config = monitor_config(allocatable->monitor);
    unsigned restrictions = node_restrictions(node);
    if (strcmp(run_config_text(config, SETTING_KUBERNETES_SCOPE), "gpu") != 0)
        return (struct isolatable){0};
    if (!allocatable->proxy) {
        bool runs = strcmp(node_plugin_label(node), "true") == 0;
        bool can_stop =
            (restrictions & HAS_PLUGIN_STOPPED) || (runs && may_change_label(allocatable));
        return (struct isolatable){.all_gpus = withdraws_by_label(allocatable) && can_stop};
    }

    /* While the agent or the device plugin restarts, leave the taint as it is. */
    if (proxy_is_settling(allocatable->proxy))
        return (struct isolatable){restrictions & HAS_TAINT ? 0 : ~(gpu_set)0};
    /* An unknown device may belong to an unhealthy GPU. If there is one, only the GPUs that were
     * matched can be withdrawn. */
    struct offered_devices offered = list_offered(allocatable);
    return (struct isolatable){offered.devices && !offered.unknown_devices ? ~(gpu_set)0
                                                                           : offered.gpus};
}

/* The finding for which the GPU is withdrawn. A real one is preferred to a drill. */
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

/* Updates the list of withdrawn GPUs to `out`. A GPU is added only if it is also in `offered`. */
static void update_withdrawals(struct allocatable *allocatable, gpu_set out, gpu_set offered,
                               bool announce)
{
    const struct node_state *state = state_of(allocatable);
    size_t kept = 0;
    for (size_t i = 0; i < allocatable->withdrawal_count; i++) {
        struct withdrawal withdrawal = allocatable->withdrawals[i];
        const struct gpu_state *gpu = node_state_find_gpu(state, withdrawal.pci.text);
        if (withdrawal.cause.drill && (out & gpu_set_of(state, gpu)) &&
            !cause_of(state, gpu)->drill)
            continue; /* it is added again below, for the real finding */
        offered &= ~gpu_set_of(state, gpu);
        if (out & gpu_set_of(state, gpu))
            allocatable->withdrawals[kept++] = withdrawal;
        else if (gpu && announce)
            action_log_add_device(allocatable->action_log, gpu, false, &withdrawal.cause);
    }

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        if (!(out & offered & gpu_set_of(state, gpu)))
            continue;
        allocatable->withdrawals[kept] = (struct withdrawal){gpu->pci, *cause_of(state, gpu)};
        if (announce)
            action_log_add_device(allocatable->action_log, gpu, true,
                                  &allocatable->withdrawals[kept].cause);
        kept++;
    }
    allocatable->withdrawal_count = kept;
}

static const struct fault *find_mismatch(const struct allocatable *allocatable)
{
    const struct node_state *state = state_of(allocatable);
    return node_state_find_active(state, RULE_OVERCOUNT)
               ?: node_state_find_active(state, RULE_UNDERCOUNT);
}

void allocatable_configure(struct allocatable *allocatable, bool new_state)
{
    const struct fault *mismatch = find_mismatch(allocatable);
    allocatable->mismatch = mismatch ? rule_find(mismatch->key.rule) : NULL;
    gpu_set out = removal_plan(state_of(allocatable), (struct isolatable){0}).scope.gpus;
    allocatable->withdrawal_count = 0;
    if (allocatable->proxy && new_state)
        update_withdrawals(allocatable, out, out, false);
}

size_t allocatable_count_withdrawn(const struct allocatable *allocatable)
{
    return monitor_config(allocatable->monitor)->policy.dry_run ? 0 : allocatable->withdrawal_count;
}

static bool review_proxy(struct allocatable *allocatable, const struct removal *removal)
{
    struct monitor *monitor = allocatable->monitor;
    allocatable->out = removal->scope.gpus;
    allocatable->known_fit = gpus_known_fit(monitor_state(monitor));
    proxy_review(allocatable->proxy);

    struct offered_devices offered = list_offered(allocatable);
    update_withdrawals(allocatable, allocatable->out, offered.gpus, true);

    const char *error = proxy_error(allocatable->proxy);
    bool no_gpus = !offered.devices &&
                   monitor_state(monitor)->sources[SOURCE_GPU_DRIVER].state == COVERAGE_ABSENT;
    AUTO_FREE char *detail = xasprintf("%zu device%s", offered.devices, plural(offered.devices));
    if (no_gpus)
        monitor_cover(monitor, SOURCE_DEVICE_PLUGIN, COVERAGE_ABSENT, "");
    else if (error || offered.devices)
        monitor_cover(monitor, SOURCE_DEVICE_PLUGIN, error ? COVERAGE_BLIND : COVERAGE_OK,
                      error ? error : detail);

    bool had_unknown_devices = allocatable->has_unknown_devices;
    allocatable->has_unknown_devices = offered.unknown_devices > 0;
    return allocatable->has_unknown_devices && !had_unknown_devices;
}

/* `node` may be NULL. */
static void report_count(struct allocatable *allocatable, const json_t *node)
{
    const struct device_count_seen *was = &state_of(allocatable)->device_count.seen;
    const char *label = node_plugin_label(node);
    struct device_count_seen now = node_count_devices(node);
    now.advertised &= !*label || strcmp(label, "true") == 0; /* otherwise it is stopped */
    if (now.known != was->known || now.advertised != was->advertised ||
        now.capacity != was->capacity || now.allocatable != was->allocatable)
        monitor_observe(allocatable->monitor,
                        (struct observation){OBSERVED_ALLOCATABLE, .source = SOURCE_AGENT,
                                             .device_count = now});
}

/* Posts one Event each time a finding about the device count starts. */
static void post_mismatch(struct allocatable *allocatable)
{
    const struct fault *fault = find_mismatch(allocatable);
    const struct rule *rule = fault ? rule_find(fault->key.rule) : NULL;
    if (rule && rule != allocatable->mismatch) {
        AUTO_FREE char *message =
            xasprintf("%s: %s. %s", rule->summary, fault->evidence[0], rule->next_step);
        action_log_notify(allocatable->action_log, true, "GPUCountDisagrees", message);
    }
    allocatable->mismatch = rule;
}

bool allocatable_review(struct allocatable *allocatable, const struct removal *removal,
                        const json_t *node)
{
    report_count(allocatable, node);
    post_mismatch(allocatable);
    return allocatable->proxy && review_proxy(allocatable, removal);
}
