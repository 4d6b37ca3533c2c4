/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/totals.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "judge/findings.h"
#include "judge/gpu/inventory.h"
#include "show/json.h"

static void note_verdicts(struct replay_totals *totals, const struct node_state *state,
                          const struct transitions *changes, int64_t now_ms)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct fault *fault = node_state_find(state, &changes->items[i].key);
        if (fault && transition_is_change(&changes->items[i], fault))
            json_array_append_new(totals->verdicts,
                                  json_pack("{so ss ss ss}", "time", time_json(now_ms), "id",
                                            fault_key_id(&fault->key).text, "state",
                                            finding_state_names[fault_shown_state(fault)], "status",
                                            status_names[fault->verdict.status]));
    }

    enum status was = totals->status;
    totals->status = node_status(state);
    if (totals->status != was)
        json_array_append_new(totals->verdicts, json_pack("{so ss}", "time", time_json(now_ms),
                                                          "status", status_names[totals->status]));
}

static struct interval *open_interval(const struct intervals *intervals)
{
    return intervals->open ? &intervals->items[intervals->count - 1] : NULL;
}

static void add_cause(struct interval *interval, const struct node_state *state,
                      const struct policy *policy, const struct fault *fault)
{
    if (json_path_find(interval->causes, "id", fault_key_id(&fault->key).text))
        return;
    AUTO(finding_clear) struct finding finding = finding_make(state, policy, fault);
    json_array_append_new(interval->causes,
                          json_pack("{ss ss ss sb ss ss?}", "id", finding.id, "rule", finding.rule,
                                    "subject", finding.subject, "certain", fault->verdict.certain,
                                    "summary", finding.summary, "evidence", finding.evidence[0]));
}

/* Keeps an interval open while is_cause() is true for some fault. */
static void update_intervals(struct intervals *intervals,
                             bool (*is_cause)(const struct fault *fault),
                             const struct node_state *state, const struct policy *policy,
                             int64_t now_ms)
{
    bool lasts = false;
    for (size_t i = 0; i < state->fault_count; i++) {
        if (!is_cause(state->faults[i]))
            continue;
        if (!intervals->open) {
            intervals->items = xgrow(intervals->items, intervals->count, sizeof *intervals->items);
            intervals->items[intervals->count++] =
                (struct interval){now_ms, .causes = json_array()};
        }
        lasts = intervals->open = true;
        add_cause(open_interval(intervals), state, policy, state->faults[i]);
    }
    if (intervals->open && !lasts)
        open_interval(intervals)->until_ms = now_ms;
    intervals->open = lasts;
}

static bool is_held_back(const struct fault *fault)
{
    return fault->approval == APPROVAL_HELD_BACK;
}

void replay_totals_update(struct replay_totals *totals, const struct node_state *state,
                          const struct policy *policy, struct isolatable isolatable,
                          const struct transitions *changes, int64_t now_ms)
{
    int64_t elapsed_ms = MAX(state->watch.age_ms - totals->age_ms, 0);
    struct interval *out = open_interval(&totals->out);
    if (out) {
        out->lasted_ms += elapsed_ms;
        out->whole_ms += totals->whole ? elapsed_ms : 0;
        out->single_gpu_ms += totals->whole ? 0 : elapsed_ms * (int64_t)totals->single_gpus;
    }
    if (totals->held_back.open)
        open_interval(&totals->held_back)->lasted_ms += elapsed_ms;

    note_verdicts(totals, state, changes, now_ms);
    update_intervals(&totals->out, fault_acts, state, policy, now_ms);
    update_intervals(&totals->held_back, is_held_back, state, policy, now_ms);

    struct removal_scope scope = removal_plan(state, isolatable).scope;
    if (scope.node)
        open_interval(&totals->out)->node = true;
    totals->age_ms = state->watch.age_ms;
    totals->whole = scope.node || (isolatable.all_gpus && scope.some_gpu);
    totals->single_gpus = (size_t)__builtin_popcountll(scope.gpus);
    totals->gpus = MAX(totals->gpus, state->snapshots ? inventory_size(state) : state->gpu_count);
}

static json_t *interval_json(const struct interval *interval, bool has_no_dates)
{
    return json_pack("{so so sf sO}", "from",
                     has_no_dates ? json_null() : time_json(interval->from_ms), "until",
                     time_json(interval->until_ms), "hours", (double)interval->lasted_ms / HOUR_MS,
                     "causes", interval->causes);
}

json_t *replay_totals_json(const struct replay_totals *totals, const struct record *record)
{
    json_t *removals = json_array(), *held_back = json_array();
    double gpu_hours = 0;
    size_t gpus = record->gpus ? record->gpus : totals->gpus;
    bool has_no_dates = record->has_no_dates;

    for (size_t i = 0; i < totals->out.count; i++) {
        const struct interval *out = &totals->out.items[i];
        double cost = ((double)out->whole_ms * (double)gpus + (double)out->single_gpu_ms) / HOUR_MS;
        json_t *removal = interval_json(out, has_no_dates);
        json_object_set_new(removal, "scope", json_string(out->node ? "node" : "gpu"));
        json_object_set_new(removal, "gpu_hours", json_real(cost));
        json_array_append_new(removals, removal);
        gpu_hours += cost;
    }
    for (size_t i = 0; i < totals->held_back.count; i++)
        json_array_append_new(held_back, interval_json(&totals->held_back.items[i], has_no_dates));
    for (size_t i = 0; has_no_dates && i < json_array_size(totals->verdicts); i++)
        json_object_set_new(json_array_get(totals->verdicts, i), "time", json_null());

    return json_pack("{ss sI sf so so sO}", "name", record->name, "gpus", (json_int_t)gpus,
                     "gpu_hours", gpu_hours, "removals", removals, "held_back", held_back,
                     "verdicts", totals->verdicts);
}

static void intervals_clear(struct intervals *intervals)
{
    for (size_t i = 0; i < intervals->count; i++)
        json_decref(intervals->items[i].causes);
    free(STEAL(intervals->items));
}

void replay_totals_clear(struct replay_totals *totals)
{
    json_decref(STEAL(totals->verdicts));
    intervals_clear(&totals->out);
    intervals_clear(&totals->held_back);
}
