/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/job_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "jobs/sampler.h"
#include "read/gpu/backend.h"
#include "read/gpu/bus.h"

#define SAMPLE_COMMAND "--internal-sample"
#define MOUNT_COMMAND "--internal-mount"
#define GPU_USE_COMMAND "--internal-gpu-use"

enum {
    SAMPLE_WAIT_MS = 15000, /* beyond the window */
    ENVIRONMENT_WAIT_MS = 3000,
    MOUNT_WAIT_MS = 2000,
};

static void report_step(void)
{
    child_send("", 1);
}

static int await_step(const struct child *child, int64_t deadline_ms)
{
    return child_receive(child, &(char){0}, 1, deadline_ms);
}

void job_reader_serve_if_child(int argc, char **argv)
{
    if (argc == 5 && strcmp(argv[1], SAMPLE_COMMAND) == 0) {
        struct sample *sample = child_begin(sizeof *sample);
        text_init();
        sampler_take(argv[2], strtoll(argv[4], NULL, 10), sample);
        report_step();
        sampler_add_environments(argv[2], argv[3], sample);
    } else if (argc == 5 && strcmp(argv[1], GPU_USE_COMMAND) == 0) {
        gpu_readers[bus_vendor(argv[3])]->read_users(
            &(struct library_search){argv[2], argv[3], argv[4]},
            child_begin(sizeof(struct gpu_use)));
    } else if (argc == 4 && strcmp(argv[1], MOUNT_COMMAND) == 0) {
        child_begin(1);
        if (!child_guard_lock(argv[2], argv[3], MOUNT_WAIT_MS / 2))
            pause(); /* the earlier probe is stuck, so this one must time out too */
        AUTO_FREE char *path = xasprintf("%s/%s", argv[2], argv[3]);
        statfs(path, &(struct statfs){0}); /* an error also shows that the mount responds */
    } else {
        return;
    }
    report_step();
    _exit(0);
}

static int start(const char *const words[4], size_t shared_size, struct child_guard *guard,
                 struct child *out, struct error *err)
{
    const char *const argv[] = {
        program_invocation_name, words[0], words[1], words[2], words[3], NULL};
    if (child_guard_is_alive(guard))
        return error_set(err, -EBUSY, "an earlier reading is still stuck, as process %d",
                         guard->pid);
    return child_start((char *const *)argv, shared_size, out, err);
}

int job_reader_sample(struct job_reader *reader, const char *node, int64_t window_ms,
                      const struct sample **out, struct error *err)
{
    char window[24];
    text_format(window, sizeof window, "%" PRId64, window_ms);
    const char *const words[] = {SAMPLE_COMMAND, settings_text(reader->settings, SETTING_ROOT),
                                 node, window};
    int rc = start(words, sizeof(struct sample), &reader->stuck_sampler, &reader->sampler, err);
    if (rc < 0)
        return rc;

    const struct sample *sample = reader->sampler.shared;
    rc = await_step(&reader->sampler, clock_uptime_ms() + window_ms + SAMPLE_WAIT_MS);
    if (rc < 0)
        return error_set(err, rc, "reading the processes %s",
                         rc == -ETIMEDOUT ? "got stuck" : "failed");
    if (sample->error[0])
        return error_set(err, -EIO, "%s", sample->error);
    if (await_step(&reader->sampler, clock_uptime_ms() + ENVIRONMENT_WAIT_MS) < 0)
        child_freeze(&reader->sampler);
    *out = sample;
    return 0;
}

int job_reader_gpu_use(struct job_reader *reader, const struct gpu_use **out, struct error *err)
{
    static const struct gpu_use none;
    const struct settings *settings = reader->settings;
    const char *const words[] = {GPU_USE_COMMAND, settings_text(settings, SETTING_GPU_NVML_LIBRARY),
                                 settings_text(settings, SETTING_ROOT),
                                 settings_text(settings, SETTING_GPU_DRIVER_ROOT)};

    AUTO_FREE struct gpu_snapshot *bus = xcalloc(1, sizeof *bus);
    bus_snapshot(settings_text(settings, SETTING_ROOT), bus);
    if (!gpu_snapshot_count_bound(bus, BOUND_TO_DRIVER)) {
        *out = &none;
        return 0;
    }

    int rc = start(words, sizeof(struct gpu_use), &reader->stuck_gpus, &reader->gpus, err);
    if (rc < 0)
        return rc;
    const struct gpu_use *use = reader->gpus.shared;
    rc = await_step(&reader->gpus, clock_uptime_ms() +
                                       settings_duration_ms(settings, SETTING_GPU_TIMEOUT) +
                                       SECOND_MS);
    if (rc < 0)
        return error_set(err, -EIO, "%s did not list the GPUs' users in time",
                         gpu_vendors[bus->vendor]->library_name);
    if (use->error[0])
        return error_set(err, -EIO, "%s", use->error);
    *out = use;
    return 0;
}

void job_reader_release(struct job_reader *reader)
{
    child_stop_guarded(&reader->sampler, &reader->stuck_sampler, CHILD_EXIT_WAIT_MS);
    child_stop_guarded(&reader->gpus, &reader->stuck_gpus, CHILD_EXIT_WAIT_MS);
}

void job_reader_probe_mounts(struct job_reader *reader, const struct sample *sample,
                             const bool wanted[SAMPLE_MOUNTS_MAX], bool hangs[SAMPLE_MOUNTS_MAX])
{
    struct {
        struct child child;
        size_t mount;
        struct child_guard *guard;
    } probes[JOB_READER_MOUNTS_MAX];
    size_t count = 0;
    struct child_guard *place = reader->stuck_probes, *end = place + JOB_READER_STUCK_CHILDREN_MAX;

    for (size_t i = 0; i < sample->mount_count && count < JOB_READER_MOUNTS_MAX; i++) {
        const char *const words[] = {MOUNT_COMMAND, settings_text(reader->settings, SETTING_ROOT),
                                     sample->mounts[i].path, NULL};
        struct error ignored;
        while (place < end && child_guard_is_alive(place))
            place++;
        if (!wanted[i] || place == end ||
            start(words, 1, place, &probes[count].child, &ignored) < 0)
            continue;
        probes[count].mount = i;
        probes[count++].guard = place++;
    }

    int64_t deadline_ms = clock_uptime_ms() + MOUNT_WAIT_MS;
    for (size_t i = 0; i < count; i++) {
        hangs[probes[i].mount] = await_step(&probes[i].child, deadline_ms) == -ETIMEDOUT;
        child_stop_guarded(&probes[i].child, probes[i].guard, CHILD_EXIT_WAIT_MS);
    }
}
