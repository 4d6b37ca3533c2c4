/* SPDX-License-Identifier: Apache-2.0 */
/* report: the judge's results, in the form that all outputs use. All text is printable UTF-8. */
#pragma once

#include <jansson.h>

#include "model/observation.h"

#define DRILL_LABEL "Drill" /* the prefix of a drill's summary and condition reason */

enum {
    EVIDENCE_LINES = 3
};

struct finding {
    char *id, *summary, *clears; /* owned; the other text is borrowed */
    const char *rule, *subject;
    const char *code_name; /* the JSON key of the code; may be NULL */
    uint32_t code;
    enum status status;
    enum finding_state state;
    enum remedy remedy;
    bool certain, drill;
    enum approval approval;
    const char *reason; /* the condition reason, if it is unhealthy */
    const char *uuid;   /* of its GPU; may be NULL */
    const json_t *pods; /* a list of the pods that use its GPU; may be NULL */
    uint64_t count;
    int64_t first_seen_ms, last_seen_ms;
    const char *evidence[EVIDENCE_LINES]; /* unused lines are NULL */
    const char *next_step, *basis;
};

struct gpu_report {
    const char *pci, *uuid, *serial; /* NULL when not known */
    enum status status;
};

struct coverage_report {
    enum source source;
    enum coverage_state state;
    const char *detail; /* may be NULL */
};

struct node_report {
    const char *name;
    enum status status;
    struct gpu_report gpus[GPUS_MAX];
    size_t gpu_count;
    struct finding *findings; /* those that set a status, worst first; then the rest */
    size_t finding_count;
    uint64_t left_out;          /* events dropped because there were too many findings */
    const char *repair_waiting; /* why a repair waits; may be NULL */
    struct coverage_report coverage[SOURCE_COUNT];
    size_t coverage_count;
};

/* Nodes are made one at a time, so that a whole cluster's text is never in memory. */
struct report {
    int64_t time_ms;
    enum status status;
    size_t node_count; /* the worst come first */
    size_t nodes_by_status[STATUS_COUNT];
    void (*get_node)(const void *context, size_t index, struct node_report *out);
    const void *context;
};

static inline bool finding_is_unhealthy(const struct finding *finding)
{
    return finding->status == STATUS_UNHEALTHY && finding_state_sets_status(finding->state);
}

static inline bool finding_is_held_back(const struct finding *finding)
{
    return finding->approval == APPROVAL_HELD_BACK;
}

void finding_clear(struct finding *finding);
void node_report_clear(struct node_report *node);
