/* SPDX-License-Identifier: Apache-2.0 */
/* NVIDIA's table of decisions. */
#include "judge/nvidia/judge.h"

const struct gpu_judge nvidia_judge = {
    .judge_error = judge_xid,
    .judge_switch_error = judge_sxid,
    .reclassify = xid_reclassify,
    .apply_settings = xid_apply_settings,
    .combined_verdict = xid_combined_verdict,
    .judge_health = nvidia_judge_health,
    .judge_links = nvidia_judge_links,
    .review_fault = xid_review_fault,
    .name_refusals = nvidia_name_refusals,
    .judge_exported_errors = judge_exported_xids,
    .classify_metric = nvidia_classify_metric,
};
