/* SPDX-License-Identifier: Apache-2.0 */
#include "store/unsaved_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum {
    EVENTS_MAX = 100, /* the latest; the file is written again for each new event */
    BYTES_MAX = 64 << 20,
};

static char *folder_of(const struct run_config *config)
{
    AUTO_FREE char *socket = xstrdup(run_config_text(config, SETTING_SOCKET));
    return xstrdup(dirname(socket));
}

/* Runs with different state directories can share the folder. */
static char *path_of(const struct run_config *config)
{
    AUTO_FREE char *folder = folder_of(config);
    return xasprintf("%s/unsaved-%016" PRIx64 ".json", folder,
                     span_hash(span_of(run_config_text(config, SETTING_STATE_DIR))));
}

static char *text_of(const struct store_batch *batch)
{
    json_t *events = json_array();
    size_t count = json_array_size(batch->events);
    for (size_t i = count > EVENTS_MAX ? count - EVENTS_MAX : 0; i < count; i++)
        json_array_append(events, json_array_get(batch->events, i));
    json_auto_t *copy = json_pack("{sO so}", "checkpoint", batch->checkpoint, "events", events);
    return xcheck(json_dumps(copy, JSON_COMPACT));
}

static int write_new_file(const char *path, const char *text)
{
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    ssize_t length = (ssize_t)strlen(text), written = write(fd, text, (size_t)length);
    return written == length ? 0 : written < 0 ? -errno : -ENOSPC;
}

int unsaved_copy_write(const struct run_config *config, const struct store_batch *batch,
                       struct error *err)
{
    AUTO_FREE char *folder = folder_of(config);
    AUTO_FREE char *path = path_of(config);
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    AUTO_FREE char *text = text_of(batch);
    if (mkdir(folder, 0755) == 0) /* all users must reach the socket, whatever our umask is */
        (void)!chmod(folder, 0755);

    int rc = write_new_file(draft, text);
    if (rc == 0 && rename(draft, path) < 0)
        rc = -errno;
    if (rc == 0)
        return 0;
    unlink(draft);
    return error_system(err, rc, "cannot write %s", path);
}

struct store_batch unsaved_copy_read(const struct run_config *config)
{
    AUTO_FREE char *path = path_of(config);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() || (status.st_mode & 022) ||
        status.st_size > BYTES_MAX)
        return (struct store_batch){0};

    AUTO_FREE char *text = xcalloc((size_t)status.st_size + 1, 1);
    json_auto_t *copy =
        file_fill(fd, text, (size_t)status.st_size) > 0 ? json_loads(text, 0, NULL) : NULL;
    return (struct store_batch){.events = json_incref(json_object_get(copy, "events")),
                                .checkpoint = json_incref(json_object_get(copy, "checkpoint"))};
}

void unsaved_copy_remove(const struct run_config *config)
{
    AUTO_FREE char *path = path_of(config);
    unlink(path);
}
