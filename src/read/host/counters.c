/* SPDX-License-Identifier: Apache-2.0 */
/* The counters and flags that record a fault after its line has left the log. See the kernel's
 * tainted-kernels, sysfs-kernel-oops_count, md and sysfs-fs-ext4. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"
#include "catalog/hardware.h"
#include "read/host/host_source.h"
#include "read/host/proc.h"
#include "read/kernel/optional_devices.h"

#define BLOCK "sys/block"
#define EXT4 "sys/fs/ext4"
#define BTRFS "sys/fs/btrfs"

/* The other flags are for warnings and for out-of-tree or proprietary modules. */
enum {
    TAINT_MACHINE_CHECK = 1 << 4,
    TAINT_BAD_PAGE = 1 << 5,
    TAINT_OOPS = 1 << 7,
    TAINT_SOFT_LOCKUP = 1 << 14,
};

struct host_item *host_source_add_counter(const struct host_source *source, const char *type,
                                          const char *name, uint64_t count, const char *evidence,
                                          ...)
{
    char text[ITEM_TEXT_SIZE];
    FORMAT_INTO(text, evidence);
    struct host_item *item = host_source_add(source, ITEM_COUNTER, "%s", name);
    text_copy(item->type, sizeof item->type, span_of(type));
    text_clean(item->detail, sizeof item->detail, span_of(count ? text : ""));
    host_item_set(item, VALUE_FATAL, count);
    return item;
}

/* Only newer kernels have the counter files. */
static const struct {
    const char *type;
    uint64_t taint;
    const char *file, *fault;
} flags[] = {
    {COUNTER_OOPS, TAINT_OOPS, "oops_count", "an oops"},
    {COUNTER_SOFT_LOCKUP, TAINT_SOFT_LOCKUP, "softlockup_count", "a soft lockup"},
    {COUNTER_BAD_PAGE, TAINT_BAD_PAGE, NULL, "a bad page"},
};

void host_source_read_kernel_counters(const struct host_source *source,
                                      struct reading corrupted_bytes)
{
    struct reading taint = host_source_number(source, "proc/sys/kernel/tainted");
    for (size_t i = 0; taint.known && i < ARRAY_LEN(flags); i++) {
        uint64_t count = (taint.value & flags[i].taint) != 0;
        if (count && flags[i].file)
            count = host_source_number(source, "sys/kernel/%s", flags[i].file).value ?: 1;
        host_source_add_counter(source, flags[i].type, "", count,
                                "the kernel's taint flag for %s is set", flags[i].fault);
    }

    uint64_t pages = howmany(corrupted_bytes.value, (uint64_t)getpagesize());
    if (pages)
        host_source_add_counter(source, COUNTER_MACHINE_CHECK, "", pages,
                                "HardwareCorrupted in meminfo is %" PRIu64 " kB",
                                corrupted_bytes.value >> 10);
    else if (taint.value & TAINT_MACHINE_CHECK)
        host_source_add_counter(source, COUNTER_MACHINE_CHECK, "", 1,
                                "the kernel's taint flag for a machine check is set");

    uint64_t lockups = host_source_number(source, "sys/kernel/hardlockup_count").value;
    if (lockups)
        host_source_add_counter(source, COUNTER_HARD_LOCKUP, "", lockups,
                                "hardlockup_count is %" PRIu64, lockups);
}

/* A fault in one tenant's volume is not a fault of the node. */
static bool belongs_to_node(const struct host_source *source, const char *device)
{
    return !block_device_is_tenants(device) &&
           !optional_devices_has(&(struct optional_devices){0}, source->root_path, span_of(device));
}

/* An array without redundancy, such as RAID 0, has no file "degraded". */
static void read_array(const struct host_source *source, const char *array)
{
    struct reading missing = host_source_number(source, BLOCK "/%s/md/degraded", array);
    if (missing.known)
        host_source_add_counter(source, COUNTER_RAID_DEGRADED, array, missing.value,
                                "%s lacks %" PRIu64 " of its members", array, missing.value);
    if (span_equals(host_source_text(source, BLOCK "/%s/md/array_state", array), "broken") &&
        belongs_to_node(source, array))
        host_source_add_counter(source, COUNTER_RAID_FAILED, array, 1, "the state of %s is broken",
                                array);
}

/* The error count is in the superblock, and stays until e2fsck has run. After an error, newer
 * kernels stop writing to the filesystem without showing it as read-only. */
static void read_ext4(const struct host_source *source, const char *device)
{
    if (!host_source_number(source, EXT4 "/%s/errors_count", device).value ||
        !belongs_to_node(source, device))
        return;
    struct reading boot_s = number_after_label(host_source_text(source, "proc/stat"), "\nbtime");
    if (!boot_s.known ||
        host_source_number(source, EXT4 "/%s/last_error_time", device).value < boot_s.value)
        return;
    host_source_add_counter(source, COUNTER_FS_ERROR, device, 1,
                            "ext4 has recorded an error on %s since the boot", device);
    if (span_find(host_source_text(source, "proc/fs/ext4/%s/options", device),
                  "\nerrors=remount-ro"))
        host_source_add_counter(source, COUNTER_FS_STOPPED, device, 1,
                                "ext4 has recorded an error on %s, which has errors=remount-ro",
                                device);
}

/* `directory` has an entry for each device while its filesystem is mounted, among other entries. */
static void read_mounted(const struct host_source *source, const char *directory)
{
    for (char **name = host_source_list(source, "%s", directory); *name; name++)
        if (host_source_has(source, "sys/class/block/%s", *name) && belongs_to_node(source, *name))
            host_source_add_counter(source, COUNTER_FS_MOUNTED, *name, 1, "%s is mounted", *name);
}

void host_source_read_storage_counters(const struct host_source *source)
{
    for (char **disk = host_source_list(source, BLOCK); *disk; disk++)
        if (span_starts(span_of(*disk), "md"))
            read_array(source, *disk);
    for (char **device = host_source_list(source, EXT4); *device; device++)
        read_ext4(source, *device);

    read_mounted(source, EXT4);
    read_mounted(source, "sys/fs/xfs");
    for (char **id = host_source_list(source, BTRFS); *id; id++) {
        AUTO_FREE char *devices = xasprintf(BTRFS "/%s/devices", *id);
        read_mounted(source, devices);
    }

    if (span_starts(host_source_text(source, "sys/fs/lustre/health_check"), "LBUG"))
        host_source_add_counter(source, COUNTER_LUSTRE_BUG, "", 1,
                                "Lustre's health_check says LBUG");
}
