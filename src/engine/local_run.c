/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/local_run.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/budget_client.h"
#include "judge/lifecycle.h"

bool visit_is_possible(const struct site *site)
{
    const char *folder = site_text(site, SETTING_STATE_DIR);
    if (access(folder, W_OK | X_OK) == 0)
        return true;
    /* A disk that has turned read-only does not make this a node with no history. */
    bool is_read_only = errno == EROFS;
    AUTO_FREE char *history = xasprintf("%s/history.db", folder);
    return is_read_only && access(history, R_OK) == 0;
}

int visit_begin(struct visit *visit, const struct site *site, struct error *err)
{
    int64_t commands_ms = inspector_patience_ms(site, INSPECT_COMMANDS);
    int64_t patience_ms =
        MAX(settings_duration_ms(&site->settings, SETTING_GPU_TIMEOUT), commands_ms) +
        SECOND_MS / 2;
    visit->began_ms = clock_uptime_ms();
    visit->store = store_new(site_text(site, SETTING_STATE_DIR), false);
    int rc = store_lock(visit->store, patience_ms, err);
    if (rc == -EBUSY && !visit->is_hurried) /* the other visit's driver may be starting */
        rc = store_lock(visit->store, probe_start_allowance_ms(&site->settings), err);
    if (rc == -EBUSY)
        return rc;

    AUTO(memory_clear) struct memory memory = {0};
    memory_load(visit->store, &memory, &visit->trouble);
    visit->unread = memory.unread;
    visit->keeper = keeper_new(site);
    keeper_restore(visit->keeper, &memory);
    return 0;
}

static struct inspection *inspect(const struct visit *visit)
{
    const struct site *site = visit->keeper->site;
    int64_t timeout_ms = settings_duration_ms(&site->settings, SETTING_GPU_TIMEOUT);
    int64_t waited_s = (clock_uptime_ms() - visit->began_ms) / SECOND_MS;
    AUTO_FREE char *lock = keeper_probe_lock(site);
    struct probe_wait wait = {MAX(timeout_ms - waited_s * SECOND_MS, MIN(timeout_ms, SECOND_MS)),
                              visit->is_hurried};

    return inspection_take(site, lock, wait, INSPECT_NODE);
}

void visit_save(struct visit *visit)
{
    struct keeper *keeper = visit->keeper;
    keeper_cover_history(keeper, visit->trouble.text[0] ? &visit->trouble : NULL, visit->unread);
    json_decref(keeper_settle(keeper));
    if (visit->unread)
        return;

    AUTO(store_batch_clear) struct store_batch batch = keeper_take_batch(keeper);
    if (store_write(visit->store, &batch, &visit->trouble) < 0)
        keeper_cover_history(keeper, &visit->trouble, false);
}

void visit_look(struct visit *visit)
{
    struct keeper *keeper = visit->keeper;
    keeper_cover(keeper, SOURCE_AGENT, COVERAGE_UNUSED, "");
    gate_tidy(keeper, false);

    if (!keeper_note_pause(keeper))
        visit->inspection = inspect(visit);
    follower_catch_up(keeper->log);
    visit_judge_again(visit);
}

/* Whether the probe only waited for an earlier one, which has been reported as stuck. */
static bool is_still_stuck(const struct visit *visit)
{
    const struct node_state *state = visit->keeper->state;
    bool was_stuck = false;
    for (size_t i = 0; i < state->fault_count; i++)
        was_stuck |= state->faults[i]->state == FINDING_ACTIVE &&
                     fault_is_of(state->faults[i], RULE_GPU_PROBE_STUCK);
    return was_stuck &&
           strcmp(visit->inspection->survey.driver.result.call, EARLIER_PROBE_CALL) == 0;
}

void visit_judge_again(struct visit *visit)
{
    if (!visit->inspection)
        return;
    /* If slow starts were judged, a series of them would look like one call that stays stuck. */
    if (visit->inspection->missed_start && !is_still_stuck(visit)) {
        keeper_cover(visit->keeper, SOURCE_NVML, COVERAGE_BLIND,
                     "the driver is still starting; is persistence mode (nvidia-persistenced) on?");
    } else {
        keeper_survey(visit->keeper, &visit->inspection->survey);
        keeper_measure(visit->keeper, inspection_telemetry(visit->inspection),
                       &visit->inspection->measured.telemetry);
    }
    keeper_inspect(visit->keeper, &visit->inspection->host);
}

static void look_and_save(struct visit *visit)
{
    visit_look(visit);
    visit_save(visit);
}

void visit_check(struct visit *visit)
{
    keeper_watch(visit->keeper, visit->keeper->site);
    look_and_save(visit);
}

static json_t *carry_out(struct visit *visit, const json_t *request)
{
    keeper_watch(visit->keeper, visit->keeper->site);
    json_auto_t *answer = control_is_order(request)
                              ? control_order(visit->keeper, request, geteuid())
                              : control_leftovers(visit->keeper, request);
    if (request_text(answer, "error"))
        return STEAL(answer);

    look_and_save(visit);
    if (visit->trouble.text[0])
        return control_error("%s", visit->trouble.text);
    json_object_set_new(answer, "status",
                        json_string(status_names[keeper_report(visit->keeper).status]));
    return STEAL(answer);
}

static json_t *explain(struct keeper *keeper, const json_t *request)
{
    if (!keeper->state->watch.on) {
        keeper_watch(keeper, keeper->site); /* which tells of a lost history */
        keeper_cover(keeper, SOURCE_AGENT, COVERAGE_BLIND, "no check of this node is on record");
    }
    return control_explain(keeper, request);
}

json_t *visit_answer(struct visit *visit, const json_t *request)
{
    if (visit->trouble.text[0])
        return control_error("%s", visit->trouble.text);
    if (control_is_order(request) || strcmp(request_text(request, "command"), "leftovers") == 0)
        return carry_out(visit, request);
    if (strcmp(request_text(request, "command"), "explain") == 0)
        return explain(visit->keeper, request);

    AUTO_FREE char *events = NULL;
    struct error err;
    if (store_events(visit->store, control_history_query(request), &events, &err) < 0)
        return control_error("%s", err.text);
    return json_pack("{so?}", "events", json_loads(events, 0, NULL));
}

void visit_end(struct visit *visit)
{
    inspection_free(&visit->inspection);
    keeper_free(&visit->keeper);
    store_close(&visit->store);
}
