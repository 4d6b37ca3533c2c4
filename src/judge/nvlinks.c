/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvlinks.h"

#include <sys/param.h>

#include "base/text.h"
#include "base/tree.h"
#include "catalog/fields.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/lifecycle.h"
#include "judge/parts.h"
#include "judge/probed.h"
#include "judge/trend.h"

static bool is_joining(const struct driver_gpu *gpu)
{
    return gpu->fabric.value == FABRIC_NOT_STARTED || gpu->fabric.value == FABRIC_STARTING;
}

/* A finding that is not over yet must not be disproved by an excuse. */
static bool is_open(const struct fold *fold, enum rule_id rule, const struct driver_gpu *gpu)
{
    const struct fault *known = fold_find(fold, fault_key_at(rule, &gpu->pci, 0));
    return known && known->state != FINDING_HISTORY;
}

static bool is_starting(const struct node_state *state)
{
    return lifecycle_in_grace(state) || lifecycle_is_booting(state);
}

static void judge_fabric(const struct fold *fold, const struct driver_gpu *gpu)
{
    const struct rule *rule = &rules[RULE_GPU_FABRIC_DOWN];
    struct fault_key key = fault_key_at(RULE_GPU_FABRIC_DOWN, &gpu->pci, 0);
    struct verdict verdict = rule_verdict(rule);
    if (!is_joining(gpu) || !gpu->links_fitted)
        return;

    bool has_lasted =
        trend_hold(fold, trend_name(&key, "")) >= policy_figures(fold->policy, rule).window_ms;
    if (!fold->state->watch.on)
        verdict.status = STATUS_DEGRADED; /* one reading cannot show that it lasts */
    if (is_open(fold, RULE_GPU_FABRIC_DOWN, gpu) ||
        (!is_starting(fold->state) && (has_lasted || !fold->state->watch.on)))
        probed_raise_as(fold, RULE_GPU_FABRIC_DOWN, &gpu->pci, verdict,
                        say("its registration with the fabric has not %s",
                            gpu->fabric.value == FABRIC_STARTING ? "ended" : "begun"));
}

static struct sentence describe_lost(uint64_t lost)
{
    struct sentence evidence = say("links that were up are down:");
    for (unsigned link = 0; link < NVLINKS_MAX; link++)
        if (lost >> link & 1)
            text_append(evidence.text, sizeof evidence.text, " %u", link);
    return evidence;
}

static void judge_links(const struct fold *fold, const struct driver_gpu *gpu, int most_of_peers)
{
    const json_t *stated = expected_get(fold->policy->expected, SETTING_EXPECT_NVLINKS);
    struct verdict verdict = rule_verdict(&rules[RULE_GPU_NVLINK_DOWN]);
    struct norm_name name = norm_name("nvlinks", gpu->uuid[0] ? gpu->uuid : gpu->pci.text);
    const struct norm *norm = norm_find(fold, name);
    uint64_t had = gpu->links_up | (norm && !stated ? norm->value : 0);
    int up = __builtin_popcount(gpu->links_up);
    if (had)
        norm_set(fold, name, had);
    if ((is_starting(fold->state) || is_joining(gpu)) && !is_open(fold, RULE_GPU_NVLINK_DOWN, gpu))
        return;

    if (is_outside(stated, (struct reading){true, (uint64_t)up}, NVLINKS_MAX))
        probed_raise_as(fold, RULE_GPU_NVLINK_DOWN, &gpu->pci, verdict,
                        say("%d links are up; expect.nvlinks is %s", up, tree_string(stated)));
    else if (gpu->links_fitted && had != gpu->links_up)
        probed_raise_as(fold, RULE_GPU_NVLINK_DOWN, &gpu->pci, verdict,
                        describe_lost(had & ~gpu->links_up));
    else if (!stated && up && up < most_of_peers)
        probed_raise_as(
            fold, RULE_GPU_NVLINK_DOWN, &gpu->pci,
            (struct verdict){STATUS_DEGRADED, verdict.remedy},
            say("%d links are up, and %d on another of the node's GPUs", up, most_of_peers));
}

void judge_nvlinks(const struct fold *fold, const struct driver_gpu *gpu)
{
    const struct gpu_survey *survey = fold->observation->survey;
    bool has_mig = false, has_all_peers = true;
    int most = 0;
    for (const struct driver_gpu *peer = survey->listed;
         peer < survey->listed + survey->driver.gpu_count; peer++) {
        has_mig |= peer->is_partitioned;
        has_all_peers &= peer->result.end == PROBE_DONE;
        if (peer->links_fitted == gpu->links_fitted)
            most = MAX(most, __builtin_popcount(peer->links_up));
    }

    /* MIG turns off a GPU's links, and with no switch its peers' links to it. A GPU alone has
     * nothing to link to, and a lost peer takes its own links with it. */
    if (gpu->is_partitioned || survey->driver.gpu_count < 2)
        return;
    bool is_excused = !has_all_peers || (has_mig && !gpu->fabric.value);
    if (!has_mig || is_open(fold, RULE_GPU_FABRIC_DOWN, gpu))
        judge_fabric(fold, gpu);
    if (!is_excused || is_open(fold, RULE_GPU_NVLINK_DOWN, gpu))
        judge_links(fold, gpu, most);
}
