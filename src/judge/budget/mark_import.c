/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/budget/mark_import.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "judge/gpu/inventory.h"
#include "judge/lifecycle.h"
#include "judge/repair_record.h"

struct mark mark_import_make(const struct node_state *state, const struct fault *fault,
                             const char *boot_id)
{
    struct mark mark = {
        .code = fault->key.code,
        .certain = fault->verdict.certain,
        .from_event = fault->from_event,
        .on_probation = fault->state == FINDING_PROBATION,
        .remedy = fault->verdict.remedy,
        .approval = fault->approval,
        .gpus = (uint32_t)inventory_size(state),
        .relapses = state->watch.relapses,
    };
    const struct gpu_state *gpu = fault_gpu(state, fault);
    text_copy(mark.rule, sizeof mark.rule, span_of(fault->key.rule));
    text_copy(mark.subject, sizeof mark.subject, span_of(fault->key.subject));
    text_copy(mark.uuid, sizeof mark.uuid, span_of(gpu ? gpu->uuid : ""));
    text_copy(mark.boot, sizeof mark.boot, span_of(boot_id));
    repair_write_mark(state, &mark);
    if (fault->key.drill)
        text_copy(mark.drill, sizeof mark.drill,
                  span_of(clock_format(state->watch.drill_until_wall_ms).text));
    return mark;
}

struct fault_key mark_import_first_key(struct span marks)
{
    struct mark mark = {0};
    mark_parse(span_take_field(&marks, '\n'), &mark);
    struct fault_key key = fault_key_make(mark.rule, mark.subject, mark.code);
    key.drill = mark.drill[0];
    return key;
}

/* Sorts first the fault that gives the mark its name. */
static int compare_faults(const void *left, const void *right)
{
    const struct fault *a = *(const struct fault *const *)left,
                       *b = *(const struct fault *const *)right;
    if (a->key.drill != b->key.drill)
        return a->key.drill - b->key.drill;
    if (a->verdict.certain != b->verdict.certain)
        return b->verdict.certain - a->verdict.certain;
    if (a->approval != b->approval)
        return (int)b->approval - (int)a->approval;
    return a->state != b->state ? (int)b->state - (int)a->state
                                : fault_key_compare(&a->key, &b->key);
}

const struct fault **mark_import_list(const struct node_state *state, const char *pending,
                                      size_t *out_count)
{
    const struct fault **faults = xcalloc(state->fault_count + 1, sizeof(struct fault *));
    size_t count = 0;
    for (size_t i = 0; i < state->fault_count; i++) {
        const struct fault *fault = state->faults[i];
        if (fault_acts(fault) ||
            (fault_needs_approval(fault) && strcmp(fault->key.rule, pending) == 0))
            faults[count++] = fault;
    }
    qsort(faults, count, sizeof(struct fault *), compare_faults);
    *out_count = count;
    return faults;
}

/* `known` is the fault with this key, which this state does not show as unhealthy; or NULL. */
static struct fault *adopt(const struct judge_step *step, const struct mark *mark,
                           struct fault_key key, const struct fault *known)
{
    bool ended = known && known->state == FINDING_HISTORY && known->boot == step->state->boot;
    enum ending ending = ended ? known->ending : ENDING_UNSEEN;
    char evidence[EVIDENCE_SIZE];
    text_format(evidence, sizeof evidence, "adopted from the node's mark: %.*s",
                SPAN_ARGS(step->observation->text));

    struct fault *fault =
        step_record(step, key, (struct verdict){STATUS_UNHEALTHY, mark->remedy, mark->certain},
                    span_of(evidence));
    if (!fault)
        return NULL;
    fault->established = fault->was_unhealthy = true;
    fault->from_event = fault->from_log = mark->from_event;
    if (!mark->from_event)
        fault->read_by = policy_rule(step->policy, key.rule)->read_by;
    fault->from_probe |= !mark->from_event && !fault->read_by;

    if (step->observation->mark.of_earlier_boot)
        step_end(step, fault, ENDING_BOOT);
    else if (ended || mark->on_probation)
        step_end(step, fault, ending);
    return fault;
}

/* Restores the mark's counts. Then the removal does not count as a new one, and a GPU that has left
 * the bus since the mark was written is still reported as missing. */
static void adopt_counts(struct node_state *state, const struct mark *mark)
{
    struct watch *watch = &state->watch;
    watch->removed = true;
    watch->relapses = MAX(watch->relapses, MIN(mark->relapses, RELAPSES_MAX));
    if (mark->gpus > inventory_size(state))
        watch->gpus_by_mark = mark->gpus;
}

struct fault *mark_import_judge(const struct judge_step *step)
{
    struct mark mark;
    if (!mark_parse(step->observation->text, &mark) || mark.drill[0])
        return NULL;
    struct fault_key key = fault_key_make(mark.rule, mark.subject, mark.code);
    struct fault *fault = step_find(step, key);

    /* The finding has already ended, and the mark has not been removed yet. */
    if (fault && fault->was_unhealthy && fault->state == FINDING_HISTORY)
        return NULL;
    if (!fault || !fault_is_unhealthy(fault))
        fault = adopt(step, &mark, key, fault);
    if (!fault)
        return NULL;

    adopt_counts(step->state, &mark);
    repair_read_mark(step, &mark);
    struct gpu_state *gpu = fault_gpu(step->state, fault);
    if (gpu && !gpu->uuid[0])
        memcpy(gpu->uuid, mark.uuid, sizeof gpu->uuid);
    if (fault_needs_approval(fault))
        fault->approval = mark.approval;
    return fault;
}
