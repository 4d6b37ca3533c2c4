/* SPDX-License-Identifier: Apache-2.0 */
/* The processes that must be running. */
#include <pwd.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "read/gpu/backend.h"
#include "read/host/host_source.h"
#include "read/host/proc.h"

#define FIRST_PID_NAMESPACE "pid:[4026531836]"

enum {
    NAME_KEPT = 15, /* the kernel cuts a process's name to this */
};

struct wanted {
    const json_t *entry;
    uint64_t least_uid, most_uid;
    struct host_item *item;
};

/* A process can end, or hide its files, at any moment; neither is a failure to read. */
static struct span read_file(const struct host_source *source, const char *pid, const char *name)
{
    text_format(source->shared->at, sizeof source->shared->at, "proc/%s/%s", pid, name);
    return proc_read(source->root, source->shared->at);
}

/* Reading the command line can block on the process's memory, so it is tested last. */
static bool has_command_line(const struct host_source *source, const char *pid, const char *pattern)
{
    char line[4096];
    struct span words = span_head(read_file(source, pid, "cmdline"), sizeof line - 1);
    while (!span_empty(words) && !words.end[-1])
        words.end--;
    for (size_t i = 0; i < span_len(words); i++)
        line[i] = (char)(words.at[i] ? words.at[i] : ' ');
    line[span_len(words)] = '\0';
    return match_text(pattern, line);
}

static bool is_wanted(const struct host_source *source, const char *pid, const char *name,
                      const struct wanted *wanted)
{
    const char *pattern = json_path_text(wanted->entry, "match");
    if (*pattern && span_starts(span_of(name), "sickbay"))
        return false; /* the pattern may be in our own command line */
    struct span status = read_file(source, pid, "status");
    struct reading uid = number_after_label(status, "\nUid:");
    if (span_find(status, "\nState:\tZ") || uid.value < wanted->least_uid ||
        uid.value > wanted->most_uid)
        return false;
    return !*pattern || has_command_line(source, pid, pattern);
}

/* Under another root, getpwnam() would read the container's files, and a directory service such as
 * LDAP cannot be reached. CoreOS and Flatcar keep their system users under /usr. */
static struct reading find_uid(const struct host_source *source, const char *user)
{
    static const char *const files[] = {"etc/passwd", "usr/lib/passwd",
                                        "usr/share/baselayout/passwd"};
    struct reading uid = {0};
    if (source->is_own_root) {
        const struct passwd *account = getpwnam(user);
        return account ? (struct reading){true, account->pw_uid} : uid;
    }
    for (size_t i = 0; i < ARRAY_LEN(files) && !uid.known; i++) {
        for (struct span lines = host_source_text(source, "%s", files[i]);
             !span_empty(lines) && !uid.known;) {
            struct span line = span_take_field(&lines, '\n');
            uid.known = span_equals(span_take_field(&line, ':'), user) &&
                        span_take_through(&line, ":") && span_take_number(&line, &uid.value);
        }
    }
    return uid;
}

/* `most_uid` is for an entry that names no user. */
static struct wanted make_wanted(const struct host_source *source, const json_t *entry,
                                 uint64_t most_uid)
{
    const char *user = json_path_text(entry, "user");
    struct host_item *item =
        host_source_add(source, ITEM_PROCESS, "%s", json_path_text(entry, "name"));
    uint64_t uid = 0;
    item->state = ITEM_ABSENT;
    if (span_to_number(span_of(user), &uid) || strcmp(user, "root") == 0)
        return (struct wanted){entry, uid, uid, item};

    struct reading found = *user ? find_uid(source, user) : (struct reading){0};
    if (found.known)
        return (struct wanted){entry, found.value, found.value, item};
    if (*user)
        host_source_fail(source, "there is no user %s%s", user,
                         source->is_own_root ? "" : " in the host's passwd file; give the uid");
    return (struct wanted){entry, 0, most_uid, item};
}

/* A container may have the host's devices and not its processes. */
static bool sees_host_processes(const struct host_source *source)
{
    const char *space =
        host_source_link(source, source->is_own_root ? "proc/self/ns/pid" : "proc/1/ns/pid");
    return (!*space || strcmp(space, FIRST_PID_NAMESPACE) == 0) &&
           host_source_has(source, "proc/1");
}

/* Returns a process's name, which is cached in `names`. */
static const char *name_of(const struct host_source *source, json_t *names, const char *pid)
{
    if (!json_object_get(names, pid)) {
        struct span line = read_file(source, pid, "comm"), name = span_take_field(&line, '\n');
        json_object_set_new(names, pid, json_stringn_nocheck(name.at, span_len(name)));
    }
    return json_path_text(names, pid);
}

/* Searches the processes that have the entry's name; or, without `has_name`, all the others. */
static bool is_running(const struct host_source *source, char **pids, json_t *names,
                       const struct wanted *wanted, bool has_name)
{
    const char *own = json_path_text(wanted->entry, "name");
    for (char **pid = pids; *pid; pid++) {
        if (!is_digit(**pid))
            continue;
        const char *name = name_of(source, names, *pid);
        bool is_named =
            strncmp(name, own, NAME_KEPT) == 0 || span_equals(proc_usual_name(span_of(name)), own);
        if (is_named == has_name && is_wanted(source, *pid, name, wanted))
            return true;
    }
    return false;
}

/* Even for a command line pattern, processes with the right name are tried first. So on a healthy
 * node we seldom read the command lines of jobs, which can block. */
static void search(const struct host_source *source, struct wanted *wanted, size_t count)
{
    char **pids = host_source_list(source, "proc");
    json_auto_t *names = json_object();
    for (struct wanted *one = wanted; one < wanted + count; one++) {
        if (is_running(source, pids, names, one, true) ||
            (*json_path_text(one->entry, "match") && is_running(source, pids, names, one, false)))
            one->item->state = ITEM_READ;
        else if (!*name_of(source, names, "1"))
            host_source_fail(source, "other users' processes are hidden");
    }
}

/* Returns the vendor whose service the node must run, unless the settings list it; or NULL. */
static const struct gpu_vendor *find_switch_vendor(const struct host_source *source,
                                                   const json_t *listed)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (vendor->switch_service && !json_path_find(listed, "name", vendor->switch_service) &&
            gpu_readers[vendor->id]->needs_switch_service(source, false))
            return sees_host_processes(source) ? vendor : NULL;
    return NULL;
}

void host_source_read_services(const struct host_source *source)
{
    const json_t *listed = expected_get(source->expected, SETTING_PROCESSES);
    struct wanted wanted[EXPECTED_MAX + 1];
    size_t count = 0;

    for (; count < json_array_size(listed); count++)
        wanted[count] = make_wanted(source, json_array_get(listed, count), UINT64_MAX);
    const struct gpu_vendor *vendor = find_switch_vendor(source, listed);
    json_auto_t *service = vendor ? json_pack("{ss}", "name", vendor->switch_service) : NULL;
    if (vendor)
        wanted[count++] = make_wanted(source, service, SYSTEM_UID_MAX);
    if (count)
        search(source, wanted, count);
    if (vendor && wanted[count - 1].item->state == ITEM_ABSENT &&
        !gpu_readers[vendor->id]->needs_switch_service(source, true))
        source->shared->count--;
}
