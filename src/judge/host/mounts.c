/* SPDX-License-Identifier: Apache-2.0 */
/* Mounts and files. Trouble on a network mount is usually the filer's, and every node has it. */
#include <errno.h>
#include <inttypes.h>

#include "base/json_path.h"
#include "base/match.h"
#include "base/text.h"
#include "config/expected.h"
#include "judge/host/host_items.h"
#include "judge/reading.h"

/* With no limit set, it is full when under both a hundredth and this much. */
#define FULL_BYTES (UINT64_C(500) << 20)
#define FULL_INODES 1000

static struct charge charge_mount(const struct fold *fold, enum rule_id rule,
                                  const struct part *part, const char *path, const json_t *entry)
{
    struct charge charge = charge_make(fold, rule, path, entry);
    if (!tree_at(entry, "status"))
        charge.verdict.status = part_is(part, VALUE_REMOTE) ? STATUS_DEGRADED : STATUS_UNHEALTHY;
    return charge;
}

static void charge_absent(const struct fold *fold, enum rule_id rule, const struct part *part,
                          const json_t *entry, struct sentence evidence)
{
    struct charge charge = charge_make(fold, rule, part->name, entry);
    if (json_is_true(tree_at(entry, "optional")) && charge.verdict.status > STATUS_DEGRADED)
        charge.verdict.status = STATUS_DEGRADED;
    charge_shortfall(charge, evidence);
}

/* And not one that comes of our own rights, or of what we asked for. */
static bool has_filesystem_error(const struct part *part)
{
    uint64_t code = part_number(part, VALUE_CODE);
    return part->state == PART_FAILED && code != EACCES && code != EPERM && code != ENOENT &&
           code != EISDIR;
}

/* Returns whether the probe got an answer. */
static bool judge_answer(const struct fold *fold, const struct part *part, const char *mount)
{
    struct charge charge = charge_mount(fold, RULE_MOUNT_STALLED, part, mount, NULL);

    if (part->state == PART_STUCK)
        charge_press(charge, say("%s does not answer", part->name));
    else if (part->state == PART_QUEUED)
        charge_press(charge,
                     say("%s does not answer: an earlier probe is still stuck on it", part->name));
    else if (has_filesystem_error(part))
        charge_press(charge, say("%s answers with an error: %s", part->name, part->detail));
    else if (part->state == PART_FAILED && (part->kind == PART_FILE || part_is(part, VALUE_LISTED)))
        fold_go_blind(fold, SOURCE_MOUNTS, say("cannot look at %s: %s", part->name, part->detail));
    return part->state > PART_FAILED;
}

static void judge_identity(const struct fold *fold, const struct part *mount, const json_t *entry)
{
    const char *type = tree_text(entry, "type"), *source = tree_text(entry, "source");
    size_t unmatched = part_number(mount, VALUE_UNMATCHED);
    struct reading whole_source = part_get(mount, VALUE_SOURCE_MATCHES);
    struct charge charge = charge_make(fold, RULE_MOUNT_WRONG, mount->name, entry);

    if (*type && !match_text(type, mount->type))
        charge_press(charge, say("%s is of the type %s, not %s", mount->name, mount->type, type));
    if (*source && !(whole_source.known ? whole_source.value : match_text(source, mount->place)))
        charge_press(charge, say("%s is from %s, not %s", mount->name, mount->place, source));
    if (unmatched)
        charge_press(charge,
                     say("the options of %s do not match %s: %s", mount->name,
                         tree_string(json_array_get(tree_at(entry, "options"), unmatched - 1)),
                         mount->detail));
    if (tree_says(entry, "mode", "ro") && !part_is(mount, VALUE_READ_ONLY))
        charge_press(charge, say("%s is writable, and should not be", mount->name));
}

static void judge_writing(const struct fold *fold, const struct part *mount, const json_t *entry)
{
    struct norm_name name = norm_name("writable", mount->name);
    struct reading meant = part_get(mount, VALUE_MEANT_READ_ONLY);
    struct charge charge = charge_make(fold, RULE_MOUNT_READ_ONLY, mount->name, entry);
    if (!part_is(mount, VALUE_READ_ONLY)) {
        norm_set(fold, name, 1);
    } else if (tree_says(entry, "mode", "rw") ||
               (!tree_at(entry, "mode") &&
                (meant.known ? !meant.value : norm_find(fold, name) != NULL))) {
        charge_press(charge, say("%s has turned read-only", mount->name));
    } else if (!tree_at(entry, "mode") && !meant.known) {
        charge.verdict.status = STATUS_DEGRADED;
        charge_press(charge,
                     say("%s is read-only; if it is meant to be, give it mode: ro", mount->name));
    }
}

struct room {
    enum rule_id rule;
    const char *keys[3]; /* for the ranges of the next three */
    struct reading total, used, free;
    uint64_t least; /* by default */
};

static bool states_range(const json_t *entry)
{
    for (const struct setting *field = settings_table[SETTING_MOUNTS].fields; field->key; field++)
        if (field->type == TYPE_RANGE && tree_at(entry, field->key))
            return true;
    return false;
}

static void judge_room(const struct fold *fold, const struct part *mount, const json_t *entry,
                       struct room room)
{
    const struct reading amounts[] = {room.total, room.used, room.free};
    uint64_t usable = room.used.value + room.free.value; /* as for df, root's reserve is left out */
    struct charge charge = charge_mount(fold, room.rule, mount, mount->name, entry);
    bool is_space = room.rule == RULE_MOUNT_FULL;
    struct sentence evidence = is_space ? say("%s has %s free of %s", mount->name,
                                              size_format((double)room.free.value).text,
                                              size_format((double)room.total.value).text)
                                        : say("%s has %" PRIu64 " of %" PRIu64 " inodes free",
                                              mount->name, room.free.value, room.total.value);

    for (size_t i = 0; i < ARRAY_LEN(amounts); i++)
        if (is_outside(tree_at(entry, room.keys[i]), amounts[i], usable))
            charge_press(i ? charge : charge_make(fold, RULE_MOUNT_WRONG, mount->name, entry),
                         say("%s; %s should be %s", evidence.text, room.keys[i],
                             tree_text(entry, room.keys[i])));

    if (part_is(mount, VALUE_REMOTE) && states_range(entry)) /* its status is for that range */
        charge.verdict.status = STATUS_DEGRADED;
    if (!tree_at(entry, room.keys[1]) && !tree_at(entry, room.keys[2]) && room.free.known &&
        !part_is(mount, VALUE_READ_ONLY) && room.free.value < room.least &&
        room.free.value <= usable / 100)
        charge_press(charge, evidence);
}

static void judge_space(const struct fold *fold, const struct part *mount, const json_t *entry)
{
    struct reading inodes = part_get(mount, VALUE_INODES),
                   free = part_get(mount, VALUE_FREE_INODES);
    judge_room(fold, mount, entry,
               (struct room){RULE_MOUNT_FULL,
                             {"size", "used", "free"},
                             part_get(mount, VALUE_SIZE),
                             part_get(mount, VALUE_USED),
                             part_get(mount, VALUE_FREE),
                             FULL_BYTES});
    judge_room(fold, mount, entry,
               (struct room){RULE_MOUNT_INODES,
                             {"inodes", "used_inodes", "free_inodes"},
                             inodes,
                             {inodes.known, inodes.value - free.value},
                             free,
                             FULL_INODES});
}

static void judge_mount(const struct fold *fold, const struct part *mount)
{
    const json_t *entry =
        tree_find(expected_get(fold->policy->expected, SETTING_MOUNTS), "path", mount->name);
    if (mount->state == PART_ABSENT)
        charge_absent(fold, RULE_MOUNT_ABSENT, mount, entry,
                      say("nothing is mounted at %s", mount->name));
    if (mount->state == PART_ABSENT || mount->state == PART_IDLE)
        return;

    bool has_answered = judge_answer(fold, mount, mount->name);
    if (!entry)
        return;
    judge_identity(fold, mount, entry);
    judge_writing(fold, mount, entry);
    if (has_answered)
        judge_space(fold, mount, entry);
    for (enum rule_id rule = RULE_MOUNT_FULL; !has_answered && rule <= RULE_MOUNT_INODES; rule++)
        reading_withhold(fold, charge_make(fold, rule, mount->name, NULL).key);
}

static void judge_file(const struct fold *fold, const struct part *file)
{
    const json_t *entry =
        tree_find(expected_get(fold->policy->expected, SETTING_FILES), "path", file->name);
    struct charge charge = charge_make(fold, RULE_FILE_WRONG, file->name, entry);
    size_t unmatched = part_number(file, VALUE_UNMATCHED);

    bool has_answered = judge_answer(fold, file, file->place);
    if (has_filesystem_error(file) && tree_at(entry, "status"))
        charge_press(charge, say("%s cannot be reached: %s", file->name, file->detail));
    else if (!has_answered)
        reading_withhold(fold, charge.key);
    else if (file->state == PART_ABSENT)
        charge_absent(fold, RULE_FILE_WRONG, file, entry, say("%s does not exist", file->name));
    else if (file->detail[0])
        charge_press(charge, say("%s is not: %s", file->name, file->detail));
    else if (unmatched)
        charge_press(charge,
                     say("the lines of %s do not match %s", file->name,
                         tree_string(json_array_get(tree_at(entry, "contains"), unmatched - 1))));
}

size_t judge_mounts(const struct fold *fold)
{
    FOR_EACH_PART (part, fold)
        (part->kind == PART_MOUNT ? judge_mount : judge_file)(fold, part);
    return fold->observation->parts->count;
}
