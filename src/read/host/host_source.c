/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/host_source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "read/host/proc.h"

void host_source_fail(const struct host_source *source, const char *format, ...)
{
    char cause[2 * ITEM_TEXT_SIZE];
    FORMAT_INTO(cause, format);
    if (!source->shared->error[0])
        text_clean(source->shared->error, sizeof source->shared->error, span_of(cause));
}

/* The kernel gives these for a device that has just gone, a link that is down, or a reading that
 * the hardware does not have. */
static void note_failure(const struct host_source *source, const char *path, int code)
{
    if (code != ENOENT && code != ENOTDIR && code != ENODEV && code != ESRCH && code != EINVAL &&
        code != EOPNOTSUPP && code != ENODATA)
        host_source_fail(source, "cannot read %s: %s", path, strerror(code));
}

static struct span read_text(const struct host_source *source, const char *path)
{
    text_copy(source->shared->at, sizeof source->shared->at, span_of(path));
    struct span text = proc_read(source->root, path);
    if (errno) {
        note_failure(source, path, errno);
        return (struct span){NULL};
    }
    while (text.end > text.at && text.end[-1] == '\n')
        text.end--;
    return span_trim(text);
}

struct span host_source_text(const struct host_source *source, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    return read_text(source, whole);
}

struct reading host_source_number(const struct host_source *source, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    struct span text = read_text(source, whole);

    /* The kernel writes these for a value that is unknown. */
    if (!text.at || span_starts(text, "-") || span_starts(text, "N/A") ||
        span_starts(text, "Unknown"))
        return (struct reading){0};
    if (!is_digit(span_peek(text, 0))) {
        host_source_fail(source, "%s does not contain a number", whole);
        return (struct reading){0};
    }
    return (struct reading){true, strtoull(text.at, NULL, span_starts(text, "0x") ? 16 : 10)};
}

bool host_source_bytes(const struct host_source *source, void *out, size_t size, const char *path,
                       ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    text_copy(source->shared->at, sizeof source->shared->at, span_of(whole));
    AUTO_CLOSE int fd = openat(source->root, whole, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? -1 : read(fd, out, size);
    if (length < 0)
        note_failure(source, whole, errno);
    return length == (ssize_t)size;
}

bool host_source_has(const struct host_source *source, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    return faccessat(source->root, whole, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

const char *host_source_link(const struct host_source *source, const char *path, ...)
{
    static char target[PATH_MAX];
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    ssize_t length = readlinkat(source->root, whole, target, sizeof target - 1);
    target[length < 0 ? 0 : length] = '\0';
    return target;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

char **host_source_list(const struct host_source *source, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(source->root, whole, &entries, is_visible, versionsort);
    if (count < 0)
        note_failure(source, whole, errno);
    char **names = xcalloc((size_t)MAX(count, 0) + 1, sizeof *names);
    for (int i = 0; i < count; i++)
        names[i] = entries[i]->d_name;
    return names;
}

struct host_item *host_source_add(const struct host_source *source, enum host_item_kind kind,
                                  const char *name, ...)
{
    static struct host_item spare;
    char whole[PATH_MAX];
    FORMAT_INTO(whole, name);
    struct host_source_shm *shared = source->shared;
    struct host_item *item =
        shared->count < HOST_ITEMS_MAX ? &shared->items[shared->count++] : &spare;
    if (item == &spare)
        host_source_fail(source, "it exceeds the limit of %d items", HOST_ITEMS_MAX);
    item->kind = kind;
    item->state = ITEM_READ;
    text_clean(item->name, sizeof item->name, span_of(whole));
    return item;
}

void host_source_note_unmatched(struct host_item *item, const json_t *patterns, struct span lines)
{
    for (size_t i = json_array_size(patterns); i > 0; i--)
        if (!match_lines(json_path_string(json_array_get(patterns, i - 1)), lines))
            host_item_set(item, VALUE_UNMATCHED, i);
}
