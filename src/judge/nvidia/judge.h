/* SPDX-License-Identifier: Apache-2.0 */
/* judge: the functions in NVIDIA's table of decisions. judge/gpu/backend.h describes them. */
#pragma once

#include "judge/gpu/backend.h"

/* xid.c */
void judge_xid(const struct judge_step *step);
void judge_sxid(const struct judge_step *step);
void judge_exported_xids(const struct tested_gpu *gpu);
struct verdict xid_reclassify(const struct policy *policy, const struct fault *fault,
                              struct verdict was);
void xid_apply_settings(const struct judge_step *step, const struct policy *before,
                        struct fault *fault);
struct verdict xid_combined_verdict(const struct node_state *state, const struct fault *fault);
void xid_review_fault(const struct judge_step *step, struct fault *fault);

/* health.c */
void nvidia_judge_health(const struct judge_step *step, struct gpu_state *state,
                         const struct driver_gpu *gpu);
void nvidia_name_refusals(const struct gpu_snapshot *snapshot, struct evidence *detail);
void nvidia_classify_metric(const struct tested_gpu *gpu, const struct rule *rule, double value,
                            struct metric_finding *finding);

/* links.c */
struct evidence nvidia_judge_links(const struct judge_step *step, const struct driver_gpu *gpu);
