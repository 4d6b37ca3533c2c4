/* SPDX-License-Identifier: Apache-2.0 */
/* rules: every kind of finding, with its default verdict, its advice and the reason for both. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/observation.h"

enum rule_id {
#define RULE(id, ...) id,
#include "catalog/rules/all.def"
#undef RULE
    RULE_COUNT,
};

/* What ends a finding from the log, besides a new boot and a message of recovery. A driver
 * reload and a GPU reset also end any whose remedy is reset-gpu. */
enum {
    ENDED_BY_DRIVER_LOAD = 1 << 0,
    ENDED_BY_PROBE = 1 << 1, /* a tenant can provoke the message, so our own success outranks it */
};

struct rule {
    const char *name;
    const char *about; /* the first part of a subject, as in "gpu/0000:3b:00.0" */
    enum status status;
    enum remedy remedy;
    bool certain;
    enum source read_by; /* whose readings raise and end it, if not the log's or the probe's */
    unsigned ended_by;
    bool normal_at_start;   /* a driver that is still starting looks like this */
    bool normal_in_upgrade; /* so does one that is being installed or upgraded */
    bool latched;           /* only a person ends it */
    bool never_expires;     /* whatever raised it ends it, so it does not expire */
    int64_t ends_after_ms;  /* a check takes it to be over after this long without a repeat */
    bool learned;           /* it may rest on what the node has had, which an operator can accept */
    enum rule_id if_optional;   /* what it is instead, if the node can work without the device */
    enum rule_id recovers_with; /* whose messages of recovery end it too */
    enum status past_limit;     /* what more sightings in one boot than the limit make of it */

    /* A site may change these. With no unit there is no limit, and with 0 no window. */
    double limit;
    const char *unit;
    int64_t window_ms;

    const char *summary, *next_step, *clears, *basis;
    const char *code_name; /* the JSON key of a finding's error code; NULL if it has none */
};

extern const struct rule rules[RULE_COUNT];

/* Returns NULL for a name that is not built in. */
const struct rule *rule_find(const char *name);

const struct rule *rule_nearest(const char *name);
