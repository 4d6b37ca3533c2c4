/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/gpu_snapshot.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/nvidia/nvml_codes.h"
#include "judge/gpu/inventory.h"
#include "judge/gpu/probe_findings.h"
#include "judge/lifecycle.h"
#include "judge/nvidia/ecc.h"
#include "judge/nvidia/fabric.h"
#include "judge/nvidia/nvlinks.h"
#include "judge/nvidia/reset_detection.h"
#include "judge/trend.h"

#define STUCK_UNHEALTHY_MS (40 * SECOND_MS)
#define START_LIMIT_MS_PER_GPU (10 * SECOND_MS) /* over twice the slowest start reported */

int64_t survey_start_limit_ms(const struct gpu_survey *survey)
{
    return STUCK_UNHEALTHY_MS +
           (int64_t)survey_count_bound(survey, BOUND_TO_NVIDIA) * START_LIMIT_MS_PER_GPU;
}

/* A job or container is denied the device files of GPUs that are not its own, and NVML then
 * leaves those out of its list. */
static bool confined(const struct gpu_survey *survey)
{
    return survey->device_files.known &&
           survey->device_files.value < survey_count_bound(survey, BOUND_TO_NVIDIA) &&
           survey->driver.gpu_count >= survey->device_files.value;
}

static struct sentence describe_call(const struct gpu_survey *survey,
                                     const struct probe_result *result, const char *target)
{
    if (result->end == PROBE_FAILED)
        return say("%s%s returned %s (%d)", result->call, target,
                   nvml_code_find(result->code)->name, result->code);
    if (result->end == PROBE_UNSTARTED)
        return say("the probe ended before its first call%s", target);
    if (survey->probe_died)
        return say("the probe died in %s%s", result->call, target);
    return say("%s%s did not return within %s%s", result->call, target,
               duration_format(survey->timeout_ms).text,
               result->is_starting ? "; without persistence mode (nvidia-persistenced) the driver "
                                     "is slow to start and stop GPUs"
                                   : "");
}

static void judge_bus(const struct fold *fold)
{
    const struct gpu_survey *survey = fold->observation->survey;
    size_t count = survey->on_bus_count, elsewhere = survey_count_bound(survey, BOUND_ELSEWHERE);
    struct reading expected = fold->policy->gpus_expected;

    struct sentence detail = say("%zu NVIDIA GPU%s", count, plural(count));
    if (elsewhere)
        text_append(detail.text, sizeof detail.text, ", %zu left to another driver", elsewhere);
    if (survey->bus_error[0])
        node_state_cover(fold->state, SOURCE_PCI, COVERAGE_BLIND, span_of(survey->bus_error));
    else if (survey->amd_count && !(expected.known && expected.value == 0))
        node_state_cover(fold->state, SOURCE_PCI, COVERAGE_BLIND,
                         span_of(say("%zu AMD Instinct GPU%s, which sickbay cannot judge; set "
                                     "gpu.expect to 0 to judge only the rest of the node",
                                     survey->amd_count, plural(survey->amd_count))
                                     .text));
    else
        node_state_cover(fold->state, SOURCE_PCI, count ? COVERAGE_OK : COVERAGE_ABSENT,
                         span_of(detail.text));

    for (size_t i = 0; i < fold->state->gpu_count; i++)
        fold->state->gpus[i].sight = GPU_LOGGED;
    for (size_t i = 0; i < count; i++) {
        if (survey->on_bus[i].binding == BOUND_ELSEWHERE)
            continue;
        struct gpu_state *gpu = node_state_gpu(fold->state, survey->on_bus[i].pci.text);
        if (gpu)
            gpu->sight = GPU_SILENT;
    }
}

static bool has_refused_repairs(const struct gpu_survey *survey)
{
    for (size_t i = 0; i < survey->driver.gpu_count; i++)
        if (survey->listed[i].repairs_refused)
            return true;
    return false;
}

/* Returns whether the driver gave its list of GPUs, which may be empty. */
static bool judge_driver(const struct fold *fold)
{
    const struct gpu_survey *survey = fold->observation->survey;
    const struct driver_info *driver = &survey->driver;
    const struct probe_result *result = &driver->result;
    const struct nvml_code_row *code = nvml_code_find(result->code);
    bool failed = result->end == PROBE_FAILED;
    bool needed = survey->on_bus_count > survey_count_bound(survey, BOUND_ELSEWHERE) ||
                  fold->policy->gpus_expected.value > survey->on_bus_count + survey->amd_count;
    bool listed = result->end == PROBE_DONE || (failed && result->code == NVML_CODE_GPU_NOT_FOUND);
    bool no_driver =
        driver->load_error[0] || (failed && result->code == NVML_CODE_DRIVER_NOT_LOADED);

    if (!needed && (no_driver || (listed && driver->gpu_count == 0))) {
        node_state_cover(fold->state, SOURCE_NVML, COVERAGE_ABSENT, span_of(""));
        return listed;
    }
    struct sentence detail = say("%u GPU%s", driver->gpu_count, plural(driver->gpu_count));
    if (driver->version[0])
        text_append(detail.text, sizeof detail.text, ", driver %s", driver->version);
    if (has_refused_repairs(survey))
        text_append(detail.text, sizeof detail.text,
                    "; NVML refused nvmlDeviceGetRepairStatus, so %s is not checked for channels "
                    "and TPCs",
                    rules[RULE_GPU_REPAIR_PENDING].name);
    node_state_cover(fold->state, SOURCE_NVML, COVERAGE_OK, span_of(detail.text));
    if (listed)
        return true;

    struct sentence cause =
        driver->load_error[0] ? say("%s", driver->load_error) : describe_call(survey, result, "");
    if (no_driver && fold->state->watch.driver_work == DRIVER_INSTALLING) {
        lifecycle_start_grace(fold, 0); /* so that all of it is left for when the driver comes */
        cause = say("the driver is still being installed: %s", cause.text);
    }
    fold_go_blind(fold, SOURCE_NVML, cause);
    if (result->end == PROBE_IN_CALL && !survey->probe_died && !driver->load_error[0]) {
        probed_raise(fold, RULE_GPU_PROBE_STUCK, NULL, cause);
    } else if (failed && (code->meaning == NVML_MEANS_FAULT ||
                          (code->meaning == NVML_MEANS_RETRY && needed && !confined(survey)))) {
        struct verdict verdict = rule_verdict(&rules[code->rule]);
        verdict.certain |= code->rule == RULE_DRIVER_MISMATCH; /* no tenant chose our library */
        probed_raise_as(fold, code->rule, NULL, verdict, cause);
    }
    return false;
}

/* Addresses can shift from one boot to the next, and a UUID must lead to the present one. */
static void take_uuid(struct node_state *state, struct gpu_state *gpu, const char *uuid)
{
    gpu_set_uuid(gpu, uuid);
    for (struct gpu_state *other = state->gpus; other < state->gpus + state->gpu_count; other++) {
        if (other != gpu && strcmp(other->uuid, gpu->uuid) == 0) {
            gpu_set_uuid(other, "");
            other->mig = (struct mig_devices){0};
        }
    }
}

/* A reading that failed leaves the GPU unknown, and so disproves no finding. */
static void judge_links(const struct fold *fold, struct gpu_state *state,
                        const struct driver_gpu *gpu)
{
    bool has_fabric = judge_fabric(fold, gpu), has_links = judge_nvlinks(fold, gpu);
    if (has_fabric && has_links)
        return;
    if (state)
        state->sight = GPU_SILENT;
    fold_go_blind(fold, SOURCE_NVML,
                  has_links
                      ? say("NVML no longer gives the fabric's state on GPU %s", gpu->pci.text)
                      : say("reading the NVLinks and MIG mode on GPU %s returned %s", gpu->pci.text,
                            nvml_code_find((int)gpu->links_code.value)->name));
}

static void judge_gpu(const struct fold *fold, const struct driver_gpu *gpu, size_t index)
{
    const struct gpu_survey *survey = fold->observation->survey;
    const struct probe_result *result = &gpu->result;
    const struct nvml_code_row *code = nvml_code_find(result->code);
    bool placed = pci_address_known(&gpu->pci);

    struct gpu_state *state = placed ? node_state_gpu(fold->state, gpu->pci.text) : NULL;
    if (state) {
        state->sight = result->end == PROBE_DONE && gpu->reached ? GPU_ANSWERED : GPU_SILENT;
        if (gpu->uuid[0])
            take_uuid(fold->state, state, gpu->uuid);
        if (gpu->serial[0])
            text_clean(state->serial, sizeof state->serial, span_of(gpu->serial));
        if (gpu->mig.known)
            state->mig = gpu->mig;
        remedy_notice(fold, state, gpu);
    }
    judge_symptoms(fold, gpu);

    struct sentence target =
        placed ? say(" on GPU %s", gpu->pci.text) : say(" on the driver's GPU %zu", index);
    if (result->end == PROBE_DONE) {
        if (!gpu->reached)
            fold_go_blind(fold, SOURCE_NVML,
                          say("the driver offers no live reading%s", target.text));
        else if (gpu->training && lifecycle_in_grace(fold->state))
            fold_go_blind(fold, SOURCE_NVML, say("the links%s are still training", target.text));
        else if (placed)
            judge_links(fold, state, gpu);
        return;
    }

    struct sentence cause = describe_call(survey, result, target.text);
    if (result->end == PROBE_FAILED && (code->meaning == NVML_MEANS_FAULT ||
                                        (code->meaning == NVML_MEANS_RETRY && !gpu->reached))) {
        probed_raise(fold, code->rule, &gpu->pci, cause);
        return;
    }
    fold_go_blind(fold, SOURCE_NVML, cause);
    if (result->end == PROBE_IN_CALL && !survey->probe_died)
        probed_raise(fold, RULE_GPU_PROBE_STUCK, &gpu->pci, cause);
}

static void judge_unlisted(const struct fold *fold, const struct bus_gpu *gpu, size_t nameless)
{
    const struct gpu_survey *survey = fold->observation->survey;
    uint32_t listed = survey->driver.gpu_count;
    bool bound = gpu->binding == BOUND_TO_NVIDIA;

    if (bound && confined(survey)) {
        fold_go_blind(fold, SOURCE_NVML,
                      say("this process may open only %" PRIu64 " of the node's GPUs; check from "
                          "outside the job or container",
                          survey->device_files.value));
        return;
    }
    struct verdict verdict = rule_verdict(&rules[RULE_GPU_UNLISTED]);
    verdict.certain = !nameless && (bound || listed == 0);
    probed_raise_as(
        fold, RULE_GPU_UNLISTED, &gpu->pci, verdict,
        listed ? say("NVML lists %u GPU%s, and not %s", listed, plural(listed), gpu->pci.text)
               : say("NVML finds no devices, but the bus shows %s", gpu->pci.text));
}

static void judge_list(const struct fold *fold)
{
    const struct gpu_survey *survey = fold->observation->survey;
    const struct bus_gpu *unlisted[GPUS_MAX];
    size_t unlisted_count = 0, nameless = 0, matched = 0;

    for (size_t i = 0; i < survey->on_bus_count; i++) {
        const struct bus_gpu *gpu = &survey->on_bus[i];
        if (survey_driver_lists(survey, &gpu->pci))
            matched++;
        else if (gpu->binding != BOUND_ELSEWHERE)
            unlisted[unlisted_count++] = gpu;
    }
    for (size_t i = 0; i < survey->driver.gpu_count; i++)
        nameless += !pci_address_known(&survey->listed[i].pci);

    /* A lost GPU does not give its address. If the bus has just as many left over, they are
     * the same GPUs. */
    size_t adoptable = nameless == unlisted_count ? unlisted_count : 0, adopted = 0;
    for (size_t i = 0; i < survey->driver.gpu_count; i++) {
        struct driver_gpu gpu = survey->listed[i];
        if (!pci_address_known(&gpu.pci) && adopted < adoptable)
            gpu.pci = unlisted[adopted++]->pci;
        judge_gpu(fold, &gpu, i);

        /* A sandbox may hide the whole bus, so only a bus that shows the others counts. */
        if (matched && pci_address_known(&gpu.pci) && !survey_bus_shows(survey, &gpu.pci))
            probed_raise(fold, RULE_GPU_VANISHED, &gpu.pci,
                         say("NVML lists %s, but sysfs does not", gpu.pci.text));
    }
    for (size_t i = adopted; i < unlisted_count; i++)
        judge_unlisted(fold, unlisted[i], nameless);
}

static void judge_expected(const struct fold *fold, bool listed)
{
    const struct gpu_survey *survey = fold->observation->survey;
    struct reading expected = fold->policy->gpus_expected;
    size_t found = MAX(survey->on_bus_count,
                       survey->driver.gpu_count + survey_count_bound(survey, BOUND_ELSEWHERE));
    struct sentence counts =
        say("the bus shows %zu and NVML lists %u", survey->on_bus_count + survey->amd_count,
            survey->driver.gpu_count);
    if (!listed && survey->bus_error[0])
        return;

    if (expected.known && found + survey->amd_count < expected.value)
        probed_raise(fold, RULE_GPU_MISSING, NULL,
                     say("gpu.expect is %" PRIu64 "; %s", expected.value, counts.text));
    if (!fold->state->watch.on)
        return;

    struct shortfall shortfall = inventory_compare(fold, found);
    for (size_t i = 0;
         !expected.known && i < (shortfall.named ? shortfall.count : !!shortfall.count); i++)
        probed_raise(fold, RULE_GPU_MISSING, shortfall.named ? &shortfall.missing[i] : NULL,
                     say("this node has had %zu GPUs; %s", shortfall.had, counts.text));
}

static void condemn_if_stuck(const struct fold *fold, struct fault *fault, int64_t limit_ms)
{
    if (fault->state != FINDING_ACTIVE || !fault_is_of(fault, RULE_GPU_PROBE_STUCK))
        return;
    if (!fault->key.drill)
        fault_add_evidence(
            fault,
            span_of(
                say("the driver has been stuck for over %s", duration_format(limit_ms).text).text));
    fold_set_verdict(fold, fault, (struct verdict){STATUS_UNHEALTHY, REMEDY_REBOOT});
}

void survey_condemn_if_stuck(const struct fold *fold, struct fault *fault)
{
    condemn_if_stuck(fold, fault, STUCK_UNHEALTHY_MS);
}

/* While any call is stuck, those that have been so for long are faults. A GPU that was stuck before
 * the driver was started again gets no more time for that. */
static void judge_stuck_calls(const struct fold *fold)
{
    const struct node_state *state = fold->state;
    const struct gpu_survey *survey = fold->observation->survey;
    const struct rule *rule = &rules[RULE_GPU_PROBE_STUCK];
    bool stuck_now = false;

    for (size_t i = 0; i < state->fault_count; i++)
        stuck_now |= state->faults[i]->survey == state->surveys &&
                     strcmp(state->faults[i]->key.rule, rule->name) == 0;
    for (size_t i = 0; stuck_now && i < state->fault_count; i++) {
        struct fault *fault = state->faults[i];
        bool is_start = survey_awaits_start(survey) &&
                        (fault->survey == state->surveys || !fault_key_gpu(&fault->key));
        int64_t limit_ms = is_start ? survey_start_limit_ms(survey) : STUCK_UNHEALTHY_MS;
        if (survey->timeout_ms + state->watch.age_ms - fault->began_age_ms >= limit_ms)
            condemn_if_stuck(fold, fault, limit_ms);
    }
}

void judge_survey(const struct fold *fold)
{
    struct node_state *state = fold->state;
    state->surveys++;
    judge_bus(fold);
    bool listed = judge_driver(fold);
    judge_expected(fold, listed);
    if (listed)
        judge_list(fold);
    probed_end_disproved(fold, listed);
    trends_tidy(fold);

    if (state->sources[SOURCE_NVML].state == COVERAGE_OK)
        state->watch.grace_until_ms = 0; /* the driver is up */
    if (state->watch.on && !lifecycle_in_grace(state))
        judge_stuck_calls(fold);
}
