/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/mountinfo.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "read/host/proc.h"

enum {
    UNLISTED_MAX = 32,
    LINKS_MAX = 40, /* the kernel's own limit */
};

struct mount_entry {
    char *path, *type, *source, *options;
    bool is_read_only;
    bool was_forced; /* read-only: the filesystem is, and the mount was not asked to be */
};

static char *unescaped(struct span field)
{
    char text[PATH_MAX];
    mountinfo_unescape(text, sizeof text, field);
    return xstrdup(text);
}

static bool is_ro(struct span options)
{
    return span_equals(span_take_field(&options, ','), "ro");
}

static struct mount_entry make_entry(const struct mountinfo_line *line)
{
    struct mount_entry mount = {unescaped(line->path), unescaped(line->type),
                                unescaped(line->source)};
    struct span flags = line->mount_options, options = line->filesystem_options;
    bool refuses_writes = is_ro(options) || span_find(options, ",emergency_ro");
    mount.was_forced = refuses_writes && !is_ro(flags);
    mount.is_read_only = refuses_writes || is_ro(flags);

    /* Join the two lists as /proc/mounts does, with a single "ro" or "rw". */
    span_take_field(&flags, ',');
    span_take_field(&options, ',');
    mount.options =
        xasprintf("%s%s%.*s%s%.*s", mount.is_read_only ? "ro" : "rw", span_empty(flags) ? "" : ",",
                  SPAN_ARGS(flags), span_empty(options) ? "" : ",", SPAN_ARGS(options));
    return mount;
}

/* Prefers the table of process 1, because we may be in a sandbox where everything is read-only; and
 * under another root there may be no other table. The result is never freed. */
static struct mount_table mount_table_read(const struct host_source *source)
{
    static const char *const paths[] = {"proc/1/mountinfo", "proc/self/mountinfo"};
    struct mount_table table = {0};
    for (size_t i = 0; i < ARRAY_LEN(paths) && !table.count; i++) {
        AUTO_FREE char *text = NULL;
        if (mountinfo_read(source->root, paths[i], &text) == -EFBIG) {
            host_source_fail(source, "%s exceeds the limit of %d MiB", paths[i],
                             MOUNTINFO_SIZE_MAX >> 20);
            break;
        }
        struct mountinfo_line line;
        for (struct span rest = span_of(text ?: ""); mountinfo_take(&rest, &line);) {
            table.entries = xgrow(table.entries, table.count, sizeof *table.entries);
            table.entries[table.count++] = make_entry(&line);
        }
    }
    return table;
}

static bool has_within(const struct mount_entry *mount, const char *path)
{
    struct span rest = span_of(path);
    return strcmp(mount->path, "/") == 0 ||
           (span_take(&rest, mount->path) && (span_empty(rest) || *rest.at == '/'));
}

/* The mount that contains `path`, or NULL. Of stacked mounts, it is the top one. */
static const struct mount_entry *mount_table_find(const struct mount_table *table, const char *path)
{
    const struct mount_entry *found = NULL;
    for (size_t i = 0; i < table->count; i++)
        if (has_within(&table->entries[i], path) &&
            (!found || strlen(table->entries[i].path) >= strlen(found->path)))
            found = &table->entries[i];
    return found;
}

/* Whether it is a network or FUSE mount, or an autofs mount, which may become one. */
static bool mount_is_remote(const struct mount_entry *mount)
{
    return filesystem_class(mount->type) >= FILESYSTEM_NETWORK ||
           strcmp(mount->type, "autofs") == 0;
}

static bool is_on_local_root(const struct mount_table *table, const char *path)
{
    const struct mount_entry *mount = mount_table_find(table, path);
    return !mount || (strcmp(mount->path, "/") == 0 && !mount_is_remote(mount));
}

/* Follows the symbolic links in `path` that lie on a local root filesystem, as /scratch often does.
 * Any other mount might not answer. The caller owns the result. */
static char *mount_table_follow(const struct mount_table *table, const struct host_source *source,
                                const char *path)
{
    char walked[PATH_MAX] = "";
    AUTO_FREE char *expanded = NULL;
    struct span rest = span_of(path);
    for (int links = 0; !span_empty(rest) && links < LINKS_MAX;) {
        struct span name = span_take_field(&rest, '/');
        size_t parent = strlen(walked);
        if (span_equals(name, ".."))
            *(strrchr(walked, '/') ?: walked) = '\0';
        if (span_empty(name) || span_equals(name, ".") || span_equals(name, ".."))
            continue;

        text_append(walked, sizeof walked, "/%.*s", SPAN_ARGS(name));
        if (!is_on_local_root(table, walked))
            break;
        const char *target = host_source_link(source, "%s", walked + 1);
        if (!*target)
            continue;
        walked[*target == '/' ? 0 : parent] = '\0';
        char *longer = xasprintf("%s/%.*s", target, SPAN_ARGS(rest));
        free(expanded);
        rest = span_of(expanded = longer);
        links++;
    }
    return xasprintf("%s%s%.*s", walked, *walked && span_empty(rest) ? "" : "/", SPAN_ARGS(rest));
}

/* Whether the automounter made this mount, and will unmount it later. */
static bool mount_is_automatic(const struct mount_table *table, const struct mount_entry *mount)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->entries[i].type, "autofs") == 0 &&
            has_within(&table->entries[i], mount->path))
            return true;
    return false;
}

static void assign(const struct host_source *source, struct mounts_plan *plan, const char *mount,
                   struct host_item *item)
{
    if (!json_object_get(plan->probes, mount))
        json_object_set_new_nocheck(plan->probes, mount, json_array());
    json_array_append_new(json_object_get(plan->probes, mount),
                          json_integer(item - source->shared->items));
    item->state = ITEM_STUCK; /* until its probe has a result */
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

static struct reading is_read_only_by_fstab(const struct host_source *source, const char *path)
{
    for (struct span lines = proc_read(source->root, "etc/fstab"); !span_empty(lines);) {
        struct span line = span_take_field(&lines, '\n');
        bool is_comment = span_starts(take_column(&line), "#");
        char listed[PATH_MAX];
        mountinfo_unescape(listed, sizeof listed, take_column(&line));
        take_column(&line);
        struct span column = take_column(&line);
        AUTO_FREE char *options = xasprintf(",%.*s,", SPAN_ARGS(column));
        if (!is_comment && strcmp(listed, path) == 0)
            return (struct reading){true, strstr(options, ",ro,") != NULL};
    }
    return (struct reading){0};
}

static void describe(const struct host_source *source, struct host_item *item,
                     const struct mount_entry *mount)
{
    enum filesystem_class class = filesystem_class(mount->type);
    text_clean(item->type, sizeof item->type, span_of(mount->type));
    text_clean(item->place, sizeof item->place, span_of(mount->source));
    text_clean(item->detail, sizeof item->detail, span_of(mount->options));
    host_item_set(item, VALUE_REMOTE, class >= FILESYSTEM_NETWORK);
    host_item_set(item, VALUE_READ_ONLY, mount->is_read_only);
    if (mount->was_forced || class == FILESYSTEM_IMAGE)
        host_item_set(item, VALUE_MEANT_READ_ONLY, class == FILESYSTEM_IMAGE);
    else if (mount->is_read_only)
        host_item_put(item, VALUE_MEANT_READ_ONLY, is_read_only_by_fstab(source, mount->path));
}

/* The source and the options can be too long for an item, so they are matched here. */
static void test_texts(struct host_item *item, const json_t *entry, const struct mount_entry *mount)
{
    if (json_path_at(entry, "source") && strlen(mount->source) >= sizeof item->place)
        host_item_set(item, VALUE_SOURCE_MATCHES,
                      match_text(json_path_text(entry, "source"), mount->source));
    host_source_note_unmatched(item, json_path_at(entry, "options"), span_of(mount->options));
}

static void add_listed(const struct host_source *source, struct mounts_plan *plan,
                       const json_t *entry)
{
    const char *path = json_path_text(entry, "path");
    const struct mount_entry *mount = mount_table_find(&plan->table, path);
    struct host_item *item = host_source_add(source, ITEM_MOUNT, "%s", path);
    host_item_set(item, VALUE_LISTED, true);

    if (mount && strcmp(mount->type, "autofs") == 0) {
        item->state = ITEM_IDLE;
    } else if (!mount || strcmp(mount->path, path) != 0) {
        item->state = ITEM_ABSENT;
    } else {
        describe(source, item, mount);
        test_texts(item, entry, mount);
        assign(source, plan, path, item);
    }
}

/* Automounts are skipped, because a probe would keep them from expiring. Users other than root
 * probe only on request, because their job cannot end while a probe is stuck. */
static void add_unlisted(const struct host_source *source, struct mounts_plan *plan, bool wants_all)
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
        struct host_item *item = host_source_add(source, ITEM_MOUNT, "%s", mount->path);
        describe(source, item, mount);
        assign(source, plan, mount->path, item);
        count++;
    }
}

struct mounts_plan mounts_plan_make(const struct host_source *source, bool wants_all)
{
    const json_t *mounts = expected_get(source->expected, SETTING_MOUNTS);
    const json_t *files = expected_get(source->expected, SETTING_FILES);
    struct mounts_plan plan = {mount_table_read(source), json_object()};
    if (mounts && !plan.table.count) {
        host_source_fail(source, "there is no mount table in proc/");
        return plan;
    }

    for (size_t i = 0; i < json_array_size(mounts); i++)
        add_listed(source, &plan, json_array_get(mounts, i));
    add_unlisted(source, &plan, wants_all);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_path_text(json_array_get(files, i), "path");
        AUTO_FREE char *real = mount_table_follow(&plan.table, source, path);
        const struct mount_entry *mount = mount_table_find(&plan.table, real);
        struct host_item *item = host_source_add(source, ITEM_FILE, "%s", path);
        text_clean(item->place, sizeof item->place, span_of(mount ? mount->path : "/"));
        host_item_set(item, VALUE_REMOTE, mount && mount_is_remote(mount));
        assign(source, &plan, mount ? mount->path : "/", item);
    }
    return plan;
}

static const char *under_root(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static enum host_item_state fail(struct host_item *item, int code)
{
    text_format(item->detail, sizeof item->detail, "%s", strerror(code));
    host_item_set(item, VALUE_CODE, (uint64_t)code);
    return ITEM_FAILED;
}

static enum host_item_state probe_space(const struct host_source *source, const char *path,
                                        struct host_item *item)
{
    struct statfs space;
    AUTO_CLOSE int fd = openat(source->root, under_root(path), O_PATH | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &space) < 0)
        return fail(item, errno);

    uint64_t block = (uint64_t)(space.f_frsize ? space.f_frsize : space.f_bsize);
    if (space.f_blocks) {
        host_item_set(item, VALUE_SIZE, space.f_blocks * block);
        host_item_set(item, VALUE_FREE, space.f_bavail * block);
        host_item_set(item, VALUE_USED, (space.f_blocks - space.f_bfree) * block);
    }
    if (space.f_files && space.f_ffree <= space.f_files && space.f_files <= INT64_MAX) {
        host_item_set(item, VALUE_INODES, space.f_files);
        host_item_set(item, VALUE_FREE_INODES, space.f_ffree);
    }
    return ITEM_READ;
}

struct listed_file {
    const char *name; /* as listed */
    const char *path; /* under the root, with its links followed */
    const struct mount_entry *mount;
    struct stat status;
};

/* In a sandbox, access can fail where it would work for the host's root: the mounts are read-only,
 * and we cannot override a file's mode. For a remote mount, the server's EACCES is final. */
static bool has_access(const struct host_source *source, const struct listed_file *file, int mode)
{
    const struct mount_entry *mount = file->mount;
    if (faccessat(source->root, file->path, mode, AT_EACCESS) == 0)
        return true;
    if (!mount || !(errno == EROFS || (errno == EACCES && !geteuid() && !mount_is_remote(mount))))
        return false;
    if (mode == W_OK)
        return !mount->is_read_only;
    return mode == X_OK && (file->status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) &&
           !strstr(mount->options, ",noexec");
}

static bool has_trait(const struct host_source *source, const struct listed_file *file,
                      enum file_trait trait)
{
    static const mode_t types[] = {
        [FILE_REGULAR] = S_IFREG, [FILE_DIRECTORY] = S_IFDIR, [FILE_CHARACTER] = S_IFCHR,
        [FILE_BLOCK] = S_IFBLK,   [FILE_FIFO] = S_IFIFO,      [FILE_SOCKET] = S_IFSOCK,
    };
    switch (trait) {
    case FILE_SYMLINK:
        return *host_source_link(source, "%s", under_root(file->name));
    case FILE_READABLE:
        return has_access(source, file, R_OK);
    case FILE_WRITABLE:
        return has_access(source, file, W_OK);
    case FILE_EXECUTABLE:
        return has_access(source, file, X_OK);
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

static enum host_item_state probe_file(const struct host_source *source,
                                       const struct mount_table *table, struct host_item *item)
{
    const json_t *entry =
        json_path_find(expected_get(source->expected, SETTING_FILES), "path", item->name);
    const json_t *traits = json_path_at(entry, "is"), *patterns = json_path_at(entry, "contains");
    AUTO_FREE char *real = mount_table_follow(table, source, item->name);
    struct listed_file file = {item->name, under_root(real), mount_table_find(table, real)};
    if (fstatat(source->root, file.path, &file.status, 0) < 0)
        return errno == ENOENT || errno == ENOTDIR ? ITEM_ABSENT : fail(item, errno);

    for (size_t i = 0; i < json_array_size(traits); i++) {
        const char *trait = json_path_string(json_array_get(traits, i));
        if (!has_trait(source, &file, text_index(file_trait_names, trait)))
            text_append(item->detail, sizeof item->detail, "%s%s", item->detail[0] ? ", " : "",
                        trait);
    }
    struct span text = json_array_size(patterns) ? proc_read(source->root, file.path) : span_of("");
    if (json_array_size(patterns) && errno)
        return fail(item, errno);
    host_source_note_unmatched(item, patterns, text);
    return ITEM_READ;
}

void mounts_probe(const struct host_source *source, const struct mounts_plan *plan,
                  const char *mount, bool has_lock)
{
    const json_t *indices = json_object_get(plan->probes, mount);
    for (size_t i = 0; i < json_array_size(indices); i++) {
        struct host_item *item =
            &source->shared->items[json_integer_value(json_array_get(indices, i))];
        enum host_item_state state = ITEM_QUEUED;
        if (has_lock)
            state = item->kind == ITEM_MOUNT ? probe_space(source, mount, item)
                                             : probe_file(source, &plan->table, item);
        atomic_thread_fence(memory_order_release);
        item->state = state;
    }
}
