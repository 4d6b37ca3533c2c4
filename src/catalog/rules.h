/* SPDX-License-Identifier: Apache-2.0 */
/* rules: every kind of finding, with its default verdict, its advice and the basis for both. */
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

/* What ends a finding from the log, besides a reboot and a recovery message. A driver reload or a
 * GPU reset also ends every finding whose remedy is reset-gpu. */
enum {
    ENDED_BY_DRIVER_LOAD = 1 << 0,
    ENDED_BY_PROBE = 1 << 1, /* a successful probe, because a tenant can cause the message */
};

struct rule {
    const char *name;
    const char *about; /* the first part of a subject, as in "gpu/0000:3b:00.0" */
    enum status status;
    enum remedy remedy;
    bool certain;
    enum source read_by; /* the source that raises and ends it, unless the log or the probe does */
    unsigned ended_by;
    bool normal_at_start;       /* ignored while the driver is starting */
    bool normal_in_upgrade;     /* ignored while the driver is being installed or upgraded */
    bool latched;               /* only an operator ends it */
    bool never_expires;         /* 24 clean hours do not end it */
    int64_t ends_after_ms;      /* it ends after this long without a repeat; 0 for never */
    bool learned;               /* it may depend on the baseline, which `sickbay accept` resets */
    enum rule_id if_optional;   /* used instead if the node can work without the device */
    enum rule_id recovers_with; /* that rule's recovery messages end this one too */
    enum status past_limit;     /* its status after more than `limit` events in one boot */

    /* A site may change these. A NULL unit means no limit, and 0 means no window. */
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

#define REASON_UNREACHABLE "GPUUnreachable"
#define REASON_MEMORY_ERROR "GPUMemoryError"

/* The first matching row is used. Code 0 matches any code, and REMEDY_NONE any remedy. */
struct reason_row {
    const char *reason;
    const char *rule; /* the rule's `name` or `about` */
    uint32_t code;
    enum remedy remedy;
};

/* The one-word reason that a node condition or an alert gives for an unhealthy finding. */
const char *reason_find(const struct rule *rule, uint32_t code, enum remedy remedy);
