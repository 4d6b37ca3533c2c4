/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/api/routes.h"

#include <stdlib.h>

#include "base/clock.h"
#include "show/metrics.h"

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

void *routes_run(void *argument)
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
