/* SPDX-License-Identifier: Apache-2.0 */
/* Memory and CPUs, NVMe controllers and hardware monitors. See the kernel's sysfs-devices-edac,
 * sysfs-devices-system-cpu, sysfs-nvme and hwmon/sysfs-interface. */
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "read/host/host_source.h"
#include "read/host/proc.h"

#define EDAC "sys/devices/system/edac/mc"
#define NUMA "sys/devices/system/node"
#define NVME "sys/class/nvme"
#define HWMON "sys/class/hwmon"

static bool expects(const struct host_source *source, enum setting_id first, enum setting_id last)
{
    while (first < last && !expected_get(source->expected, first))
        first++;
    return expected_get(source->expected, first);
}

static struct reading bytes_after(struct span text, const char *label)
{
    struct reading kib = number_after_label(text, label);
    return (struct reading){kib.known, kib.value << 10};
}

static void read_sizes(struct span text, struct host_item *machine)
{
    host_item_put(machine, VALUE_MEMORY, bytes_after(text, "MemTotal:"));
    host_item_put(machine, VALUE_SWAP, bytes_after(text, "SwapTotal:"));
    host_item_put(machine, VALUE_FREE, bytes_after(text, "MemFree:"));
    host_item_put(machine, VALUE_FREE, bytes_after(text, "MemAvailable:"));
    host_item_put(machine, VALUE_FREE_SWAP, bytes_after(text, "SwapFree:"));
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

/* On Grace, a GPU's memory is a NUMA node with no CPUs, which exists only while the driver runs. */
static uint64_t memory_without_cpus(const struct host_source *source)
{
    uint64_t with_cpus = span_hash(host_source_text(source, NUMA "/has_cpu")), bytes = 0;
    if (with_cpus == span_hash(host_source_text(source, NUMA "/has_memory")))
        return 0;
    for (char **node = host_source_list(source, NUMA); *node; node++)
        if (span_empty(host_source_text(source, NUMA "/%s/cpulist", *node)))
            bytes +=
                bytes_after(host_source_text(source, NUMA "/%s/meminfo", *node), "MemTotal:").value;
    return bytes;
}

/* The kernel is slow to generate this file on a large machine. If it has no package ids, as on Arm,
 * they are read from sysfs for each CPU. */
static void read_topology(const struct host_source *source, struct host_item *machine)
{
    json_auto_t *sockets = json_object(), *cores = json_object();
    struct span text = host_source_text(source, "proc/cpuinfo");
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
        socket =
            socket.known ? socket : host_source_number(source, "%s/physical_package_id", topology);
        core = core.known ? core : host_source_number(source, "%s/core_id", topology);
        AUTO_FREE char *socket_name = xasprintf("%zu", (size_t)socket.value);
        AUTO_FREE char *core_name =
            xasprintf("%s %zu", socket_name, (size_t)(core.known ? core : number).value);
        json_object_set_new(sockets, socket_name, json_true());
        json_object_set_new(cores, core_name, json_true());
        threads++;
    }
    host_item_put(machine, VALUE_SOCKETS, (struct reading){threads > 0, json_object_size(sockets)});
    host_item_put(machine, VALUE_CORES, (struct reading){threads > 0, json_object_size(cores)});
    if (!host_item_get(machine, VALUE_THREADS).known)
        host_item_put(machine, VALUE_THREADS, (struct reading){threads > 0, threads});
}

static void read_load(const struct host_source *source, struct host_item *machine)
{
    char *text = (char *)host_source_text(source, "proc/loadavg").at;
    for (enum host_item_value value = VALUE_LOAD1; text && value <= VALUE_LOAD15; value++) {
        const char *start = text;
        double load = strtod(start, &text);
        host_item_put(machine, value, (struct reading){text > start, (uint64_t)(load * 100 + 0.5)});
    }
}

static void add_controller(const struct host_source *source, const char *name)
{
    const uint64_t day_s = 86400;
    uint64_t number = 0;
    struct span rest = span_of(name);
    if (!span_take(&rest, "mc") || !span_to_number(rest, &number))
        return;

    /* The kernel's log spells it in capitals. */
    struct host_item *item = host_source_add(source, ITEM_MEMORY, "MC%zu", (size_t)number);
    struct reading corrected = host_source_number(source, EDAC "/%s/ce_count", name);
    host_item_put(item, VALUE_FATAL, host_source_number(source, EDAC "/%s/ue_count", name));
    host_item_put(item, VALUE_CORRECTED, corrected);
    struct reading age_s = host_source_number(source, EDAC "/%s/seconds_since_reset", name);
    if (corrected.known && age_s.known)
        host_item_set(item, VALUE_DAILY, corrected.value * day_s / MAX(age_s.value, day_s));
}

/* 009F is x86's "hypervisor" flag, which costs less to read here than in cpuinfo. Arm has no such
 * flag, and some hypervisors hide it. */
bool host_source_is_virtual(const struct host_source *source)
{
    struct span features = host_source_text(source, "sys/devices/system/cpu/modalias");
    return (span_starts(features, "cpu:type:x86,") && span_find(features, ",009F")) ||
           maker_is_virtual(host_source_text(source, "sys/class/dmi/id/sys_vendor"));
}

void host_source_read_memory(const struct host_source *source)
{
    struct host_item *machine = host_source_add(source, ITEM_MACHINE, "machine");
    struct span meminfo = host_source_text(source, "proc/meminfo");
    read_sizes(meminfo, machine);
    host_source_read_kernel_counters(source, bytes_after(meminfo, "HardwareCorrupted:"));
    struct reading size = host_item_get(machine, VALUE_MEMORY);
    uint64_t other = memory_without_cpus(source);
    host_item_put(machine, VALUE_SIZE,
                  (struct reading){size.known, size.value - MIN(other, size.value)});
    host_item_put(machine, VALUE_THREADS,
                  count_cpu_list(host_source_text(source, "sys/devices/system/cpu/online")));
    if (!host_item_get(machine, VALUE_THREADS).known ||
        expects(source, SETTING_EXPECT_SOCKETS, SETTING_EXPECT_CORES))
        read_topology(source, machine);
    if (expects(source, SETTING_EXPECT_LOAD1, SETTING_EXPECT_LOAD15))
        read_load(source, machine);
    if (machine->known) {
        host_item_set(
            machine, VALUE_SMT_OFF,
            !span_equals(host_source_text(source, "sys/devices/system/cpu/smt/control"), "on"));
        host_item_set(machine, VALUE_VIRTUAL, host_source_is_virtual(source));
    } else {
        machine->state = ITEM_ABSENT;
    }

    for (char **name = host_source_list(source, EDAC); *name; name++)
        add_controller(source, *name);
}

void host_source_read_disks(const struct host_source *source)
{
    for (char **name = host_source_list(source, NVME); *name; name++) {
        struct span transport = host_source_text(source, NVME "/%s/transport", *name);
        if (transport.at && !span_equals(transport, "pcie"))
            continue; /* a volume over the network, which may be one tenant's */
        struct host_item *item = host_source_add(source, ITEM_NVME, "%s", *name);
        text_clean(item->detail, sizeof item->detail,
                   host_source_text(source, NVME "/%s/state", *name));
    }
    host_source_read_storage_counters(source);
}

/* Ignores power cap and chassis intrusion alarms. A temperature's "fault" is also ignored: it means
 * that a diode is not connected. */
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

/* hwmon's numbers change from boot to boot, so a monitor is named by its chip and its device. */
static void add_monitor(const struct host_source *source, const char *name)
{
    char chip[ITEM_TEXT_SIZE];
    text_copy(chip, sizeof chip, host_source_text(source, HWMON "/%s/name", name));
    AUTO_FREE char *device = xstrdup(basename(host_source_link(source, HWMON "/%s/device", name)));
    struct host_item *chip_item = NULL;

    for (char **file = host_source_list(source, HWMON "/%s", name); *file; file++) {
        if (!is_alarm(*file))
            continue;
        struct reading alarm = host_source_number(source, HWMON "/%s/%s", name, *file);
        if (alarm.known && !chip_item)
            chip_item = host_source_add(source, ITEM_SENSOR, "%s", chip);
        if (!reading_is_raised(alarm))
            continue;
        int channel = (int)strcspn(*file, "_");
        struct host_item *item = host_source_add(source, ITEM_SENSOR, "%s/%s/%.*s", chip,
                                                 *device ? device : name, channel, *file);
        text_clean(item->place, sizeof item->place, span_of(*file));
        text_clean(item->detail, sizeof item->detail,
                   host_source_text(source, HWMON "/%s/%.*s_label", name, channel, *file));
    }
}

void host_source_read_sensors(const struct host_source *source)
{
    for (char **name = host_source_list(source, HWMON); *name; name++)
        add_monitor(source, *name);

    /* Many monitors have a reading that always fails. So the source fails only if no monitor could
     * be read. */
    if (source->shared->count)
        source->shared->error[0] = '\0';
}
