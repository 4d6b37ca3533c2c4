/* SPDX-License-Identifier: Apache-2.0 */
/* sql_sqlite: the SQLite engine, for one server with a file on its local disk. */
#include <sqlite3.h>
#include <stdlib.h>

#include "fleet/db/sql_engine.h"

enum {
    BUSY_MS = 10000
};

static bool check(struct sql *db, int code)
{
    if (code != SQLITE_OK) {
        AUTO_FREE char *reason = xasprintf("%s: %s", db->address, sqlite3_errmsg(db->connection));
        sql_fail(db, reason);
    }
    return code == SQLITE_OK;
}

static void script(struct sql *db, const char *text)
{
    check(db, sqlite3_exec(db->connection, text, NULL, NULL, NULL));
}

static void connect(struct sql *db)
{
    sqlite3 *connection = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    /* Without "./", ":memory:" or "" would give each thread its own temporary database. */
    AUTO_FREE char *path = xasprintf("%s%s", db->address[0] == '/' ? "" : "./", db->address);
    int code = sqlite3_open_v2(path, &connection, flags, NULL);
    db->connection = connection;
    if (!check(db, code))
        return;
    sqlite3_busy_timeout(connection, BUSY_MS);
    script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -16384;"
               "PRAGMA wal_autocheckpoint = 16384; PRAGMA journal_size_limit = 134217728;"
               "PRAGMA temp_store = MEMORY");
}

static void disconnect(void *connection)
{
    sqlite3_close(connection);
}

static void *prepare(struct sql *db, struct sql_statement statement)
{
    sqlite3_stmt *prepared = NULL;
    check(db, sqlite3_prepare_v2(db->connection, statement.text, -1, &prepared, NULL));
    return prepared;
}

static void release(void *prepared)
{
    sqlite3_finalize(prepared);
}

/* SQLite treats $2 as a name, and numbers the parameters in order of first appearance. */
static void start(struct sql *db, void *prepared, struct sql_statement statement)
{
    for (int i = sqlite3_bind_parameter_count(prepared); i > 0; i--) {
        unsigned long number = strtoul(sqlite3_bind_parameter_name(prepared, i) + 1, NULL, 10);
        const struct sql_value *value = &statement.values[number - 1];
        if (value->kind == SQL_KIND_TEXT)
            sqlite3_bind_text(prepared, i, value->text, -1, SQLITE_TRANSIENT);
        else if (value->kind == SQL_KIND_INTEGER)
            sqlite3_bind_int64(prepared, i, value->integer);
        else
            sqlite3_bind_double(prepared, i, value->real);
    }
    db->query = prepared;
}

static bool step(struct sql *db)
{
    int code = sqlite3_step(db->query);
    if (code == SQLITE_DONE)
        db->changed = sqlite3_changes(db->connection);
    else if (code != SQLITE_ROW)
        check(db, code);
    return code == SQLITE_ROW;
}

static void stop(struct sql *db)
{
    sqlite3_reset(db->query);
}

static const char *text(struct sql *db, int column)
{
    const unsigned char *value = sqlite3_column_text(db->query, column);
    return value ? (const char *)value : "";
}

static int64_t integer(struct sql *db, int column)
{
    return sqlite3_column_int64(db->query, column);
}

static double real(struct sql *db, int column)
{
    return sqlite3_column_double(db->query, column);
}

const struct sql_engine sqlite_engine = {
    .begin = {[SQL_READ] = "BEGIN", [SQL_WRITE] = "BEGIN IMMEDIATE"},
    .connect = connect,
    .disconnect = disconnect,
    .script = script,
    .prepare = prepare,
    .release = release,
    .start = start,
    .step = step,
    .stop = stop,
    .text = text,
    .integer = integer,
    .real = real,
};
