/* SPDX-License-Identifier: Apache-2.0 */
/* NVIDIA's table of readers, and the readers of the driver's files. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/program.h"
#include "catalog/nvidia/xid.h"
#include "read/host/proc.h"
#include "read/nvidia/reader.h"

#define READ_TIMEOUT_MS 5000

static bool exists(int root, const char *path)
{
    return faccessat(root, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The kernel applies the device cgroup to access() as it does to open(). */
static struct reading count_device_files(int root)
{
    AUTO(file_close_directory)
    DIR *dev = exists(root, "dev/nvidiactl") ? file_open_directory(root, "dev") : NULL;
    struct reading files = {.known = dev != NULL};

    for (const struct dirent *entry; dev && (entry = readdir(dev));) {
        struct span name = span_of(entry->d_name);
        uint64_t minor = 0;
        if (span_take(&name, "nvidia") && span_to_number(name, &minor))
            files.value += faccessat(dirfd(dev), entry->d_name, R_OK | W_OK, 0) == 0;
    }
    return files;
}

static void read_driver_files(int root, struct gpu_snapshot *snapshot)
{
    snapshot->device_files = count_device_files(root);
    snapshot->lacks_unified_memory = exists(root, "sys/module/nvidia") &&
                                     !exists(root, "sys/module/nvidia_uvm") &&
                                     !exists(root, "sys/module/nvidia_vgpu_vfio");
}

/* Reading this file takes the driver's locks and can hang, so another process reads it. */
static int find_device_number(const char *root, const char *pci, uint64_t *out)
{
    json_auto_t *words =
        json_pack("[ss+++]", "cat", root, "/proc/driver/nvidia/gpus/", pci, "/information");
    AUTO_FREE char *text = NULL;
    int rc =
        program_run(&(struct program){words, NULL, READ_TIMEOUT_MS}, &text, &(struct error){""});
    if (rc != 0)
        return rc < 0 ? rc : -EIO;
    struct reading minor = number_after_label(span_of(text), "\nDevice Minor:");
    *out = minor.value;
    return minor.known ? 0 : -EBADMSG;
}

static bool message_has_parts(struct span message)
{
    return !span_starts(message, XID_START);
}

const struct gpu_reader nvidia_reader = {
    .list_gpus = nvml_list_gpus,
    .read_gpu = nvml_read_gpu,
    .measure_gpu = nvml_measure_gpu,
    .listen = nvml_listen,
    .await_event = nvml_await_event,
    .read_users = gpu_use_read,
    .read_driver_files = read_driver_files,
    .find_device_number = find_device_number,
    .needs_switch_service = switches_need_manager,
    .find_driver_work = operator_driver_work,
    .parse_error = xid_line_parse,
    .error_is_cut = xid_line_is_cut,
    .error_is_quoted = xid_line_is_quoted,
    .message_has_parts = message_has_parts,
    .parse_report_heading = bug_report_heading,
    .parse_report_host = bug_report_host,
    .parse_series = dcgm_series_parse,
};
