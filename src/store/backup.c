/* SPDX-License-Identifier: Apache-2.0 */
#include "store/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"

/* Writes in place, because ext4 flushes a file that is emptied or replaced, and a verdict would
 * wait for that. If a power cut damages the copy, that matters only if the history is damaged
 * too. */
static int overwrite(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return -errno;
    ssize_t length = (ssize_t)strlen(text), written = write(fd, text, (size_t)length);
    int rc = written == length ? 0 : written < 0 ? -errno : -ENOSPC;
    return ftruncate(fd, rc < 0 ? 0 : length) < 0 ? -errno : rc;
}

int backup_create(const char *path, bool is_new_node, struct error *err)
{
    if (access(path, F_OK) == 0)
        return 0;
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    int rc = overwrite(draft, is_new_node ? "null" : "");
    if (rc == 0 && rename(draft, path) < 0)
        rc = -errno;
    return rc < 0 ? error_system(err, rc, "cannot write %s", path) : 0;
}

void backup_write(const char *path, const char *checkpoint)
{
    overwrite(path, checkpoint);
}

json_t *backup_read(const char *path)
{
    if (access(path, F_OK) < 0 && errno != EIO)
        return json_null();
    /* Being killed in a write can leave the end of a longer copy. */
    return json_load_file(path, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
}
