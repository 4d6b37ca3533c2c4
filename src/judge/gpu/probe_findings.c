/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/probe_findings.h"

#include "judge/gpu/backend.h"
#include "judge/lifecycle.h"

void probe_findings_raise_as(const struct judge_step *step, enum rule_id rule,
                             const struct pci_address *pci, struct verdict verdict,
                             struct evidence evidence)
{
    if ((rules[rule].normal_at_start && lifecycle_in_grace(step->state)) ||
        lifecycle_ignores(step->state, &rules[rule])) {
        step_set_blind(step, SOURCE_GPU_DRIVER,
                       evidence_text("the driver may still be starting: %s", evidence.text));
        return;
    }
    struct fault_key key = fault_key_at(rule, pci, 0);
    struct fault *fault = step_record(step, key, verdict, span_of(evidence.text));
    if (!fault)
        return;
    fault->snapshot = step->state->snapshots;
    fault->read_by = SOURCE_KERNEL_LOG;
    if (!fault->from_event)
        step_set_verdict(step, fault, verdict); /* use the latest reading */
}

void probe_findings_raise(const struct judge_step *step, enum rule_id rule,
                          const struct pci_address *pci, struct evidence evidence)
{
    probe_findings_raise_as(step, rule, pci, rule_verdict(&rules[rule]), evidence);
}

bool probe_disproves(const struct node_state *state, const struct fault_key *key)
{
    const char *pci = fault_key_gpu(key);
    const struct gpu_state *gpu = pci ? node_state_find_gpu(state, pci) : NULL;
    return pci ? gpu && gpu->presence == GPU_ANSWERED && !gpu->unread
               : state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_OK;
}

/* Whether the fault's GPU has since been given to another driver. */
static bool is_bound_elsewhere(const struct judge_step *step, const struct fault *fault)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    const char *pci = fault_key_gpu(&fault->key);
    for (size_t i = 0; pci && i < snapshot->on_bus_count; i++)
        if (strcmp(snapshot->on_bus[i].pci.text, pci) == 0)
            return snapshot->on_bus[i].binding == BOUND_ELSEWHERE;
    return false;
}

/* Whether this snapshot would have found the fault, if it were still there. */
static bool is_disproved(const struct judge_step *step, const struct fault *fault,
                         const struct rule *rule, bool listed)
{
    bool absent = step->state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_ABSENT;
    if (is_bound_elsewhere(step, fault))
        return !fault->from_event || (rule->ended_by & ENDED_BY_PROBE) ||
               rule == &rules[RULE_GPU_REMOVED];
    if (fault->from_event && !(rule->ended_by & ENDED_BY_PROBE))
        return false;
    return probe_disproves(step->state, &fault->key) || rule == &rules[RULE_GPU_MISSING] ||
           (listed && strcmp(rule->about, "driver") == 0) ||
           (absent && !fault->from_event && !fault_key_gpu(&fault->key));
}

void probe_findings_end_disproved(const struct judge_step *step, bool listed)
{
    const struct node_state *state = step->state;
    if (!listed && state->sources[SOURCE_GPU_DRIVER].state != COVERAGE_ABSENT)
        return;

    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        const struct rule *rule = policy_rule(step->policy, fault->key.rule);
        if (fault->read_by && is_bound_elsewhere(step, fault)) { /* it will not be read again */
            fault->read_by = SOURCE_KERNEL_LOG;
            fault->from_probe = true;
        }
        if (fault->snapshot == state->snapshots || fault->key.drill != step->observation->drill ||
            fault->read_by)
            continue;

        if (!is_disproved(step, fault, rule, listed))
            gpu_judges[step->observation->snapshot->vendor]->review_fault(step, fault);
        else if (fault->from_probe)
            step_end(step, fault, ENDING_PROBE);
        else
            step_close(step, fault,
                       ENDING_PROBE); /* a job can cause it, so there is no probation */
    }
}
