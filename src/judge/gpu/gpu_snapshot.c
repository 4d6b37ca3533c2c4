/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/gpu_snapshot.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "judge/gpu/backend.h"
#include "judge/gpu/inventory.h"
#include "judge/gpu/probe_findings.h"
#include "judge/lifecycle.h"
#include "judge/reading.h"

#define STUCK_UNHEALTHY_MS (40 * SECOND_MS)
#define START_LIMIT_MS_PER_GPU (10 * SECOND_MS) /* over twice the slowest known start */

int64_t snapshot_start_limit_ms(const struct gpu_snapshot *snapshot)
{
    return STUCK_UNHEALTHY_MS +
           (int64_t)gpu_snapshot_count_bound(snapshot, BOUND_TO_DRIVER) * START_LIMIT_MS_PER_GPU;
}

static const char *library_name(const struct gpu_snapshot *snapshot)
{
    return gpu_vendors[snapshot->vendor]->library_name;
}

/* A job or container is denied the device files of GPUs that are not its own, and the driver
 * then leaves those out of its list. */
static bool is_confined(const struct gpu_snapshot *snapshot)
{
    return snapshot->device_files.known &&
           snapshot->device_files.value < gpu_snapshot_count_bound(snapshot, BOUND_TO_DRIVER) &&
           snapshot->driver.gpu_count >= snapshot->device_files.value;
}

static struct evidence describe_call(const struct gpu_snapshot *snapshot,
                                     const struct probe_result *result, const char *target)
{
    const struct gpu_vendor *vendor = gpu_vendors[snapshot->vendor];
    if (result->end == PROBE_FAILED)
        return evidence_text("%s%s returned %s (%d)", result->call, target,
                             vendor->find_driver_code(result->code)->name, result->code);
    if (result->end == PROBE_UNSTARTED)
        return evidence_text("the probe ended before its first call%s", target);
    if (snapshot->probe_died)
        return evidence_text("the probe died in %s%s", result->call, target);
    return evidence_text("%s%s did not return within %s%s%s", result->call, target,
                         duration_format(snapshot->timeout_ms).text,
                         result->is_starting ? "; " : "",
                         result->is_starting ? vendor->slow_start_cause : "");
}

static void judge_bus(const struct judge_step *step)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    size_t count = snapshot->on_bus_count,
           elsewhere = gpu_snapshot_count_bound(snapshot, BOUND_ELSEWHERE);
    struct reading expected = step->policy->gpus_expected;

    struct evidence detail =
        evidence_text("%zu %s GPU%s", count, gpu_vendors[snapshot->vendor]->name, plural(count));
    if (elsewhere)
        text_append(detail.text, sizeof detail.text, ", %zu bound to another driver", elsewhere);
    if (snapshot->bus_error[0])
        node_state_set_coverage(step->state, SOURCE_PCI, COVERAGE_BLIND,
                                span_of(snapshot->bus_error));
    else if (snapshot->amd_count && !(expected.known && expected.value == 0))
        node_state_set_coverage(
            step->state, SOURCE_PCI, COVERAGE_BLIND,
            span_of(evidence_text("%zu AMD Instinct GPU%s, which sickbay cannot judge; set "
                                  "gpu.expect to 0 to judge only the rest of the node",
                                  snapshot->amd_count, plural(snapshot->amd_count))
                        .text));
    else
        node_state_set_coverage(step->state, SOURCE_PCI, count ? COVERAGE_OK : COVERAGE_ABSENT,
                                span_of(detail.text));

    for (size_t i = 0; i < step->state->gpu_count; i++)
        step->state->gpus[i].presence = GPU_LOGGED;
    for (size_t i = 0; i < count; i++) {
        if (snapshot->on_bus[i].binding == BOUND_ELSEWHERE)
            continue;
        struct gpu_state *gpu = node_state_gpu(step->state, snapshot->on_bus[i].pci.text);
        if (gpu)
            gpu->presence = GPU_SILENT;
    }
}

/* Returns whether the driver gave its list of GPUs, which may be empty. */
static bool judge_driver(const struct judge_step *step)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    const struct driver_info *driver = &snapshot->driver;
    const struct probe_result *result = &driver->result;
    const struct driver_code *code = gpu_vendors[snapshot->vendor]->find_driver_code(result->code);
    bool failed = result->end == PROBE_FAILED;
    bool needed = snapshot->on_bus_count > gpu_snapshot_count_bound(snapshot, BOUND_ELSEWHERE) ||
                  step->policy->gpus_expected.value > snapshot->on_bus_count + snapshot->amd_count;
    bool listed = result->end == PROBE_DONE || (failed && code->lists_none);
    bool no_driver = driver->load_error[0] || (failed && code->rule == RULE_DRIVER_NOT_LOADED);

    if (!needed && (no_driver || (listed && driver->gpu_count == 0))) {
        node_state_set_coverage(step->state, SOURCE_GPU_DRIVER, COVERAGE_ABSENT, span_of(""));
        return listed;
    }
    struct evidence detail =
        evidence_text("%u GPU%s", driver->gpu_count, plural(driver->gpu_count));
    if (driver->version[0])
        text_append(detail.text, sizeof detail.text, ", driver %s", driver->version);
    gpu_judges[snapshot->vendor]->name_refusals(snapshot, &detail);
    node_state_set_coverage(step->state, SOURCE_GPU_DRIVER, COVERAGE_OK, span_of(detail.text));
    if (listed)
        return true;

    struct evidence cause = driver->load_error[0] ? evidence_text("%s", driver->load_error)
                                                  : describe_call(snapshot, result, "");
    if (no_driver && step->state->watch.driver_work == DRIVER_INSTALLING) {
        lifecycle_start_grace(step, 0); /* so that the grace period starts when the driver does */
        cause = evidence_text("the driver is still being installed: %s", cause.text);
    }
    step_set_blind(step, SOURCE_GPU_DRIVER, cause);
    if (result->end == PROBE_IN_CALL && !snapshot->probe_died && !driver->load_error[0]) {
        probe_findings_raise(step, RULE_GPU_PROBE_STUCK, NULL, cause);
    } else if (failed && (code->meaning == MEANS_FAULT ||
                          (code->meaning == MEANS_RETRY && needed && !is_confined(snapshot)))) {
        struct verdict verdict = rule_verdict(&rules[code->rule]);
        verdict.certain |= code->rule == RULE_DRIVER_MISMATCH; /* a job cannot cause it */
        probe_findings_raise_as(step, code->rule, NULL, verdict, cause);
    }
    return false;
}

/* Addresses can change from one boot to the next, so the UUID is removed from any old address. */
static void take_uuid(struct node_state *state, struct gpu_state *gpu, const char *uuid)
{
    gpu_set_uuid(gpu, uuid);
    for (struct gpu_state *other = state->gpus; other < state->gpus + state->gpu_count; other++) {
        if (other != gpu && strcmp(other->uuid, gpu->uuid) == 0) {
            gpu_set_uuid(other, "");
            other->partitions = (struct gpu_partitions){0};
        }
    }
}

/* When the driver is loaded again without one GPU, another can get its number. */
static void take_device_number(struct node_state *state, struct gpu_state *gpu,
                               struct reading number)
{
    for (struct gpu_state *other = state->gpus; other < state->gpus + state->gpu_count; other++)
        if (other->device_number.value == number.value)
            other->device_number = (struct reading){0};
    gpu->device_number = number;
}

/* A reading that failed leaves the GPU unknown, and so disproves no finding. */
static void judge_links(const struct judge_step *step, struct gpu_state *state,
                        const struct driver_gpu *gpu)
{
    struct evidence cause = gpu_judges[step->observation->snapshot->vendor]->judge_links(step, gpu);
    if (!cause.text[0])
        return;
    if (state)
        state->presence = GPU_SILENT;
    step_set_blind(step, SOURCE_GPU_DRIVER, cause);
}

static void judge_gpu(const struct judge_step *step, const struct driver_gpu *gpu, size_t index)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    const struct probe_result *result = &gpu->result;
    const struct driver_code *code = gpu_vendors[snapshot->vendor]->find_driver_code(result->code);
    bool placed = pci_address_known(&gpu->pci);

    struct gpu_state *state = placed ? node_state_gpu(step->state, gpu->pci.text) : NULL;
    if (state) {
        state->presence = result->end == PROBE_DONE && gpu->reached ? GPU_ANSWERED : GPU_SILENT;
        if (gpu->uuid[0])
            take_uuid(step->state, state, gpu->uuid);
        if (gpu->serial[0])
            text_clean(state->serial, sizeof state->serial, span_of(gpu->serial));
        if (gpu->device_number.known)
            take_device_number(step->state, state, gpu->device_number);
        if (gpu->partitions.known)
            state->partitions = gpu->partitions;
    }
    gpu_judges[snapshot->vendor]->judge_health(step, state, gpu);

    struct evidence target = placed ? evidence_text(" on GPU %s", gpu->pci.text)
                                    : evidence_text(" on the driver's GPU %zu", index);
    if (result->end == PROBE_DONE) {
        if (!gpu->reached)
            step_set_blind(step, SOURCE_GPU_DRIVER,
                           evidence_text("the driver gives no live reading%s", target.text));
        else if (gpu->training && lifecycle_in_grace(step->state))
            step_set_blind(step, SOURCE_GPU_DRIVER,
                           evidence_text("the links%s are still training", target.text));
        else if (placed)
            judge_links(step, state, gpu);
        return;
    }

    struct evidence cause = describe_call(snapshot, result, target.text);
    if (result->end == PROBE_FAILED &&
        (code->meaning == MEANS_FAULT || (code->meaning == MEANS_RETRY && !gpu->reached))) {
        probe_findings_raise(step, code->rule, &gpu->pci, cause);
        return;
    }
    step_set_blind(step, SOURCE_GPU_DRIVER, cause);
    if (result->end == PROBE_IN_CALL && !snapshot->probe_died)
        probe_findings_raise(step, RULE_GPU_PROBE_STUCK, &gpu->pci, cause);
}

static void judge_unlisted(const struct judge_step *step, const struct bus_gpu *gpu,
                           size_t without_address)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    uint32_t listed = snapshot->driver.gpu_count;
    bool bound = gpu->binding == BOUND_TO_DRIVER;

    if (bound && is_confined(snapshot)) {
        step_set_blind(step, SOURCE_GPU_DRIVER,
                       evidence_text("this process may open only %" PRIu64
                                     " of the node's GPUs; check from "
                                     "outside the job or container",
                                     snapshot->device_files.value));
        return;
    }
    struct verdict verdict = rule_verdict(&rules[RULE_GPU_UNLISTED]);
    verdict.certain = !without_address && (bound || listed == 0);
    probe_findings_raise_as(step, RULE_GPU_UNLISTED, &gpu->pci, verdict,
                            listed ? evidence_text("%s lists %u GPU%s, and not %s",
                                                   library_name(snapshot), listed, plural(listed),
                                                   gpu->pci.text)
                                   : evidence_text("%s finds no devices, but the bus shows %s",
                                                   library_name(snapshot), gpu->pci.text));
}

static void judge_list(const struct judge_step *step)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    const struct bus_gpu *unlisted[GPUS_MAX];
    size_t unlisted_count = 0, without_address = 0, matched = 0;

    for (size_t i = 0; i < snapshot->on_bus_count; i++) {
        const struct bus_gpu *gpu = &snapshot->on_bus[i];
        if (gpu_snapshot_driver_lists(snapshot, &gpu->pci))
            matched++;
        else if (gpu->binding != BOUND_ELSEWHERE)
            unlisted[unlisted_count++] = gpu;
    }
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        without_address += !pci_address_known(&snapshot->listed[i].pci);

    /* A lost GPU has no address in the driver's list. If the number of such GPUs equals the number
     * that only the bus shows, they are the same GPUs. */
    size_t pair_count = without_address == unlisted_count ? unlisted_count : 0, paired = 0;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++) {
        struct driver_gpu gpu = snapshot->listed[i];
        if (!pci_address_known(&gpu.pci) && paired < pair_count)
            gpu.pci = unlisted[paired++]->pci;
        judge_gpu(step, &gpu, i);

        /* A sandbox may hide the whole bus, so test this only if the bus shows some other GPU. */
        if (matched && pci_address_known(&gpu.pci) && !gpu_snapshot_bus_shows(snapshot, &gpu.pci))
            probe_findings_raise(step, RULE_GPU_VANISHED, &gpu.pci,
                                 evidence_text("%s lists %s, but sysfs does not",
                                               library_name(snapshot), gpu.pci.text));
    }
    for (size_t i = paired; i < unlisted_count; i++)
        judge_unlisted(step, unlisted[i], without_address);
}

static void judge_expected(const struct judge_step *step, bool listed)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    struct reading expected = step->policy->gpus_expected;
    size_t found =
        MAX(snapshot->on_bus_count,
            snapshot->driver.gpu_count + gpu_snapshot_count_bound(snapshot, BOUND_ELSEWHERE));
    struct evidence counts = evidence_text("the bus shows %zu and %s lists %u",
                                           snapshot->on_bus_count + snapshot->amd_count,
                                           library_name(snapshot), snapshot->driver.gpu_count);
    if (!listed && snapshot->bus_error[0])
        return;

    if (expected.known && found + snapshot->amd_count < expected.value)
        probe_findings_raise(
            step, RULE_GPU_MISSING, NULL,
            evidence_text("gpu.expect is %" PRIu64 "; %s", expected.value, counts.text));
    if (!step->state->watch.on)
        return;

    struct shortfall shortfall = inventory_compare(step, found);
    for (size_t i = 0;
         !expected.known && i < (shortfall.named ? shortfall.count : !!shortfall.count); i++)
        probe_findings_raise(
            step, RULE_GPU_MISSING, shortfall.named ? &shortfall.missing[i] : NULL,
            evidence_text("this node has had %zu GPUs; %s", shortfall.had, counts.text));
}

static void make_unhealthy_if_stuck(const struct judge_step *step, struct fault *fault,
                                    int64_t limit_ms)
{
    if (fault->state != FINDING_ACTIVE || !fault_is_of(fault, RULE_GPU_PROBE_STUCK))
        return;
    if (!fault->key.drill)
        fault_add_evidence(fault, span_of(evidence_text("the driver has been stuck for over %s",
                                                        duration_format(limit_ms).text)
                                              .text));
    step_set_verdict(step, fault, (struct verdict){STATUS_UNHEALTHY, REMEDY_REBOOT});
}

void gpu_snapshot_raise_if_stuck(const struct judge_step *step, struct fault *fault)
{
    make_unhealthy_if_stuck(step, fault, STUCK_UNHEALTHY_MS);
}

/* A call that has been stuck for long is a fault. A GPU that was already stuck gets no extra time
 * when the driver is started again. */
static void judge_stuck_calls(const struct judge_step *step)
{
    const struct node_state *state = step->state;
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    const struct rule *rule = &rules[RULE_GPU_PROBE_STUCK];
    bool stuck_now = false;

    for (size_t i = 0; i < state->fault_count; i++)
        stuck_now |= state->faults[i]->snapshot == state->snapshots &&
                     strcmp(state->faults[i]->key.rule, rule->name) == 0;
    for (size_t i = 0; stuck_now && i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        bool is_start = gpu_snapshot_awaits_start(snapshot) &&
                        (fault->snapshot == state->snapshots || !fault_key_gpu(&fault->key));
        int64_t limit_ms = is_start ? snapshot_start_limit_ms(snapshot) : STUCK_UNHEALTHY_MS;
        if (snapshot->timeout_ms + state->watch.age_ms - fault->began_age_ms >= limit_ms)
            make_unhealthy_if_stuck(step, fault, limit_ms);
    }
}

void judge_gpu_snapshot(const struct judge_step *step)
{
    struct node_state *state = step->state;
    state->snapshots++;
    judge_bus(step);
    bool listed = judge_driver(step);
    judge_expected(step, listed);
    if (listed)
        judge_list(step);
    probe_findings_end_disproved(step, listed);
    trends_prune(step);

    if (state->sources[SOURCE_GPU_DRIVER].state == COVERAGE_OK)
        state->watch.grace_until_ms = 0; /* the driver is up */
    if (state->watch.on && !lifecycle_in_grace(state))
        judge_stuck_calls(step);
}
