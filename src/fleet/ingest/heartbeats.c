/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/ingest/heartbeats.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "fleet/db/schema.h"
#include "fleet/ingest/faults.h"
#include "model/enums.h"

const char *const removal_kind_names[] = {"none", "held-back", "inferred", "certain", NULL};

static enum removal_kind removal_by(const json_t *finding)
{
    int state = text_index(finding_state_names, json_path_text(finding, "state"));
    if (!json_path_equals(finding, "status", "unhealthy") || state < 0 ||
        !finding_state_sets_status(state))
        return REMOVAL_NONE;
    if (json_is_true(json_path_at(finding, "certain")))
        return REMOVAL_CERTAIN;
    return json_is_true(json_path_at(finding, "held_back")) ? REMOVAL_HELD_BACK : REMOVAL_INFERRED;
}

static enum removal_kind removal_of(const json_t *report)
{
    enum removal_kind worst = REMOVAL_NONE;
    const json_t *findings = json_path_at(report, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++)
        worst = MAX(worst, removal_by(json_array_get(findings, i)));
    return worst;
}

/* Prefers `since_ms`, because the first_seen of a recurring finding is long before this outage. */
static json_t *attention_with(const char *why, const json_t *finding, int64_t since_ms)
{
    // clang-format off
    return json_pack("{ss so ss so ss so}",
        "why", why,
        "rule", text_or_null(json_path_text(finding, "rule")),
        "summary", json_path_text(finding, "summary"),
        "remedy", text_or_null(json_path_text(finding, "remedy")),
        "next_step", json_path_text(finding, "next_step"),
        "since", since_ms ? time_or_null(since_ms) : text_or_null(json_path_text(finding, "first_seen")));
    // clang-format on
}

/* After the agent has handed the repair over to a person, it reports no repair phase. */
static json_t *attention_with_remedy(struct sql *db, const struct entry *entry,
                                     const json_t *finding)
{
    int phase = text_index(repair_phase_names, json_path_text(entry->detail, "repair"));
    json_t *attention = attention_with(phase > PHASE_NONE ? "repair" : "remedy", finding,
                                       faults_since_ms(db, entry, finding));
    if (phase > PHASE_NONE)
        json_object_set_new(
            attention, "next_step",
            json_sprintf("None yet. Repair is at this phase: %s.", repair_phase_names[phase]));
    return attention;
}

/* Returns why the node needs a person, or NULL. A report lists its worst findings first. */
static json_t *attention_of(struct sql *db, const struct entry *entry, const json_t *report)
{
    const json_t *worst = json_path_find(json_path_at(report, "findings"), "state", "active");
    enum removal_kind removal = removal_by(worst);
    if (removal != REMOVAL_NONE && json_is_true(json_path_at(worst, "drill"))) {
        json_t *attention = attention_with("drill", worst, TIME_UNKNOWN);
        json_object_set_new(attention, "remedy", json_null());
        return attention;
    }
    if (removal == REMOVAL_HELD_BACK)
        return attention_with("held-back", worst, faults_since_ms(db, entry, worst));
    if (removal != REMOVAL_NONE)
        return attention_with_remedy(db, entry, worst);
    if (!json_path_equals(report, "status", "unknown"))
        return NULL;
    if (json_path_equals(worst, "status", "unknown"))
        return attention_with("blind", worst, TIME_UNKNOWN);

    const json_t *source = json_path_find(json_path_at(report, "coverage"), "state", "blind");
    json_auto_t *gap = json_pack("{so ss}", "summary",
                                 json_sprintf("%s is blind: %s", json_path_text(source, "source"),
                                              json_path_text(source, "detail")),
                                 "next_step", "Run sickbay doctor on the node.");
    return attention_with("blind", gap, TIME_UNKNOWN);
}

/* Drops a heartbeat that is older than the stored one, but only for one interval, because the
 * node's clock may have been set back. Returns whether it was stored. */
static bool store_heartbeat(struct sql *db, const struct entry *entry)
{
    json_t *report = json_path_at(entry->detail, "node");
    json_object_set_new(report, "name", json_string(entry->node.text));
    json_auto_t *attention = attention_of(db, entry, report);
    AUTO_FREE char *attention_text = json_dumps(attention, JSON_COMPACT);
    AUTO_FREE char *report_text = xcheck(json_dumps(report, JSON_COMPACT));
    struct label scheduler = label_of(json_path_text(entry->event, "scheduler"));

    return sql_run(
        db, SQL("INSERT INTO nodes VALUES ($1, $2, $3, $4, $5, $5, $6, $7, $8, '', $9, $10, $11,"
                " $12, $13) ON CONFLICT (cluster, machine, name) DO UPDATE SET scheduler = $4,"
                " beat_ms = $5, heard_ms = $6, interval_ms = $7, gone_ms = $8, gone_reason = '',"
                " status = $9, removal = $10, gpus = $11, concern = $12, report = $13"
                " WHERE nodes.beat_ms <= $5 OR nodes.heard_ms + nodes.interval_ms < $6",
                SQL_TEXT(entry->cluster.text), SQL_TEXT(entry->machine.text),
                SQL_TEXT(entry->node.text), SQL_TEXT(scheduler.text), SQL_INTEGER(entry->time_ms),
                SQL_INTEGER(entry->received_ms),
                SQL_INTEGER(json_path_integer(entry->detail, "interval_ms")),
                SQL_INTEGER(TIME_NEVER), SQL_TEXT(json_path_text(report, "status")),
                SQL_TEXT(removal_kind_names[removal_of(report)]),
                SQL_INTEGER(json_array_size(json_path_at(report, "gpus"))),
                SQL_TEXT(attention_text ?: ""), SQL_TEXT(report_text)));
}

/* Marks as gone the other machines with this name, and the other names of this machine. Cloned
 * firmware gives several live nodes one id, so only a node's first heartbeat is assumed to be a
 * rename. After that, the other name must also have missed two heartbeats. */
static void mark_replaced_nodes(struct sql *db, const struct entry *entry, bool is_first)
{
    struct sql_value cluster = SQL_TEXT(entry->cluster.text), name = SQL_TEXT(entry->node.text);
    struct sql_value machine = SQL_TEXT(entry->machine.text), now = SQL_INTEGER(entry->time_ms);
    if (sql_run(db,
                SQL("UPDATE nodes SET gone_ms = $4, gone_reason = 'another machine has its name'"
                    " WHERE cluster = $1 AND name = $3 AND machine <> $2 AND gone_ms = $5",
                    cluster, machine, name, now, SQL_INTEGER(TIME_NEVER))))
        faults_end_by_name(db, entry, entry->machine.text);
    sql_run(db, SQL("UPDATE nodes SET gone_ms = $4, gone_reason = 'renamed ' || $3"
                    " WHERE cluster = $1 AND machine = $2 AND name <> $3 AND gone_ms = $5"
                    " AND heard_ms + 2 * interval_ms < $6",
                    cluster, machine, name, now, SQL_INTEGER(TIME_NEVER),
                    SQL_INTEGER(is_first ? TIME_NEVER : entry->received_ms)));
}

void heartbeats_note(struct sql *db, const struct entry *entry)
{
    sql_query(db, SQL("SELECT gone_ms, beat_ms FROM nodes WHERE cluster = $1 AND machine = $2"
                      " AND name = $3",
                      SQL_TEXT(entry->cluster.text), SQL_TEXT(entry->machine.text),
                      SQL_TEXT(entry->node.text)));
    bool is_first = !sql_next(db), was_absent = is_first || sql_integer(db, 0) != TIME_NEVER;
    int64_t previous_ms = is_first ? TIME_UNKNOWN : sql_integer(db, 1);
    if (!store_heartbeat(db, entry))
        return;
    if (was_absent)
        mark_replaced_nodes(db, entry, is_first);
    faults_note_heartbeat(db, entry, previous_ms);
}

/* The event is ignored only if a heartbeat is later by both the node's clock and the server's. */
void heartbeats_note_gone(struct sql *db, const struct entry *entry)
{
    struct label reason = label_of(json_path_text(entry->detail, "reason"));
    if (sql_run(db,
                SQL("UPDATE nodes SET gone_ms = $3, gone_reason = $4 WHERE cluster = $1"
                    " AND name = $2 AND gone_ms = $5 AND (beat_ms <= $3 OR heard_ms <= $3)",
                    SQL_TEXT(entry->cluster.text), SQL_TEXT(entry->node.text),
                    SQL_INTEGER(entry->time_ms), SQL_TEXT(reason.text), SQL_INTEGER(TIME_NEVER))))
        faults_end_by_name(db, entry, "");
}
