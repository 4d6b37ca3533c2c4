/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/host_source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "read/host/proc.h"

void area_fail(const struct area *area, const char *format, ...)
{
    char cause[2 * PART_TEXT_SIZE];
    FORMAT_INTO(cause, format);
    if (!area->sheet->trouble[0])
        text_clean(area->sheet->trouble, sizeof area->sheet->trouble, span_of(cause));
}

/* The kernel gives these for a device that has just gone, a link that is down, or a reading that
 * the hardware does not have. */
static void note_failure(const struct area *area, const char *path, int code)
{
    if (code != ENOENT && code != ENOTDIR && code != ENODEV && code != ESRCH && code != EINVAL &&
        code != EOPNOTSUPP && code != ENODATA)
        area_fail(area, "cannot read %s: %s", path, strerror(code));
}

static struct span read_text(const struct area *area, const char *path)
{
    text_copy(area->sheet->at, sizeof area->sheet->at, span_of(path));
    struct span text = proc_read(area->root, path);
    if (errno) {
        note_failure(area, path, errno);
        return (struct span){NULL};
    }
    while (text.end > text.at && text.end[-1] == '\n')
        text.end--;
    return span_trim(text);
}

struct span area_text(const struct area *area, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    return read_text(area, whole);
}

struct reading area_number(const struct area *area, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    struct span text = read_text(area, whole);

    /* These are the kernel's ways to say that it does not know. */
    if (!text.at || span_starts(text, "-") || span_starts(text, "N/A") ||
        span_starts(text, "Unknown"))
        return (struct reading){0};
    if (!is_digit(span_peek(text, 0))) {
        area_fail(area, "%s holds no number", whole);
        return (struct reading){0};
    }
    return (struct reading){true, strtoull(text.at, NULL, span_starts(text, "0x") ? 16 : 10)};
}

bool area_bytes(const struct area *area, void *out, size_t size, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    text_copy(area->sheet->at, sizeof area->sheet->at, span_of(whole));
    AUTO_CLOSE int fd = openat(area->root, whole, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? -1 : read(fd, out, size);
    if (length < 0)
        note_failure(area, whole, errno);
    return length == (ssize_t)size;
}

bool area_has(const struct area *area, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    return faccessat(area->root, whole, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

const char *area_link(const struct area *area, const char *path, ...)
{
    static char target[PATH_MAX];
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    ssize_t length = readlinkat(area->root, whole, target, sizeof target - 1);
    target[length < 0 ? 0 : length] = '\0';
    return target;
}

json_t *area_list(const struct area *area, const char *path, ...)
{
    char whole[PATH_MAX];
    FORMAT_INTO(whole, path);
    json_t *names = json_array();
    struct dirent **entries = NULL;
    int count = scandirat(area->root, whole, &entries, NULL, versionsort);
    if (count < 0)
        note_failure(area, whole, errno);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            json_array_append_new(names, json_string_nocheck(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}

struct part *area_add(const struct area *area, enum part_kind kind, const char *name, ...)
{
    static struct part spare;
    char whole[PATH_MAX];
    FORMAT_INTO(whole, name);
    struct area_sheet *sheet = area->sheet;
    struct part *part = sheet->count < PARTS_MAX ? &sheet->parts[sheet->count++] : &spare;
    if (part == &spare)
        area_fail(area, "it passes the limit of %d parts", PARTS_MAX);
    part->kind = kind;
    part->state = PART_READ;
    text_clean(part->name, sizeof part->name, span_of(whole));
    return part;
}

void area_note_unmatched(struct part *part, const json_t *patterns, struct span lines)
{
    for (size_t i = json_array_size(patterns); i > 0; i--)
        if (!match_lines(tree_string(json_array_get(patterns, i - 1)), lines))
            part_set(part, VALUE_UNMATCHED, i);
}
