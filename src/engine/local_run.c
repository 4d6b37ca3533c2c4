/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/local_run.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/budget_client.h"
#include "read/gpu/bus.h"
#include "read/gpu/exporter.h"
#include "store/unsaved_copy.h"

bool local_run_is_possible(const struct run_config *config)
{
    const char *folder = run_config_text(config, SETTING_STATE_DIR);
    if (access(folder, W_OK | X_OK) == 0)
        return true;
    /* If the disk has become read-only, the history must still be read. */
    bool is_read_only = errno == EROFS;
    AUTO_FREE char *history = xasprintf("%s/history.db", folder);
    return is_read_only && access(history, R_OK) == 0;
}

int local_run_begin(struct local_run *local, const struct run_config *config, struct error *err)
{
    int64_t commands_ms = host_reader_timeout_ms(config, INSPECT_COMMANDS);
    int64_t wait_ms =
        MAX(settings_duration_ms(&config->settings, SETTING_GPU_TIMEOUT), commands_ms) +
        SECOND_MS / 2;
    local->began_ms = clock_uptime_ms();
    local->store = store_new(run_config_text(config, SETTING_STATE_DIR), false);
    int rc = store_lock(local->store, &system_clock, wait_ms, err);
    if (rc == -EBUSY && !local->no_extra_time) /* the other run may be waiting for the driver */
        rc = store_lock(local->store, &system_clock, probe_start_allowance_ms(&config->settings),
                        err);
    if (rc == -EBUSY)
        return rc;

    AUTO(saved_state_clear) struct saved_state saved = {0};
    saved_state_load(local->store, &saved, &local->history_error);
    saved_state_add_unsaved(&saved, config);
    local->unread = saved.unread;
    local->host_checks = INSPECT_NODE;
    local->monitor = monitor_new(config);
    monitor_set_watcher(local->monitor, WATCHER_CHECKS);
    monitor_restore(local->monitor, &saved);
    return 0;
}

/* Blocks, but not past its deadlines. */
static struct inspection *inspect(const struct local_run *local)
{
    const struct run_config *config = monitor_config(local->monitor);
    int64_t timeout_ms = settings_duration_ms(&config->settings, SETTING_GPU_TIMEOUT);
    int64_t waited_s = (clock_uptime_ms() - local->began_ms) / SECOND_MS;
    /* An agent holds the probe lock all the time, which must not pass for a stuck probe. */
    bool skips_lock = !local->store && store_is_locked(run_config_text(config, SETTING_STATE_DIR));
    AUTO_FREE char *lock = skips_lock ? NULL : monitor_probe_lock(config);
    struct probe_wait wait = {MAX(timeout_ms - waited_s * SECOND_MS, MIN(timeout_ms, SECOND_MS)),
                              local->no_extra_time};

    struct inspection *inspection = xcalloc(1, sizeof *inspection);
    struct host_reader host_reader;
    host_reader_start(&host_reader, config, local->host_checks);
    inspection->missed_start =
        probe_once(&config->settings, lock, wait, probe_measure_request(config),
                   &inspection->snapshot, &inspection->measured);
    bus_snapshot(run_config_text(config, SETTING_ROOT), &inspection->snapshot);
    if (config->policy.scrapes)
        inspection->scraped =
            exporter_scrape(run_config_text(config, SETTING_GPU_EXPORTER_URL), NULL);
    host_reader_finish(&host_reader, &inspection->host);
    return inspection;
}

void inspection_free(struct inspection **inspection)
{
    if (!*inspection)
        return;
    telemetry_clear(&(*inspection)->measured.telemetry);
    telemetry_clear(&(*inspection)->scraped);
    host_reading_clear(&(*inspection)->host);
    free(STEAL(*inspection));
}

static bool write_history(struct local_run *local)
{
    AUTO(store_batch_clear) struct store_batch batch = monitor_take_batch(local->monitor);
    if (store_write(local->store, &batch, &local->history_error) == 0)
        return true;
    monitor_give_back(local->monitor, &batch);
    monitor_cover_history(local->monitor, &local->history_error, false);
    return false;
}

void local_run_save(struct local_run *local)
{
    struct monitor *monitor = local->monitor;
    if (local->store)
        monitor_cover_history(monitor, local->history_error.text[0] ? &local->history_error : NULL,
                              local->unread);
    json_decref(monitor_settle(monitor));
    if (!local->store)
        return;

    struct error ignored; /* the history's own error is reported */
    if (!local->unread && write_history(local))
        unsaved_copy_remove(monitor_config(monitor));
    else
        local->has_unsaved_copy = monitor_copy_unsaved(monitor, NULL, &ignored) == 0;
}

void local_run_read(struct local_run *local)
{
    struct monitor *monitor = local->monitor;
    monitor_cover(monitor, SOURCE_AGENT, COVERAGE_UNUSED, "");
    budget_client_drop_unused(monitor, false);

    if (!monitor_note_pause(monitor))
        local->inspection = inspect(local);
    if (local->store)
        follower_catch_up(monitor_log(monitor));
    else
        monitor_read_whole_log(monitor);
    local_run_judge_again(local);
}

/* Whether the probe only waited for an earlier one, which has been reported as stuck. */
static bool is_still_stuck(const struct local_run *local)
{
    const struct node_state *state = monitor_state(local->monitor);
    bool was_stuck = false;
    for (size_t i = 0; i < state->fault_count; i++)
        was_stuck |= state->faults[i]->state == FINDING_ACTIVE &&
                     fault_is_of(state->faults[i], RULE_GPU_PROBE_STUCK);
    return was_stuck &&
           strcmp(local->inspection->snapshot.driver.result.call, EARLIER_PROBE_CALL) == 0;
}

void local_run_judge_again(struct local_run *local)
{
    const struct inspection *inspection = local->inspection;
    if (!inspection)
        return;
    /* If slow starts were judged, a series of them would look like one call that stays stuck. */
    if (inspection->missed_start && !is_still_stuck(local)) {
        const struct gpu_vendor *vendor = gpu_vendors[inspection->snapshot.vendor];
        AUTO_FREE char *cause =
            xasprintf("the driver is still starting; %s", vendor->slow_start_question);
        monitor_cover(local->monitor, SOURCE_GPU_DRIVER, COVERAGE_BLIND, cause);
    } else {
        monitor_snapshot(local->monitor, &inspection->snapshot);
        const struct telemetry *probed = &inspection->measured.telemetry;
        bool is_scraped = inspection->scraped.origin == FROM_EXPORTER;
        monitor_measure(local->monitor, is_scraped ? &inspection->scraped : probed, probed);
    }
    monitor_inspect(local->monitor, &inspection->host);
}

static void read_and_save(struct local_run *local)
{
    local_run_read(local);
    local_run_save(local);
}

void local_run_check(struct local_run *local)
{
    monitor_watch(local->monitor, monitor_config(local->monitor));
    read_and_save(local);
}

void local_run_check_unsaved(struct local_run *local, const struct run_config *config,
                             unsigned host_checks)
{
    local->began_ms = clock_uptime_ms();
    local->host_checks = host_checks;
    local->monitor = monitor_new(config);
    monitor_set_watcher(local->monitor, WATCHER_ONE_CHECK);
    local_run_check(local);
}

static json_t *run_command(struct local_run *local, const json_t *request)
{
    monitor_watch(local->monitor, monitor_config(local->monitor));
    json_auto_t *answer = control_is_operator_command(request)
                              ? control_operator_command(local->monitor, request, geteuid())
                              : control_leftovers(local->monitor, request);
    if (request_text(answer, "error"))
        return STEAL(answer);

    read_and_save(local);
    if (local->has_unsaved_copy)
        json_object_set_new(answer, "saved", json_false());
    else if (local->history_error.text[0])
        return control_error("%s", local->history_error.text);
    json_object_set_new(answer, "status",
                        json_string(status_names[monitor_report(local->monitor).status]));
    return STEAL(answer);
}

static json_t *explain(struct monitor *monitor, const json_t *request)
{
    if (!monitor_state(monitor)->watch.on) {
        monitor_watch(monitor, monitor_config(monitor)); /* this reports a lost history */
        monitor_cover(monitor, SOURCE_AGENT, COVERAGE_BLIND, "no check of this node is on record");
    }
    return control_explain(monitor, request, true);
}

json_t *local_run_answer(struct local_run *local, const json_t *request)
{
    if (local->history_error.text[0])
        return control_error("%s", local->history_error.text);
    if (control_is_operator_command(request) ||
        strcmp(request_text(request, "command"), "leftovers") == 0)
        return run_command(local, request);
    if (strcmp(request_text(request, "command"), "explain") == 0)
        return explain(local->monitor, request);

    AUTO_FREE char *events = NULL;
    struct error err;
    if (store_events(local->store, control_history_query(request), &events, &err) < 0)
        return control_error("%s", err.text);
    return json_pack("{so?}", "events", json_loads(events, 0, NULL));
}

void local_run_end(struct local_run *local)
{
    inspection_free(&local->inspection);
    monitor_free(&local->monitor);
    store_close(&local->store);
}
