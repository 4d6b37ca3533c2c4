/* SPDX-License-Identifier: Apache-2.0 */
/* Judges mounts and files. A problem on a network mount is usually the file server's, and affects
 * every node, so by default it is only `degraded`. */
#include <errno.h>
#include <inttypes.h>

#include "base/json_path.h"
#include "base/match.h"
#include "config/expected.h"
#include "judge/host/host_items.h"
#include "judge/reading.h"

static struct candidate candidate_mount(const struct judge_step *step, enum rule_id rule,
                                        const struct host_item *item, const char *path,
                                        const json_t *entry)
{
    struct candidate candidate = candidate_make(step, rule, path, entry);
    if (!json_path_at(entry, "status"))
        candidate.verdict.status =
            host_item_is(item, VALUE_REMOTE) ? STATUS_DEGRADED : STATUS_UNHEALTHY;
    return candidate;
}

static void raise_absent(const struct judge_step *step, enum rule_id rule,
                         const struct host_item *item, const json_t *entry,
                         struct evidence evidence)
{
    struct candidate candidate = candidate_make(step, rule, item->name, entry);
    if (json_is_true(json_path_at(entry, "optional")) && candidate.verdict.status > STATUS_DEGRADED)
        candidate.verdict.status = STATUS_DEGRADED;
    candidate_missing(candidate, evidence);
}

/* Excludes errors caused by our own permissions, or by a wrong path in the settings. */
static bool has_filesystem_error(const struct host_item *item)
{
    uint64_t code = host_item_number(item, VALUE_CODE);
    return item->state == ITEM_FAILED && code != EACCES && code != EPERM && code != ENOENT &&
           code != EISDIR;
}

/* Returns whether the filesystem responded to the probe. */
static bool judge_response(const struct judge_step *step, const struct host_item *item,
                           const char *mount)
{
    struct candidate candidate = candidate_mount(step, RULE_MOUNT_STALLED, item, mount, NULL);

    if (item->state == ITEM_STUCK)
        candidate_raise(candidate, evidence_text("%s does not respond", item->name));
    else if (item->state == ITEM_QUEUED)
        candidate_raise(candidate,
                        evidence_text("%s does not respond: an earlier probe is still stuck on it",
                                      item->name));
    else if (has_filesystem_error(item))
        candidate_raise(candidate,
                        evidence_text("%s returns an error: %s", item->name, item->detail));
    else if (item->state == ITEM_FAILED &&
             (item->kind == ITEM_FILE || host_item_is(item, VALUE_LISTED)))
        step_set_blind(step, SOURCE_MOUNTS,
                       evidence_text("cannot check %s: %s", item->name, item->detail));
    return item->state > ITEM_FAILED;
}

static void judge_identity(const struct judge_step *step, const struct host_item *mount,
                           const json_t *entry)
{
    const char *type = json_path_text(entry, "type"), *source = json_path_text(entry, "source");
    const char *unmatched = unmatched_pattern(mount, entry, "options");
    struct reading whole_source = host_item_get(mount, VALUE_SOURCE_MATCHES);
    struct candidate candidate = candidate_make(step, RULE_MOUNT_WRONG, mount->name, entry);

    if (*type && !match_text(type, mount->type))
        candidate_raise(candidate, evidence_text("%s is of the type %s, not %s", mount->name,
                                                 mount->type, type));
    if (*source && !(whole_source.known ? whole_source.value : match_text(source, mount->place)))
        candidate_raise(candidate,
                        evidence_text("%s is from %s, not %s", mount->name, mount->place, source));
    if (unmatched)
        candidate_raise(candidate, evidence_text("the options of %s do not match %s: %s",
                                                 mount->name, unmatched, mount->detail));
    if (json_path_equals(entry, "mode", "ro") && !host_item_is(mount, VALUE_READ_ONLY))
        candidate_raise(candidate, evidence_text("%s is writable, and should not be", mount->name));
}

static void judge_read_only(const struct judge_step *step, const struct host_item *mount,
                            const json_t *entry)
{
    struct baseline_name name = baseline_name("writable", mount->name);
    struct reading configured = host_item_get(mount, VALUE_MEANT_READ_ONLY);
    struct candidate candidate = candidate_make(step, RULE_MOUNT_READ_ONLY, mount->name, entry);
    if (!host_item_is(mount, VALUE_READ_ONLY)) {
        baseline_set(step, name, 1);
    } else if (json_path_equals(entry, "mode", "rw") ||
               (!json_path_at(entry, "mode") &&
                (configured.known ? !configured.value : baseline_find(step, name) != NULL))) {
        candidate_raise(candidate, evidence_text("%s has become read-only", mount->name));
    } else if (!json_path_at(entry, "mode") && !configured.known) {
        candidate.verdict.status = STATUS_DEGRADED;
        candidate_raise(
            candidate,
            evidence_text("%s is read-only; if that is intended, set mode: ro", mount->name));
    }
}

struct capacity {
    enum rule_id rule;
    const char *keys[3]; /* the settings keys for total, used and free */
    uint64_t min_free;
};

/* With no limit set, a mount is full when it has at most 1% free, and less than `min_free`. */
static const struct capacity of_space = {
    RULE_MOUNT_FULL, {"size", "used", "free"}, UINT64_C(500) << 20};
static const struct capacity of_inodes = {
    RULE_MOUNT_INODES, {"inodes", "used_inodes", "free_inodes"}, 1000};

static bool has_range(const json_t *entry)
{
    for (const struct setting *field = settings_table[SETTING_MOUNTS].fields; field->key; field++)
        if (field->type == TYPE_RANGE && json_path_at(entry, field->key))
            return true;
    return false;
}

static void judge_capacity(const struct judge_step *step, const struct host_item *mount,
                           const json_t *entry, struct capacity capacity, struct reading total,
                           struct reading used, struct reading free)
{
    const struct reading amounts[] = {total, used, free};
    uint64_t usable = used.value + free.value; /* without root's reserve, as in df */
    struct candidate candidate = candidate_mount(step, capacity.rule, mount, mount->name, entry);
    bool is_space = capacity.rule == RULE_MOUNT_FULL;
    struct evidence evidence = is_space
                                   ? evidence_text("%s has %s free of %s", mount->name,
                                                   size_format((double)free.value).text,
                                                   size_format((double)total.value).text)
                                   : evidence_text("%s has %" PRIu64 " of %" PRIu64 " inodes free",
                                                   mount->name, free.value, total.value);

    for (size_t i = 0; i < ARRAY_LEN(amounts); i++)
        if (is_out_of_range(json_path_at(entry, capacity.keys[i]), amounts[i], usable))
            candidate_raise(i ? candidate
                              : candidate_make(step, RULE_MOUNT_WRONG, mount->name, entry),
                            evidence_text("%s; %s should be %s", evidence.text, capacity.keys[i],
                                          json_path_text(entry, capacity.keys[i])));

    if (host_item_is(mount, VALUE_REMOTE) && has_range(entry)) /* `status` is for the range */
        candidate.verdict.status = STATUS_DEGRADED;
    if (!json_path_at(entry, capacity.keys[1]) && !json_path_at(entry, capacity.keys[2]) &&
        free.known && !host_item_is(mount, VALUE_READ_ONLY) && free.value < capacity.min_free &&
        free.value <= usable / 100)
        candidate_raise(candidate, evidence);
}

static void judge_space(const struct judge_step *step, const struct host_item *mount,
                        const json_t *entry)
{
    struct reading inodes = host_item_get(mount, VALUE_INODES),
                   free = host_item_get(mount, VALUE_FREE_INODES);
    judge_capacity(step, mount, entry, of_space, host_item_get(mount, VALUE_SIZE),
                   host_item_get(mount, VALUE_USED), host_item_get(mount, VALUE_FREE));
    judge_capacity(step, mount, entry, of_inodes, inodes,
                   (struct reading){inodes.known, inodes.value - free.value}, free);
}

void judge_mount(const struct judge_step *step, const struct host_item *mount)
{
    const json_t *entry =
        json_path_find(expected_get(step->policy->expected, SETTING_MOUNTS), "path", mount->name);
    if (mount->state == ITEM_ABSENT)
        raise_absent(step, RULE_MOUNT_ABSENT, mount, entry,
                     evidence_text("nothing is mounted at %s", mount->name));
    if (mount->state == ITEM_ABSENT || mount->state == ITEM_IDLE)
        return;

    bool responded = judge_response(step, mount, mount->name);
    if (!entry)
        return;
    judge_identity(step, mount, entry);
    judge_read_only(step, mount, entry);
    if (responded)
        judge_space(step, mount, entry);
    for (enum rule_id rule = RULE_MOUNT_FULL; !responded && rule <= RULE_MOUNT_INODES; rule++)
        reading_undo_pass(step, candidate_make(step, rule, mount->name, NULL).key);
}

void judge_file(const struct judge_step *step, const struct host_item *file)
{
    const json_t *entry =
        json_path_find(expected_get(step->policy->expected, SETTING_FILES), "path", file->name);
    struct candidate candidate = candidate_make(step, RULE_FILE_WRONG, file->name, entry);
    const char *unmatched = unmatched_pattern(file, entry, "contains");

    bool responded = judge_response(step, file, file->place);
    if (has_filesystem_error(file) && json_path_at(entry, "status"))
        candidate_raise(candidate,
                        evidence_text("%s cannot be reached: %s", file->name, file->detail));
    else if (!responded)
        reading_undo_pass(step, candidate.key);
    else if (file->state == ITEM_ABSENT)
        raise_absent(step, RULE_FILE_WRONG, file, entry,
                     evidence_text("%s does not exist", file->name));
    else if (file->detail[0])
        candidate_raise(candidate, evidence_text("%s is not: %s", file->name, file->detail));
    else if (unmatched)
        candidate_raise(candidate,
                        evidence_text("the lines of %s do not match %s", file->name, unmatched));
}
