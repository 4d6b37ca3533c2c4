/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/ingest/faults.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "fleet/db/schema.h"

/* The values $1 to $3 of most statements here. */
#define MACHINE_AND_TIME(entry) \
    SQL_TEXT((entry)->cluster.text), SQL_TEXT((entry)->machine.text), SQL_INTEGER((entry)->time_ms)

/* $4 is whether the faults have cleared. That may become known long after they ended. */
#define END_FAULTS                                                                   \
    "UPDATE faults SET end_ms = CASE WHEN end_ms > $3 THEN $3 ELSE end_ms END,"      \
    " cleared = cleared | $4 WHERE cluster = $1 AND machine = $2 AND start_ms <= $3" \
    " AND (end_ms > $3 OR cleared < $4)"

static struct label field(const json_t *object, const char *key)
{
    return label_of(json_path_text(object, key));
}

static bool is_drill(const json_t *finding)
{
    return json_is_true(json_path_at(finding, "drill"));
}

static bool is_fault(const json_t *finding)
{
    return json_path_equals(finding, "status", "unhealthy") && !is_drill(finding);
}

static struct label cause_of(const json_t *finding)
{
    struct label cause = field(finding, "rule");
    const json_t *code = json_path_at(finding, "xid") ?: json_path_at(finding, "sxid");
    if (json_is_integer(code))
        text_append(cause.text, sizeof cause.text, " %lld", json_integer_value(code));
    return cause;
}

/* The caller owns the result, which is NULL before the machine's first heartbeat. */
static json_t *last_report(struct sql *db, const struct entry *entry)
{
    sql_query(db, SQL("SELECT report FROM nodes WHERE cluster = $1 AND machine = $2"
                      " ORDER BY name = $3 DESC, heard_ms DESC LIMIT 1",
                      SQL_TEXT(entry->cluster.text), SQL_TEXT(entry->machine.text),
                      SQL_TEXT(entry->node.text)));
    return sql_next(db) ? json_loads(sql_text(db, 0), 0, NULL) : NULL;
}

static const json_t *gpu_of(const json_t *finding, const json_t *report)
{
    struct span pci = span_of(json_path_text(finding, "subject"));
    return span_take(&pci, "gpu/") ? json_path_find(json_path_at(report, "gpus"), "pci", pci.at)
                                   : NULL;
}

/* A fault that ended without clearing, and is reported again, keeps its original onset_ms. */
static void begin_fault(struct sql *db, const struct entry *entry, const json_t *finding,
                        const json_t *report, int64_t end_ms)
{
    struct label id = field(finding, "id"), rule = field(finding, "rule"),
                 subject = field(finding, "subject"), summary = field(finding, "summary"),
                 remedy = field(finding, "remedy"), cause = cause_of(finding);
    const json_t *gpu = gpu_of(finding, report);
    struct label uuid = field(gpu, "uuid"), serial = field(gpu, "serial");
    bool held_back = json_is_true(json_path_at(finding, "held_back"));
    bool certain = json_is_true(json_path_at(finding, "certain"));

    sql_run(db, SQL("INSERT INTO faults VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,"
                    " $13, $14, $15, $16, COALESCE((SELECT MIN(onset_ms) FROM faults"
                    " WHERE cluster = $1 AND machine = $2 AND finding = $4 AND start_ms <= $3"
                    " AND cleared = 0), $3)) ON CONFLICT DO NOTHING",
                    MACHINE_AND_TIME(entry), SQL_TEXT(id.text),
                    SQL_INTEGER(held_back ? TIME_NEVER : entry->time_ms), SQL_INTEGER(end_ms),
                    SQL_INTEGER(entry->received_ms), SQL_TEXT(rule.text), SQL_TEXT(cause.text),
                    SQL_TEXT(subject.text), SQL_TEXT(summary.text), SQL_TEXT(remedy.text),
                    SQL_TEXT(uuid.text), SQL_TEXT(serial.text), SQL_INTEGER(certain),
                    SQL_INTEGER(end_ms != TIME_NEVER)));
}

static void end_fault(struct sql *db, const struct entry *entry, bool has_cleared)
{
    struct label id = field(entry->detail, "id");
    sql_run(db, SQL(END_FAULTS " AND finding = $5", MACHINE_AND_TIME(entry),
                    SQL_INTEGER(has_cleared), SQL_TEXT(id.text)));
}

static void on_active(struct sql *db, const struct entry *entry)
{
    if (!is_fault(entry->detail)) {
        end_fault(db, entry, true);
        return;
    }
    if (faults_since_ms(db, entry, entry->detail) != TIME_UNKNOWN)
        return;
    json_auto_t *report = last_report(db, entry);
    bool is_over = strcmp(entry->type, "past-finding") == 0;
    begin_fault(db, entry, entry->detail, report, is_over ? entry->time_ms : TIME_NEVER);
}

/* One budget event covers all of a node's inferred findings under a rule. A fault that has already
 * taken the node out keeps its earlier out_ms when the budget is granted. */
static void on_budget(struct sql *db, const struct entry *entry)
{
    struct label rule = field(entry->detail, "rule");
    bool granted = strcmp(entry->type, "budget-granted") == 0;
    sql_run(db, SQL("UPDATE faults SET out_ms = $5 WHERE cluster = $1 AND machine = $2"
                    " AND rule = $4 AND start_ms <= $3 AND end_ms > $3 AND certain = 0"
                    " AND (out_ms > $3 OR $5 > $3)",
                    MACHINE_AND_TIME(entry), SQL_TEXT(rule.text),
                    SQL_INTEGER(granted ? entry->time_ms : TIME_NEVER)));
}

void faults_note_event(struct sql *db, const struct entry *entry)
{
    const char *type = entry->type;
    if (!entry->machine.text[0] || is_drill(entry->detail))
        return;
    if (strcmp(type, "finding-active") == 0 || strcmp(type, "past-finding") == 0)
        on_active(db, entry);
    else if (strcmp(type, "finding-cleared") == 0 || strcmp(type, "finding-silenced") == 0)
        end_fault(db, entry, strcmp(type, "finding-cleared") == 0);
    else if (strcmp(type, "budget-granted") == 0 || strcmp(type, "budget-held-back") == 0)
        on_budget(db, entry);
}

/* Adds the GPU's UUID and serial to faults that were stored before the first heartbeat. */
static void identify_gpus(struct sql *db, const struct entry *entry, const json_t *gpus)
{
    sql_query(db, SQL("SELECT 1 FROM faults WHERE cluster = $1 AND machine = $2 AND start_ms <= $3"
                      " LIMIT 1",
                      MACHINE_AND_TIME(entry)));
    size_t count = sql_next(db) ? MIN(json_array_size(gpus), GPUS_MAX) : 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *gpu = json_array_get(gpus, i);
        struct label pci = field(gpu, "pci"), uuid = field(gpu, "uuid"),
                     serial = field(gpu, "serial");
        sql_run(db, SQL("UPDATE faults SET uuid = $5, serial = $6 WHERE cluster = $1"
                        " AND machine = $2 AND start_ms <= $3 AND subject = 'gpu/' || $4"
                        " AND uuid = ''",
                        MACHINE_AND_TIME(entry), SQL_TEXT(pci.text), SQL_TEXT(uuid.text),
                        SQL_TEXT(serial.text)));
    }
}

/* An event arrives before the next heartbeat, so its GPU was taken from the previous heartbeat.
 * This corrects the fault if the GPU was swapped in between. */
static void correct_gpu(struct sql *db, const struct entry *entry, const json_t *finding,
                        const json_t *report)
{
    const json_t *gpu = gpu_of(finding, report);
    struct label id = field(finding, "id"), uuid = field(gpu, "uuid"),
                 serial = field(gpu, "serial");
    sql_run(db, SQL("UPDATE faults SET uuid = $5, serial = $6 WHERE cluster = $1 AND machine = $2"
                    " AND finding = $4 AND start_ms <= $3 AND end_ms > $3 AND $5 NOT IN ('', uuid)",
                    MACHINE_AND_TIME(entry), SQL_TEXT(id.text), SQL_TEXT(uuid.text),
                    SQL_TEXT(serial.text)));
}

void faults_note_heartbeat(struct sql *db, const struct entry *entry, int64_t previous_ms)
{
    const json_t *report = json_path_at(entry->detail, "node"),
                 *findings = json_path_at(report, "findings");
    if (previous_ms == TIME_UNKNOWN)
        identify_gpus(db, entry, json_path_at(report, "gpus"));
    if (!json_path_equals(report, "status", "unhealthy")) {
        bool have_cleared = !json_path_equals(report, "status", "unknown") &&
                            !json_path_find(findings, "state", "silenced");
        /* With cloned firmware ids, the faults may belong to another node that is unhealthy. */
        sql_run(db,
                SQL(END_FAULTS " AND NOT EXISTS (SELECT 1 FROM nodes WHERE cluster = $1"
                               " AND machine = $2 AND status = 'unhealthy' AND gone_ms = $5)",
                    MACHINE_AND_TIME(entry), SQL_INTEGER(have_cleared), SQL_INTEGER(TIME_NEVER)));
        return;
    }
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (!is_fault(finding) || !json_path_equals(finding, "state", "active"))
            continue;
        int64_t since_ms = faults_since_ms(db, entry, finding);
        if (since_ms == TIME_UNKNOWN)
            begin_fault(db, entry, finding, report, TIME_NEVER);
        else if (since_ms > previous_ms)
            correct_gpu(db, entry, finding, report);
    }
}

int64_t faults_since_ms(struct sql *db, const struct entry *entry, const json_t *finding)
{
    struct label id = field(finding, "id");
    sql_query(db, SQL("SELECT start_ms FROM faults WHERE cluster = $1 AND machine = $2"
                      " AND finding = $4 AND start_ms <= $3 AND end_ms > $3",
                      MACHINE_AND_TIME(entry), SQL_TEXT(id.text)));
    return sql_next(db) ? sql_integer(db, 0) : TIME_UNKNOWN;
}

void faults_end_by_name(struct sql *db, const struct entry *entry, const char *except_machine)
{
    sql_run(db, SQL("UPDATE faults SET end_ms = $3 WHERE cluster = $1 AND machine IN"
                    " (SELECT machine FROM nodes WHERE cluster = $1 AND name = $2 AND machine <> $4"
                    " AND gone_ms = $3) AND start_ms <= $3 AND end_ms > $3",
                    SQL_TEXT(entry->cluster.text), SQL_TEXT(entry->node.text),
                    SQL_INTEGER(entry->time_ms), SQL_TEXT(except_machine)));
}

struct fault_walk faults_walk(const struct query *query)
{
    sql_query(query->db,
              SQL("SELECT cluster, machine, cause, subject, remedy, uuid, serial, start_ms, end_ms,"
                  " out_ms, onset_ms FROM faults WHERE end_ms >= $2 AND start_ms < $3"
                  " AND ($1 = '' OR cluster = $1) ORDER BY cluster, machine, start_ms, finding",
                  SQL_TEXT(query->cluster), SQL_INTEGER(query->from_ms),
                  SQL_INTEGER(query->to_ms)));
    return (struct fault_walk){query};
}

bool faults_next(struct fault_walk *walk)
{
    struct sql *db = walk->query->db;
    if (!sql_next(db))
        return false;
    const char *cluster = sql_text(db, 0), *machine = sql_text(db, 1);
    walk->is_new_machine =
        strcmp(machine, walk->machine.text) != 0 || strcmp(cluster, walk->cluster.text) != 0;
    if (walk->is_new_machine) {
        walk->cluster = label_of(cluster);
        walk->machine = label_of(machine);
        walk->downtime = (struct downtime){0};
    }
    walk->cause = sql_text(db, 2);
    walk->subject = sql_text(db, 3);
    walk->remedy = sql_text(db, 4);
    walk->uuid = sql_text(db, 5);
    walk->serial = sql_text(db, 6);
    walk->start_ms = sql_integer(db, 7);
    walk->end_ms = sql_integer(db, 8);
    walk->out_ms = sql_integer(db, 9);
    walk->onset_ms = sql_integer(db, 10);
    walk->loss = downtime_add(&walk->downtime, walk);
    return true;
}

struct loss downtime_add(struct downtime *downtime, const struct fault_walk *walk)
{
    const struct query *query = walk->query;
    struct loss loss = {walk->onset_ms > downtime->faulty_until_ms};
    int64_t from_ms = MAX(MAX(walk->out_ms, downtime->out_until_ms), query->from_ms);
    int64_t to_ms = MIN(walk->end_ms, MIN(query->to_ms, query->now_ms));
    downtime->faulty_until_ms = MAX(downtime->faulty_until_ms, walk->end_ms);
    if (from_ms < to_ms) {
        loss.hours = (double)(to_ms - from_ms) / HOUR_MS;
        downtime->out_until_ms = to_ms;
    }
    return loss;
}
