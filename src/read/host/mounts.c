/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "read/host/proc.h"

enum {
    UNLISTED_MAX = 32
};

static void assign(const struct area *area, struct mounts_plan *plan, const char *mount,
                   struct part *part)
{
    if (!json_object_get(plan->probes, mount))
        json_object_set_new_nocheck(plan->probes, mount, json_array());
    json_array_append_new(json_object_get(plan->probes, mount),
                          json_integer(part - area->sheet->parts));
    part->state = PART_STUCK; /* until its probe says otherwise */
}

static struct span take_column(struct span *line)
{
    span_skip_blanks(line);
    struct span column = {line->at, line->at};
    while (column.end < line->end && !is_blank(*column.end))
        column.end++;
    line->at = column.end;
    return column;
}

static struct reading is_read_only_by_fstab(const struct area *area, const char *path)
{
    for (struct span lines = proc_read(area->root, "etc/fstab"); !span_empty(lines);) {
        struct span line = span_take_field(&lines, '\n');
        bool is_comment = span_starts(take_column(&line), "#");
        char listed[PATH_MAX];
        mount_unescape(listed, sizeof listed, take_column(&line));
        take_column(&line);
        struct span column = take_column(&line);
        AUTO_FREE char *options = xasprintf(",%.*s,", SPAN_ARGS(column));
        if (!is_comment && strcmp(listed, path) == 0)
            return (struct reading){true, strstr(options, ",ro,") != NULL};
    }
    return (struct reading){0};
}

static void describe(const struct area *area, struct part *part, const struct mount_entry *mount)
{
    enum filesystem_class class = filesystem_class(mount->type);
    text_clean(part->type, sizeof part->type, span_of(mount->type));
    text_clean(part->place, sizeof part->place, span_of(mount->source));
    text_clean(part->detail, sizeof part->detail, span_of(mount->options));
    part_set(part, VALUE_REMOTE, class >= FILESYSTEM_NETWORK);
    part_set(part, VALUE_READ_ONLY, mount->is_read_only);
    if (mount->was_forced || class == FILESYSTEM_IMAGE)
        part_set(part, VALUE_MEANT_READ_ONLY, class == FILESYSTEM_IMAGE);
    else if (mount->is_read_only)
        part_put(part, VALUE_MEANT_READ_ONLY, is_read_only_by_fstab(area, mount->path));
}

/* The source and the options can run past what a part holds, so they are tested here. */
static void test_texts(struct part *part, const json_t *entry, const struct mount_entry *mount)
{
    const json_t *patterns = tree_at(entry, "options");
    if (tree_at(entry, "source") && strlen(mount->source) >= sizeof part->place)
        part_set(part, VALUE_SOURCE_MATCHES, match_text(tree_text(entry, "source"), mount->source));
    for (size_t i = json_array_size(patterns); i > 0; i--)
        if (!match_text(tree_string(json_array_get(patterns, i - 1)), mount->options))
            part_set(part, VALUE_UNMATCHED, i);
}

static void add_listed(const struct area *area, struct mounts_plan *plan, const json_t *entry)
{
    const char *path = tree_text(entry, "path");
    const struct mount_entry *mount = mount_table_find(&plan->table, path);
    struct part *part = area_add(area, PART_MOUNT, "%s", path);
    part_set(part, VALUE_LISTED, true);

    if (mount && strcmp(mount->type, "autofs") == 0) {
        part->state = PART_IDLE;
    } else if (!mount || strcmp(mount->path, path) != 0) {
        part->state = PART_ABSENT;
    } else {
        describe(area, part, mount);
        test_texts(part, entry, mount);
        assign(area, plan, path, part);
    }
}

/* A probe would keep an automount from expiring. Nor is one risked unasked by a user, whose job
 * could not end while it was stuck. */
static void add_unlisted(const struct area *area, struct mounts_plan *plan, bool wants_all)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->table.count && count < UNLISTED_MAX; i++) {
        const struct mount_entry *mount = &plan->table.entries[i];
        enum filesystem_class class = filesystem_class(mount->type);
        bool is_wanted = class == FILESYSTEM_NETWORK ? wants_all || geteuid() == 0
                                                     : wants_all && class == FILESYSTEM_DISK;
        if (!is_wanted || mount_path_is_private(mount->path) ||
            json_object_get(plan->probes, mount->path) ||
            mount_table_find(&plan->table, mount->path) != mount ||
            mount_is_automatic(&plan->table, mount))
            continue;
        struct part *part = area_add(area, PART_MOUNT, "%s", mount->path);
        describe(area, part, mount);
        assign(area, plan, mount->path, part);
        count++;
    }
}

struct mounts_plan mounts_plan_make(const struct area *area, bool wants_all)
{
    const json_t *mounts = expected_get(area->expected, SETTING_MOUNTS);
    const json_t *files = expected_get(area->expected, SETTING_FILES);
    struct mounts_plan plan = {mount_table_read(area), json_object()};
    if (mounts && !plan.table.count) {
        area_fail(area, "there is no mount table in proc/");
        return plan;
    }

    for (size_t i = 0; i < json_array_size(mounts); i++)
        add_listed(area, &plan, json_array_get(mounts, i));
    add_unlisted(area, &plan, wants_all);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = tree_text(json_array_get(files, i), "path");
        AUTO_FREE char *real = mount_table_follow(&plan.table, area, path);
        const struct mount_entry *mount = mount_table_find(&plan.table, real);
        struct part *part = area_add(area, PART_FILE, "%s", path);
        text_clean(part->place, sizeof part->place, span_of(mount ? mount->path : "/"));
        part_set(part, VALUE_REMOTE, mount && mount_is_remote(mount));
        assign(area, &plan, mount ? mount->path : "/", part);
    }
    return plan;
}

static const char *under_root(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static enum part_state fail(struct part *part, int code)
{
    text_format(part->detail, sizeof part->detail, "%s", strerror(code));
    part_set(part, VALUE_CODE, (uint64_t)code);
    return PART_FAILED;
}

static enum part_state probe_space(const struct area *area, const char *path, struct part *part)
{
    struct statfs space;
    AUTO_CLOSE int fd = openat(area->root, under_root(path), O_PATH | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &space) < 0)
        return fail(part, errno);

    uint64_t block = (uint64_t)(space.f_frsize ? space.f_frsize : space.f_bsize);
    if (space.f_blocks) {
        part_set(part, VALUE_SIZE, space.f_blocks * block);
        part_set(part, VALUE_FREE, space.f_bavail * block);
        part_set(part, VALUE_USED, (space.f_blocks - space.f_bfree) * block);
    }
    if (space.f_files && space.f_ffree <= space.f_files && space.f_files <= INT64_MAX) {
        part_set(part, VALUE_INODES, space.f_files);
        part_set(part, VALUE_FREE_INODES, space.f_ffree);
    }
    return PART_READ;
}

struct listed_file {
    const char *name; /* as listed */
    const char *path; /* under the root, with its links followed */
    const struct mount_entry *mount;
    struct stat status;
};

/* A sandbox may refuse us what the host's root can do: its mounts are read-only, and it cannot
 * override a file's mode. A filer decides for itself. */
static bool may(const struct area *area, const struct listed_file *file, int mode)
{
    const struct mount_entry *mount = file->mount;
    if (faccessat(area->root, file->path, mode, AT_EACCESS) == 0)
        return true;
    if (!mount || !(errno == EROFS || (errno == EACCES && !geteuid() && !mount_is_remote(mount))))
        return false;
    if (mode == W_OK)
        return !mount->is_read_only;
    return mode == X_OK && (file->status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) &&
           !strstr(mount->options, ",noexec");
}

static bool has_trait(const struct area *area, const struct listed_file *file,
                      enum file_trait trait)
{
    static const mode_t types[] = {
        [FILE_REGULAR] = S_IFREG, [FILE_DIRECTORY] = S_IFDIR, [FILE_CHARACTER] = S_IFCHR,
        [FILE_BLOCK] = S_IFBLK,   [FILE_FIFO] = S_IFIFO,      [FILE_SOCKET] = S_IFSOCK,
    };
    switch (trait) {
    case FILE_SYMLINK:
        return *area_link(area, "%s", under_root(file->name));
    case FILE_READABLE:
        return may(area, file, R_OK);
    case FILE_WRITABLE:
        return may(area, file, W_OK);
    case FILE_EXECUTABLE:
        return may(area, file, X_OK);
    case FILE_NONEMPTY:
        return file->status.st_size > 0;
    case FILE_STICKY:
        return file->status.st_mode & S_ISVTX;
    case FILE_SETUID:
        return file->status.st_mode & S_ISUID;
    case FILE_SETGID:
        return file->status.st_mode & S_ISGID;
    default:
        return (file->status.st_mode & S_IFMT) == types[trait];
    }
}

static enum part_state probe_file(const struct area *area, const struct mount_table *table,
                                  struct part *part)
{
    const json_t *entry =
        tree_find(expected_get(area->expected, SETTING_FILES), "path", part->name);
    const json_t *traits = tree_at(entry, "is"), *patterns = tree_at(entry, "contains");
    AUTO_FREE char *real = mount_table_follow(table, area, part->name);
    struct listed_file file = {part->name, under_root(real), mount_table_find(table, real)};
    if (fstatat(area->root, file.path, &file.status, 0) < 0)
        return errno == ENOENT || errno == ENOTDIR ? PART_ABSENT : fail(part, errno);

    for (size_t i = 0; i < json_array_size(traits); i++) {
        const char *trait = tree_string(json_array_get(traits, i));
        if (!has_trait(area, &file, text_index(file_trait_names, trait)))
            text_append(part->detail, sizeof part->detail, "%s%s", part->detail[0] ? ", " : "",
                        trait);
    }
    struct span text = json_array_size(patterns) ? proc_read(area->root, file.path) : span_of("");
    if (json_array_size(patterns) && errno)
        return fail(part, errno);
    area_note_unmatched(part, patterns, text);
    return PART_READ;
}

static struct part *part_at(const struct area *area, const json_t *indices, size_t i)
{
    return &area->sheet->parts[json_integer_value(json_array_get(indices, i))];
}

void mounts_probe(const struct area *area, const struct mounts_plan *plan, const char *mount)
{
    const json_t *indices = json_object_get(plan->probes, mount);
    for (size_t i = 0; i < json_array_size(indices); i++) {
        struct part *part = part_at(area, indices, i);
        enum part_state state = part->kind == PART_MOUNT ? probe_space(area, mount, part)
                                                         : probe_file(area, &plan->table, part);
        atomic_thread_fence(memory_order_release);
        part->state = state;
    }
}

void mounts_give_up(const struct area *area, const struct mounts_plan *plan, const char *mount)
{
    const json_t *indices = json_object_get(plan->probes, mount);
    for (size_t i = 0; i < json_array_size(indices); i++)
        part_at(area, indices, i)->state = PART_QUEUED;
}
