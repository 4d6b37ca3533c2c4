/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/recheck.h"

#include <errno.h>
#include <stdlib.h>

#include "config/overrides.h"
#include "engine/inspection.h"
#include "judge/findings.h"
#include "judge/lifecycle.h"
#include "read/gpu/bus.h"
#include "read/gpu/exporter.h"

static bool differs(const struct recheck *recheck, enum setting_id id)
{
    return overrides_have(recheck->differing, id);
}

static void apply_grace(const struct recheck *recheck)
{
    const struct policy *policy = &recheck->merged.policy;
    struct node_state *state = monitor_edit_state(recheck->monitor);
    struct watch *watch = &state->watch;
    if (!differs(recheck, SETTING_RECOVERY_GRACE))
        return;
    if (watch->grace_until_ms)
        watch->grace_until_ms += policy->grace_ms - recheck->agent.policy.grace_ms;
    lifecycle_note_boot(
        &(struct judge_step){state, policy},
        machine_read(run_config_text(&recheck->merged, SETTING_ROOT)).since_boot_ms);
}

/* Applies the settings as the agent does on a reload, with one difference: a finding that only the
 * agent's settings cause ends without probation when the readings are judged again. */
static void load_agent_state(struct recheck *recheck)
{
    struct monitor *monitor = recheck->monitor = monitor_new(&recheck->merged);
    monitor_restore(monitor, &recheck->agent_state.saved_state);
    monitor_set_pods(monitor, json_incref(recheck->agent_state.pods));
    monitor_observe(
        monitor, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT, .text = span_of("")});
    apply_grace(recheck);
    json_decref(monitor_settle(monitor));
    for (size_t i = 0; i < monitor_state(monitor)->fault_count; i++) {
        struct fault *fault = monitor_state(monitor)->faults[i];
        fault->established &= fault->state != FINDING_ACTIVE || fault->from_event;
    }
}

/* Whether the driver must be asked for metrics that the agent does not collect. */
static bool needs_other_metrics(const struct recheck *recheck)
{
    const struct policy *was = &recheck->agent.policy, *now = &recheck->merged.policy;
    struct measure_request had = inspection_request(&recheck->agent);
    struct measure_request wanted = inspection_request(&recheck->merged);
    /* An agent without gpu.promote skips the fields that no built-in rule reads. */
    bool needs_unjudged = now->metric_rule_count && !was->metric_rule_count;
    return wanted.whole && (!had.whole || needs_unjudged || wanted.performance > had.performance ||
                            now->profile > was->profile);
}

/* When this is false the node is at best unknown already. */
static bool may_probe(const struct recheck *recheck)
{
    const struct gpu_snapshot *snapshot = recheck->agent_state.readings.snapshot;
    if (!snapshot || lifecycle_lets_go(monitor_state(recheck->monitor)))
        return false;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        if (snapshot->listed[i].result.end == PROBE_IN_CALL)
            return false;
    return snapshot->driver.result.end != PROBE_IN_CALL;
}

/* Returns the agent's readings. Any that must be taken again are read into `own` and replaced. */
static struct latest_readings read_gpus(const struct recheck *recheck, struct inspection *own)
{
    struct latest_readings readings = recheck->agent_state.readings;
    const struct run_config *config = &recheck->merged;
    bool other_driver = differs(recheck, SETTING_GPU_NVML_LIBRARY) ||
                        differs(recheck, SETTING_GPU_DRIVER_ROOT) || differs(recheck, SETTING_ROOT);

    if ((other_driver || needs_other_metrics(recheck)) && may_probe(recheck)) {
        /* Use the caller's settings, so that we never load a library named by the socket. */
        const struct settings *settings = &recheck->given->settings;
        struct probe_wait wait = {settings_duration_ms(settings, SETTING_GPU_TIMEOUT)};
        probe_once(settings, NULL, wait, inspection_request(config), &own->snapshot,
                   &own->measured);
        bus_snapshot(run_config_text(config, SETTING_ROOT), &own->snapshot);
        readings.probed = &own->measured.telemetry;
        if (!config->policy.scrapes)
            readings.judged = readings.probed;
        if (other_driver)
            readings.snapshot = &own->snapshot;
    }
    if (config->policy.scrapes && differs(recheck, SETTING_GPU_EXPORTER_URL)) {
        own->scraped = exporter_scrape(run_config_text(config, SETTING_GPU_EXPORTER_URL), NULL);
        readings.judged = &own->scraped;
    }
    return readings;
}

static int recheck_gpus(struct recheck *recheck, struct error *err)
{
    struct monitor *monitor = recheck->monitor;
    AUTO(inspection_free) struct inspection *own = xcalloc(1, sizeof *own);
    struct latest_readings readings = read_gpus(recheck, own);
    if (readings.snapshot)
        monitor_snapshot(monitor, readings.snapshot);
    if (!readings.snapshot || !readings.judged || !readings.probed)
        return 0;

    /* A rule that starts a new trend has no result until its window has passed. */
    size_t trends = monitor_state(monitor)->trend_count;
    monitor_measure(monitor, readings.judged, readings.probed);
    if (differs(recheck, SETTING_GPU_PROMOTE) && monitor_state(monitor)->trend_count > trends)
        return error_set(err, -ENOTSUP,
                         "cannot apply gpu.promote: a rate or a window needs earlier readings, "
                         "which the agent does not have; add it to the agent's settings");
    return 0;
}

int recheck_run(struct recheck *recheck, const struct run_config *given, const json_t *differing,
                const json_t *agent_state, struct error *err)
{
    recheck->given = given;
    recheck->differing = differing;
    int rc = agent_state_load(agent_state, &recheck->agent_state, err);
    if (rc < 0)
        return rc;
    if (overrides_merge(given, recheck->agent_state.settings, NULL, &recheck->agent, err) < 0 ||
        overrides_merge(given, recheck->agent_state.settings, differing, &recheck->merged, err) < 0)
        return -ENOTSUP;
    recheck->merged.policy.dry_run = recheck->agent_state.dry_run;
    recheck->merged.policy.repair.proves = recheck->agent_state.proves;

    /* The log comes first, because it affects how the readings are judged. */
    struct error later;
    load_agent_state(recheck);
    int log_rc = recheck_log(recheck, err);
    int gpus_rc = recheck_gpus(recheck, log_rc < 0 ? &later : err);
    recheck_host(recheck);

    /* A setting that could not be applied could only have made the status worse. */
    bool is_worst = node_status(monitor_state(recheck->monitor)) == STATUS_UNHEALTHY;
    return !is_worst && (log_rc < 0 || gpus_rc < 0) ? -ENOTSUP : 0;
}

void recheck_clear(struct recheck *recheck)
{
    monitor_free(&recheck->monitor);
    agent_state_clear(&recheck->agent_state);
    run_config_clear(&recheck->agent);
    run_config_clear(&recheck->merged);
}
