/* SPDX-License-Identifier: Apache-2.0 */
/* Memory and CPUs, NVMe controllers and hardware monitors. See the kernel's sysfs-devices-edac,
 * sysfs-devices-system-cpu, sysfs-nvme and hwmon/sysfs-interface. */
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "read/host/host_source.h"
#include "read/host/proc.h"

#define EDAC "sys/devices/system/edac/mc"
#define NUMA "sys/devices/system/node"
#define NVME "sys/class/nvme"
#define HWMON "sys/class/hwmon"

static bool expects(const struct area *area, enum setting_id first, enum setting_id last)
{
    while (first < last && !expected_get(area->expected, first))
        first++;
    return expected_get(area->expected, first);
}

static struct reading bytes_after(struct span text, const char *label)
{
    struct reading kib = number_after_label(text, label);
    return (struct reading){kib.known, kib.value << 10};
}

static void read_sizes(struct span text, struct part *machine)
{
    part_put(machine, VALUE_MEMORY, bytes_after(text, "MemTotal:"));
    part_put(machine, VALUE_SWAP, bytes_after(text, "SwapTotal:"));
    part_put(machine, VALUE_FREE, bytes_after(text, "MemFree:"));
    part_put(machine, VALUE_FREE, bytes_after(text, "MemAvailable:"));
    part_put(machine, VALUE_FREE_SWAP, bytes_after(text, "SwapFree:"));
}

/* As "0-63,128-191". */
static struct reading count_cpu_list(struct span list)
{
    struct reading count = {0};
    for (uint64_t first = 0, last = 0; span_take_number(&list, &first); span_take(&list, ",")) {
        if (!span_take(&list, "-") || !span_take_number(&list, &last))
            last = first;
        count = (struct reading){true, count.value + last - first + 1};
    }
    return count;
}

/* On Grace, a GPU's memory is a NUMA node with no CPUs, which comes and goes with the driver. */
static void read_host_memory(const struct area *area, struct part *machine)
{
    struct reading size = part_get(machine, VALUE_MEMORY);
    uint64_t with_cpus = span_hash(area_text(area, NUMA "/has_cpu"));
    json_auto_t *nodes =
        with_cpus == span_hash(area_text(area, NUMA "/has_memory")) ? NULL : area_list(area, NUMA);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *node = tree_string(json_array_get(nodes, i));
        if (!span_empty(area_text(area, NUMA "/%s/cpulist", node)))
            continue;
        uint64_t other = bytes_after(area_text(area, NUMA "/%s/meminfo", node), "MemTotal:").value;
        size.value -= MIN(other, size.value);
    }
    part_put(machine, VALUE_SIZE, size);
}

/* This file is slow to make on a large machine. Where it names no packages, as on Arm, sysfs has to
 * be asked of each CPU. */
static void read_topology(const struct area *area, struct part *machine)
{
    json_auto_t *sockets = json_object(), *cores = json_object();
    struct span text = area_text(area, "proc/cpuinfo");
    AUTO_FREE char *copy = xasprintf("%.*s", SPAN_ARGS(text));
    uint64_t threads = 0;
    for (struct span rest = span_of(copy); !span_empty(rest);) {
        const char *end = span_find(rest, "\n\n");
        struct span cpu = {rest.at, end ? end : rest.end};
        rest.at = end ? end + 2 : rest.end;
        struct reading number = number_after_label(cpu, "processor\t:");
        struct reading socket = number_after_label(cpu, "physical id\t:");
        struct reading core = number_after_label(cpu, "core id\t\t:");
        if (!number.known)
            continue;
        AUTO_FREE char *topology =
            xasprintf("sys/devices/system/cpu/cpu%zu/topology", (size_t)number.value);
        socket = socket.known ? socket : area_number(area, "%s/physical_package_id", topology);
        core = core.known ? core : area_number(area, "%s/core_id", topology);
        AUTO_FREE char *socket_name = xasprintf("%zu", (size_t)socket.value);
        AUTO_FREE char *core_name =
            xasprintf("%s %zu", socket_name, (size_t)(core.known ? core : number).value);
        json_object_set_new(sockets, socket_name, json_true());
        json_object_set_new(cores, core_name, json_true());
        threads++;
    }
    part_put(machine, VALUE_SOCKETS, (struct reading){threads > 0, json_object_size(sockets)});
    part_put(machine, VALUE_CORES, (struct reading){threads > 0, json_object_size(cores)});
    if (!part_get(machine, VALUE_THREADS).known)
        part_put(machine, VALUE_THREADS, (struct reading){threads > 0, threads});
}

static void read_load(const struct area *area, struct part *machine)
{
    char *text = (char *)area_text(area, "proc/loadavg").at;
    for (enum part_value value = VALUE_LOAD1; text && value <= VALUE_LOAD15; value++) {
        const char *start = text;
        double load = strtod(start, &text);
        part_put(machine, value, (struct reading){text > start, (uint64_t)(load * 100 + 0.5)});
    }
}

static void add_controller(const struct area *area, const char *name)
{
    const uint64_t day_s = 86400;
    uint64_t number = 0;
    struct span rest = span_of(name);
    if (!span_take(&rest, "mc") || !span_to_number(rest, &number))
        return;

    /* The kernel's log spells it in capitals. */
    struct part *part = area_add(area, PART_MEMORY, "MC%zu", (size_t)number);
    struct reading corrected = area_number(area, EDAC "/%s/ce_count", name);
    part_put(part, VALUE_FATAL, area_number(area, EDAC "/%s/ue_count", name));
    part_put(part, VALUE_CORRECTED, corrected);
    struct reading age_s = area_number(area, EDAC "/%s/seconds_since_reset", name);
    if (corrected.known && age_s.known)
        part_set(part, VALUE_DAILY, corrected.value * day_s / MAX(age_s.value, day_s));
}

/* 009F is x86's "hypervisor" flag, which costs less to read here than in cpuinfo. Arm has no such
 * flag, and some hypervisors hide it. */
bool area_is_virtual(const struct area *area)
{
    struct span features = area_text(area, "sys/devices/system/cpu/modalias");
    return (span_starts(features, "cpu:type:x86,") && span_find(features, ",009F")) ||
           maker_is_virtual(area_text(area, "sys/class/dmi/id/sys_vendor"));
}

void area_read_memory(const struct area *area)
{
    struct part *machine = area_add(area, PART_MACHINE, "machine");
    struct span meminfo = area_text(area, "proc/meminfo");
    read_sizes(meminfo, machine);
    area_read_kernel_counters(area, bytes_after(meminfo, "HardwareCorrupted:"));
    read_host_memory(area, machine);
    part_put(machine, VALUE_THREADS,
             count_cpu_list(area_text(area, "sys/devices/system/cpu/online")));
    if (!part_get(machine, VALUE_THREADS).known ||
        expects(area, SETTING_EXPECT_SOCKETS, SETTING_EXPECT_CORES))
        read_topology(area, machine);
    if (expects(area, SETTING_EXPECT_LOAD1, SETTING_EXPECT_LOAD15))
        read_load(area, machine);
    if (machine->known) {
        part_set(machine, VALUE_SMT_OFF,
                 !span_equals(area_text(area, "sys/devices/system/cpu/smt/control"), "on"));
        part_set(machine, VALUE_VIRTUAL, area_is_virtual(area));
    } else {
        machine->state = PART_ABSENT;
    }

    json_auto_t *controllers = area_list(area, EDAC);
    for (size_t i = 0; i < json_array_size(controllers); i++)
        add_controller(area, tree_string(json_array_get(controllers, i)));
}

void area_read_disks(const struct area *area)
{
    json_auto_t *controllers = area_list(area, NVME);
    for (size_t i = 0; i < json_array_size(controllers); i++) {
        const char *name = tree_string(json_array_get(controllers, i));
        struct span transport = area_text(area, NVME "/%s/transport", name);
        if (transport.at && !span_equals(transport, "pcie"))
            continue; /* a volume over the network, which may be one tenant's */
        struct part *part = area_add(area, PART_NVME, "%s", name);
        text_clean(part->detail, sizeof part->detail, area_text(area, NVME "/%s/state", name));
    }
    area_read_storage_counters(area);
}

/* Not the power cap's, nor the lid's; and a temperature's "fault" is a diode that is not wired. */
static bool is_alarm(const char *attribute)
{
    static const char *const patterns[] = {"fan[0-9]*_alarm",  "fan[0-9]*_fault",
                                           "temp[0-9]*_alarm", "in[0-9]*_alarm",
                                           "curr[0-9]*_alarm", "power[0-9]*_alarm"};
    for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
        if (fnmatch(patterns[i], attribute, 0) == 0)
            return !strstr(attribute, "_cap_");
    return false;
}

/* hwmon's numbers change from boot to boot, so a monitor goes by its chip and its device. */
static void add_monitor(const struct area *area, const char *name)
{
    char chip[PART_TEXT_SIZE];
    text_copy(chip, sizeof chip, area_text(area, HWMON "/%s/name", name));
    AUTO_FREE char *device = xstrdup(basename(area_link(area, HWMON "/%s/device", name)));
    json_auto_t *attributes = area_list(area, HWMON "/%s", name);
    struct part *quiet = NULL;

    for (size_t i = 0; i < json_array_size(attributes); i++) {
        const char *attribute = tree_string(json_array_get(attributes, i));
        struct reading alarm = is_alarm(attribute)
                                   ? area_number(area, HWMON "/%s/%s", name, attribute)
                                   : (struct reading){0};
        if (alarm.known && !quiet)
            quiet = area_add(area, PART_SENSOR, "%s", chip);
        if (!reading_is_raised(alarm))
            continue;
        int channel = (int)strcspn(attribute, "_");
        struct part *part = area_add(area, PART_SENSOR, "%s/%s/%.*s", chip, *device ? device : name,
                                     channel, attribute);
        text_clean(part->place, sizeof part->place, span_of(attribute));
        text_clean(part->detail, sizeof part->detail,
                   area_text(area, HWMON "/%s/%.*s_label", name, channel, attribute));
    }
}

void area_read_sensors(const struct area *area)
{
    json_auto_t *monitors = area_list(area, HWMON);
    for (size_t i = 0; i < json_array_size(monitors); i++)
        add_monitor(area, tree_string(json_array_get(monitors, i)));

    /* Many a monitor fails some reading for good. That one is absent, unless all of them fail. */
    if (area->sheet->count)
        area->sheet->trouble[0] = '\0';
}
