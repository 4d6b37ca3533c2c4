/* SPDX-License-Identifier: Apache-2.0 */
#include "read/file/rotation.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

/* A compressor may keep only the whole seconds of a file's time. */
#define TIME_SLACK_NS INT64_C(1000000000)

enum {
    NUMBER_DIGITS_MAX = 3 /* a longer number is a date */
};

/* Reads what follows the log's own name. Returns the length of its number or date, or 0. */
static size_t parse_suffix(const char *suffix, struct rotated_file *file)
{
    static const char *const compressors[] = {".gz", ".xz", ".zst", ".bz2", ".lz4", NULL};
    if (!*suffix || !strchr("._-", suffix[0]) || !is_digit(suffix[1]))
        return 0;
    size_t length = 1 + strspn(suffix + 1, "0123456789_-T:");
    file->compressed = text_index(compressors, suffix + length) >= 0;
    file->numbered = length - 1 <= NUMBER_DIGITS_MAX;
    if (file->numbered && !span_to_number((struct span){suffix + 1, suffix + length}, &file->age))
        return 0;
    return file->compressed || !suffix[length] ? length : 0;
}

/* logrotate requires dates that sort as text. */
static int compare_files(const void *left, const void *right)
{
    const struct rotated_file *a = left, *b = right;
    if (a->numbered != b->numbered)
        return b->numbered - a->numbered;
    return a->numbered ? (int)b->age - (int)a->age : strcmp(a->path, b->path);
}

static void add_file(struct rotation *rotation, const char *log, const char *suffix,
                     int64_t since_ns)
{
    struct rotated_file file = {0};
    size_t length = parse_suffix(suffix, &file);
    if (!length)
        return;
    AUTO_FREE char *path = xasprintf("%s%s", log, suffix);
    AUTO_FREE char *plain = xasprintf("%s%.*s", log, (int)length, suffix);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        modified_ns(&status) < since_ns - TIME_SLACK_NS)
        return;
    if (file.compressed && access(plain, F_OK) == 0) /* it is being compressed now */
        return;

    file.path = STEAL(path);
    file.inode = status.st_ino;
    file.modified_ns = modified_ns(&status);
    rotation->files = xgrow(rotation->files, rotation->count, sizeof file);
    rotation->files[rotation->count++] = file;
}

struct rotation rotation_list(const char *log, int64_t since_ns)
{
    const char *name = basename(log);
    AUTO_FREE char *folder = xasprintf("%.*s.", (int)(name - log), log);
    AUTO(file_close_directory) DIR *directory = file_open_directory(AT_FDCWD, folder);
    struct rotation rotation = {0};

    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (span_starts(span_of(entry->d_name), name))
            add_file(&rotation, log, entry->d_name + strlen(name), since_ns);
    if (rotation.count)
        qsort(rotation.files, rotation.count, sizeof *rotation.files, compare_files);
    return rotation;
}

void rotation_clear(struct rotation *rotation)
{
    for (size_t i = 0; i < rotation->count; i++)
        free(rotation->files[i].path);
    free(rotation->files);
    *rotation = (struct rotation){0};
}
