/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/mount_table.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "catalog/hardware.h"

enum {
    LINKS_MAX = 40 /* as the kernel follows */
};

void mount_unescape(char *out, size_t size, struct span text)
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

static char *take_word(struct span *line)
{
    char word[PATH_MAX];
    mount_unescape(word, sizeof word, span_take_field(line, ' '));
    return xstrdup(word);
}

static bool says_read_only(struct span options)
{
    return span_equals(span_take_field(&options, ','), "ro");
}

/* A line is as proc(5) gives it for mountinfo. */
static void add_entries(struct mount_table *table, struct span lines)
{
    while (!span_empty(lines)) {
        struct span line = span_take_field(&lines, '\n');
        for (int field = 0; field < 4; field++)
            span_take_field(&line, ' ');
        if (span_empty(line))
            continue;
        struct mount_entry mount = {take_word(&line)};
        struct span flags = span_take_field(&line, ' ');
        span_take_through(&line, "- ");
        mount.type = take_word(&line);
        mount.source = take_word(&line);

        /* Joined as /proc/mounts has them, with one word for whether it may be written. */
        bool refuses_writes = says_read_only(line) || span_find(line, ",emergency_ro");
        mount.was_forced = refuses_writes && !says_read_only(flags);
        mount.is_read_only = refuses_writes || says_read_only(flags);
        span_take_field(&flags, ',');
        span_take_field(&line, ',');
        mount.options = xasprintf("%s%s%.*s%s%.*s", mount.is_read_only ? "ro" : "rw",
                                  span_empty(flags) ? "" : ",", SPAN_ARGS(flags),
                                  span_empty(line) ? "" : ",", SPAN_ARGS(line));
        table->entries = xgrow(table->entries, table->count, sizeof mount);
        table->entries[table->count++] = mount;
    }
}

struct mount_table mount_table_read(const struct host_source *source)
{
    /* Our own may be a sandbox's. */
    static const char *const paths[] = {"proc/1/mountinfo", "proc/self/mountinfo"};
    struct mount_table table = {0};
    AUTO_FREE char *text = xcalloc(MOUNT_TABLE_MAX, 1);
    for (size_t i = 0; i < ARRAY_LEN(paths) && !table.count; i++) {
        AUTO_CLOSE int fd = openat(source->root, paths[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        ssize_t length = fd < 0 ? -1 : file_fill(fd, text, MOUNT_TABLE_MAX);
        if (length == MOUNT_TABLE_MAX) {
            host_source_fail(source, "%s passes the limit of %d MiB", paths[i],
                             MOUNT_TABLE_MAX >> 20);
            break;
        }
        add_entries(&table, (struct span){text, text + MAX(length, 0)});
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
    AUTO_FREE char *detour = NULL;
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
        free(detour);
        rest = span_of(detour = longer);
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
