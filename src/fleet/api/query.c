/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/api/query.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "events/event_log.h"
#include "fleet/db/schema.h"
#include "show/json.h"
#include "show/metrics.h"

/* Does not change *out_ms if the parameter is absent. */
static int read_time(const struct query *query, const char *name, int64_t *out_ms,
                     struct error *err)
{
    char typed[64];
    text_copy(typed, sizeof typed, span_of(json_path_text(query->parameters, name)));
    if (!*typed)
        return 0;
    char *plus = strrchr(typed, ' '); /* an unescaped + in a time zone arrives as a space */
    if (plus && strchr(typed, ':') && strchr(typed, ':') < plus)
        *plus = '+';

    int64_t time_ms = event_time_parse(span_of(typed));
    if (time_ms == TIME_UNKNOWN && !span_starts(span_of(typed), "1970-01-01"))
        return error_set(err, -EINVAL, "%s: \"%s\" is not a time such as 2026-03-11T09:00:00Z",
                         name, typed);
    *out_ms = time_ms - time_ms % SECOND_MS;
    return 0;
}

/* Sets the cluster and the times from the parameters. `span_ms` is the default range length. */
static int query_init(struct query *query, int64_t span_ms, struct error *err)
{
    query->cluster = json_path_text(query->parameters, "cluster");
    query->now_ms = clock_wall_ms();
    query->to_ms = roundup(query->now_ms + 1, SECOND_MS);
    if (read_time(query, "to", &query->to_ms, err) < 0)
        return -EINVAL;

    bool is_relative = duration_parse(json_path_text(query->parameters, "from"), &span_ms);
    query->from_ms = query->to_ms - (span_ms - span_ms % SECOND_MS);
    if (!is_relative && read_time(query, "from", &query->from_ms, err) < 0)
        return -EINVAL;
    query->from_ms = MAX(query->from_ms, SECOND_MS); /* zero means TIME_UNKNOWN */
    return query->from_ms < query->to_ms ? 0 : error_set(err, -EINVAL, "from must be before to");
}

json_t *time_or_null(int64_t time_ms)
{
    return time_ms == TIME_NEVER ? json_null() : time_json(time_ms);
}

json_t *text_or_null(const char *text)
{
    return *text ? json_string(text) : json_null();
}

json_t *keys_of(json_t *object)
{
    json_t *keys = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        json_array_append_new(keys, json_string(json_object_iter_key(at)));
    return keys;
}

void query_begin_answer(const struct query *query, json_t *members, FILE *out)
{
    // clang-format off
    json_auto_t *answer = xcheck(json_pack("{si so so so sb}",
        "schema", 1,
        "time", time_or_null(query->now_ms),
        "from", time_or_null(query->from_ms),
        "to", time_or_null(query->to_ms),
        "simulated", note_number(query->db, "simulated") != 0));
    // clang-format on
    json_object_update_new(answer, xcheck(members));
    fputc('{', out);
    json_dumpf(answer, out, JSON_EMBED | JSON_COMPACT | JSON_REAL_PRECISION(9));
}

void query_answer(const struct query *query, json_t *members, FILE *out)
{
    query_begin_answer(query, members, out);
    fputs("}\n", out);
}

static const struct route routes[] = {
    {"/api/v1/events", NULL, 0, JSON_CONTENT_TYPE},
    {"/api/v1/overview", view_overview, DAY_MS, JSON_CONTENT_TYPE},
    {"/api/v1/node", view_node, DAY_MS, JSON_CONTENT_TYPE},
    {"/api/v1/report", view_report, DAY_MS, JSON_CONTENT_TYPE},
    {"/api/v1/stalls", view_stalls, 30 * DAY_MS, JSON_CONTENT_TYPE},
    {"/api/v1/repairs", view_repairs, 30 * DAY_MS, JSON_CONTENT_TYPE},
    {"/api/v1/metrics", view_metrics, DAY_MS, JSON_CONTENT_TYPE},
    {"/metrics", view_prometheus, 5 * MINUTE_MS, METRICS_CONTENT_TYPE},
};

const struct route *route_find(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(routes); i++)
        if (strcmp(routes[i].path, path) == 0)
            return &routes[i];
    return NULL;
}

static int answer(struct sql *db, const struct fleet *fleet, struct request *request)
{
    struct query query = {db, fleet, request->parameters};
    int rc = query_init(&query, request->route->span_ms, &request->err);
    if (rc < 0)
        return rc;

    FILE *out = xcheck(open_memstream(&request->answer, &request->answer_length));
    sql_begin(db, SQL_READ);
    rc = request->route->view(&query, out, &request->err);
    rc = sql_end(db, &request->err) ?: rc; /* a database error would otherwise be a 404 */
    fclose(out);
    if (rc < 0)
        free(STEAL(request->answer));
    return rc;
}

void *query_run(void *argument)
{
    struct fleet *fleet = argument;
    AUTO(sql_free) struct sql *db = sql_new(fleet->database);
    for (struct request *request;
         queue_take(&fleet->reads, 0, clock_uptime_ms() + DAY_MS, &request);) {
        if (!request)
            continue;
        request->rc = answer(db, fleet, request);
        request->finish(request);
    }
    return NULL;
}
