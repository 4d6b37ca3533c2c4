/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/feed/feed.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/task.h"
#include "engine/event.h"
#include "fleet/api/nodes.h"
#include "fleet/db/schema.h"
#include "fleet/ingest/ingest.h"

/* Returns false when it is time to stop. */
static bool wait_interval(struct feed *feed)
{
    int64_t until_ms = clock_uptime_ms() + feed->interval_ms;
    struct timespec until = {until_ms / SECOND_MS, until_ms % SECOND_MS * 1000000};
    return sem_clockwait(&feed->stop, CLOCK_MONOTONIC, &until) < 0;
}

static void *run(void *argument)
{
    struct feed *feed = argument;
    struct error logged = {""}, err;
    do
        log_error_change(&logged, feed->poll(feed->state, feed->fleet, &err) < 0 ? &err : NULL);
    while (wait_interval(feed));
    return NULL;
}

void feed_start(struct feed *feed, struct fleet *fleet)
{
    feed->fleet = fleet;
    sem_init(&feed->stop, false, 0);
    feed->thread = thread_start(run, feed);
}

void feed_stop(struct feed *feed)
{
    sem_post(&feed->stop);
    thread_join_or_exit(feed->thread, EXIT_SUCCESS);
    sem_destroy(&feed->stop);
    feed->free(feed->state);
}

json_t *feed_event(const struct run_config *config, const char *scheduler, json_t *id,
                   int64_t time_ms, const char *type, const char *message, json_t *detail)
{
    const char *cluster = run_config_text(config, SETTING_CLUSTER);
    json_auto_t *own_id = id;
    enum status level = strstr(type, "-count") ? STATUS_DEGRADED : STATUS_HEALTHY;
    json_t *event =
        event_make((struct event_origin){config, "", time_ms}, type, level, message, detail);
    json_object_set_new(event, "id",
                        json_sprintf("%s/%s/%s", cluster, type, json_string_value(own_id)));
    json_object_set_new(event, "scheduler", json_string(scheduler));
    json_object_set_new(event, "node-role", json_string("HeadNode"));
    json_object_set_new(event, "component", json_string("sickbay-fleet"));
    json_object_del(event, "compute");
    return event;
}

/* Also tries the short host name, which Slurm uses. */
static bool is_absent(const struct node_row *node, const char *scheduler, const json_t *present)
{
    struct label host = label_of(node->name);
    *strchrnul(host.text, '.') = '\0';
    const json_t *is_on = json_path_at(present, node->name) ?: json_path_at(present, host.text);
    return is_on ? json_is_false(is_on) : strcmp(node->scheduler, scheduler) == 0;
}

int feed_report_gone(struct fleet *fleet, const char *scheduler, const json_t *present,
                     const char *reason, struct error *err)
{
    AUTO(sql_free) struct sql *db = sql_new(fleet->database);
    struct label cluster = label_of(run_config_text(&fleet->config, SETTING_CLUSTER));
    struct query query = {db, fleet, .cluster = cluster.text, .now_ms = clock_wall_ms(),
                          .from_ms = TIME_NEVER};
    sql_begin(db, SQL_READ);
    AUTO(nodes_clear) struct nodes nodes = nodes_load(&query);
    if (sql_end(db, err) < 0)
        return -EIO;

    json_auto_t *events = json_array();
    for (size_t i = 0; i < nodes.count; i++) {
        const struct node_row *node = &nodes.items[i];
        if (!is_absent(node, scheduler, present) ||
            query.now_ms - node->heard_ms < node->interval_ms * 3 / 2)
            continue;
        AUTO_FREE char *message = xasprintf("%s is gone: %s", node->name, reason);
        json_t *event = feed_event(
            &fleet->config, scheduler, json_sprintf("%s/%" PRId64, node->name, node->heard_ms),
            query.now_ms, "node-gone", message, json_pack("{ss}", "reason", reason));
        json_object_set_new(event, "compute",
                            json_pack("{ss ss}", "name", node->name, "instance-id", node->machine));
        json_array_append_new(events, event);
    }
    return ingest_submit_events(fleet, events, err);
}
