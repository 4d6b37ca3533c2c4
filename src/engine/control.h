/* SPDX-License-Identifier: Apache-2.0 */
/* control: answers the command line's requests to a monitor, which is the agent's or a local run's.
 * A request is a JSON object with a "command". A failed answer has an "error". */
#pragma once

#include <sys/types.h>

#include "engine/monitor.h"

enum {
    OPERATOR_REASON_MAX = 500
};

/* Returns a request's text member, or NULL. */
const char *request_text(const json_t *request, const char *key);

/* Whether the request is an operator command, which changes the node's state. */
bool control_is_operator_command(const json_t *request);

/* Runs {"command", "target", "for_ms", "reason", "user"} for the user `uid`. The caller must have
 * checked that user's permission. The caller owns every answer from this file. */
json_t *control_operator_command(struct monitor *monitor, const json_t *request, uid_t uid);

struct caller_name {
    char text[112];
};

/* The request's "user" is only displayed. The uid comes from the kernel, so it is trusted. */
struct caller_name control_caller(const json_t *request, uid_t uid);

/* Records {"message", "detail"} about what a job has left behind. It needs the same permission as
 * an operator command. */
json_t *control_leftovers(struct monitor *monitor, const json_t *request);

/* Answers {"target"} with each finding that it names, and that finding's rule. Unless `privileged`,
 * it has only what engine/privacy.h makes public. */
json_t *control_explain(const struct monitor *monitor, const json_t *request, bool privileged);

/* Reads {"target", "since_ms", "limit"}. The query borrows from the request. */
struct store_query control_history_query(const json_t *request);

json_t *control_error(const char *format, ...) PRINTF_LIKE(1);
