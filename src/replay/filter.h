/* SPDX-License-Identifier: Apache-2.0 */
/* filter: a record was made under one policy, and is judged by another. This drops what the new
 * one would not have looked at, and notes what it needs that nobody looked for. */
#pragma once

#include "replay/plan.h"
#include "replay/record.h"

struct replay_filter {
    const struct record *record;
    const struct variant *variant;
    struct policy policy; /* the variant's, less what it asks that the record cannot answer */
    json_t *notes;        /* each sentence, to the rule or setting that it concerns; or to null */
    struct settings_hash hash; /* of the policy that wrote this part of the history */
    json_t *ports_seen;  /* the entries of `ports` for which it has had enough physical ones */
    unsigned steps_seen; /* a bit for the phase of each step of repair that it has shown */

    /* What the patterns made of the last line, for a "last message repeated". Its rule is NULL if
     * none matched. */
    struct message_seen last_match;
    bool has_matched;
};

void replay_filter_init(struct replay_filter *filter, const struct record *record,
                        const struct variant *variant);
void replay_filter_clear(struct replay_filter *filter);

/* From here on, the history was written under a policy with these prints. */
void replay_filter_set_hash(struct replay_filter *filter, const struct settings_hash *hash);

/* Returns whether the policy would have made the observation, which this may change. `line` is its
 * step's, and may be NULL. */
bool replay_filter_observation(struct replay_filter *filter, struct kept_observation *kept,
                               const json_t *line);

/* Notes a step of repair that the node calls for, unless the record shows one such. */
void replay_filter_review_repair(struct replay_filter *filter, const struct node_state *state);

/* `about` may be NULL. */
void replay_filter_note(struct replay_filter *filter, const char *about, const char *format, ...)
    PRINTF_LIKE(3);
