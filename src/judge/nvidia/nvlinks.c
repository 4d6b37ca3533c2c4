/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/nvlinks.h"

#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "catalog/nvidia/fields.h"
#include "config/expected.h"
#include "judge/gpu/probe_findings.h"
#include "judge/host/host_items.h"
#include "judge/nvidia/fabric.h"

struct peers {
    bool has_partitions, all_answered;
    int most_up;     /* on one with the same links as this GPU */
    size_t unlinked; /* GPUs with no link up, this one included */
};

static struct peers find_peers(const struct gpu_snapshot *snapshot, const struct driver_gpu *gpu)
{
    struct peers peers = {.all_answered = true};
    for (const struct driver_gpu *peer = snapshot->listed;
         peer < snapshot->listed + snapshot->driver.gpu_count; peer++) {
        peers.has_partitions |= peer->is_partitioned || peer->links_code.value; /* or may have */
        peers.all_answered &= peer->result.end == PROBE_DONE;
        peers.unlinked += !peer->links_up;
        if (peer->links_fitted == gpu->links_fitted)
            peers.most_up = MAX(peers.most_up, __builtin_popcountll(peer->links_up));
    }
    return peers;
}

/* The driver gives a GPU a fabric state only if it is wired to NVSwitches. */
static bool has_switches(const struct driver_gpu *gpu)
{
    return gpu->fabric.value == FABRIC_UP || gpu->fabric.value == FABRIC_FAILED;
}

static struct evidence describe_lost(uint64_t lost)
{
    struct evidence evidence = evidence_text("links that were up are down:");
    for (unsigned link = 0; link < GPU_LINKS_MAX; link++)
        if (lost >> link & 1)
            text_append(evidence.text, sizeof evidence.text, " %u", link);
    return evidence;
}

static bool judge_links(const struct judge_step *step, const struct driver_gpu *gpu,
                        struct peers peers)
{
    const json_t *stated = expected_get(step->policy->expected, SETTING_EXPECT_NVLINKS);
    struct verdict verdict = rule_verdict(&rules[RULE_GPU_NVLINK_DOWN]);
    struct baseline_name name = baseline_name("nvlinks", gpu->uuid[0] ? gpu->uuid : gpu->pci.text);
    const struct baseline *baseline = baseline_find(step, name);
    uint64_t had = gpu->links_up | (baseline && !stated ? baseline->value : 0);
    size_t gpu_count = step->observation->snapshot->driver.gpu_count;
    int up = __builtin_popcountll(gpu->links_up);
    bool is_open = gpu_finding_is_open(step, RULE_GPU_NVLINK_DOWN, gpu);
    if (had)
        baseline_set(step, name, had);
    if (gpu->links_code.value)
        return !(had || stated || has_switches(gpu) || is_open);
    if ((fabric_may_be_training(step->state) || fabric_is_joining(gpu)) && !is_open)
        return true;

    /* A stored snapshot with no code did not read the MIG mode of a GPU that listed no link. */
    bool is_read = gpu->links_fitted || gpu->links_code.known;
    /* A vGPU can have a fabric, and list no links. Then none of its peers has any either. */
    bool are_links_hidden = !gpu->links_fitted && peers.unlinked == gpu_count;
    /* A card with no bridge has no link up. But bridges join cards in pairs, so of an even number
     * it is never the only one. */
    bool should_be_linked = up || (peers.unlinked == 1 && gpu_count % 2 == 0);
    if (is_out_of_range(stated, (struct reading){true, (uint64_t)up}, GPU_LINKS_MAX))
        probe_findings_raise_as(
            step, RULE_GPU_NVLINK_DOWN, &gpu->pci, verdict,
            evidence_text("%d links are up; expect.nvlinks is %s", up, json_path_string(stated)));
    else if (is_read && had != gpu->links_up)
        probe_findings_raise_as(step, RULE_GPU_NVLINK_DOWN, &gpu->pci, verdict,
                                describe_lost(had & ~gpu->links_up));
    else if (!stated && !up && has_switches(gpu) && is_read && !are_links_hidden)
        probe_findings_raise_as(step, RULE_GPU_NVLINK_DOWN, &gpu->pci, verdict,
                                evidence_text("it is wired to NVSwitches, and no link is up"));
    else if (!stated && should_be_linked && up < peers.most_up)
        probe_findings_raise_as(
            step, RULE_GPU_NVLINK_DOWN, &gpu->pci,
            (struct verdict){STATUS_DEGRADED, verdict.remedy},
            evidence_text("%d links are up, and %d on another of the node's GPUs", up,
                          peers.most_up));
    return true;
}

bool judge_nvlinks(const struct judge_step *step, const struct driver_gpu *gpu)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    struct peers peers = find_peers(snapshot, gpu);

    /* MIG turns off a GPU's links, and with no switch its peers' links to it. A GPU alone has
     * nothing to link to, and a lost peer takes its own links with it. */
    if (gpu->is_partitioned || snapshot->driver.gpu_count < 2)
        return true;
    bool is_excused = !peers.all_answered || (peers.has_partitions && !gpu->fabric.value);
    if (is_excused && !gpu->links_code.value &&
        !gpu_finding_is_open(step, RULE_GPU_NVLINK_DOWN, gpu))
        return true;
    return judge_links(step, gpu, peers);
}
