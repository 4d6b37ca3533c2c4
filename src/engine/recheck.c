/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/recheck.h"

#include <errno.h>
#include <stdlib.h>

#include "config/overrides.h"
#include "engine/inspection.h"
#include "judge/findings.h"
#include "judge/lifecycle.h"
#include "read/gpu/bus.h"
#include "read/nvidia/exporter.h"

static bool differs(const struct recheck *recheck, enum setting_id id)
{
    return overrides_have(recheck->differing, id);
}

static void apply_grace(const struct recheck *recheck)
{
    const struct policy *policy = &recheck->merged.policy;
    struct watch *watch = &recheck->keeper->state->watch;
    if (!differs(recheck, SETTING_RECOVERY_GRACE))
        return;
    if (watch->grace_until_ms)
        watch->grace_until_ms += policy->grace_ms - recheck->agent.policy.grace_ms;
    lifecycle_note_boot(&(struct fold){recheck->keeper->state, policy},
                        machine_read(site_text(&recheck->merged, SETTING_ROOT)).since_boot_ms);
}

/* As the agent would on a reload. But a finding that only the agent's settings call for has no
 * probation to serve when the readings are judged again. */
static void take_up_state(struct recheck *recheck)
{
    struct keeper *keeper = recheck->keeper = keeper_new(&recheck->merged);
    keeper_restore(keeper, &recheck->snapshot.memory);
    keeper_set_pods(keeper, json_incref(recheck->snapshot.pods));
    keeper_observe(
        keeper, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT, .text = span_of("")});
    apply_grace(recheck);
    json_decref(keeper_settle(keeper));
    for (size_t i = 0; i < keeper->state->fault_count; i++) {
        struct fault *fault = keeper->state->faults[i];
        fault->established &= fault->state != FINDING_ACTIVE || fault->from_event;
    }
}

/* Whether NVML must be asked for metrics that the agent does not collect. */
static bool needs_other_metrics(const struct recheck *recheck)
{
    const struct policy *was = &recheck->agent.policy, *now = &recheck->merged.policy;
    struct measure_request had = inspection_request(&recheck->agent);
    struct measure_request wanted = inspection_request(&recheck->merged);
    /* An agent with no promotion skips the fields that no built-in rule reads. */
    bool needs_unjudged = now->promotion_count && !was->promotion_count;
    return wanted.whole && (!had.whole || needs_unjudged || wanted.performance > had.performance ||
                            now->profile > was->profile);
}

/* When this is false the node is at best unknown already. */
static bool may_probe(const struct recheck *recheck)
{
    const struct gpu_survey *survey = recheck->snapshot.readings.survey;
    if (!survey || lifecycle_lets_go(recheck->keeper->state))
        return false;
    for (size_t i = 0; i < survey->driver.gpu_count; i++)
        if (survey->listed[i].result.end == PROBE_IN_CALL)
            return false;
    return survey->driver.result.end != PROBE_IN_CALL;
}

/* Returns the agent's readings, with those that are taken into `own` in their place. */
static struct latest_readings read_gpus(const struct recheck *recheck, struct inspection *own)
{
    struct latest_readings readings = recheck->snapshot.readings;
    const struct site *site = &recheck->merged;
    bool other_driver = differs(recheck, SETTING_GPU_NVML_LIBRARY) ||
                        differs(recheck, SETTING_GPU_DRIVER_ROOT) || differs(recheck, SETTING_ROOT);

    if ((other_driver || needs_other_metrics(recheck)) && may_probe(recheck)) {
        /* The library that we load is never one that the socket has named. */
        const struct settings *settings = &recheck->given->settings;
        struct probe_wait wait = {settings_duration_ms(settings, SETTING_GPU_TIMEOUT)};
        probe_once(settings, NULL, wait, inspection_request(site), &own->survey, &own->measured);
        bus_survey(site_text(site, SETTING_ROOT), &own->survey);
        readings.probed = &own->measured.telemetry;
        if (!site->policy.scrapes)
            readings.judged = readings.probed;
        if (other_driver)
            readings.survey = &own->survey;
    }
    if (site->policy.scrapes && differs(recheck, SETTING_GPU_EXPORTER_URL)) {
        own->scraped = exporter_scrape(site_text(site, SETTING_GPU_EXPORTER_URL), NULL);
        readings.judged = &own->scraped;
    }
    return readings;
}

static int recheck_gpus(struct recheck *recheck, struct error *err)
{
    struct keeper *keeper = recheck->keeper;
    AUTO(inspection_free) struct inspection *own = xcalloc(1, sizeof *own);
    struct latest_readings readings = read_gpus(recheck, own);
    if (readings.survey)
        keeper_survey(keeper, readings.survey);
    if (!readings.survey || !readings.judged || !readings.probed)
        return 0;

    /* A rule that starts to keep a trend has no answer until its window has passed. */
    size_t trends = keeper->state->trend_count;
    keeper_measure(keeper, readings.judged, readings.probed);
    if (differs(recheck, SETTING_GPU_PROMOTE) && keeper->state->trend_count > trends)
        return error_set(err, -ENOTSUP,
                         "cannot apply gpu.promote: a rate or a window takes time that the agent "
                         "has not watched for; add it to the agent's settings");
    return 0;
}

int recheck_run(struct recheck *recheck, const struct site *given, const json_t *differing,
                const json_t *snapshot, struct error *err)
{
    recheck->given = given;
    recheck->differing = differing;
    int rc = snapshot_load(snapshot, &recheck->snapshot, err);
    if (rc < 0)
        return rc;
    if (overrides_merge(given, recheck->snapshot.settings, NULL, &recheck->agent, err) < 0 ||
        overrides_merge(given, recheck->snapshot.settings, differing, &recheck->merged, err) < 0)
        return -ENOTSUP;
    recheck->merged.policy.dry_run = recheck->snapshot.dry_run;
    recheck->merged.policy.repair.proves = recheck->snapshot.proves;

    /* The log comes first: it qualifies the readings. */
    struct error later;
    take_up_state(recheck);
    int log_rc = recheck_log(recheck, err);
    int gpus_rc = recheck_gpus(recheck, log_rc < 0 ? &later : err);
    recheck_host(recheck);

    /* What could not be applied could only have added a finding. */
    bool is_worst = node_status(recheck->keeper->state) == STATUS_UNHEALTHY;
    return !is_worst && (log_rc < 0 || gpus_rc < 0) ? -ENOTSUP : 0;
}

void recheck_clear(struct recheck *recheck)
{
    keeper_free(&recheck->keeper);
    snapshot_clear(&recheck->snapshot);
    site_clear(&recheck->agent);
    site_clear(&recheck->merged);
}
