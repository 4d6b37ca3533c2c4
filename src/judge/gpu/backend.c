/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/gpu/backend.h"

const struct gpu_judge *const gpu_judges[GPU_VENDOR_COUNT] = {
#define GPU_BACKEND(id, vendor, judge, reader) [id] = &(judge),
#include "model/gpu_backends.def"
#undef GPU_BACKEND
};

const struct gpu_judge *gpu_judge_of(const struct fault *fault)
{
    const struct gpu_vendor *vendor = gpu_vendor_of_rule(fault->key.rule);
    return vendor ? gpu_judges[vendor->id] : NULL;
}

struct verdict fault_full_verdict(const struct node_state *state, const struct fault *fault)
{
    const struct gpu_judge *judge = gpu_judge_of(fault);
    return judge ? judge->combined_verdict(state, fault) : fault->verdict;
}

bool fault_is_contained(const struct fault *fault)
{
    const struct gpu_vendor *vendor = fault->key.code ? gpu_vendor_of_rule(fault->key.rule) : NULL;
    return vendor && fault->key.code == vendor->contained_code;
}

void fault_note_reset(const struct judge_step *step, struct fault *fault, enum ending ending)
{
    bool is_contained = fault_is_contained(fault);
    if (is_contained || fault->verdict.remedy == REMEDY_RESET_GPU)
        step_end(step, fault, ending);
    if (is_contained)
        fault->boot = BOOT_EARLIER;
}
