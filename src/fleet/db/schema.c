/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/db/schema.h"

/* Step n takes the schema from version n to n + 1. A released step is never changed. */
static const char *const migrations[] = {
    "CREATE TABLE events (seq BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    "  received_ms BIGINT NOT NULL, time_ms BIGINT NOT NULL, cluster TEXT NOT NULL,"
    "  machine TEXT NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL);"
    "CREATE INDEX events_of_machine ON events (machine, time_ms);"
    "CREATE INDEX events_of_stalls ON events (time_ms)"
    "  WHERE type IN ('stall-began', 'stall-ended');"

    "CREATE TABLE nodes (cluster TEXT NOT NULL, machine TEXT NOT NULL, name TEXT NOT NULL,"
    "  scheduler TEXT NOT NULL, first_ms BIGINT NOT NULL, beat_ms BIGINT NOT NULL,"
    "  heard_ms BIGINT NOT NULL, interval_ms BIGINT NOT NULL, gone_ms BIGINT NOT NULL,"
    "  gone_reason TEXT NOT NULL, status TEXT NOT NULL, removal TEXT NOT NULL,"
    "  gpus BIGINT NOT NULL, concern TEXT NOT NULL, report TEXT NOT NULL,"
    "  PRIMARY KEY (cluster, machine, name));"
    "CREATE INDEX nodes_by_name ON nodes (cluster, name);"

    "CREATE TABLE faults (cluster TEXT NOT NULL, machine TEXT NOT NULL, start_ms BIGINT NOT NULL,"
    "  finding TEXT NOT NULL, out_ms BIGINT NOT NULL, end_ms BIGINT NOT NULL,"
    "  received_ms BIGINT NOT NULL, rule TEXT NOT NULL, cause TEXT NOT NULL,"
    "  subject TEXT NOT NULL, summary TEXT NOT NULL, remedy TEXT NOT NULL, uuid TEXT NOT NULL,"
    "  serial TEXT NOT NULL, PRIMARY KEY (cluster, machine, start_ms, finding));"
    "CREATE INDEX faults_by_end ON faults (end_ms);"

    "CREATE TABLE points (width_ms BIGINT NOT NULL, start_ms BIGINT NOT NULL, metric TEXT NOT NULL,"
    "  cluster TEXT NOT NULL, samples BIGINT NOT NULL, total DOUBLE PRECISION NOT NULL,"
    "  low DOUBLE PRECISION NOT NULL, high DOUBLE PRECISION NOT NULL, received_ms BIGINT NOT NULL,"
    "  PRIMARY KEY (width_ms, start_ms, metric, cluster, received_ms));",

    "ALTER TABLE faults ADD COLUMN certain BIGINT NOT NULL DEFAULT 0",

    "ALTER TABLE faults ADD COLUMN cleared BIGINT NOT NULL DEFAULT 1;"
    "ALTER TABLE faults ADD COLUMN onset_ms BIGINT NOT NULL DEFAULT 0;"
    "UPDATE faults SET onset_ms = start_ms",
};

bool schema_migrate(struct sql *db)
{
    sql_script(db, "CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)");
    size_t version = (size_t)note_number(db, "version");
    if (version > ARRAY_LEN(migrations)) {
        AUTO_FREE char *reason =
            xasprintf("it is of version %zu, from a newer sickbay; it is left as it is", version);
        sql_fail(db, reason);
    }
    for (size_t step = version; step < ARRAY_LEN(migrations); step++) {
        sql_script(db, migrations[step]);
        note_write(db, "version", json_integer((json_int_t)step + 1));
    }
    return version == 0;
}

json_t *note_read(struct sql *db, const char *name)
{
    sql_query(db, SQL("SELECT value FROM notes WHERE name = $1", SQL_TEXT(name)));
    return sql_next(db) ? json_loads(sql_text(db, 0), JSON_DECODE_ANY, NULL) : NULL;
}

int64_t note_number(struct sql *db, const char *name)
{
    json_auto_t *note = note_read(db, name);
    return json_integer_value(note);
}

void note_write(struct sql *db, const char *name, json_t *value)
{
    json_auto_t *owned = value;
    AUTO_FREE char *text = xcheck(json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY));
    sql_run(db, SQL("INSERT INTO notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
                    SQL_TEXT(name), SQL_TEXT(text)));
}
