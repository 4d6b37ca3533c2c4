/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/api/query.h"

#include <errno.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "events/event_log.h"
#include "fleet/db/schema.h"
#include "show/json.h"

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

int query_init(struct query *query, int64_t span_ms, struct error *err)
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
