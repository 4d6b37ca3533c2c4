/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/operator_command.h"

#include "base/text.h"
#include "judge/gpu/inventory.h"
#include "judge/lifecycle.h"
#include "judge/trend.h"

bool operator_command_clears(const char *target, const struct fault *fault)
{
    /* Only `accept` ends history.lost, because that accepts the present hardware. */
    if (fault->state == FINDING_HISTORY || fault_is_of(fault, RULE_HISTORY_LOST))
        return false;
    return *target ? fault_key_matches(&fault->key, target)
                   : fault->verdict.status != STATUS_HEALTHY;
}

static void clear(const struct judge_step *step)
{
    struct node_state *state = step->state;
    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        if (!operator_command_clears(step->observation->command.target, fault))
            continue;
        state->watch.just_cleared |= fault_is_real_and_unhealthy(fault);
        step_close(step, fault, ENDING_CLEARED);
        trends_restart(step, &fault->key);
        if (state->repair.proof == PROOF_FAILED && fault_is_of(fault, RULE_HANDED_OVER))
            state->repair.proof = PROOF_NEEDED;
        struct gpu_state *gpu = fault_gpu(state, fault);
        if (gpu && !fault->key.drill)
            gpu->raised &= ~gpu->unread;
    }
}

static void pause_probe(const struct judge_step *step)
{
    struct watch *watch = &step->state->watch;
    watch->paused_until_ms = watch->age_ms + step->observation->command.for_ms;
    lifecycle_note_probe_stop(step);
}

static void silence(const struct judge_step *step)
{
    const struct operator_command *command = &step->observation->command;
    struct watch *watch = &step->state->watch;
    struct silence silence = {.until_age_ms = watch->age_ms + command->for_ms};
    text_clean(silence.target, sizeof silence.target, span_of(command->target));
    watch_add_silence(watch, &silence);
    step_apply_silences(step);
}

static void resume_probe(const struct judge_step *step)
{
    step->state->watch.paused_until_ms = 0;
}

void judge_operator_command(const struct judge_step *step)
{
    static void (*const judges[])(const struct judge_step *) = {
        [OPERATOR_CLEAR] = clear,
        [OPERATOR_SILENCE] = silence,
        [OPERATOR_PAUSE] = pause_probe,
        [OPERATOR_RESUME] = resume_probe,
        [OPERATOR_ACCEPT] = inventory_accept,
    };
    judges[step->observation->command.kind](step);
}
