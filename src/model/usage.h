/* SPDX-License-Identifier: Apache-2.0 */
/* usage: which job or pod uses which GPU, and how the GPU performed during that time. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "model/observation.h"

enum {
    OWNER_SIZE = 328,
    HOLDINGS_MAX = 1024,
    USAGE_ERRORS_MAX = 16,
    USAGE_RULES_MAX = 4,
};

#define OWNER_JOB "job/"
#define OWNER_POD "pod/"
#define USAGE_EVENT "gpu-usage"

/* One owner's use of one GPU. All text is printable. */
struct holding {
    struct pci_address pci;
    char owner[OWNER_SIZE]; /* job/12 or pod/namespace/name */
    char alias[OWNER_SIZE]; /* job/10_2 or pod/name; may be empty */
    uid_t uid;              /* who may read its report besides root; 0 for a pod */
};

/* Initialise it to zero. */
struct holdings {
    struct holding *items;
    size_t count;
};

/* Totals over time. Each amount is followed by the number of seconds for which it was known. */
enum usage_sum {
    SUM_WATCHED_S,
    SUM_POWER_S,
    SUM_POWER_KNOWN_S,
    SUM_HEAT_S,
    SUM_HEAT_KNOWN_S,
    SUM_SLOWED_S,
    SUM_SLOWED_KNOWN_S,
    SUM_MHZ_S,
    SUM_BUSY_S,
    SUM_LINK_ERRORS,
    SUM_LINKS_KNOWN_S,
    SUM_COUNT,
};

struct usage_error {
    uint32_t code;
    bool is_fault; /* the GPU was at fault; the code alone may not show that */
};

struct usage {
    struct holding holding;
    char uuid[GPU_UUID_SIZE];
    enum gpu_vendor_id vendor;
    int64_t from_ms, to_ms;
    double sums[SUM_COUNT];
    struct usage_error errors[USAGE_ERRORS_MAX];
    size_t error_count;
    char rules[USAGE_RULES_MAX][RULE_NAME_SIZE]; /* of its other findings; padded with "" */
};

/* Returns the new holding; or NULL if it exists already or the list is full. */
struct holding *holdings_add(struct holdings *holdings, const struct pci_address *pci,
                             const char *owner, const char *alias);
bool holdings_have(const struct holdings *holdings, const struct holding *holding);
void holdings_clear(struct holdings *holdings);

bool holding_equal(const struct holding *a, const struct holding *b);

void usage_add_error(struct usage *usage, struct usage_error error);
void usage_add_rule(struct usage *usage, const char *rule);
void usage_add(struct usage *usage, const struct usage *more);

/* Returns NaN if the amount was never known. */
double usage_mean(const struct usage *usage, enum usage_sum amount);

/* Adds a usage to `records`, a list with one object for each owner and user: {"subject", "target",
 * "uid", "gpus"}. */
void usage_record(json_t *records, const struct usage *usage);

/* Reads the record's GPU at `index`. Returns false if there is none. */
bool usage_read(const json_t *record, size_t index, struct usage *out);
