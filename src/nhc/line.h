/* SPDX-License-Identifier: Apache-2.0 */
/* line: one line of an nhc.conf on its way to settings, and the steps that take it there.
 * The first refusal is kept, and a refused line sets nothing, so steps need not stop at one. */
#pragma once

#include "catalog/settings.h"
#include "nhc/import.h"

struct nhc_line {
    size_t number;
    char *text;
    char **words; /* the check and its arguments, then NULL */
    size_t count;
    char *nodes;      /* NULL for every node */
    json_t *settings; /* what this line alone asks for */
    json_t *differences;
    struct error refusal;
};

struct nhc_check {
    const char *name; /* after "check_" */
    void (*translate)(struct nhc_line *line, const struct nhc_check *check);
    const char *usage;
    size_t min, max; /* arguments; a `most` of 0 is any number */
    enum setting_id setting;
    const char *key;  /* an entry's field, a mount's mode, a port's state or a rule */
    const char *note; /* how it differs; or with no `translate`, why not */
    enum nhc_unit {
        NHC_KIB,
        NHC_COUNT
    } unit;
};

static inline bool nhc_is_refused(const struct nhc_line *line)
{
    return line->refusal.text[0];
}

/* An argument that is not there is empty, as in the shell. */
static inline const char *nhc_word(const struct nhc_line *line, size_t index)
{
    return index < line->count ? line->words[index] : "";
}

/* nhc_line.c */

void nhc_line_clear(struct nhc_line *line);
void nhc_refuse(struct nhc_line *line, const char *format, ...) PRINTF_LIKE(2);
void nhc_differ(struct nhc_line *line, const char *format, ...) PRINTF_LIKE(2);

/* These refuse a value that the settings would not take. */
void nhc_set(struct nhc_line *line, enum setting_id id, const char *format, ...) PRINTF_LIKE(3);

struct nhc_entry {
    struct nhc_line *line;
    const struct setting *setting;
    json_t *fields; /* the line owns them */
};

struct nhc_entry nhc_entry_add(struct nhc_line *line, enum setting_id id, const char *identity);

/* A field that is a list gains an item. */
void nhc_entry_set(struct nhc_entry entry, const char *key, const char *text);

/* Steps through the options as getopt() does, with `optind` zeroed first. Returns -1 at their end,
 * or after refusing one. `letters` begins with "+:". */
int nhc_next_option(struct nhc_line *line, const char *letters);

/* nhc_amount.c */

struct nhc_amount {
    double value; /* whole */
    bool is_percent;
};

struct nhc_amount nhc_amount_read(struct nhc_line *line, const char *word, enum nhc_unit unit,
                                  bool may_be_percent);
uint64_t nhc_number_read(struct nhc_line *line, const char *word);

struct nhc_bound {
    char text[40];
};

/* Writes it as one end of a range. */
struct nhc_bound nhc_bound(struct nhc_amount amount, enum nhc_unit unit);

/* Returns the range that is within both, or NULL if none can be written. The caller owns it. */
json_t *nhc_ranges_intersect(const char *first, const char *second);

/* nhc_shell.c */

/* Fills `words` as the shell would, and refuses whatever it would expand or run. */
void nhc_split(struct nhc_line *line, const char *command);

/* Returns a line that gives the shell these words. The caller owns it. */
char *nhc_quote(char *const *words);

/* nhc_match.c */

/* Fills `nodes`. */
void nhc_read_target(struct nhc_line *line, const char *target);

/* Whether it is plain from their beginnings that no node is in both. */
bool nhc_targets_are_disjoint(const char *first, const char *second);

/* Returns one of NHC's match strings, after refusing it if it would mean something else to us. */
const char *nhc_match(struct nhc_line *line, const char *match);

/* Returns a match for a command line whose first word fits `match`; after a glob, the expression
 * `suffix` follows. The caller owns it. */
char *nhc_match_first_word(struct nhc_line *line, const char *match, const char *suffix);

/* nhc_checks.c */

/* Translates the line's words, unless it is refused already. */
void nhc_translate(struct nhc_line *line);

/* nhc_addons.c: the checks that others publish for NHC. Each list ends with a NULL name. */

extern const struct nhc_check nhc_azure_checks[], nhc_deepops_checks[];

/* The tables' translators: nhc_checks.c, nhc_hardware.c, nhc_files.c and nhc_services.c */

typedef void nhc_translator(struct nhc_line *line, const struct nhc_check *check);
nhc_translator nhc_built_in, nhc_cpus, nhc_memory, nhc_free_memory, nhc_load, nhc_infiniband,
    nhc_interface, nhc_enforce_rule, nhc_mount, nhc_mount_total, nhc_mount_free, nhc_mount_used,
    nhc_file_test, nhc_file_contents, nhc_service, nhc_daemon, nhc_command;

/* nhc_merge.c */

/* Adds the lines' settings to the import's, and refuses those that do not fit in. */
void nhc_merge(struct nhc_import *import, struct nhc_line *lines, size_t count);
