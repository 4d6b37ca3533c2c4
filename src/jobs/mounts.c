/* SPDX-License-Identifier: Apache-2.0 */
#include "jobs/mounts.h"

#include <limits.h>
#include <unistd.h>

#include "base/mountinfo.h"
#include "base/text.h"
#include "catalog/waits.h"
#include "read/host/proc.h"

enum {
    FILES_TRIED = 64
};

void mounts_read(int proc, struct sample *sample)
{
    AUTO_FREE char *text = NULL;
    if (mountinfo_read(proc, "self/mountinfo", &text) < 0)
        return;
    struct mountinfo_line line;
    for (struct span rest = span_of(text);
         sample->mount_count < SAMPLE_MOUNTS_MAX && mountinfo_take(&rest, &line);) {
        struct mount_sample mount = {.kind = wait_kind_of_filesystem(line.type)};
        char raw[MOUNT_PATH_SIZE];
        mountinfo_unescape(raw, sizeof raw, line.path);
        text_clean(mount.path, sizeof mount.path, span_of(raw));
        if (mount.kind != WAIT_OTHER)
            sample->mounts[sample->mount_count++] = mount;
    }
}

static int mount_of_link(const struct sample *sample, int directory, const char *link,
                         enum wait_kind kind)
{
    char target[PATH_MAX] = "";
    int found = -1;
    if (readlinkat(directory, link, target, sizeof target - 1) < 0)
        return -1;
    for (int i = 0; i < (int)sample->mount_count; i++) {
        const struct mount_sample *mount = &sample->mounts[i];
        struct span rest = span_of(target);
        if ((kind == WAIT_OTHER || kind == mount->kind) && span_take(&rest, mount->path) &&
            (span_empty(rest) || *rest.at == '/') &&
            (found < 0 || strlen(mount->path) >= strlen(sample->mounts[found].path)))
            found = i;
    }
    return found;
}

static int mount_of_file(const struct sample *sample, int directory, uint32_t fd,
                         enum wait_kind kind)
{
    char link[32];
    text_format(link, sizeof link, "fd/%u", fd);
    return mount_of_link(sample, directory, link, kind);
}

/* Tries the file in the thread's system call first. Other open files are guesses, so they are tried
 * only if the wait shows the kind of filesystem. Low descriptors, such as a job's log, come
 * last. */
int mounts_find_awaited(const struct sample *sample, int process_directory,
                        const struct thread_sample *thread)
{
    enum wait_kind kind = thread->after.kind;
    char name[48];
    text_format(name, sizeof name, "task/%d/syscall", thread->tid);
    struct span call = sample->mount_count ? proc_read(process_directory, name) : span_of("");
    uint32_t fd = 0;
    int found =
        is_digit(span_peek(call, 0)) && span_take_through(&call, " 0x") && span_take_hex(&call, &fd)
            ? mount_of_file(sample, process_directory, fd, kind)
            : -1;
    if (found >= 0 || !wait_is_on_filesystem(kind))
        return found;

    for (fd = FILES_TRIED; found < 0 && fd-- > 0;)
        found = mount_of_file(sample, process_directory, fd, kind);
    return found >= 0 ? found : mount_of_link(sample, process_directory, "cwd", kind);
}
