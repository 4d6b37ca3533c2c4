/* SPDX-License-Identifier: Apache-2.0 */
/* sql_engine: the operations that each database implements. On failure they call sql_fail(). */
#pragma once

#include "base/map.h"
#include "fleet/db/sql.h"

struct sql {
    const struct sql_engine *engine;
    const char *address;
    void *connection;    /* NULL while there is none */
    struct map prepared; /* prepared statements, by their text */
    void *query;         /* NULL when none is open */
    int64_t changed;     /* rows changed by the last completed statement */
    bool failed;
    struct error err;
};

struct sql_engine {
    const char *begin[2]; /* indexed by enum sql_access */
    void (*connect)(struct sql *db);
    void (*disconnect)(void *connection);
    void (*script)(struct sql *db, const char *text);
    void *(*prepare)(struct sql *db, struct sql_statement statement);
    void (*release)(void *prepared);
    void (*start)(struct sql *db, void *prepared, struct sql_statement statement);
    bool (*step)(struct sql *db);
    void (*stop)(struct sql *db);
    const char *(*text)(struct sql *db, int column);
    int64_t (*integer)(struct sql *db, int column);
    double (*real)(struct sql *db, int column);
};

extern const struct sql_engine sqlite_engine, postgres_engine;
