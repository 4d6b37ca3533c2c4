/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/probe.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "read/gpu/bus.h"
#include "read/gpu/probe_child.h"

enum {
    /* Without persistence mode, eight GPUs have been reported to take 25 to 35 s. */
    START_MS_PER_GPU = 5000,
    START_MAX_MS = 45000, /* Slurm ends a HealthCheckProgram after 60 s */
};

int probe_start(const struct settings *settings, const char *lock_path, struct child *out,
                struct error *err)
{
    const char *const argv[] = {program_invocation_name,
                                PROBE_COMMAND,
                                settings_text(settings, SETTING_GPU_NVML_LIBRARY),
                                settings_text(settings, SETTING_ROOT),
                                settings_text(settings, SETTING_GPU_DRIVER_ROOT),
                                lock_path ? lock_path : "",
                                NULL};
    return child_start((char *const *)argv, sizeof(struct probe_shm), out, err);
}

static union probe_record read_slot(const struct probe_shm_slot *slot, int64_t stuck_before_ms)
{
    struct probe_progress progress;
    if (!probe_shm_read(slot, &progress))
        return (union probe_record){.driver = {{PROBE_UNSTARTED}}};
    bool stuck = progress.call_began_ms && progress.call_began_ms <= stuck_before_ms;
    return stuck ? progress.now : progress.last;
}

bool probe_read_results(const struct child *child, int64_t stuck_after_ms,
                        struct gpu_snapshot *snapshot)
{
    const struct probe_shm *shm = child->shared;
    int64_t stuck_before_ms = stuck_after_ms ? clock_uptime_ms() - stuck_after_ms : INT64_MAX;

    snapshot->driver = read_slot(&shm->driver, stuck_before_ms).driver;
    if (snapshot->driver.result.end != PROBE_DONE || snapshot->driver.gpu_count > GPUS_MAX)
        snapshot->driver.gpu_count = 0;
    bool complete = snapshot->driver.result.end != PROBE_UNSTARTED;

    memset(snapshot->listed, 0, sizeof snapshot->listed);
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++) {
        snapshot->listed[i] = read_slot(&shm->gpus[i], stuck_before_ms).gpu;
        complete &= snapshot->listed[i].result.end != PROBE_UNSTARTED;
    }
    return complete;
}

bool probe_is_in_call(const struct child *child)
{
    const struct probe_shm *shm = child->shared;
    union probe_record driver = read_slot(&shm->driver, INT64_MAX);
    for (size_t i = 0; i < driver.driver.gpu_count && i < GPUS_MAX; i++)
        if (read_slot(&shm->gpus[i], INT64_MAX).result.end == PROBE_IN_CALL)
            return true;
    return driver.result.end == PROBE_IN_CALL;
}

static bool has_answered(const struct driver_gpu *gpu)
{
    return gpu->result.end == PROBE_DONE && gpu->reached;
}

bool probe_collect(const struct child *child, unsigned serial, const struct gpu_snapshot *snapshot,
                   struct measurement *out)
{
    const struct probe_shm *shm = child->shared;
    const struct metrics_slot *slots = shm->metrics;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        if (has_answered(&snapshot->listed[i]) && slots[i].serial != serial)
            return false;

    telemetry_clear(&out->telemetry);
    out->telemetry.vendor = shm->vendor;
    out->use.count = 0;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++) {
        const struct metrics_slot *slot = &slots[i];
        if (!has_answered(&snapshot->listed[i]))
            continue;
        *telemetry_add_gpu(&out->telemetry) = slot->metrics;
        for (size_t j = 0; j < slot->user_count && out->use.count < GPU_USERS_MAX; j++)
            out->use.users[out->use.count++] = (struct gpu_user){slot->users[j], slot->metrics.pci};
    }
    return true;
}

bool probe_died_measuring(const struct child *child, struct measurement *out)
{
    const struct probe_shm *shm = child->shared;
    for (size_t i = 0; i < GPUS_MAX; i++) {
        if (shm->metrics[i].serial != SERIAL_IN_PROGRESS)
            continue;
        telemetry_clear(&out->telemetry);
        text_format(out->telemetry.error, sizeof out->telemetry.error, "the probe died in %s",
                    read_slot(&shm->gpus[i], INT64_MAX).result.call);
        return true;
    }
    return false;
}

struct measure_request probe_measure_request(const struct run_config *config)
{
    const struct policy *policy = &config->policy;
    struct measure_request request = {1, policy->profile, .whole = !policy->scrapes, .users = true};
    request.unjudged = policy->metric_rule_count || run_config_flag(config, SETTING_GPU_EXPORT);
    for (size_t i = 0; request.whole && i < policy->metric_rule_count; i++)
        request.performance |=
            field_by_id(policy->metric_rules[i].row.field).field->driver.way == WAY_PROFILING;
    return request;
}

int64_t probe_start_allowance_ms(const struct settings *settings)
{
    if (settings_origin(settings, &settings_table[SETTING_GPU_TIMEOUT]))
        return 0;
    AUTO_FREE struct gpu_snapshot *bus = xcalloc(1, sizeof *bus);
    bus_snapshot(settings_text(settings, SETTING_ROOT), bus);
    return MIN((int64_t)gpu_snapshot_count_bound(bus, BOUND_TO_DRIVER) * START_MS_PER_GPU,
               START_MAX_MS);
}

/* Returns 0 once all has been read, or child_receive()'s error. */
static int await_round(const struct child *child, int64_t deadline_ms, unsigned serial,
                       struct gpu_snapshot *snapshot, struct measurement *measured)
{
    struct probe_notice notice;
    int rc;
    while ((rc = child_receive(child, &notice, sizeof notice, deadline_ms)) == 0)
        if (probe_read_results(child, NEVER_STUCK_MS, snapshot) &&
            probe_collect(child, serial, snapshot, measured))
            break;
    return rc;
}

/* Whether a probe is late only because the driver is starting. A GPU that is starting can delay the
 * calls to the others, and a call that began just after a slow start has had too little time. */
static bool is_late_from_start(const struct child *child, int64_t timeout_ms,
                               struct gpu_snapshot *snapshot)
{
    probe_read_results(child, timeout_ms / 2, snapshot);
    bool has_stuck_call = false;
    for (size_t i = 0; i <= snapshot->driver.gpu_count; i++) {
        const struct probe_result *result =
            i ? &snapshot->listed[i - 1].result : &snapshot->driver.result;
        if (result->end == PROBE_IN_CALL && result->is_starting)
            return true;
        has_stuck_call |= result->end == PROBE_IN_CALL;
    }
    return !has_stuck_call;
}

bool probe_once(const struct settings *settings, const char *lock_path, struct probe_wait wait,
                struct measure_request measure, struct gpu_snapshot *snapshot,
                struct measurement *measured)
{
    int64_t deadline_ms = clock_uptime_ms() + wait.timeout_ms;
    AUTO(child_stop) struct child child = {0};
    struct error err;

    snapshot->timeout_ms = wait.timeout_ms;
    if (probe_start(settings, lock_path, &child, &err) < 0) {
        text_copy(snapshot->driver.load_error, sizeof snapshot->driver.load_error,
                  span_of(err.text));
        return false;
    }
    struct probe_request request = {DEPTH_IDENTITY, .measure = measure};
    child_send_request(&child, &request, sizeof request);

    int rc = await_round(&child, deadline_ms, measure.serial, snapshot, measured);
    bool is_starting = rc == -ETIMEDOUT && is_late_from_start(&child, wait.timeout_ms, snapshot);
    int64_t allowance_ms =
        is_starting && !wait.no_extra_time ? probe_start_allowance_ms(settings) : 0;
    if (allowance_ms)
        rc = await_round(&child, deadline_ms + allowance_ms, measure.serial, snapshot, measured);
    if (rc == 0 || (rc != -ETIMEDOUT && probe_died_measuring(&child, measured) &&
                    probe_read_results(&child, wait.timeout_ms, snapshot)))
        return false;
    snapshot->probe_died = rc != -ETIMEDOUT;
    probe_read_results(&child, 0, snapshot);
    probe_collect(&child, measure.serial, snapshot, measured);
    if (gpu_snapshot_awaits_start(snapshot))
        snapshot->timeout_ms += allowance_ms;
    return is_starting && wait.no_extra_time;
}
