/* SPDX-License-Identifier: Apache-2.0 */
/* backend: the second table of a GPU back end: the decisions that need the vendor's knowledge. Like
 * the rest of the judge, they do no I/O and read no clock. */
#pragma once

#include "judge/step.h"

struct tested_gpu {
    const struct judge_step *step;
    struct gpu_state *state;
    const struct gpu_metrics *metrics;
    const struct gpu_model *model; /* may be NULL */
};

struct metric_finding {
    struct fault_key key;
    struct verdict verdict;
    struct evidence evidence;
};

struct gpu_judge {
    /* For OBSERVED_GPU_ERROR and OBSERVED_SWITCH_ERROR. */
    void (*judge_error)(const struct judge_step *step);
    void (*judge_switch_error)(const struct judge_step *step);

    /* For a fault that has an error code. */

    /* Returns its verdict under a new policy. `was` is its verdict under the old policy. */
    struct verdict (*reclassify)(const struct policy *policy, const struct fault *fault,
                                 struct verdict was);
    /* Applies the other changes of policy: those that leave the GPU in service. */
    void (*apply_settings)(const struct judge_step *step, const struct policy *was,
                           struct fault *fault);
    /* Returns its verdict, adjusted for the GPU's other errors. The GPU's status stays the same. */
    struct verdict (*combined_verdict)(const struct node_state *state, const struct fault *fault);

    /* For a snapshot. */

    /* Judges a GPU's counters and flags. `state` is NULL if its address is not known. */
    void (*judge_health)(const struct judge_step *step, struct gpu_state *state,
                         const struct driver_gpu *gpu);
    /* Judges the links of a GPU that answered. Returns why they could not be read, or no text. */
    struct evidence (*judge_links)(const struct judge_step *step, const struct driver_gpu *gpu);
    /* May change the verdict on a fault that the snapshot has neither raised nor disproved. */
    void (*review_fault)(const struct judge_step *step, struct fault *fault);
    /* Adds to `detail` the readings that the driver refused. */
    void (*name_refusals)(const struct gpu_snapshot *snapshot, struct evidence *detail);

    /* For a GPU's metrics. */

    /* Judges the error codes that an exporter gives. */
    void (*judge_exported_errors)(const struct tested_gpu *gpu);
    /* Adjusts the finding that a metric is about to raise, if its rule needs that. */
    void (*classify_metric)(const struct tested_gpu *gpu, const struct rule *rule, double value,
                            struct metric_finding *finding);
};

#define GPU_BACKEND(id, vendor, judge, reader) extern const struct gpu_judge judge;
#include "model/gpu_backends.def"
#undef GPU_BACKEND

extern const struct gpu_judge *const gpu_judges[GPU_VENDOR_COUNT];

/* Returns NULL for a fault that has no error code. */
const struct gpu_judge *gpu_judge_of(const struct fault *fault);

/* Returns the verdict that output and repair use. */
struct verdict fault_full_verdict(const struct node_state *state, const struct fault *fault);

/* Whether it is a memory error that harmed only one job. That explains the GPU's ECC count. */
bool fault_is_contained(const struct fault *fault);

/* Call it for a reset or a driver load that came after `fault`. The fault ends if its remedy is a
 * reset. A contained error also ends, because the counters that it explained are zero again. */
void fault_note_reset(const struct judge_step *step, struct fault *fault, enum ending ending);
