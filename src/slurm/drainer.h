/* SPDX-License-Identifier: Apache-2.0 */
/* drainer: drains and resumes a Slurm node according to its findings. It produces one request at a
 * time, and does not run it. The agent runs each on a thread, and a hook runs it directly. */
#pragma once

#include "engine/budget_client.h"
#include "show/metrics.h"
#include "slurm/owner.h"

struct drain_request {
    enum {
        DRAIN_REQUEST_NONE,
        DRAIN_REQUEST_READ,
        DRAIN_REQUEST_WRITE,
        DRAIN_REQUEST_COUNT
    } kind;
    struct slurm slurm;
    struct node_name node;
    enum drain_change change;
    char *reason; /* to write */
    bool certain; /* which marks to count */
    int64_t began_ms;

    int rc; /* 1 if a write was made */
    struct error err;
    struct drain_view view; /* the result; a write starts with the view that it expects */
    struct mark_count mark_count;
};

/* Takes a struct drain_request, and uses no other data. It blocks. */
void drain_request_run(void *argument);
void drain_request_clear(struct drain_request *request);

struct drainer {
    struct monitor *monitor;
    int64_t timeout_ms;
    struct budget_client budget_client;
    bool count_wanted;

    struct drain_view view;
    enum owner owner;
    int64_t view_ms;   /* when the request that read `view` began; 0 before the first */
    char *last_reason; /* the last one written or adopted */
    bool dry_run;

    int64_t next_read_ms, retry_ms, failed_ms, read_requested_ms;
    unsigned failures;
    struct error error;
};

void drainer_init(struct drainer *drainer, struct monitor *monitor, int64_t timeout_ms);
void drainer_clear(struct drainer *drainer);

/* Fills in the next request, or leaves it empty. While no request is running, call it after each
 * monitor_settle() and at drainer_due_ms(). */
void drainer_next(struct drainer *drainer, struct drain_request *out);
int64_t drainer_due_ms(const struct drainer *drainer);

/* Takes the result of a request. Returns true if it has adopted marks from the node's reason: the
 * GPUs must then be judged again. */
bool drainer_handle_result(struct drainer *drainer, const struct drain_request *request);

/* False until the node has been read. */
bool drainer_is_cloud_node(const struct drainer *drainer);

void drainer_metrics(const struct drainer *drainer, double figures[FIGURE_COUNT]);

/* Call it when the monitor has new settings, or a `new_state`. */
void drainer_configure(struct drainer *drainer, bool new_state);

/* Whether a finding needs a drain, and has not been held back. Drills do not count, because Slurm
 * would requeue the refused job. */
bool drainer_may_refuse(const struct drainer *drainer);

/* Makes the next request a read, without waiting for any back-off. */
void drainer_read_now(struct drainer *drainer);

enum admission {
    ADMISSION_UNDECIDED,
    ADMISSION_ADMIT,
    ADMISSION_REFUSE,
};

/* Whether a job may start. It is refused only if a read that began after `since_ms` shows sickbay's
 * drain. */
enum admission drainer_admission(const struct drainer *drainer, int64_t since_ms);

/* Returns {"admit", "status", "reason", "trouble"}. "admit" is true while undecided. The caller
 * owns the result. */
json_t *drainer_answer(const struct drainer *drainer, int64_t since_ms);
