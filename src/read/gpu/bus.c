/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/bus.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "read/gpu/backend.h"

static bool exists(int directory, const char *path)
{
    return faccessat(directory, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int read_hex(int device, const char *name, uint32_t *out)
{
    char text[16];
    AUTO_CLOSE int fd = openat(device, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? -errno : file_fill(fd, text, sizeof text);
    if (length < 0)
        return (int)length;
    struct span rest = {text, text + length};
    return span_take(&rest, "0x") && span_take_hex(&rest, out) ? 0 : -EBADMSG;
}

/* Returns BOUND_TO_DRIVER if the link points to `driver`. */
static enum gpu_binding read_binding(int directory, const char *link, const char *driver)
{
    char target[PATH_MAX] = "";
    if (readlinkat(directory, link, target, sizeof target - 1) < 0)
        return BOUND_TO_NOTHING;
    return strcmp(basename(target), driver) == 0 ? BOUND_TO_DRIVER : BOUND_ELSEWHERE;
}

/* Returns 1 for a GPU that has a back end, 0 for any other device, or an error. It also counts AMD
 * compute GPUs, except those that are bound to another driver, such as for a guest. */
static int read_device(int devices, const char *name, struct bus_gpu *out,
                       struct gpu_snapshot *snapshot)
{
    AUTO_CLOSE int device = openat(devices, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint32_t vendor = 0, class = 0, id = 0;
    int rc = device < 0 ? -errno : read_hex(device, "vendor", &vendor);
    const struct gpu_vendor *maker = gpu_vendor_of_pci_id(vendor);
    if (rc == 0 && (maker || vendor == VENDOR_AMD_GPU))
        rc = read_hex(device, "class", &class);
    if (rc == 0 && vendor == VENDOR_AMD_GPU && !gpu_is_instinct(0, class))
        rc = read_hex(device, "device", &id);
    if (rc < 0)
        return rc == -ENOENT || rc == -ENODEV ? 0 : rc; /* it has just been removed */

    /* A virtual function is a part of a GPU, for a guest. */
    if (vendor == VENDOR_AMD_GPU && gpu_is_instinct(id, class) && !exists(device, "physfn"))
        snapshot->amd_count += read_binding(device, "driver", "amdgpu") != BOUND_ELSEWHERE;
    const char *type = device_type(vendor, class);
    if (!maker || !type || strcmp(type, "gpu") != 0 || exists(device, "physfn"))
        return 0;
    out->binding = read_binding(device, "driver", maker->driver);
    snapshot->vendor = maker->id;
    return 1;
}

static int compare_addresses(const void *a, const void *b)
{
    return strcmp(((const struct bus_gpu *)a)->pci.text, ((const struct bus_gpu *)b)->pci.text);
}

static int read_bus(int root, const char *root_path, struct gpu_snapshot *snapshot,
                    struct error *err)
{
    AUTO(file_close_directory) DIR *devices = file_open_directory(root, "sys/bus/pci/devices");
    int failure = -errno;
    if (!devices && failure == -ENOENT && exists(root, "sys"))
        return 0; /* some virtual machines have no PCI */
    if (!devices)
        return error_system(err, failure, "cannot read sys/bus/pci/devices under %s", root_path);

    for (const struct dirent *entry; (entry = readdir(devices));) {
        struct bus_gpu gpu = {0};
        struct span name = span_of(entry->d_name);
        int rc = pci_address_take(&name, &gpu.pci)
                     ? read_device(dirfd(devices), entry->d_name, &gpu, snapshot)
                     : 0;
        if (rc < 0)
            return error_system(err, rc, "cannot read PCI device %s", gpu.pci.text);
        if (rc > 0 && snapshot->on_bus_count == GPUS_MAX)
            return error_set(err, -E2BIG, "the bus exceeds the limit of %d GPUs", GPUS_MAX);
        if (rc > 0)
            snapshot->on_bus[snapshot->on_bus_count++] = gpu;
    }
    return 0;
}

void bus_snapshot(const char *root_path, struct gpu_snapshot *snapshot)
{
    snapshot->bus_error[0] = '\0';
    snapshot->on_bus_count = snapshot->amd_count = 0;

    struct error err;
    AUTO_CLOSE int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int rc = root < 0 ? error_system(&err, -errno, "cannot open root %s", root_path)
                      : read_bus(root, root_path, snapshot, &err);
    if (rc < 0)
        text_copy(snapshot->bus_error, sizeof snapshot->bus_error, span_of(err.text));
    qsort(snapshot->on_bus, snapshot->on_bus_count, sizeof *snapshot->on_bus, compare_addresses);

    gpu_readers[snapshot->vendor]->read_driver_files(root, snapshot);
}

enum gpu_vendor_id bus_vendor(const char *root)
{
    if (GPU_VENDOR_COUNT == 1)
        return 0; /* reading the bus could not change the answer */
    AUTO_FREE struct gpu_snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    bus_snapshot(root, snapshot);
    return snapshot->vendor;
}

bool bus_is_unchanged(const char *root, const struct gpu_snapshot *snapshot)
{
    AUTO_FREE char *path = xasprintf("%s/sys/bus/pci/devices", root);
    AUTO_CLOSE int devices = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    size_t ours = 0;
    for (const struct bus_gpu *gpu = snapshot->on_bus;
         gpu < snapshot->on_bus + snapshot->on_bus_count; gpu++) {
        char link[sizeof gpu->pci.text + sizeof "/driver"];
        text_format(link, sizeof link, "%s/driver", gpu->pci.text);
        if (gpu->binding == BOUND_TO_NOTHING ||
            read_binding(devices, link, gpu_vendors[snapshot->vendor]->driver) != gpu->binding)
            return false;
        ours += gpu->binding == BOUND_TO_DRIVER;
    }
    return !snapshot->bus_error[0] && ours == snapshot->driver.gpu_count;
}
