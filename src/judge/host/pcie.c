/* SPDX-License-Identifier: Apache-2.0 */
/* Devices that are missing, and links that are narrow or noisy. A link's speed is not judged, since
 * it falls at idle. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "config/expected.h"
#include "config/tuning.h"
#include "judge/host/counters.h"
#include "judge/reading.h"
#include "judge/trend.h"

/* GPUs are counted with the driver's list, and so not here. */
static const struct {
    const char *type;
    enum setting_id expected;
} counted[] = {
    {"nic", SETTING_EXPECT_NICS},
    {"nvme", SETTING_EXPECT_NVMES},
    {"nvswitch", SETTING_EXPECT_NVSWITCHES},
};

static bool is_device(const struct part *part)
{
    return !part_is(part, VALUE_HOP);
}

/* Another kind of card in the same slot starts afresh. */
static struct norm_name norm_at(const char *kind, const struct part *hop)
{
    return norm_name(kind, say("%s %08" PRIx64, hop->place, part_number(hop, VALUE_IDS)).text);
}

/* A GPU's finding is the GPU's own, so that it alone can be withdrawn. */
static struct charge charge_device(const struct fold *fold, enum rule_id rule,
                                   const struct part *device, const json_t *entry)
{
    struct charge charge = charge_make(fold, rule, device->name, entry);
    if (strcmp(device->type, "gpu") == 0 && part_is(device, VALUE_BOUND))
        text_format(charge.key.subject, sizeof charge.key.subject, "gpu/%s", device->name);
    return charge;
}

static struct sentence describe_width(const struct part *hop, const char *than, uint64_t lanes)
{
    struct sentence where =
        is_device(hop) ? say("the link of %s %s", hop->type, hop->name)
                       : say("the bridge %s above %s %s", hop->place, hop->type, hop->name);
    return say("%s has %" PRIu64 " lanes; %s %" PRIu64, where.text, part_number(hop, VALUE_LANES),
               than, lanes);
}

/* Its entry in the setting `devices`; or NULL. */
static const json_t *stated_device(const struct fold *fold, const struct part *hop)
{
    return tree_find(expected_get(fold->policy->expected, SETTING_DEVICES), "pci", hop->place);
}

/* An idle GPU may give up lanes of its own link, but not of those further up. */
static bool may_narrow_at_idle(const struct part *device, const struct part *hop)
{
    return strcmp(device->type, "gpu") == 0 && hop - device < 2;
}

/* Where the driver gives no load, as under MIG or vfio, the link's speed has to show it. */
static bool is_under_load(const struct fold *fold, const struct part *device)
{
    const struct gpu_state *gpu = node_state_find_gpu(fold->state, device->name);
    return gpu && gpu->busy.known ? gpu->busy.value : !part_is(device, VALUE_SLOWED);
}

/* A GPU that is out of service has no load. So a finding that is open stays while the link is
 * narrow, unless a reboot has ended it and the link has slowed down as well. */
static void charge_gpu_lanes(struct charge charge, const struct part *device,
                             struct sentence evidence)
{
    const struct fold *fold = charge.fold;
    const struct fault *known = fold_find(fold, charge.key);
    enum finding_state state = known ? known->state : FINDING_HISTORY;
    int64_t window_ms =
        fold->state->watch.on ? policy_figures(fold->policy, charge.rule).window_ms : 0;

    if (state == FINDING_ACTIVE || (state == FINDING_PROBATION && !part_is(device, VALUE_SLOWED)) ||
        (is_under_load(fold, device) && trend_hold(fold, trend_name(&charge.key, "")) >= window_ms))
        charge_press(charge, evidence);
}

static void charge_lanes(struct charge charge, const struct part *device, const struct part *hop,
                         const char *than, uint64_t lanes)
{
    if (may_narrow_at_idle(device, hop))
        charge_gpu_lanes(charge, device, describe_width(hop, than, lanes));
    else
        charge_press(charge, describe_width(hop, than, lanes));
}

/* Returns whether this end of a link has fewer lanes than are stated, or than it has had. */
static bool judge_loss(const struct fold *fold, const struct part *device, const struct part *hop)
{
    const json_t *entry = stated_device(fold, hop), *stated = tree_at(entry, "lanes");
    struct charge charge = charge_device(fold, RULE_PCIE_NARROWED, device, entry);
    uint64_t lanes = part_number(hop, VALUE_LANES);
    if (!lanes && (stated || norm_find(fold, norm_at("lanes", hop))))
        reading_withhold(fold, charge.key);
    if (!lanes)
        return false;

    uint64_t wanted = stated ? (uint64_t)json_integer_value(stated)
                             : norm_raise(fold, norm_at("lanes", hop), lanes);
    if (lanes < wanted)
        charge_lanes(charge, device, hop, stated ? "it should have" : "it has had", wanted);
    return lanes < wanted;
}

/* A link can be as wide as the narrower of its ends. If either gives no width, that is unknown; and
 * a hypervisor makes up the widths that its guest sees. */
static void judge_narrow(const struct fold *fold, const struct part *device,
                         const struct part *lower, const struct part *upper)
{
    if (part_is(device, VALUE_VIRTUAL) || tree_at(stated_device(fold, lower), "lanes") ||
        tree_at(stated_device(fold, upper), "lanes"))
        return;
    uint64_t possible =
        MIN(part_number(lower, VALUE_MAX_LANES), part_number(upper, VALUE_MAX_LANES));
    for (const struct part *end = lower; end <= upper; end++) {
        if (part_is(end, VALUE_LANES) && part_number(end, VALUE_LANES) < possible) {
            charge_lanes(charge_device(fold, RULE_PCIE_NARROW, device, NULL), device, end,
                         "it could have", possible);
            return;
        }
    }
}

/* Hops pair up as the two ends of each link. */
static void judge_widths(const struct fold *fold, const struct part *device, size_t hops)
{
    for (size_t i = 0; i < hops; i += 2) {
        bool has_lost = judge_loss(fold, device, &device[i]);
        if (i + 1 < hops && !judge_loss(fold, device, &device[i + 1]) && !has_lost)
            judge_narrow(fold, device, &device[i], &device[i + 1]);
    }
}

/* The kernel's log names whichever end of a link saw the error, and so do these. */
static void judge_errors(const struct fold *fold, const struct part *hop)
{
    for (const struct part *earlier = fold->observation->parts->items; earlier < hop; earlier++)
        if (strcmp(earlier->place, hop->place) == 0)
            return;
    charge_count(
        charge_make(fold, RULE_PCIE_FATAL, hop->place, NULL), part_get(hop, VALUE_FATAL),
        say("aer_dev_fatal counts %" PRIu64 " since the boot", part_number(hop, VALUE_FATAL)));
    charge_growth(charge_make(fold, RULE_PCIE_ERROR_RATE, hop->place, NULL), "corrected errors",
                  part_get(hop, VALUE_CORRECTED));
}

static void judge_driver(const struct fold *fold, const struct part *device)
{
    struct norm_name name = norm_at("driver", device);
    if (part_is(device, VALUE_UP))
        norm_set(fold, name, 1);
    else if (norm_find(fold, name))
        charge_absence(charge_make(fold, RULE_PCIE_UNBOUND, device->name, NULL), NULL, name,
                       say("%s %s had a driver, and has none", device->type, device->name));
}

/* It goes by their number, because addresses can shift from one boot to the next. */
static void judge_count(const struct fold *fold, const char *type, const json_t *stated)
{
    const struct node_state *state = fold->state;
    size_t kept = 0, had = 0, gone_count = 0;
    FOR_EACH_PART (part, fold)
        kept += part_is_fixed_device(part, type);
    if (is_outside(stated, (struct reading){true, kept}, kept))
        charge_shortfall(
            charge_make(fold, RULE_PCIE_MISSING, type, NULL),
            say("the bus shows %zu of the type %s that are not virtual; it should be %s", kept,
                type, tree_string(stated)));

    json_auto_t *gone = json_array();
    for (size_t i = 0; i < state->norm_count; i++) {
        const char *pci = norm_of(&state->norms[i], type);
        had += pci != NULL;
        if (pci && !parts_find(fold->observation->parts, PART_LINK, pci))
            gone_count += json_array_append_new(gone, json_string(pci)) == 0;
    }
    for (size_t i = 0; i < gone_count; i++) {
        const char *pci = tree_string(json_array_get(gone, i));
        if (kept >= had || stated)
            norm_forget(fold, norm_name(type, pci));
        else
            charge_shortfall(
                charge_make(fold, RULE_PCIE_MISSING, gone_count == had - kept ? pci : type, NULL),
                say("this node has had %zu of the type %s; the bus shows %zu, and not %s", had,
                    type, kept, pci));
    }
    FOR_EACH_PART (part, fold)
        if (part_is_fixed_device(part, type) && (kept >= had || stated))
            norm_set(fold, norm_name(type, part->name), 1);
}

static void judge_stated(const struct fold *fold, const json_t *entry)
{
    const char *pci = tree_text(entry, "pci");
    FOR_EACH_PART (part, fold)
        if (strcmp(part->place, pci) == 0)
            return;
    charge_shortfall(charge_make(fold, RULE_PCIE_MISSING, pci, entry),
                     say("the bus shows no GPU, NVSwitch, NIC or NVMe drive at or under %s", pci));
}

size_t judge_pcie(const struct fold *fold)
{
    const struct parts *parts = fold->observation->parts;
    const json_t *stated = expected_get(fold->policy->expected, SETTING_DEVICES);
    size_t devices = 0;

    for (size_t first = 0, end; first < parts->count && parts->items[first].kind == PART_LINK;
         first = end, devices++) {
        for (end = first + 1; end < parts->count && !is_device(&parts->items[end]);)
            end++;
        judge_widths(fold, &parts->items[first], end - first);
    }
    FOR_EACH_PART (hop, fold) {
        if (hop->kind != PART_LINK)
            continue;
        judge_errors(fold, hop);
        if (part_is_fixed_device(hop, "nic") || part_is_fixed_device(hop, "nvme"))
            judge_driver(fold, hop);
    }

    for (size_t i = 0; !parts->trouble[0] && i < ARRAY_LEN(counted); i++)
        judge_count(fold, counted[i].type,
                    expected_get(fold->policy->expected, counted[i].expected));
    for (size_t i = 0; !parts->trouble[0] && i < json_array_size(stated); i++)
        judge_stated(fold, json_array_get(stated, i));
    return devices;
}
