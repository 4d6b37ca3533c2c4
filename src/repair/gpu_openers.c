/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/gpu_openers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_path.h"
#include "base/program.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "read/gpu/backend.h"
#include "read/gpu/bus.h"
#include "read/host/proc.h"

enum {
    READ_TIMEOUT_MS = 5000
};

/* Returns the minor device numbers of the GPUs as keys, or NULL if one is not known. */
static json_t *read_minors(struct gpu_opener_search *search)
{
    json_auto_t *minors = search->gpus && !search->driver_is_stuck ? json_object() : NULL;
    for (size_t i = 0; minors && i < json_array_size(search->gpus); i++) {
        const char *pci = json_path_string(json_array_get(search->gpus, i));
        uint64_t minor = 0;
        int rc =
            gpu_readers[bus_vendor(search->root)]->find_device_number(search->root, pci, &minor);
        search->driver_is_stuck = rc == -ETIMEDOUT;
        if (rc != 0)
            return NULL;
        AUTO_FREE char *key = xasprintf("%" PRIu64, minor);
        json_object_set_new(minors, key, json_true());
    }
    return STEAL(minors);
}

static bool is_gpu(const char *path, const json_t *minors)
{
    struct span rest = span_of("");
    FOR_EACH_GPU_VENDOR (vendor) {
        const char *device = strstr(path, vendor->device_file);
        if (device)
            rest = span_of(device + strlen(vendor->device_file));
    }
    char minor[16];
    text_copy(minor, sizeof minor, span_take_field(&rest, ' ')); /* before " (deleted)" */
    return span_to_number(span_of(minor), &(uint64_t){0}) &&
           (!minors || json_object_get(minors, minor));
}

/* Returns 1, 0 or a negative errno. A process may exit, or close a file, at any moment. */
static int has_gpu_open(const char *process, const json_t *minors)
{
    AUTO_FREE char *path = xasprintf("%s/fd", process);
    AUTO(file_close_directory) DIR *files = opendir(path);
    if (!files)
        return errno == ENOENT || errno == ESRCH ? 0 : -errno;

    for (const struct dirent *file; (file = readdir(files));) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(dirfd(files), file->d_name, target, sizeof target - 1);
        if (length < 0 && (errno == EACCES || errno == EPERM))
            return -errno;
        target[length < 0 ? 0 : length] = '\0';
        if (is_gpu(target, minors))
            return 1;
    }
    return 0;
}

/* False for a kernel thread, and for a thread that has exited. */
static bool has_memory(const char *thread)
{
    AUTO_FREE char *path = xasprintf("%s/exe", thread);
    return readlink(path, &(char){0}, 1) >= 0 || (errno != ENOENT && errno != ESRCH);
}

/* Reading `maps` can hang on the process's memory lock, so a child process reads it. */
static int maps_gpu(struct gpu_opener_search *search, const char *thread, const json_t *minors)
{
    json_auto_t *words = json_pack("[ss+]", "cat", thread, "/maps");
    struct program cat = {words, NULL, READ_TIMEOUT_MS, .guard = search->guard};
    AUTO_FREE char *text = NULL;
    int rc = program_run(&cat, &text, &(struct error){""});
    if (rc < 0)
        return has_memory(thread) ? rc : 0;

    for (char *rest = text; rest;)
        if (is_gpu(strsep(&rest, "\n"), minors))
            return 1;
    return 0;
}

/* After a process's main thread exits, /proc has its files and memory only under its other
 * threads. The caller frees the result, which is NULL if no thread is running. */
static char *find_live_thread(const char *process)
{
    if (has_memory(process))
        return xstrdup(process);
    AUTO_FREE char *path = xasprintf("%s/task", process);
    AUTO(file_close_directory) DIR *threads = opendir(path);
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        AUTO_FREE char *thread = xasprintf("%s/%s", path, entry->d_name);
        if (is_digit(entry->d_name[0]) && has_memory(thread))
            return STEAL(thread);
    }
    return NULL;
}

struct identity {
    char name[32];
    bool is_system;
};

/* A process can set its own name, so its user is checked too. */
static struct identity identify(const char *process)
{
    AUTO_FREE char *path = xasprintf("%s/status", process);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[512] = "";
    file_fill(fd, text, sizeof text - 1);

    struct span rest = span_of(text), line = span_take_field(&rest, '\n');
    struct reading uid = number_after_label(rest, "Uid:");
    struct identity identity = {
        .is_system = uid.known && (uid.value <= SYSTEM_UID_MAX || uid.value == geteuid())};
    span_take(&line, "Name:\t");
    text_clean(identity.name, sizeof identity.name, proc_usual_name(line));
    return identity;
}

static int blocks_repair(struct gpu_opener_search *search, const char *process,
                         const struct identity *identity, const json_t *minors)
{
    for (size_t i = 0; identity->is_system && i < ARRAY_LEN(search->daemons); i++)
        if (*search->daemons[i] && strcmp(identity->name, search->daemons[i]) == 0)
            return 1;
    if (!search->counts_gpus || (identity->is_system && process_is_gpu_service(identity->name)))
        return 0;
    AUTO_FREE char *thread = find_live_thread(process);
    return thread ? has_gpu_open(thread, minors) ?: maps_gpu(search, thread, minors) : 0;
}

int gpu_openers_find(struct gpu_opener_search *search, json_t *found, struct error *err)
{
    json_auto_t *minors = read_minors(search);
    AUTO_FREE char *path = xasprintf("%s/proc", search->root);
    AUTO(file_close_directory) DIR *processes = opendir(path);
    if (!processes)
        return error_system(err, -errno, "cannot list the processes in %s", path);

    for (const struct dirent *entry; (entry = readdir(processes));) {
        if (!is_digit(entry->d_name[0]))
            continue;
        AUTO_FREE char *process = xasprintf("%s/%s", path, entry->d_name);
        struct identity identity = identify(process);
        int rc = blocks_repair(search, process, &identity, minors);
        if (rc < 0)
            return error_system(err, rc, "cannot tell whether process %s uses a GPU",
                                entry->d_name);
        if (rc == 0)
            continue;
        AUTO_FREE char *key = xasprintf("%s[%s]", identity.name, entry->d_name);
        json_object_set_new(found, key, json_string_nocheck(process));
    }
    return 0;
}
