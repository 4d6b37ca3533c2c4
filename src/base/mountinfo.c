/* SPDX-License-Identifier: Apache-2.0 */
#include "base/mountinfo.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"

int mountinfo_read(int directory, const char *path, char **out)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -errno;
    AUTO_FREE char *text = xcalloc(MOUNTINFO_SIZE_MAX, 1);
    ssize_t length = file_fill(fd, text, MOUNTINFO_SIZE_MAX);
    if (length < 0 || length == MOUNTINFO_SIZE_MAX)
        return length < 0 ? (int)length : -EFBIG;
    *out = STEAL(text);
    return 0;
}

bool mountinfo_take(struct span *text, struct mountinfo_line *out)
{
    while (!span_empty(*text)) {
        struct span line = span_take_field(text, '\n'), fields[6];
        for (size_t i = 0; i < ARRAY_LEN(fields); i++)
            fields[i] = span_take_field(&line, ' ');
        if (span_empty(fields[4]))
            continue;
        *out = (struct mountinfo_line){fields[2], fields[4], fields[5]};
        span_take_through(&line, "- ");
        out->type = span_take_field(&line, ' ');
        out->source = span_take_field(&line, ' ');
        out->filesystem_options = line;
        return true;
    }
    return false;
}

void mountinfo_unescape(char *out, size_t size, struct span text)
{
    size_t length = 0;
    for (; !span_empty(text) && length < size - 1; text.at++) {
        char byte = *text.at;
        if (byte == '\\' && span_len(text) >= 4) {
            byte = (char)((text.at[1] & 7) << 6 | (text.at[2] & 7) << 3 | (text.at[3] & 7));
            text.at += 3;
        }
        out[length++] = byte;
    }
    out[length] = '\0';
}

/* An overlay counts as temporary, because we cannot see where its upper layer is. In a netbooted
 * image that layer is in memory, and in a container it is deleted. */
bool mountinfo_survives_reboot(const char *root, const char *path)
{
    static const char *const temporary[] = {"tmpfs", "ramfs", "rootfs", "overlay", "aufs"};
    AUTO_FREE char *rooted = xasprintf("%s/proc/self/mountinfo", root);
    const char *table = access(rooted, F_OK) == 0 ? rooted : "/proc/self/mountinfo";
    AUTO_FREE char *text = NULL;
    struct stat status;
    if (stat(path, &status) < 0 || mountinfo_read(AT_FDCWD, table, &text) < 0 || !text)
        return false;

    AUTO_FREE char *device = xasprintf("%u:%u", major(status.st_dev), minor(status.st_dev));
    struct mountinfo_line mount;
    for (struct span rest = span_of(text); mountinfo_take(&rest, &mount);)
        for (size_t i = 0; i < ARRAY_LEN(temporary); i++)
            if (span_equals(mount.device, device) && span_equals(mount.type, temporary[i]))
                return false;
    return true; /* also if it is not listed: a btrfs subvolume has a device number of its own */
}
