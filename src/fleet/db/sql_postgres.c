/* SPDX-License-Identifier: Apache-2.0 */
/* sql_postgres: the PostgreSQL engine, for several replicas that share a database. */
#include <assert.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <stdlib.h>

#include "base/text.h"
#include "fleet/db/sql_engine.h"

enum {
    VALUES_MAX = 24
};

/* The OIDs of text, int8 and float8 in pg_type. */
static const Oid types[] = {[SQL_KIND_TEXT] = 25, [SQL_KIND_INTEGER] = 20, [SQL_KIND_REAL] = 701};

static bool check(struct sql *db, const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    bool ok = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    if (!ok)
        sql_fail(db, PQerrorMessage(db->connection));
    return ok;
}

static void script(struct sql *db, const char *text)
{
    PGresult *result = PQexec(db->connection, text);
    check(db, result);
    PQclear(result);
}

/* libpq gives a line for each host that it tried. Its hints are on indented lines. */
static void fail_to_connect(struct sql *db)
{
    struct error reasons = {""};
    for (struct span rest = span_of(PQerrorMessage(db->connection)); !span_empty(rest);) {
        struct span line = span_take_field(&rest, '\n');
        if (!span_starts(line, "\t"))
            text_append(reasons.text, sizeof reasons.text, "%s%.*s", reasons.text[0] ? "; " : "",
                        SPAN_ARGS(line));
    }
    sql_fail(db, reasons.text);
}

/* The session settings release a frozen replica's lock within seconds, and make commits durable. */
static void connect(struct sql *db)
{
    /* Options in the URI override the keys before "dbname". */
    static const char *const keys[] = {
        "connect_timeout",      "tcp_user_timeout", "keepalives_idle", "application_name",
        "target_session_attrs", "dbname",           "client_encoding", NULL};
    const char *const values[] = {"5",          "20000",     "10",   "sickbay-fleet",
                                  "read-write", db->address, "UTF8", NULL};

    PQconninfoOption *parsed = PQconninfoParse(db->address, NULL);
    if (!parsed) { /* libpq's error message would include the password */
        sql_fail(db, "its URI is malformed");
        return;
    }
    PQconninfoFree(parsed);

    db->connection = xcheck(PQconnectdbParams(keys, values, true));
    if (PQstatus(db->connection) != CONNECTION_OK)
        fail_to_connect(db);
    sql_script(db, "SET client_min_messages = error; SET statement_timeout = '60s';"
                   "SET idle_in_transaction_session_timeout = '10s';"
                   "SELECT set_config('synchronous_commit', 'on', false)"
                   " WHERE current_setting('synchronous_commit') = 'off'");
}

static void disconnect(void *connection)
{
    PQfinish(connection);
}

/* Returns the name of the prepared statement. */
static void *prepare(struct sql *db, struct sql_statement statement)
{
    Oid kinds[VALUES_MAX];
    assert(statement.count <= VALUES_MAX);
    for (size_t i = 0; i < statement.count; i++)
        kinds[i] = types[statement.values[i].kind];

    AUTO_FREE char *name = xasprintf("s%zu", db->prepared.count);
    PGresult *result = PQprepare(db->connection, name, statement.text, (int)statement.count, kinds);
    bool ok = check(db, result);
    PQclear(result);
    return ok ? STEAL(name) : NULL;
}

/* Rows are fetched one at a time, to keep memory constant. db->query holds the current row, or an
 * empty result before the first row. */
static void start(struct sql *db, void *prepared, struct sql_statement statement)
{
    char numbers[VALUES_MAX][32];
    const char *texts[VALUES_MAX];
    for (size_t i = 0; i < statement.count; i++) {
        const struct sql_value *value = &statement.values[i];
        if (value->kind == SQL_KIND_INTEGER)
            text_format(numbers[i], sizeof numbers[i], "%" PRId64, value->integer);
        else if (value->kind == SQL_KIND_REAL)
            text_format(numbers[i], sizeof numbers[i], "%.17g", value->real);
        texts[i] = value->kind == SQL_KIND_TEXT ? value->text : numbers[i];
    }
    if (PQsendQueryPrepared(db->connection, prepared, (int)statement.count, texts, NULL, NULL, 0) &&
        PQsetSingleRowMode(db->connection))
        db->query = xcheck(PQmakeEmptyPGresult(NULL, PGRES_EMPTY_QUERY));
    else
        sql_fail(db, PQerrorMessage(db->connection));
}

static bool step(struct sql *db)
{
    PQclear(db->query);
    db->query = PQgetResult(db->connection);
    if (PQresultStatus(db->query) == PGRES_SINGLE_TUPLE)
        return true;
    if (check(db, db->query))
        db->changed = strtoll(PQcmdTuples(db->query), NULL, 10);
    return false;
}

static void stop(struct sql *db)
{
    PQclear(db->query);
    for (PGresult *rest; (rest = PQgetResult(db->connection)); PQclear(rest))
        if (PQresultStatus(rest) != PGRES_SINGLE_TUPLE)
            check(db, rest);
}

static const char *text(struct sql *db, int column)
{
    return PQgetvalue(db->query, 0, column);
}

static int64_t integer(struct sql *db, int column)
{
    return strtoll(text(db, column), NULL, 10);
}

static double real(struct sql *db, int column)
{
    return strtod(text(db, column), NULL);
}

/* A failover can make the old primary read-only and leave its connections open. Reads there would
 * be out of date. This makes sql_begin() connect again, so that libpq chooses the host. */
#define FAIL_IF_READ_ONLY                                                          \
    "DO $$BEGIN IF current_setting('default_transaction_read_only')::boolean THEN" \
    " RAISE 'it is read-only'; END IF; END$$;"

const struct sql_engine postgres_engine = {
    .begin = {[SQL_READ] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" FAIL_IF_READ_ONLY,
              [SQL_WRITE] = "BEGIN ISOLATION LEVEL READ COMMITTED;" FAIL_IF_READ_ONLY
                            "SELECT pg_advisory_xact_lock(9743)"},
    .connect = connect,
    .disconnect = disconnect,
    .script = script,
    .prepare = prepare,
    .release = free,
    .start = start,
    .step = step,
    .stop = stop,
    .text = text,
    .integer = integer,
    .real = real,
};
