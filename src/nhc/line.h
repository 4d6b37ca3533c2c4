/* SPDX-License-Identifier: Apache-2.0 */
/* line: one line of an nhc.conf, and the functions that translate it to settings. A refused line
 * sets nothing and keeps its first refusal, so callers need not stop after a refusal. */
#pragma once

#include "catalog/settings.h"
#include "nhc/import.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

struct nhc_line {
    size_t number;
    char *text;
    char **words; /* the check and its arguments, then NULL */
    size_t count;
    char *nodes;      /* NULL for every node */
    json_t *settings; /* the settings from this line alone */
    json_t *differences;
    struct error refusal;
};

struct nhc_check {
    const char *name; /* without "check_" */
    void (*translate)(struct nhc_line *line, const struct nhc_check *check);
    const char *usage;
    size_t min, max; /* number of arguments; a `max` of 0 means no limit */
    enum setting_id setting;
    const char *key;  /* an entry's field, a mount's mode, a port's state or a rule */
    const char *note; /* how it differs from NHC; with no `translate`, why it is left out */
    enum nhc_unit {
        NHC_KIB,
        NHC_COUNT
    } unit;
};

static inline bool nhc_is_refused(const struct nhc_line *line)
{
    return line->refusal.text[0];
}

/* A missing argument is the empty string, as in the shell. */
static inline const char *nhc_word(const struct nhc_line *line, size_t index)
{
    return index < line->count ? line->words[index] : "";
}

static inline bool is_made_of(const char *text, const char *bytes)
{
    return !text[strspn(text, bytes)];
}

/* line.c */

void nhc_line_clear(struct nhc_line *line);
void nhc_refuse(struct nhc_line *line, const char *format, ...) PRINTF_LIKE(2);
void nhc_differ(struct nhc_line *line, const char *format, ...) PRINTF_LIKE(2);

/* This and the nhc_entry functions refuse the line if the value is not valid for the setting. */
void nhc_set(struct nhc_line *line, enum setting_id id, const char *format, ...) PRINTF_LIKE(3);

struct nhc_entry {
    struct nhc_line *line;
    const struct setting *setting;
    json_t *fields; /* owned by the line */
};

struct nhc_entry nhc_entry_add(struct nhc_line *line, enum setting_id id, const char *identity);

/* If the field is a list, this appends to it. */
void nhc_entry_set(struct nhc_entry entry, const char *key, const char *text);

/* Returns the next option, as getopt() does. Set `optind` to 0 before the first call. Returns -1 at
 * the end, or after refusing an option. `letters` must begin with "+:". */
int nhc_next_option(struct nhc_line *line, const char *letters);

struct nhc_amount {
    double value; /* a whole number */
    bool is_percent;
};

struct nhc_amount nhc_amount_read(struct nhc_line *line, const char *word, enum nhc_unit unit,
                                  bool may_be_percent);
uint64_t nhc_number_read(struct nhc_line *line, const char *word);

struct nhc_bound {
    char text[40];
};

/* Formats an amount as one end of a range. */
struct nhc_bound nhc_bound(struct nhc_amount amount, enum nhc_unit unit);

/* match.c */

/* Sets `nodes` from the target, which is the part of the line before "||". */
void nhc_read_target(struct nhc_line *line, const char *target);

/* Whether the prefixes of two targets prove that no node matches both. */
bool nhc_targets_are_disjoint(const char *first, const char *second);

/* Returns `match`. Refuses the line if this match string has another meaning in sickbay. */
const char *nhc_match(struct nhc_line *line, const char *match);

/* Returns a pattern for a command line whose first word matches `match`. If `match` is a glob, the
 * regular expression `suffix` is added after it. The caller owns the result. */
char *nhc_match_first_word(struct nhc_line *line, const char *match, const char *suffix);

/* checks.c */

/* Translates the line's words, unless it is refused already. */
void nhc_translate(struct nhc_line *line);

/* The `translate` functions, in files.c and services.c */

typedef void nhc_translator(struct nhc_line *line, const struct nhc_check *check);
nhc_translator nhc_mount, nhc_mount_total, nhc_mount_free, nhc_mount_used, nhc_file_test,
    nhc_file_contents, nhc_service, nhc_daemon, nhc_command;

/* merge.c */

/* Adds the lines' settings to the import. Refuses lines that conflict or exceed a limit. */
void nhc_merge(struct nhc_import *import, struct nhc_line *lines, size_t count);
