/* SPDX-License-Identifier: Apache-2.0 */
/* sql: one connection to SQLite or PostgreSQL, for SQL that is valid in both. After a failure, the
 * later statements of the transaction do nothing and give no rows, and sql_end() reports it. Only
 * one thread may use a connection at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct sql_value {
    enum {
        SQL_KIND_TEXT,
        SQL_KIND_INTEGER,
        SQL_KIND_REAL,
    } kind;
    union {
        const char *text; /* never NULL */
        int64_t integer;
        double real;
    };
};

#define SQL_TEXT(value) ((struct sql_value){SQL_KIND_TEXT, .text = (value)})
#define SQL_INTEGER(value) ((struct sql_value){SQL_KIND_INTEGER, .integer = (int64_t)(value)})
#define SQL_REAL(value) ((struct sql_value){SQL_KIND_REAL, .real = (value)})

struct sql_statement {
    const char *text; /* a literal, which is prepared once; its values are $1, $2, ... */
    const struct sql_value *values;
    size_t count;
};

#define SQL(text, ...)                                               \
    ((struct sql_statement){text, (struct sql_value[]){__VA_ARGS__}, \
                            ARRAY_LEN(((struct sql_value[]){__VA_ARGS__}))})

enum sql_access {
    SQL_READ,  /* reads one consistent snapshot */
    SQL_WRITE, /* one at a time among all replicas; on disk when sql_end() returns */
};

struct sql;

/* `address` is a file or a postgresql:// URI, and is borrowed. The connection is opened on first
 * use, and again after a failure. */
struct sql *sql_new(const char *address);
void sql_free(struct sql **db); /* accepts a pointer to NULL */

void sql_begin(struct sql *db, enum sql_access access);
int sql_end(struct sql *db, struct error *err);

/* Makes the transaction fail with this reason. */
void sql_fail(struct sql *db, const char *reason);

/* Runs statements that have no values. */
void sql_script(struct sql *db, const char *text);

/* Returns how many rows it changed. */
int64_t sql_run(struct sql *db, struct sql_statement statement);

/* A query stays open until the next statement. A column's text is valid until the next row. */
void sql_query(struct sql *db, struct sql_statement statement);
bool sql_next(struct sql *db);
const char *sql_text(struct sql *db, int column);
int64_t sql_integer(struct sql *db, int column);
double sql_real(struct sql *db, int column);
