/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/probe_findings.h"

#include "judge/lifecycle.h"
#include "judge/nvidia/xid.h"

void probed_raise_as(const struct fold *fold, enum rule_id rule, const struct pci_address *pci,
                     struct verdict verdict, struct sentence evidence)
{
    if ((rules[rule].excused_at_start && lifecycle_in_grace(fold->state)) ||
        lifecycle_excuses(fold->state, &rules[rule])) {
        fold_go_blind(fold, SOURCE_NVML,
                      say("the driver may still be starting: %s", evidence.text));
        return;
    }
    struct fault_key key = fault_key_at(rule, pci, 0);
    struct fault *fault = fold_record(fold, key, verdict, span_of(evidence.text));
    if (!fault)
        return;
    fault->survey = fold->state->surveys;
    fault->read_by = SOURCE_KERNEL_LOG;
    if (!fault->from_event)
        fold_set_verdict(fold, fault, verdict); /* a reading is a state: the latest stands */
}

void probed_raise(const struct fold *fold, enum rule_id rule, const struct pci_address *pci,
                  struct sentence evidence)
{
    probed_raise_as(fold, rule, pci, rule_verdict(&rules[rule]), evidence);
}

bool probe_vouches_for(const struct node_state *state, const struct fault_key *key)
{
    const char *pci = fault_key_gpu(key);
    const struct gpu_state *gpu = pci ? node_state_find_gpu(state, pci) : NULL;
    return pci ? gpu && gpu->sight == GPU_ANSWERED && !gpu->unread
               : state->sources[SOURCE_NVML].state == COVERAGE_OK;
}

/* Whether the fault's GPU has since been given to another driver. */
static bool is_bound_elsewhere(const struct fold *fold, const struct fault *fault)
{
    const struct gpu_survey *survey = fold->observation->survey;
    const char *pci = fault_key_gpu(&fault->key);
    for (size_t i = 0; pci && i < survey->on_bus_count; i++)
        if (strcmp(survey->on_bus[i].pci.text, pci) == 0)
            return survey->on_bus[i].binding == BOUND_ELSEWHERE;
    return false;
}

/* Whether this survey, which did not find the fault, looked where it would have. */
static bool is_disproved(const struct fold *fold, const struct fault *fault,
                         const struct rule *rule, bool listed)
{
    bool absent = fold->state->sources[SOURCE_NVML].state == COVERAGE_ABSENT;
    if (is_bound_elsewhere(fold, fault))
        return !fault->from_event || (rule->ended_by & ENDED_BY_PROBE) ||
               rule == &rules[RULE_GPU_REMOVED];
    if (fault->from_event && !(rule->ended_by & ENDED_BY_PROBE))
        return false;
    return probe_vouches_for(fold->state, &fault->key) || rule == &rules[RULE_GPU_MISSING] ||
           (listed && strcmp(rule->about, "driver") == 0) ||
           (absent && !fault->from_event && !fault_key_gpu(&fault->key));
}

void probed_end_disproved(const struct fold *fold, bool listed)
{
    const struct node_state *state = fold->state;
    if (!listed && state->sources[SOURCE_NVML].state != COVERAGE_ABSENT)
        return;

    for (size_t i = 0; i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        const struct rule *rule = policy_rule(fold->policy, fault->key.rule);
        if (fault->read_by && is_bound_elsewhere(fold, fault)) { /* no reading of it will come */
            fault->read_by = SOURCE_KERNEL_LOG;
            fault->from_probe = true;
        }
        if (fault->survey == state->surveys || fault->key.drill != fold->observation->drill ||
            fault->read_by)
            continue;

        if (!is_disproved(fold, fault, rule, listed)) {
            if (fault->verdict.outcome == OUTCOME_UVM_IN_USE &&
                fold->observation->survey->uvm_known_absent &&
                !xid_set_has(&fold->policy->enforced, fault->key.code))
                fold_set_verdict(fold, fault, outcome_verdict(OUTCOME_UVM_ABSENT));
        } else if (fault->from_probe) {
            fold_end(fold, fault, ENDING_PROBE);
        } else {
            fold_close(fold, fault, ENDING_PROBE); /* a tenant may not cost the node a probation */
        }
    }
}
