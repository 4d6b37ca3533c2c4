/* SPDX-License-Identifier: Apache-2.0 */
/* filter: adapts a record that was made under one policy to the policy being replayed. It drops
 * data that the new policy would not have read, and notes data that it needs but was not
 * recorded. */
#pragma once

#include "replay/plan.h"
#include "replay/record.h"

struct replay_filter {
    const struct record *record;
    const struct variant *variant;
    struct policy policy; /* the variant's, without the checks that the record has no data for */
    json_t *notes;        /* maps each note to the name of its rule or setting, or to null */
    struct settings_hash hash; /* of the policy that wrote this part of the history */
    json_t *ports_seen;  /* the entries of `ports` for which enough physical ports were seen */
    unsigned steps_seen; /* a bit for each repair phase that was seen in the record */

    /* The result of the patterns on the last line, kept for syslog's "last message repeated". Its
     * rule is NULL if no pattern matched. */
    struct message_seen last_match;
    bool has_matched;
};

void replay_filter_init(struct replay_filter *filter, const struct record *record,
                        const struct variant *variant);
void replay_filter_clear(struct replay_filter *filter);

/* Sets the settings hash of the policy that wrote the next part of the history. */
void replay_filter_set_hash(struct replay_filter *filter, const struct settings_hash *hash);

/* Returns false if the policy would not have made this observation. May change the observation.
 * `line` is replay_step.line, and may be NULL. */
bool replay_filter_observation(struct replay_filter *filter, struct kept_observation *kept,
                               const json_t *line);

/* Adds a note if the node needs a repair step that the record does not have, or if a finding rests
 * on a recorded device count. */
void replay_filter_review(struct replay_filter *filter, const struct node_state *state);

/* Adds a note on missing data. `about` names a rule or a setting, and may be NULL. */
void replay_note(struct replay_filter *filter, const char *about, const char *format, ...)
    PRINTF_LIKE(3);
