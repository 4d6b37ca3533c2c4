/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/totals.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "judge/findings.h"
#include "judge/gpu/inventory.h"
#include "show/json.h"

static void note_verdicts(struct replay_tally *tally, const struct node_state *state,
                          const struct transitions *changes, int64_t now_ms)
{
    if (!tally->verdicts)
        tally->verdicts = json_array();
    for (size_t i = 0; i < changes->count; i++) {
        const struct fault *fault = node_state_find(state, &changes->items[i].key);
        if (fault && transition_is_news(&changes->items[i], fault))
            json_array_append_new(tally->verdicts,
                                  json_pack("{so ss ss ss}", "time", time_json(now_ms), "id",
                                            fault_key_id(&fault->key).text, "state",
                                            finding_state_names[fault_shown_state(fault)], "status",
                                            status_names[fault->verdict.status]));
    }

    enum status was = tally->has_status ? tally->status : STATUS_UNKNOWN;
    tally->status = node_status(state);
    tally->has_status = true;
    if (tally->status != was)
        json_array_append_new(tally->verdicts, json_pack("{so ss}", "time", time_json(now_ms),
                                                         "status", status_names[tally->status]));
}

static struct stretch *current(const struct stretches *stretches)
{
    return stretches->open ? &stretches->items[stretches->count - 1] : NULL;
}

static void add_cause(struct stretch *stretch, const struct node_state *state,
                      const struct policy *policy, const struct fault *fault)
{
    if (tree_find(stretch->causes, "id", fault_key_id(&fault->key).text))
        return;
    AUTO(finding_clear) struct finding finding = finding_make(state, policy, fault);
    json_array_append_new(stretch->causes,
                          json_pack("{ss ss ss sb ss ss?}", "id", finding.id, "rule", finding.rule,
                                    "subject", finding.subject, "certain", fault->verdict.certain,
                                    "summary", finding.summary, "evidence", finding.evidence[0]));
}

/* A stretch lasts for as long as some fault is a cause of it. */
static void follow(struct stretches *stretches, bool (*is_cause)(const struct fault *fault),
                   const struct node_state *state, const struct policy *policy, int64_t now_ms)
{
    bool lasts = false;
    for (size_t i = 0; i < state->fault_count; i++) {
        if (!is_cause(state->faults[i]))
            continue;
        if (!stretches->open) {
            stretches->items = xgrow(stretches->items, stretches->count, sizeof *stretches->items);
            stretches->items[stretches->count++] = (struct stretch){now_ms, .causes = json_array()};
        }
        lasts = stretches->open = true;
        add_cause(current(stretches), state, policy, state->faults[i]);
    }
    if (stretches->open && !lasts)
        current(stretches)->until_ms = now_ms;
    stretches->open = lasts;
}

static bool is_held_back(const struct fault *fault)
{
    return fault->clearance == CLEARANCE_HELD_BACK;
}

void replay_tally_look(struct replay_tally *tally, const struct node_state *state,
                       const struct policy *policy, struct confinement confinement,
                       const struct transitions *changes, int64_t now_ms)
{
    int64_t elapsed_ms = MAX(state->watch.age_ms - tally->age_ms, 0);
    struct stretch *out = current(&tally->out);
    if (out) {
        out->lasted_ms += elapsed_ms;
        out->whole_ms += tally->whole ? elapsed_ms : 0;
        out->single_gpu_ms += tally->whole ? 0 : elapsed_ms * (int64_t)tally->single_gpus;
    }
    if (current(&tally->held_back))
        current(&tally->held_back)->lasted_ms += elapsed_ms;

    note_verdicts(tally, state, changes, now_ms);
    follow(&tally->out, fault_acts, state, policy, now_ms);
    follow(&tally->held_back, is_held_back, state, policy, now_ms);

    struct reach reach = removal_plan(state, confinement).reach;
    if (reach.node)
        current(&tally->out)->node = true;
    tally->age_ms = state->watch.age_ms;
    tally->whole = reach.node || (confinement.all_gpus && reach.some_gpu);
    tally->single_gpus = (size_t)__builtin_popcountll(reach.gpus);
    tally->gpus = MAX(tally->gpus, state->surveys ? inventory_size(state) : state->gpu_count);
}

static double hours(double ms)
{
    return ms / HOUR_MS;
}

static json_t *stretch_json(const struct stretch *stretch, bool timeless)
{
    return json_pack("{so so sf sO}", "from", timeless ? json_null() : time_json(stretch->from_ms),
                     "until", time_json(stretch->until_ms), "hours",
                     hours((double)stretch->lasted_ms), "causes", stretch->causes);
}

json_t *replay_tally_json(const struct replay_tally *tally, const char *name, size_t gpus,
                          bool timeless)
{
    json_t *removals = json_array(), *held_back = json_array();
    double gpu_hours = 0;
    gpus = gpus ? gpus : tally->gpus;

    for (size_t i = 0; i < tally->out.count; i++) {
        const struct stretch *out = &tally->out.items[i];
        double cost = hours((double)out->whole_ms * (double)gpus + (double)out->single_gpu_ms);
        json_t *removal = stretch_json(out, timeless);
        json_object_set_new(removal, "scope", json_string(out->node ? "node" : "gpu"));
        json_object_set_new(removal, "gpu_hours", json_real(cost));
        json_array_append_new(removals, removal);
        gpu_hours += cost;
    }
    for (size_t i = 0; i < tally->held_back.count; i++)
        json_array_append_new(held_back, stretch_json(&tally->held_back.items[i], timeless));
    for (size_t i = 0; timeless && i < json_array_size(tally->verdicts); i++)
        json_object_set_new(json_array_get(tally->verdicts, i), "time", json_null());

    return json_pack("{ss sI sf so so so}", "name", name, "gpus", (json_int_t)gpus, "gpu_hours",
                     gpu_hours, "removals", removals, "held_back", held_back, "verdicts",
                     tally->verdicts ? json_incref(tally->verdicts) : json_array());
}

static void stretches_clear(struct stretches *stretches)
{
    for (size_t i = 0; i < stretches->count; i++)
        json_decref(stretches->items[i].causes);
    free(STEAL(stretches->items));
}

void replay_tally_clear(struct replay_tally *tally)
{
    json_decref(STEAL(tally->verdicts));
    stretches_clear(&tally->out);
    stretches_clear(&tally->held_back);
}
