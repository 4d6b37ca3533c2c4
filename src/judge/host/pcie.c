/* SPDX-License-Identifier: Apache-2.0 */
/* Finds PCIe devices that are missing, and links that are too narrow or have errors. Link speed is
 * not judged, because it drops when a device is idle. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/host/host_items.h"
#include "judge/reading.h"

/* GPUs are not here: they are counted together with the driver's list. */
static const struct {
    const char *type;
    enum setting_id expected;
} counted[] = {
    {"nic", SETTING_EXPECT_NICS},
    {"nvme", SETTING_EXPECT_NVMES},
    {"nvswitch", SETTING_EXPECT_NVSWITCHES},
};

static bool is_device(const struct host_item *item)
{
    return !host_item_is(item, VALUE_HOP);
}

/* The name includes the device's IDs, so another kind of card in the slot gets a new baseline. */
static struct baseline_name baseline_at(const char *kind, const struct host_item *hop)
{
    return baseline_name(
        kind, evidence_text("%s %08" PRIx64, hop->place, host_item_number(hop, VALUE_IDS)).text);
}

/* For a GPU, the subject is the GPU itself, so that it can be withdrawn alone. */
static struct candidate candidate_device(const struct judge_step *step, enum rule_id rule,
                                         const struct host_item *device, const json_t *entry)
{
    struct candidate candidate = candidate_make(step, rule, device->name, entry);
    if (strcmp(device->type, "gpu") == 0 && host_item_is(device, VALUE_BOUND))
        text_format(candidate.key.subject, sizeof candidate.key.subject, "gpu/%s", device->name);
    return candidate;
}

static struct evidence describe_width(const struct host_item *hop, const char *than, uint64_t lanes)
{
    struct evidence where =
        is_device(hop)
            ? evidence_text("the link of %s %s", hop->type, hop->name)
            : evidence_text("the bridge %s above %s %s", hop->place, hop->type, hop->name);
    return evidence_text("%s has %" PRIu64 " lanes; %s %" PRIu64, where.text,
                         host_item_number(hop, VALUE_LANES), than, lanes);
}

/* Returns the hop's entry in the setting `devices`, or NULL. */
static const json_t *device_entry(const struct judge_step *step, const struct host_item *hop)
{
    return json_path_find(expected_get(step->policy->expected, SETTING_DEVICES), "pci", hop->place);
}

/* An idle GPU may use fewer lanes on its own link, but not on the links above it. */
static bool may_narrow_at_idle(const struct host_item *device, const struct host_item *hop)
{
    return strcmp(device->type, "gpu") == 0 && hop - device < 2;
}

/* If the driver reports no load, as with partitions or vfio, full link speed counts as load. */
static bool is_under_load(const struct judge_step *step, const struct host_item *device)
{
    const struct gpu_state *gpu = node_state_find_gpu(step->state, device->name);
    return gpu && gpu->busy.known ? gpu->busy.value : !host_item_is(device, VALUE_SLOWED);
}

/* A narrow GPU link is a fault only under load. But a GPU that is out of service has no load, so an
 * open finding stays while the link is narrow. The exception is a finding that a reboot has ended,
 * if the link is also at its idle speed. */
static bool gpu_lanes_are_lost(struct candidate candidate, const struct host_item *device,
                               bool is_stated)
{
    const struct judge_step *step = candidate.step;
    const struct fault *known = step_find(step, candidate.key);
    enum finding_state state = known ? known->state : FINDING_HISTORY;

    /* A check with no history has only this reading, and every check must agree with it. */
    bool needs_one_reading = is_stated && step->state->watch.watcher != WATCHER_AGENT;
    int64_t window_ms =
        needs_one_reading ? 0 : policy_limits(step->policy, candidate.rule).window_ms;

    return state == FINDING_ACTIVE ||
           (state == FINDING_PROBATION && !host_item_is(device, VALUE_SLOWED)) ||
           (is_under_load(step, device) &&
            trend_hold(step, trend_name(&candidate.key, "")) >= window_ms);
}

/* Returns whether this end of a link has fewer lanes than the settings or its baseline give. */
static bool judge_lost_lanes(const struct judge_step *step, const struct host_item *device,
                             const struct host_item *hop)
{
    const json_t *entry = device_entry(step, hop), *expected = json_path_at(entry, "lanes");
    struct candidate candidate = candidate_device(step, RULE_PCIE_NARROWED, device, entry);
    uint64_t lanes = host_item_number(hop, VALUE_LANES);
    if (!lanes && (expected || baseline_find(step, baseline_at("lanes", hop))))
        reading_undo_pass(step, candidate.key);
    if (!lanes)
        return false;

    uint64_t wanted = expected ? (uint64_t)json_integer_value(expected)
                               : baseline_raise(step, baseline_at("lanes", hop), lanes);
    if (lanes < wanted &&
        (!may_narrow_at_idle(device, hop) || gpu_lanes_are_lost(candidate, device, expected)))
        candidate_raise(candidate,
                        describe_width(hop, expected ? "it should have" : "it has had", wanted));
    return lanes < wanted;
}

/* A link's possible width is that of its narrower end, and is unknown if either end reports none. A
 * virtual machine is skipped, because the hypervisor invents the widths. */
static void judge_narrow(const struct judge_step *step, const struct host_item *device,
                         const struct host_item *lower, const struct host_item *upper)
{
    if (host_item_is(device, VALUE_VIRTUAL) || json_path_at(device_entry(step, lower), "lanes") ||
        json_path_at(device_entry(step, upper), "lanes"))
        return;
    uint64_t possible =
        MIN(host_item_number(lower, VALUE_MAX_LANES), host_item_number(upper, VALUE_MAX_LANES));
    for (const struct host_item *end = lower; end <= upper; end++) {
        if (host_item_is(end, VALUE_LANES) && host_item_number(end, VALUE_LANES) < possible) {
            struct candidate candidate = candidate_device(step, RULE_PCIE_NARROW, device, NULL);
            if (!may_narrow_at_idle(device, end) || gpu_lanes_are_lost(candidate, device, false))
                candidate_raise(candidate, describe_width(end, "it could have", possible));
            return;
        }
    }
}

/* Each pair of hops is the two ends of one link. */
static void judge_widths(const struct judge_step *step, const struct host_item *device, size_t hops)
{
    for (size_t i = 0; i < hops; i += 2) {
        bool has_lost = judge_lost_lanes(step, device, &device[i]);
        if (i + 1 < hops && !judge_lost_lanes(step, device, &device[i + 1]) && !has_lost)
            judge_narrow(step, device, &device[i], &device[i + 1]);
    }
}

/* The subject is the end of the link that detected the error, as in the kernel log. */
static void judge_errors(const struct judge_step *step, const struct host_item *hop)
{
    for (const struct host_item *earlier = step->observation->items->items; earlier < hop;
         earlier++)
        if (strcmp(earlier->place, hop->place) == 0)
            return;
    candidate_count(candidate_make(step, RULE_PCIE_FATAL, hop->place, NULL),
                    host_item_get(hop, VALUE_FATAL),
                    evidence_text("aer_dev_fatal counts %" PRIu64 " since the boot",
                                  host_item_number(hop, VALUE_FATAL)));
    candidate_growth(candidate_make(step, RULE_PCIE_ERROR_RATE, hop->place, NULL),
                     "corrected errors", host_item_get(hop, VALUE_CORRECTED));
}

static void judge_driver(const struct judge_step *step, const struct host_item *device)
{
    struct baseline_name name = baseline_at("driver", device);
    if (host_item_is(device, VALUE_UP))
        baseline_set(step, name, 1);
    else if (baseline_find(step, name))
        candidate_lost(
            candidate_make(step, RULE_PCIE_UNBOUND, device->name, NULL), NULL, name,
            evidence_text("%s %s had a driver, and has none", device->type, device->name));
}

/* Compares the number of devices, not their addresses, which can change at a reboot. */
static void judge_count(const struct judge_step *step, const char *type, const json_t *expected)
{
    const struct node_state *state = step->state;
    size_t present = 0, had = 0, gone_count = 0;
    FOR_EACH_ITEM (item, step)
        present += host_item_is_fixed_device(item, type);
    if (is_out_of_range(expected, (struct reading){true, present}, present))
        candidate_missing(
            candidate_make(step, RULE_PCIE_MISSING, type, NULL),
            evidence_text("the bus shows %zu of the type %s that are not virtual; it should be %s",
                          present, type, json_path_string(expected)));

    json_auto_t *gone = json_array();
    for (size_t i = 0; i < state->baseline_count; i++) {
        const char *pci = baseline_of(&state->baselines[i], type);
        had += pci != NULL;
        if (pci && !host_items_find(step->observation->items, ITEM_LINK, pci))
            gone_count += json_array_append_new(gone, json_string(pci)) == 0;
    }
    for (size_t i = 0; i < gone_count; i++) {
        const char *pci = json_path_string(json_array_get(gone, i));
        if (present >= had || expected)
            baseline_forget(step, baseline_name(type, pci));
        else
            candidate_missing(
                candidate_make(step, RULE_PCIE_MISSING, gone_count == had - present ? pci : type,
                               NULL),
                evidence_text("this node has had %zu of the type %s; the bus shows %zu, without %s",
                              had, type, present, pci));
    }
    FOR_EACH_ITEM (item, step)
        if (host_item_is_fixed_device(item, type) && (present >= had || expected))
            baseline_set(step, baseline_name(type, item->name), 1);
}

static void judge_expected(const struct judge_step *step, const json_t *entry)
{
    const char *pci = json_path_text(entry, "pci");
    FOR_EACH_ITEM (item, step)
        if (strcmp(item->place, pci) == 0)
            return;
    candidate_missing(
        candidate_make(step, RULE_PCIE_MISSING, pci, entry),
        evidence_text("the bus shows no GPU, NVSwitch, NIC or NVMe drive at or under %s", pci));
}

size_t judge_pcie(const struct judge_step *step)
{
    const struct host_items *items = step->observation->items;
    const json_t *expected = expected_get(step->policy->expected, SETTING_DEVICES);
    size_t devices = 0;

    for (size_t first = 0, end; first < items->count && items->items[first].kind == ITEM_LINK;
         first = end, devices++) {
        for (end = first + 1; end < items->count && !is_device(&items->items[end]);)
            end++;
        judge_widths(step, &items->items[first], end - first);
    }
    FOR_EACH_ITEM (hop, step) {
        if (hop->kind != ITEM_LINK)
            continue;
        judge_errors(step, hop);
        if (host_item_is_fixed_device(hop, "nic") || host_item_is_fixed_device(hop, "nvme"))
            judge_driver(step, hop);
    }

    for (size_t i = 0; !items->error[0] && i < ARRAY_LEN(counted); i++)
        judge_count(step, counted[i].type,
                    expected_get(step->policy->expected, counted[i].expected));
    for (size_t i = 0; !items->error[0] && i < json_array_size(expected); i++)
        judge_expected(step, json_array_get(expected, i));
    return devices;
}
