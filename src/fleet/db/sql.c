/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/db/sql.h"

#include <errno.h>
#include <stdlib.h>

#include "fleet/db/sql_engine.h"

struct sql *sql_new(const char *address)
{
    struct sql *db = xcalloc(1, sizeof *db);
    bool is_uri = span_starts(span_of(address), "postgresql://") ||
                  span_starts(span_of(address), "postgres://");
    db->engine = is_uri ? &postgres_engine : &sqlite_engine;
    db->address = address;
    return db;
}

static void end_query(struct sql *db)
{
    if (db->query)
        db->engine->stop(db);
    db->query = NULL;
}

/* This also rolls back any open transaction. */
static void disconnect(struct sql *db)
{
    end_query(db);
    void *prepared;
    for (size_t position = 0; (prepared = map_next(&db->prepared, &position));)
        db->engine->release(prepared);
    map_clear(&db->prepared);
    if (db->connection)
        db->engine->disconnect(STEAL(db->connection));
    db->failed = false;
}

void sql_free(struct sql **db)
{
    if (*db)
        disconnect(*db);
    free(STEAL(*db));
}

void sql_fail(struct sql *db, const char *reason)
{
    struct span rest = span_of(reason), line = span_take_field(&rest, '\n');
    if (!db->failed)
        error_write(&db->err, "cannot use the database: %.*s", SPAN_ARGS(line));
    db->failed = true;
}

void sql_script(struct sql *db, const char *text)
{
    end_query(db);
    if (!db->failed)
        db->engine->script(db, text);
}

/* Reconnects once, because the connection may have been lost while it was idle. */
void sql_begin(struct sql *db, enum sql_access access)
{
    if (db->connection) {
        sql_script(db, db->engine->begin[access]);
        if (!db->failed)
            return;
        disconnect(db);
    }
    db->engine->connect(db);
    sql_script(db, db->engine->begin[access]);
}

int sql_end(struct sql *db, struct error *err)
{
    sql_script(db, "COMMIT");
    if (!db->failed)
        return 0;
    *err = db->err;
    disconnect(db);
    return -EIO;
}

void sql_query(struct sql *db, struct sql_statement statement)
{
    end_query(db);
    if (db->failed)
        return;
    void *prepared = map_get(&db->prepared, span_of(statement.text));
    if (!prepared && (prepared = db->engine->prepare(db, statement)))
        map_add(&db->prepared, statement.text, prepared);
    if (prepared)
        db->engine->start(db, prepared, statement);
}

bool sql_next(struct sql *db)
{
    if (db->query && db->engine->step(db))
        return true;
    end_query(db);
    return false;
}

int64_t sql_run(struct sql *db, struct sql_statement statement)
{
    for (sql_query(db, statement); sql_next(db);)
        continue;
    return db->failed ? 0 : db->changed;
}

const char *sql_text(struct sql *db, int column)
{
    return db->engine->text(db, column);
}

int64_t sql_integer(struct sql *db, int column)
{
    return db->engine->integer(db, column);
}

double sql_real(struct sql *db, int column)
{
    return db->engine->real(db, column);
}
