/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/host/baseline.h"

#include <sys/param.h>

#include "base/text.h"

struct baseline_name baseline_name(const char *kind, const char *of)
{
    struct baseline_name name;
    text_join_briefly(name.text, sizeof name.text, kind, " ", of);
    return name;
}

struct baseline *baseline_find(const struct judge_step *step, struct baseline_name name)
{
    for (size_t i = 0; i < step->state->baseline_count; i++)
        if (strcmp(step->state->baselines[i].name, name.text) == 0)
            return &step->state->baselines[i];
    return NULL;
}

void baseline_set(const struct judge_step *step, struct baseline_name name, uint64_t value)
{
    struct baseline *baseline = baseline_find(step, name);
    if (!baseline && step->state->watch.on && !step->observation->drill)
        baseline = node_state_add_baseline(step->state);
    if (!baseline)
        return;
    memcpy(baseline->name, name.text, sizeof baseline->name);
    baseline->value = value;
    baseline->boot = step->state->boot;
}

uint64_t baseline_raise(const struct judge_step *step, struct baseline_name name, uint64_t value)
{
    const struct baseline *baseline = baseline_find(step, name);
    value = baseline ? MAX(baseline->value, value) : value;
    baseline_set(step, name, value);
    return value;
}

void baseline_forget(const struct judge_step *step, struct baseline_name name)
{
    struct baseline *baseline = baseline_find(step, name);
    if (baseline)
        *baseline = step->state->baselines[--step->state->baseline_count];
}

const char *baseline_of(const struct baseline *baseline, const char *kind)
{
    struct span rest = span_of(baseline->name);
    return span_take(&rest, kind) && span_take(&rest, " ") ? rest.at : NULL;
}
