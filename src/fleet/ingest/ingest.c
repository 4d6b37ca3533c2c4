/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/ingest/ingest.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/codec.h"
#include "base/retention.h"
#include "fleet/db/schema.h"
#include "fleet/ingest/faults.h"
#include "fleet/ingest/heartbeats.h"
#include "fleet/ingest/rollups.h"

enum {
    BATCH_BYTES = 4 * 1024 * 1024,
    ERRORS_LISTED = 100,
    DROPPED_AT_ONCE = 5000,
    MAINTENANCE_MS = 5000, /* how often to count events stored by a replica that lacks a metric */
};

struct ingest {
    struct fleet *fleet;
    struct sql *db;
    struct counter counter;
    uint64_t lines[INGEST_RESULTS]; /* in the current transaction */
    int64_t maintenance_due_ms, expiry_due_ms;
    struct retention retention;
    struct error logged;
};

int ingest_prepare(const struct fleet *fleet, bool simulated, struct error *err)
{
    AUTO(sql_free) struct sql *db = sql_new(fleet->database);
    sql_begin(db, SQL_WRITE);
    bool is_new = schema_migrate(db);
    if (is_new)
        note_write(db, "simulated", json_integer(simulated));
    else if (simulated || note_number(db, "simulated"))
        sql_fail(db, simulated ? "--demo needs a new database" : "it holds demo data");
    return sql_end(db, err);
}

/* An event with a node name but no machine is stored under the machine that had the name then. */
static bool insert_event(struct ingest *ingest, const struct entry *entry, const char *line)
{
    struct digest id = entry_identity(entry);
    struct label type = label_of(entry->type);
    return sql_run(
        ingest->db,
        SQL("INSERT INTO events VALUES ($1, $2, $3, $4, $5, CASE WHEN $6 <> '' OR $7 = '' THEN $6"
            " ELSE COALESCE((SELECT machine FROM nodes WHERE cluster = $5 AND name = $7"
            " AND first_ms <= $4 AND gone_ms >= $4 ORDER BY first_ms DESC LIMIT 1), '') END, $8,"
            " $9) ON CONFLICT (id) DO NOTHING",
            SQL_INTEGER(ingest->counter.last + 1), SQL_TEXT(id.text),
            SQL_INTEGER(entry->received_ms), SQL_INTEGER(entry->time_ms),
            SQL_TEXT(entry->cluster.text), SQL_TEXT(entry->machine.text),
            SQL_TEXT(entry->node.text), SQL_TEXT(type.text), SQL_TEXT(line)));
}

/* Overwrites the byte after the line with a NUL. */
static enum ingest_result store_line(struct ingest *ingest, struct span line, struct error *err)
{
    AUTO(entry_clear) struct entry entry = {0};
    *(char *)line.end = '\0';
    if (entry_parse(&entry, line, clock_wall_ms(), err) < 0)
        return INGEST_REJECTED;
    if (entry.is_heartbeat) {
        heartbeats_note(ingest->db, &entry);
        return INGEST_ACCEPTED;
    }
    if (!insert_event(ingest, &entry, line.at))
        return INGEST_DUPLICATE;

    counter_add(&ingest->counter, &entry);
    if (strcmp(entry.type, "node-gone") == 0)
        heartbeats_note_gone(ingest->db, &entry);
    else if (entry.is_ours)
        faults_note_event(ingest->db, &entry);
    return INGEST_ACCEPTED;
}

static void store_request(struct ingest *ingest, struct request *request)
{
    json_int_t counts[INGEST_RESULTS] = {0}, number = 0;
    json_t *errors = json_array();
    for (struct span rest = {request->body, request->body + request->body_length};
         number++, !span_empty(rest);) {
        struct span line = span_trim(span_take_field(&rest, '\n'));
        if (span_empty(line))
            continue;
        struct error err;
        enum ingest_result result = store_line(ingest, line, &err);
        ingest->lines[result]++;
        if (counts[result]++ < ERRORS_LISTED && result == INGEST_REJECTED)
            json_array_append_new(
                errors, json_pack("{sI ss}", "line", number, "error", error_printable(&err).text));
    }

    json_auto_t *reply =
        json_pack("{sI sI sI so}", "accepted", counts[INGEST_ACCEPTED], "duplicates",
                  counts[INGEST_DUPLICATE], "rejected", counts[INGEST_REJECTED], "errors", errors);
    if (counts[INGEST_REJECTED] && !counts[INGEST_ACCEPTED] && !counts[INGEST_DUPLICATE]) {
        request->rc = error_set(&request->err, -EINVAL, "no line could be read");
        json_object_set_new(reply, "error", json_string(request->err.text));
    }
    request->answer = xcheck(json_dumps(reply, 0));
    request->answer_length = strlen(request->answer);
}

/* Age counts from arrival, so that an old log can be loaded. Returns true if more is left. */
static bool drop_old(struct sql *db, int64_t before_ms)
{
    struct sql_value before = SQL_INTEGER(before_ms);
    if (sql_run(db, SQL("DELETE FROM events WHERE received_ms < $1"
                        " AND seq < (SELECT MIN(seq) FROM events) + $2",
                        before, SQL_INTEGER(DROPPED_AT_ONCE))) > DROPPED_AT_ONCE / 2)
        return true;
    sql_run(db, SQL("DELETE FROM points WHERE received_ms < $1", before));
    sql_run(db, SQL("DELETE FROM nodes WHERE heard_ms < $1", before));
    sql_run(db, SQL("DELETE FROM faults WHERE received_ms < $1 AND (end_ms < $1 OR NOT EXISTS"
                    " (SELECT 1 FROM nodes WHERE nodes.cluster = faults.cluster"
                    " AND nodes.machine = faults.machine))",
                    before));
    return false;
}

/* At start-up, continues from the state that any replica stored last. The stored boot clock may be
 * another machine's, so it is replaced. */
static int64_t find_cutoff_ms(struct ingest *ingest)
{
    struct retention *retention = &ingest->retention;
    const char *damaged = NULL;
    if (!retention->wall_ms) {
        json_auto_t *note = note_read(ingest->db, "retention");
        retention_code(&(struct codec){note, true, &damaged}, retention);
        retention->boot_ms = clock_boot_ms();
    }
    int64_t cutoff_ms = retention_cutoff_ms(retention, ingest->fleet->retention_ms, clock_wall_ms(),
                                            clock_boot_ms());
    struct codec note = {json_object(), false, &damaged};
    retention_code(&note, retention);
    note_write(ingest->db, "retention", note.object);
    return cutoff_ms;
}

/* Counts older events for new metrics, and drops expired data, in steps that keep delays short. */
static void do_maintenance(struct ingest *ingest)
{
    int64_t now_ms = clock_uptime_ms(), step_ms = fleet_retention_step_ms(ingest->fleet);
    bool more = counter_catch_up(&ingest->counter);
    if (now_ms >= ingest->expiry_due_ms) {
        int64_t before_ms = find_cutoff_ms(ingest);
        if (drop_old(ingest->db, before_ms - before_ms % step_ms))
            more = true;
        else
            ingest->expiry_due_ms = now_ms + step_ms;
    }
    ingest->maintenance_due_ms =
        more ? now_ms : MIN(now_ms + MAINTENANCE_MS, ingest->expiry_due_ms);
}

static void store_batch(struct ingest *ingest, struct request *batch)
{
    sql_begin(ingest->db, SQL_WRITE);
    counter_begin(&ingest->counter, ingest->db, ingest->fleet);
    for (struct request *request = batch; request; request = request->next)
        store_request(ingest, request);
    if (clock_uptime_ms() >= ingest->maintenance_due_ms)
        do_maintenance(ingest);
    counter_end(&ingest->counter);

    struct error err;
    int rc = sql_end(ingest->db, &err);
    log_error_change(&ingest->logged, rc < 0 ? &err : NULL);
    if (rc < 0)
        ingest->maintenance_due_ms = clock_uptime_ms() + MAINTENANCE_MS;
    for (size_t i = 0; i < INGEST_RESULTS; i++) {
        ingest->fleet->lines[i] += rc < 0 ? 0 : ingest->lines[i];
        ingest->lines[i] = 0;
    }
    while (batch) {
        struct request *request = batch;
        batch = request->next;
        if (rc < 0) {
            request->rc = rc;
            request->err = err;
            free(STEAL(request->answer));
        }
        request->finish(request);
    }
}

void *ingest_run(void *fleet)
{
    struct ingest ingest = {fleet};
    ingest.db = sql_new(ingest.fleet->database);
    for (struct request *batch;
         queue_take(&ingest.fleet->writes, BATCH_BYTES, ingest.maintenance_due_ms, &batch);)
        store_batch(&ingest, batch);
    sql_free(&ingest.db);
    return NULL;
}

static void wake_submitter(struct request *request)
{
    sem_post(request->context);
}

int ingest_submit(struct fleet *fleet, struct span lines, struct error *err)
{
    if (span_empty(lines))
        return 0;
    sem_t stored;
    sem_init(&stored, false, 0);
    AUTO(request_clear)
    struct request request = {.body = xcalloc(span_len(lines) + 1, 1),
                              .body_length = span_len(lines),
                              .finish = wake_submitter,
                              .context = &stored};
    memcpy(request.body, lines.at, span_len(lines));
    queue_put(&fleet->writes, &request, SIZE_MAX);
    while (sem_wait(&stored) < 0)
        continue;
    sem_destroy(&stored);
    if (request.rc == 0 || request.rc == -EINVAL)
        return 0;
    *err = request.err;
    return request.rc;
}

int ingest_submit_events(struct fleet *fleet, const json_t *events, struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *lines = xcheck(open_memstream(&text, &length));
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_dumpf(json_array_get(events, i), lines, JSON_COMPACT);
        fputc('\n', lines);
    }
    fclose(lines);
    return ingest_submit(fleet, (struct span){text, text + length}, err);
}
