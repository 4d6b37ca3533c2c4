/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/findings.h"

#include <stdlib.h>

#include "base/mem.h"
#include "catalog/rules.h"
#include "judge/gpu/backend.h"
#include "judge/lifecycle.h"

static const char *const ending_sentences[] = {
    [ENDING_BOOT] = "It was in an earlier boot.",
    [ENDING_DRIVER_LOAD] = "The driver has been reloaded since.",
    [ENDING_GPU_RESET] = "The GPU has been reset since.",
    [ENDING_RECOVERY] = "The kernel has reported recovery since.",
    [ENDING_PROBE] = "Our own probe does not find it.",
    [ENDING_QUIET] = "It has not happened again.",
    [ENDING_SETTINGS] = "The settings no longer count it.",
    [ENDING_CLEARED] = "An operator cleared it.",
    [ENDING_DRIVER_WORK] = "The driver was being installed or changed.",
    [ENDING_UNSEEN] = "The node's mark says that its cause has gone.",
    [ENDING_READING] = "A later reading does not show it.",
    [ENDING_WITHDRAWN] = "Its cause has ended.",
};

static enum status status_of(const struct node_state *state, bool with_drills)
{
    enum status status = STATUS_HEALTHY;
    for (size_t i = 0; i < state->fault_count; i++)
        if (with_drills || !state->faults[i]->key.drill)
            status = status_worst(status, fault_status(state->faults[i]));
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (source_sets_status(i) && state->sources[i].state == COVERAGE_BLIND)
            status = status_worst(status, STATUS_UNKNOWN);
    return status;
}

enum status node_status(const struct node_state *state)
{
    return status_of(state, true);
}

enum status node_status_without_drills(const struct node_state *state)
{
    return status_of(state, false);
}

enum status gpu_status(const struct node_state *state, const struct gpu_state *gpu)
{
    enum status status = gpu->presence == GPU_SILENT ? STATUS_UNKNOWN : STATUS_HEALTHY;
    for (size_t i = 0; i < state->fault_count; i++) {
        const char *pci = fault_key_gpu(&state->faults[i]->key);
        if (pci && strcmp(pci, gpu->pci.text) == 0)
            status = status_worst(status, fault_status(state->faults[i]));
    }
    return status;
}

static const struct error_outcome *outcome_of(struct verdict verdict)
{
    return &gpu_vendors[verdict.vendor]->outcomes[verdict.outcome];
}

static char *summarise(const struct fault *fault, const struct rule *rule, struct verdict verdict)
{
    const struct gpu_vendor *vendor = gpu_vendor_of_rule(fault->key.rule);
    AUTO_FREE char *error = vendor ? vendor->describe_error(rule, fault->key.code) : NULL;
    const char *remark = outcome_of(verdict)->remark;
    return xasprintf("%s%s%s", error ?: rule->summary, remark ? "; " : "", remark ?: "");
}

static const char *next_step(const struct node_state *state, const struct policy *policy,
                             const struct fault *fault, const struct rule *rule,
                             struct verdict verdict)
{
    if (fault->state == FINDING_PROBATION && state->repair.proof == PROOF_FAILED &&
        lifecycle_awaits_repair(state, policy, fault))
        return "Fix what made the proof command fail; then run sickbay clear repair.handed-over "
               "to have it run again.";
    if (fault->state != FINDING_ACTIVE)
        return fault->state == FINDING_HISTORY ? "Nothing now." : "Wait for probation to pass.";
    const struct gpu_vendor *vendor = gpu_vendor_of_rule(fault->key.rule);
    if (vendor && rule == vendor->switch_rule && verdict.status == STATUS_HEALTHY)
        return "Nothing; the fabric is fit.";
    return verdict.outcome ? outcome_of(verdict)->next_step : rule->next_step;
}

static char *what_clears(const struct node_state *state, const struct policy *policy,
                         const struct fault *fault, struct verdict verdict)
{
    const struct rule *rule = policy_rule(policy, fault->key.rule);
    struct time_text probation = duration_format(lifecycle_probation_ms(state, policy));

    if (fault->state == FINDING_HISTORY)
        return xstrdup(ending_sentences[fault->ending]);
    if (fault->state == FINDING_PROBATION)
        return xasprintf(
            "%s It clears after %s clean, of which %s has passed%s.%s",
            ending_sentences[fault->ending], probation.text,
            duration_format(fault->clean_ms - fault->clean_ms % SECOND_MS).text,
            lifecycle_can_detect(state, fault) ? "" : "; no time counts while a source is blind",
            state->repair.proof && lifecycle_awaits_repair(state, policy, fault)
                ? " The proof command must pass too."
                : "");

    bool is_saved = watch_is_saved(&state->watch);
    if (is_saved && fault_awaits_new_part(fault))
        return xstrdup("Only sickbay clear, once the part has been replaced.");
    const struct gpu_vendor *vendor = gpu_vendor_of_rule(fault->key.rule);
    if (vendor && rule == vendor->error_rule && verdict.remedy == REMEDY_RESET_GPU)
        rule = &rules[RULE_GPU_RESET_REQUIRED];
    if (!is_saved || rule->latched || verdict.status != STATUS_UNHEALTHY)
        return xstrdup(rule->clears);
    return xasprintf("%s Then %s of probation. Or %ssickbay clear.", rule->clears, probation.text,
                     lifecycle_expires(policy, fault) ? "24 clean hours, or " : "");
}

/* The label goes in the summary, which every output shows. The rule's advice does not apply. */
static void label_drill(const struct node_state *state, struct finding *finding)
{
    AUTO_FREE char *summary = finding->summary;
    finding->summary = xasprintf(DRILL_LABEL ": %s", summary);
    finding->next_step = "Nothing: this is a drill, and it ends by itself.";
    free(finding->clears);
    finding->clears = finding->state == FINDING_HISTORY
                          ? xstrdup("The drill is over.")
                          : xasprintf("The end of the drill, by %s.",
                                      clock_format(state->watch.drill_until_wall_ms).text);
}

struct finding finding_make(const struct node_state *state, const struct policy *policy,
                            const struct fault *fault)
{
    const struct fault_key *key = &fault->key;
    const struct rule *rule = policy_rule(policy, key->rule);
    struct verdict verdict = fault_full_verdict(state, fault);

    const struct gpu_state *gpu = fault_gpu(state, fault);
    struct finding finding = {
        .id = xstrdup(fault_key_id(key).text),
        .summary = summarise(fault, rule, verdict),
        .clears = what_clears(state, policy, fault, verdict),
        .next_step = next_step(state, policy, fault, rule, verdict),
        .basis = rule->basis,
        .rule = key->rule,
        .subject = key->subject,
        .code = key->code,
        .code_name = rule->code_name,
        .status = verdict.status,
        .state = fault_shown_state(fault),
        .remedy = verdict.remedy,
        .certain = verdict.certain && verdict.status == STATUS_UNHEALTHY,
        .drill = key->drill,
        .approval = fault->approval,
        .uuid = gpu && gpu->uuid[0] ? gpu->uuid : NULL,
        .count = fault->count ? fault->count : 1, /* 0 if only detail lines were seen */
        .first_seen_ms = fault->first_ms,
        .last_seen_ms = fault->last_ms,
    };
    if (verdict.status == STATUS_UNHEALTHY)
        finding.reason = reason_find(rule, key->code, verdict.remedy);

    for (size_t i = 0; i < EVIDENCE_LINES; i++)
        finding.evidence[i] = fault->evidence[i];
    if (key->drill)
        label_drill(state, &finding);
    return finding;
}

/* A harmless finding must not say that its device is fit while another finding takes it out. */
static void refer_to_worse_findings(struct finding *findings, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool taken_out = false;
        for (; end < count && strcmp(findings[end].subject, findings[first].subject) == 0; end++)
            taken_out |= findings[end].state == FINDING_ACTIVE &&
                         findings[end].status == STATUS_UNHEALTHY && !findings[end].drill;
        for (size_t i = first; taken_out && i < end; i++)
            if (findings[i].state == FINDING_ACTIVE && findings[i].status <= STATUS_DEGRADED)
                findings[i].next_step =
                    "Nothing for this finding; act on this device's other findings.";
    }
}

/* The most urgent finding comes first. */
static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    bool both_count = finding_state_sets_status(a->state) && finding_state_sets_status(b->state);
    if (both_count && a->status == b->status && a->drill != b->drill)
        return a->drill - b->drill;
    if (a->state != b->state && (!both_count || a->status == b->status))
        return (int)b->state - (int)a->state;
    if (a->status != b->status)
        return (int)b->status - (int)a->status;
    if (a->certain != b->certain)
        return b->certain - a->certain;
    bool a_placed = strchr(a->subject, '/'), b_placed = strchr(b->subject, '/');
    if (a_placed != b_placed)
        return b_placed - a_placed;
    int order = strcmp(a->subject, b->subject);
    if (order == 0)
        order = (int)b->remedy - (int)a->remedy;
    return order ? order : strverscmp(a->id, b->id);
}

static void list_gpus(const struct node_state *state, struct node_report *out)
{
    for (size_t i = 0; i < state->gpu_count; i++) {
        const struct gpu_state *gpu = &state->gpus[i];
        enum status status = gpu_status(state, gpu);

        /* A GPU that a probe did not find cannot be called healthy. */
        if (state->snapshots && gpu->presence == GPU_LOGGED && status == STATUS_HEALTHY)
            continue;
        out->gpus[out->gpu_count++] = (struct gpu_report){
            pci_is_placeholder(&gpu->pci) ? NULL : gpu->pci.text, gpu->uuid[0] ? gpu->uuid : NULL,
            gpu->serial[0] ? gpu->serial : NULL, status};
    }
}

void node_report_make(const struct node_state *state, const struct policy *policy,
                      struct node_report *out)
{
    *out = (struct node_report){
        .name = state->name,
        .status = node_status(state),
        .findings = xcalloc(state->fault_count, sizeof *out->findings),
        .finding_count = state->fault_count,
        .left_out = state->left_out,
    };
    for (size_t i = 0; i < state->fault_count; i++)
        out->findings[i] = finding_make(state, policy, state->faults[i]);
    refer_to_worse_findings(out->findings, out->finding_count);
    qsort(out->findings, out->finding_count, sizeof *out->findings, compare_findings);

    list_gpus(state, out);
    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        const struct source_state *source_state = &state->sources[source];
        if (source_state->state != COVERAGE_UNUSED)
            out->coverage[out->coverage_count++] =
                (struct coverage_report){source, source_state->state, source_state->detail};
    }
}
