/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/mount_table.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "base/mountinfo.h"
#include "base/text.h"
#include "catalog/hardware.h"

enum {
    LINKS_MAX = 40 /* the kernel's own limit */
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

struct mount_table mount_table_read(const struct host_source *source)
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

const struct mount_entry *mount_table_find(const struct mount_table *table, const char *path)
{
    const struct mount_entry *found = NULL;
    for (size_t i = 0; i < table->count; i++)
        if (has_within(&table->entries[i], path) &&
            (!found || strlen(table->entries[i].path) >= strlen(found->path)))
            found = &table->entries[i];
    return found;
}

bool mount_is_remote(const struct mount_entry *mount)
{
    return filesystem_class(mount->type) >= FILESYSTEM_NETWORK ||
           strcmp(mount->type, "autofs") == 0;
}

static bool is_on_local_root(const struct mount_table *table, const char *path)
{
    const struct mount_entry *mount = mount_table_find(table, path);
    return !mount || (strcmp(mount->path, "/") == 0 && !mount_is_remote(mount));
}

char *mount_table_follow(const struct mount_table *table, const struct host_source *source,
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

bool mount_is_automatic(const struct mount_table *table, const struct mount_entry *mount)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->entries[i].type, "autofs") == 0 &&
            has_within(&table->entries[i], mount->path))
            return true;
    return false;
}
