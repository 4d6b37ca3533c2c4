/* SPDX-License-Identifier: Apache-2.0 */
/* database: opens the history's SQLite file, updates its schema, and renames a damaged file. Errors
 * are -EUCLEAN for damage and -EIO for the rest. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "base/error.h"

struct database {
    char *path;
    sqlite3 *handle; /* NULL while closed */
};

/* Does nothing if it is open, and its file is still there. A `thorough` opening reads every page.
 */
int database_open(struct database *database, bool thorough, struct error *err);
void database_close(struct database *database);

/* Opens it read-only, even while another process writes. It changes no file and creates none. */
int database_open_to_read(struct database *database, struct error *err);

/* Closes it without waiting for the disk, unless its write-ahead log has grown long. */
void database_close_quickly(struct database *database);

/* Renames the file, and adds its new name to the message in err. */
void database_set_aside(struct database *database, struct error *err);

int database_run(struct database *database, const char *sql, struct error *err);

/* Prepares one statement. Release *out with database_finish(). */
int database_prepare(struct database *database, const char *sql, sqlite3_stmt **out,
                     struct error *err);
void database_finish(sqlite3_stmt **statement);

/* Returns 1 with a row, 0 when done and ready to run again, or an error. */
int database_step(struct database *database, sqlite3_stmt *statement, struct error *err);

/* Runs one statement with `argument` as its ?1, if it has one. *out, which may be NULL, gets the
 * first column of its first row. */
int database_number(struct database *database, const char *sql, sqlite3_int64 argument,
                    sqlite3_int64 *out, struct error *err);

/* Returns once every commit so far is on the disk. */
int database_sync(struct database *database, struct error *err);
