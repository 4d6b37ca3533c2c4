/* SPDX-License-Identifier: Apache-2.0 */
/* Judges a GPU's registration with its NVLink fabric, the fabric's health, and which links are up.
 */
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "catalog/nvidia/fields.h"
#include "catalog/nvidia/nvml_codes.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/gpu/probe_findings.h"
#include "judge/host/host_items.h"
#include "judge/lifecycle.h"
#include "judge/nvidia/judge.h"
#include "judge/reading.h"

/* Whether it has a fabric, and its registration has not ended. */
static bool fabric_is_joining(const struct driver_gpu *gpu)
{
    return gpu->fabric.value == FABRIC_NOT_STARTED || gpu->fabric.value == FABRIC_STARTING;
}

/* Whether the node has just booted, or the driver has just loaded. */
static bool fabric_may_be_training(const struct node_state *state)
{
    return lifecycle_in_grace(state) || lifecycle_is_booting(state);
}

/* Whether the GPU has this finding, active or on probation. The caller must then test for it even
 * when it would otherwise skip the test. */
static bool has_open_finding(const struct judge_step *step, enum rule_id rule,
                             const struct driver_gpu *gpu)
{
    const struct fault *known = step_find(step, fault_key_at(rule, &gpu->pci, 0));
    return known && known->state != FINDING_HISTORY && !known->verdict.unconfirmed;
}

static bool is_only_gpu(const struct judge_step *step)
{
    return step->observation->snapshot->driver.gpu_count < 2;
}

/* A rule with a window is raised only once the fault has lasted that long, and not just after a
 * boot. With `is_uncertain` the finding is only degraded. */
static void raise_finding(const struct judge_step *step, enum rule_id id,
                          const struct driver_gpu *gpu, bool is_uncertain, struct evidence evidence)
{
    const struct node_state *state = step->state;
    const struct rule *rule = &rules[id];
    struct fault_key key = fault_key_at(id, &gpu->pci, 0);
    struct verdict verdict = rule_verdict(rule);

    if (rule->window_ms) {
        bool has_lasted =
            trend_hold(step, trend_name(&key, "")) >= policy_limits(step->policy, rule).window_ms;
        if (!has_open_finding(step, id, gpu) &&
            (fabric_may_be_training(state) ||
             (!has_lasted && !step_report_unconfirmed(step, &verdict, &evidence))))
            return;
    }
    if (is_uncertain)
        verdict.status = STATUS_DEGRADED;
    probe_findings_raise_as(step, id, &gpu->pci, verdict, evidence);
}

/* Users report that these show Not Started even when they work. Their Fabric Manager runs in the
 * rack's switches. */
static bool is_rack_scale(const struct driver_gpu *gpu)
{
    return gpu_product_is_among(gpu->model, "gb200") || gpu_product_is_among(gpu->model, "gb300");
}

/* Not Started means that the GPU has not tried to join. That is normal for a guest's only GPU. */
static void judge_registration(const struct judge_step *step, const struct driver_gpu *gpu)
{
    if (gpu->fabric.value == FABRIC_STARTING)
        raise_finding(step, RULE_GPU_FABRIC_DOWN, gpu, false,
                      evidence_text("its registration with the fabric has not ended"));
    else if (gpu->fabric.value == FABRIC_NOT_STARTED &&
             ((gpu->links_fitted && !is_only_gpu(step)) ||
              has_open_finding(step, RULE_GPU_FABRIC_DOWN, gpu)))
        raise_finding(step, RULE_GPU_FABRIC_DOWN, gpu, is_rack_scale(gpu),
                      evidence_text("its registration with the fabric has not begun"));
}

/* The driver's summary is judged only if no field of the mask explains it. A node's only GPU may
 * not use its fabric, so there a fault is only degraded. */
static void judge_mask(const struct judge_step *step, const struct driver_gpu *gpu)
{
    unsigned summary = gpu->fabric_summary;
    for (const struct fabric_fault *row = fabric_faults; row->text; row++) {
        if (!fabric_mask_shows(gpu->fabric_mask, row))
            continue;
        raise_finding(
            step, row->rule, gpu, is_only_gpu(step),
            evidence_text("the fabric's health mask is 0x%x: %s", gpu->fabric_mask, row->text));
        summary = summary == row->summary ? 0 : summary;
    }
    bool is_limited = summary == FABRIC_SUMMARY_LIMITED;
    if (is_limited || summary == FABRIC_SUMMARY_UNHEALTHY)
        raise_finding(
            step, is_limited ? RULE_GPU_FABRIC_LIMITED : RULE_GPU_FABRIC_UNHEALTHY, gpu,
            is_only_gpu(step),
            evidence_text("the fabric's health mask is 0x%x, and the driver's summary is %s",
                          gpu->fabric_mask, is_limited ? "limited" : "unhealthy"));
}

/* Returns false if the GPU has an open fabric finding, and the fabric could not be read. */
static bool judge_fabric(const struct judge_step *step, const struct driver_gpu *gpu)
{
    if (gpu->fabric.value == FABRIC_FAILED)
        probe_findings_raise(
            step, RULE_GPU_FABRIC_FAILED, &gpu->pci,
            evidence_text("its registration with the fabric ended with a failure"));
    if (gpu->is_partitioned)
        return true; /* MIG turns its links off */
    judge_registration(step, gpu);
    judge_mask(step, gpu);
    return gpu->fabric.known || !(has_open_finding(step, RULE_GPU_FABRIC_FAILED, gpu) ||
                                  has_open_finding(step, RULE_GPU_FABRIC_DOWN, gpu) ||
                                  has_open_finding(step, RULE_GPU_FABRIC_UNHEALTHY, gpu) ||
                                  has_open_finding(step, RULE_GPU_FABRIC_RECOVERING, gpu));
}

struct peers {
    bool has_partitions, all_answered;
    int most_up;     /* on a GPU with the same links fitted */
    size_t unlinked; /* GPUs with no link up, this one included */
};

static struct peers find_peers(const struct gpu_snapshot *snapshot, const struct driver_gpu *gpu)
{
    struct peers peers = {.all_answered = true};
    for (const struct driver_gpu *peer = snapshot->listed;
         peer < snapshot->listed + snapshot->driver.gpu_count; peer++) {
        peers.has_partitions |= peer->is_partitioned || peer->links_code.value; /* or unknown */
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

static bool compare_links(const struct judge_step *step, const struct driver_gpu *gpu,
                          struct peers peers)
{
    const json_t *stated = expected_get(step->policy->expected, SETTING_EXPECT_NVLINKS);
    struct verdict verdict = rule_verdict(&rules[RULE_GPU_NVLINK_DOWN]);
    struct baseline_name name = baseline_name("nvlinks", gpu->uuid[0] ? gpu->uuid : gpu->pci.text);
    const struct baseline *baseline = baseline_find(step, name);
    uint64_t had = gpu->links_up | (baseline && !stated ? baseline->value : 0);
    size_t gpu_count = step->observation->snapshot->driver.gpu_count;
    int up = __builtin_popcountll(gpu->links_up);
    bool is_open = has_open_finding(step, RULE_GPU_NVLINK_DOWN, gpu);
    if (had)
        baseline_set(step, name, had);
    if (gpu->links_code.value)
        return !(had || stated || has_switches(gpu) || is_open);
    if ((fabric_may_be_training(step->state) || fabric_is_joining(gpu)) && !is_open)
        return true;

    /* In a stored snapshot without a code, MIG mode was not read for a GPU that listed no link. */
    bool is_read = gpu->links_fitted || gpu->links_code.known;
    /* A vGPU can have a fabric, and list no links. Then none of its peers has any either. */
    bool are_links_hidden = !gpu->links_fitted && peers.unlinked == gpu_count;
    /* A card without a bridge has no link up. But bridges join cards in pairs, so among an even
     * number of cards it cannot be the only such card. */
    bool should_be_linked = up || (peers.unlinked == 1 && gpu_count % 2 == 0);
    struct evidence cause = {""};
    if (is_out_of_range(stated, (struct reading){true, (uint64_t)up}, GPU_LINKS_MAX)) {
        cause =
            evidence_text("%d links are up; expect.nvlinks is %s", up, json_path_string(stated));
    } else if (is_read && had != gpu->links_up) {
        cause = describe_lost(had & ~gpu->links_up);
    } else if (!stated && !up && has_switches(gpu) && is_read && !are_links_hidden) {
        cause = evidence_text("it is wired to NVSwitches, and no link is up");
    } else if (!stated && should_be_linked && up < peers.most_up) {
        cause = evidence_text("%d links are up, and %d on another of the node's GPUs", up,
                              peers.most_up);
        verdict = (struct verdict){STATUS_DEGRADED, verdict.remedy};
    }
    if (cause.text[0])
        probe_findings_raise_as(step, RULE_GPU_NVLINK_DOWN, &gpu->pci, verdict, cause);
    return true;
}

/* Returns false if the GPU should have links, and they could not be read. */
static bool judge_nvlinks(const struct judge_step *step, const struct driver_gpu *gpu)
{
    const struct gpu_snapshot *snapshot = step->observation->snapshot;
    struct peers peers = find_peers(snapshot, gpu);

    /* MIG turns off a GPU's links; without a switch, its peers' links to it go down too. A single
     * GPU has nothing to link to. When a peer is lost, the links to it go down. */
    if (gpu->is_partitioned || snapshot->driver.gpu_count < 2)
        return true;
    bool is_explained = !peers.all_answered || (peers.has_partitions && !gpu->fabric.value);
    if (is_explained && !gpu->links_code.value &&
        !has_open_finding(step, RULE_GPU_NVLINK_DOWN, gpu))
        return true;
    return compare_links(step, gpu, peers);
}

struct evidence nvidia_judge_links(const struct judge_step *step, const struct driver_gpu *gpu)
{
    bool has_fabric = judge_fabric(step, gpu);
    if (!judge_nvlinks(step, gpu))
        return evidence_text("reading the NVLinks and MIG mode on GPU %s returned %s",
                             gpu->pci.text, nvml_code_find((int)gpu->links_code.value)->name);
    if (!has_fabric)
        return evidence_text("NVML no longer gives the fabric's state on GPU %s", gpu->pci.text);
    return (struct evidence){""};
}
