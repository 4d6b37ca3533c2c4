/* SPDX-License-Identifier: Apache-2.0 */
/* What the kernel keeps of a fault after its line has left the log. See the kernel's
 * tainted-kernels, sysfs-kernel-oops_count, md and sysfs-fs-ext4. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"
#include "base/tree.h"
#include "catalog/hardware.h"
#include "read/area.h"
#include "read/proc.h"

#define EXT4 "sys/fs/ext4"

/* The other flags tell of warnings, and of modules that are not the kernel's own. */
enum {
    TAINT_MACHINE_CHECK = 1 << 4,
    TAINT_OOPS = 1 << 7,
    TAINT_SOFT_LOCKUP = 1 << 14,
};

struct part *area_add_counter(const struct area *area, const char *type, const char *name,
                              uint64_t count, const char *evidence, ...)
{
    char text[PART_TEXT_SIZE];
    FORMAT_INTO(text, evidence);
    struct part *part = area_add(area, PART_COUNTER, "%s", name);
    text_copy(part->type, sizeof part->type, span_of(type));
    text_clean(part->detail, sizeof part->detail, span_of(count ? text : ""));
    part_set(part, VALUE_FATAL, count);
    return part;
}

/* Only newer kernels have the files that count. */
static const struct {
    const char *type;
    uint64_t taint;
    const char *file, *fault;
} flags[] = {
    {COUNTER_OOPS, TAINT_OOPS, "oops_count", "an oops"},
    {COUNTER_SOFT_LOCKUP, TAINT_SOFT_LOCKUP, "softlockup_count", "a soft lockup"},
};

void area_read_kernel_counters(const struct area *area, struct reading corrupted_bytes)
{
    struct reading taint = area_number(area, "proc/sys/kernel/tainted");
    for (size_t i = 0; taint.known && i < ARRAY_LEN(flags); i++) {
        uint64_t count = taint.value & flags[i].taint
                             ? area_number(area, "sys/kernel/%s", flags[i].file).value ?: 1
                             : 0;
        area_add_counter(area, flags[i].type, "", count, "the kernel's taint flag for %s is set",
                         flags[i].fault);
    }

    uint64_t pages = howmany(corrupted_bytes.value, (uint64_t)getpagesize());
    if (pages)
        area_add_counter(area, COUNTER_MACHINE_CHECK, "", pages,
                         "HardwareCorrupted in meminfo is %" PRIu64 " kB",
                         corrupted_bytes.value >> 10);
    else if (taint.value & TAINT_MACHINE_CHECK)
        area_add_counter(area, COUNTER_MACHINE_CHECK, "", 1,
                         "the kernel's taint flag for a machine check is set");

    uint64_t lockups = area_number(area, "sys/kernel/hardlockup_count").value;
    if (lockups)
        area_add_counter(area, COUNTER_HARD_LOCKUP, "", lockups, "hardlockup_count is %" PRIu64,
                         lockups);
}

/* Its count is in the superblock, and lasts until e2fsck has run. Newer kernels stop writing to it
 * without showing it as read-only. */
static void read_ext4(const struct area *area, const char *device)
{
    if (!area_number(area, EXT4 "/%s/errors_count", device).value)
        return;
    struct reading boot_s = number_after_label(area_text(area, "proc/stat"), "\nbtime");
    if (!boot_s.known || area_number(area, EXT4 "/%s/last_error_time", device).value < boot_s.value)
        return;
    area_add_counter(area, COUNTER_FS_ERROR, device, 1,
                     "ext4 has recorded an error on %s since the boot", device);
    if (span_find(area_text(area, "proc/fs/ext4/%s/options", device), "\nerrors=remount-ro"))
        area_add_counter(area, COUNTER_FS_STOPPED, device, 1,
                         "ext4 has recorded an error on %s, which has errors=remount-ro", device);
}

void area_read_storage_counters(const struct area *area)
{
    json_auto_t *filesystems = area_list(area, EXT4);
    for (size_t i = 0; i < json_array_size(filesystems); i++) {
        const char *device = tree_string(json_array_get(filesystems, i));
        if (!block_device_is_tenants(device))
            read_ext4(area, device);
    }

    if (span_starts(area_text(area, "sys/fs/lustre/health_check"), "LBUG"))
        area_add_counter(area, COUNTER_LUSTRE_BUG, "", 1, "Lustre's health_check says LBUG");
}
