/* SPDX-License-Identifier: Apache-2.0 */
/* Asks NVML which processes hold GPU memory, whether they still exist, and whether their GPUs are
 * busy. */
#include <unistd.h>

#include "base/text.h"
#include "read/nvidia/nvml_session.h"

/* The driver's value can cover as little as a sixth of a second, so one reading can miss work. */
enum {
    READINGS = 5,
    READING_PAUSE_MS = 200,
};

static struct nvml_process processes[GPU_USERS_MAX];

static int add_users(struct nvml_session *gpu, struct gpu_use *use,
                     struct nvml_session *holders[GPU_USERS_MAX])
{
    unsigned count = GPU_USERS_MAX - (unsigned)use->count;
    int code = nvml_session_list_processes(gpu, &count, processes);
    for (unsigned i = 0; code == NVML_CODE_SUCCESS && i < count; i++) {
        uint64_t bytes = processes[i].bytes == UINT64_MAX ? 0 : processes[i].bytes;
        holders[use->count] = gpu;
        use->users[use->count++] =
            (struct gpu_user){(pid_t)processes[i].pid, gpu->series->progress.last.gpu.pci, bytes};
    }
    return code;
}

/* Returns whether any GPU that is in use has been idle in every reading. MIG gives no load. */
static bool read_load(struct gpu_use *use, struct nvml_session *const holders[])
{
    bool some_idle = false;
    for (size_t i = 0; i < use->count && nvml.nvmlDeviceGetUtilizationRates; i++) {
        struct gpu_user *user = &use->users[i];
        struct nvml_utilization load = {0};
        user->busy_known = user->busy || nvml.nvmlDeviceGetUtilizationRates(
                                             holders[i]->device, &load) == NVML_CODE_SUCCESS;
        user->busy |= load.gpu > 0;
        some_idle |= user->busy_known && !user->busy;
    }
    return some_idle;
}

/* A process may simply have ended since it was listed, so the driver is asked again. */
static bool has_gone(struct nvml_session *gpu, const char *root, pid_t pid)
{
    AUTO_FREE char *path = xasprintf("%s/proc/%d", root, pid);
    if (access(path, F_OK) == 0)
        return false;

    unsigned count = GPU_USERS_MAX;
    int code = nvml_session_list_processes(gpu, &count, processes);
    for (unsigned i = 0; code == NVML_CODE_SUCCESS && i < count; i++)
        if ((pid_t)processes[i].pid == pid)
            return true;
    return false;
}

void gpu_use_read(const struct library_search *library, struct gpu_use *use)
{
    static struct nvml_session *holders[GPU_USERS_MAX];
    static struct probe_shm_slot unread;
    static struct probe_series series[GPUS_MAX];
    struct probe_series driver = {&unread};
    unsigned count = nvml_list_gpus(&driver, library);
    int code = driver.failure.code;

    for (unsigned i = 0; i < count && !code; i++) {
        struct nvml_session *gpu = nvml_session_of(i);
        series[i] = (struct probe_series){&unread};
        nvml_read_gpu(&series[i], i, &(struct probe_request){DEPTH_IDENTITY});
        probe_series_finish(&series[i]);
        code = gpu->device ? add_users(gpu, use, holders) : gpu->series->progress.last.result.code;
    }
    if (code)
        text_format(use->error, sizeof use->error, "NVML does not list the GPUs' users: %s",
                    nvml_code_find(code)->name);
    for (int reading = 1; read_load(use, holders) && reading < READINGS; reading++)
        usleep(READING_PAUSE_MS * 1000);
    for (size_t i = 0; i < use->count; i++)
        use->users[i].has_gone = has_gone(holders[i], library->root, use->users[i].pid);
}
