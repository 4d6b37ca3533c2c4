/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/optional_devices.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"

enum {
    ATTRIBUTE_MAX = 4096,
    STACKED_MAX = 8, /* such as a filesystem on dm-crypt on LVM on multipath */
};

enum need {
    NEED_UNKNOWN,
    NEED_REQUIRED,
    NEED_OPTIONAL,
};

/* Hashes the name of the whole device: sdb for sdb1, and nvme2 for nvme2n1p1. */
static uint32_t hash_of_device(struct span name)
{
    struct span rest = name;
    if (span_take(&rest, "sd") || span_take(&rest, "nvme")) {
        bool (*is_of_name)(char) = name.at[0] == 's' ? is_letter : is_digit;
        while (is_of_name(span_peek(rest, 0)))
            rest.at++;
        name.end = rest.at;
    }
    return (uint32_t)(span_hash(name) >> 32) | 1;
}

void optional_devices_set(struct optional_devices *known, struct span name, bool is_optional)
{
    uint32_t hash = hash_of_device(name);
    for (size_t i = 0; i < OPTIONAL_DEVICES_MAX; i++) {
        if (known->hashes[i] == hash) {
            known->hashes[i] = is_optional ? hash : 0;
            return;
        }
    }
    if (is_optional) {
        known->hashes[known->next] = hash;
        known->next = (known->next + 1) % OPTIONAL_DEVICES_MAX;
    }
}

static bool is_listed(const struct optional_devices *known, struct span name)
{
    uint32_t hash = hash_of_device(name);
    for (size_t i = 0; i < OPTIONAL_DEVICES_MAX; i++)
        if (known->hashes[i] == hash)
            return true;
    return false;
}

static bool attribute_starts(const char *directory, const char *name, const char *start)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    struct error ignored;
    return file_read(path, ATTRIBUTE_MAX, &text, &length, &ignored) == 0 &&
           span_starts(span_of(text), start);
}

/* Returns the real path of the first file that matches, or NULL. The caller frees it. */
static char *find_first(const char *directory, const char *pattern)
{
    AUTO_FREE char *whole = xasprintf("%s/%s", directory, pattern);
    glob_t found = {0};
    char *path = glob(whole, 0, NULL, &found) == 0 ? realpath(found.gl_pathv[0], NULL) : NULL;
    globfree(&found);
    return path;
}

static bool holds_root(const char *root, const char *device)
{
    struct stat status;
    char numbers[32];
    if (stat(root, &status) < 0)
        return false;
    text_format(numbers, sizeof numbers, "%u:%u\n", major(status.st_dev), minor(status.st_dev));
    return attribute_starts(device, "dev", numbers);
}

static enum need block_need(const struct optional_devices *known, const char *root,
                            struct span name)
{
    AUTO_FREE char *link = xasprintf("%s/sys/class/block/%.*s", root, SPAN_ARGS(name));
    AUTO_FREE char *device = realpath(link, NULL);
    if (device && holds_root(root, device))
        return NEED_REQUIRED;

    /* A mapped device or a RAID array is remote if its first member is. For an NVMe namespace with
     * several paths, the links to its controllers are in the parent directory. */
    for (int depth = 0; device && strstr(device, "/devices/virtual/") && depth < STACKED_MAX;
         depth++) {
        if (strstr(device, "/nvme-fabrics/"))
            return NEED_OPTIONAL;
        AUTO_FREE char *above = STEAL(device);
        bool is_namespace = strstr(above, "/nvme-subsystem/");
        device = find_first(above, is_namespace ? "../nvme*/transport" : "slaves/*");
        if (!device)
            device = find_first(above, is_namespace ? "../../nvme*/transport" : "../slaves/*");
    }
    const char *place = device ? strstr(device, "/sys/devices/") : NULL;
    if (!place)
        return NEED_UNKNOWN;
    /* Only the log shows whether an NVMe drive is a cloud volume that was attached after the
     * boot. */
    const char *drive = strstr(place, "/nvme/");
    if (drive)
        return is_listed(known, span_of(drive + strlen("/nvme/"))) ? NEED_OPTIONAL : NEED_REQUIRED;
    return strstr(place, "/session") || strstr(place, "/rport-") ? NEED_OPTIONAL : NEED_REQUIRED;
}

/* AMD uses class 0x0380 for both integrated graphics and older Instinct GPUs, so that is
 * unknown. */
static enum need pci_need(const char *root, struct span address)
{
    AUTO_FREE char *device = xasprintf("%s/sys/bus/pci/devices/%.*s", root, SPAN_ARGS(address));
    if (!attribute_starts(device, "vendor", "0x1002"))
        return NEED_UNKNOWN;
    if (attribute_starts(device, "class", "0x0300"))
        return NEED_OPTIONAL;
    return attribute_starts(device, "class", "0x12") ? NEED_REQUIRED : NEED_UNKNOWN;
}

bool optional_devices_has(const struct optional_devices *known, const char *root, struct span name)
{
    if (span_empty(name))
        return false;
    enum need need = NEED_UNKNOWN;
    if (root)
        need = span_find(name, ":") ? pci_need(root, name) : block_need(known, root, name);
    return need == NEED_UNKNOWN ? is_listed(known, name) : need == NEED_OPTIONAL;
}
