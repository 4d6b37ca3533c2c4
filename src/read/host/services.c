/* SPDX-License-Identifier: Apache-2.0 */
/* The processes that must be running. */
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "catalog/hardware.h"
#include "config/expected.h"
#include "read/host/host_source.h"
#include "read/host/proc.h"
#include "read/nvidia/switches.h"

#define FIRST_PID_NAMESPACE "pid:[4026531836]"

enum {
    NAME_KEPT = 15, /* of a process's name, by the kernel */
};

struct wanted {
    const json_t *entry;
    uint64_t least_uid, most_uid;
    struct part *part;
};

/* A process can end, or hide its files, at any moment; neither is a failure to read. */
static struct span read_file(const struct area *area, const char *pid, const char *name)
{
    text_format(area->sheet->at, sizeof area->sheet->at, "proc/%s/%s", pid, name);
    return proc_read(area->root, area->sheet->at);
}

/* Reading it waits for the process's memory, so it comes last. */
static bool has_command_line(const struct area *area, const char *pid, const char *pattern)
{
    char line[4096];
    struct span words = span_head(read_file(area, pid, "cmdline"), sizeof line - 1);
    while (!span_empty(words) && !words.end[-1])
        words.end--;
    for (size_t i = 0; i < span_len(words); i++)
        line[i] = (char)(words.at[i] ? words.at[i] : ' ');
    line[span_len(words)] = '\0';
    return match_text(pattern, line);
}

static bool is_wanted(const struct area *area, const char *pid, const char *name,
                      const struct wanted *wanted)
{
    const char *pattern = tree_text(wanted->entry, "match");
    if (*pattern && span_starts(span_of(name), "sickbay"))
        return false; /* the pattern may be in our own command line */
    struct span status = read_file(area, pid, "status");
    struct reading uid = number_after_label(status, "\nUid:");
    if (span_find(status, "\nState:\tZ") || uid.value < wanted->least_uid ||
        uid.value > wanted->most_uid)
        return false;
    return !*pattern || has_command_line(area, pid, pattern);
}

/* Under another root, the C library would look in the container's files. A directory service such
 * as LDAP cannot be asked from there. CoreOS and Flatcar keep their system users under /usr. */
static struct reading find_uid(const struct area *area, const char *user)
{
    static const char *const files[] = {"etc/passwd", "usr/lib/passwd",
                                        "usr/share/baselayout/passwd"};
    struct reading uid = {0};
    if (area->is_own_root) {
        const struct passwd *account = getpwnam(user);
        return account ? (struct reading){true, account->pw_uid} : uid;
    }
    for (size_t i = 0; i < ARRAY_LEN(files) && !uid.known; i++) {
        for (struct span lines = area_text(area, "%s", files[i]);
             !span_empty(lines) && !uid.known;) {
            struct span line = span_take_field(&lines, '\n');
            uid.known = span_equals(span_take_field(&line, ':'), user) &&
                        span_take_through(&line, ":") && span_take_number(&line, &uid.value);
        }
    }
    return uid;
}

/* `most_uid` is for an entry that names no user. */
static struct wanted want(const struct area *area, const json_t *entry, uint64_t most_uid)
{
    const char *user = tree_text(entry, "user");
    struct part *part = area_add(area, PART_PROCESS, "%s", tree_text(entry, "name"));
    uint64_t uid = 0;
    part->state = PART_ABSENT;
    if (span_to_number(span_of(user), &uid) || strcmp(user, "root") == 0)
        return (struct wanted){entry, uid, uid, part};

    struct reading found = *user ? find_uid(area, user) : (struct reading){0};
    if (found.known)
        return (struct wanted){entry, found.value, found.value, part};
    if (*user)
        area_fail(area, "there is no user %s%s", user,
                  area->is_own_root ? "" : " in the host's passwd file; give the uid");
    return (struct wanted){entry, 0, most_uid, part};
}

/* A container may have the host's devices and not its processes. */
static bool sees_host_processes(const struct area *area)
{
    const char *space = area_link(area, area->is_own_root ? "proc/self/ns/pid" : "proc/1/ns/pid");
    return (!*space || strcmp(space, FIRST_PID_NAMESPACE) == 0) && area_has(area, "proc/1");
}

/* Lends a process's name, which `names` keeps so that it is read once. */
static const char *name_of(const struct area *area, json_t *names, const char *pid)
{
    if (!json_object_get(names, pid)) {
        struct span line = read_file(area, pid, "comm"), name = span_take_field(&line, '\n');
        json_object_set_new(names, pid, json_stringn_nocheck(name.at, span_len(name)));
    }
    return tree_text(names, pid);
}

/* Looks among the processes that have the entry's name, or else among the others. */
static bool is_running(const struct area *area, const json_t *pids, json_t *names,
                       const struct wanted *wanted, bool has_name)
{
    const char *own = tree_text(wanted->entry, "name");
    for (size_t i = 0; i < json_array_size(pids); i++) {
        const char *pid = tree_string(json_array_get(pids, i));
        if (!is_digit(*pid))
            continue;
        const char *name = name_of(area, names, pid);
        if ((strncmp(name, own, NAME_KEPT) == 0) == has_name && is_wanted(area, pid, name, wanted))
            return true;
    }
    return false;
}

/* A command line too is sought first by name. So on a good node those of jobs, which can block, are
 * seldom read. */
static void search(const struct area *area, struct wanted *wanted, size_t count)
{
    json_auto_t *pids = area_list(area, "proc"), *names = json_object();
    for (struct wanted *one = wanted; one < wanted + count; one++) {
        if (is_running(area, pids, names, one, true) ||
            (*tree_text(one->entry, "match") && is_running(area, pids, names, one, false)))
            one->part->state = PART_READ;
        else if (!*name_of(area, names, "1"))
            area_fail(area, "other users' processes are hidden");
    }
}

void area_read_services(const struct area *area)
{
    const json_t *listed = expected_get(area->expected, SETTING_PROCESSES);
    json_auto_t *manager = json_pack("{ss}", "name", FABRIC_MANAGER);
    struct wanted wanted[EXPECTED_MAX + 1];
    size_t count = 0;

    for (; count < json_array_size(listed); count++)
        wanted[count] = want(area, json_array_get(listed, count), UINT64_MAX);
    enum switches switches =
        tree_find(listed, "name", FABRIC_MANAGER) ? SWITCHES_NONE : switches_find(area);
    bool wants_manager = switches != SWITCHES_NONE && sees_host_processes(area);
    if (wants_manager)
        wanted[count++] = want(area, manager, SYSTEM_UID_MAX);
    if (count)
        search(area, wanted, count);
    if (wants_manager && switches == SWITCHES_BEHIND_BRIDGE &&
        wanted[count - 1].part->state == PART_ABSENT && !switches_have_bridge(area))
        area->sheet->count--; /* another machine runs it, as the host does for some guests */
}
