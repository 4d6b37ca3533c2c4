/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/history_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/database.h"

enum {
    BATCH_BYTES = 64 * 1024,
    ROW_BYTES_MAX = 16 * 1024 * 1024,
};

bool history_reader_is_database(const char *path)
{
    static const char magic[] = "SQLite format 3";
    char head[sizeof magic];
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && file_fill(fd, head, sizeof head) == sizeof head &&
           memcmp(head, magic, sizeof head) == 0;
}

static int open_and_begin(struct database *database, struct error *err)
{
    int rc = database_open_to_read(database, err);
    if (rc < 0)
        return rc;
    sqlite3_limit(database->handle, SQLITE_LIMIT_LENGTH, ROW_BYTES_MAX);
    return database_run(database, "BEGIN", err);
}

/* `sql` selects body and after_observation. Its parameter, if it has one, is set to *after. */
static int read_checkpoint(struct database *database, const char *sql, int64_t *after, json_t **out,
                           struct error *err)
{
    AUTO(database_finish) sqlite3_stmt *select = NULL;
    int rc = database_prepare(database, sql, &select, err);
    if (rc < 0)
        return rc;
    if (sqlite3_bind_parameter_count(select))
        sqlite3_bind_int64(select, 1, *after);
    rc = database_step(database, select, err);
    if (rc <= 0)
        return rc < 0 ? rc : error_set(err, -ENODATA, "%s has no record of a node", database->path);

    *out = json_loads((const char *)sqlite3_column_text(select, 0), 0, NULL);
    *after = sqlite3_column_int64(select, 1);
    if (!*out || *after < 0)
        return error_set(err, -EUCLEAN, "%s is damaged: a checkpoint cannot be read",
                         database->path);
    return 0;
}

#define CHECKPOINTS "SELECT body, after_observation FROM checkpoints "

int history_reader_read(const char *path, struct history_reader *out, struct error *err)
{
    AUTO(database_close) struct database database = {(char *)path};
    sqlite3_int64 first = 0;
    *out = (struct history_reader){0};

    int rc = open_and_begin(&database, err);
    if (rc == 0)
        rc = read_checkpoint(&database, CHECKPOINTS "ORDER BY seq DESC LIMIT 1", &out->last,
                             &out->end, err);
    if (rc == 0)
        rc =
            database_number(&database, "SELECT max(min(seq), 1) FROM observations", 0, &first, err);
    if (rc < 0 || first == 1)
        return rc;

    out->after = first ? first - 1 : out->last;
    return read_checkpoint(&database,
                           first ? CHECKPOINTS "WHERE after_observation >= ?1 ORDER BY seq LIMIT 1"
                                 : CHECKPOINTS "WHERE after_observation = ?1 ORDER BY seq LIMIT 1",
                           &out->after, &out->start, err);
}

void history_reader_clear(struct history_reader *reader)
{
    json_decref(STEAL(reader->start));
    json_decref(STEAL(reader->end));
}

int history_reader_read_observations(const char *path, int64_t after, int64_t last, json_t **out,
                                     struct error *err)
{
    AUTO(database_close) struct database database = {(char *)path};
    AUTO(database_finish) sqlite3_stmt *select = NULL;
    int rc = open_and_begin(&database, err);
    if (rc == 0)
        rc = database_prepare(
            &database,
            "SELECT seq, body FROM observations WHERE seq > ?1 AND seq <= ?2 ORDER BY seq", &select,
            err);
    if (rc < 0)
        return rc;
    sqlite3_bind_int64(select, 1, after);
    sqlite3_bind_int64(select, 2, last);

    json_auto_t *rows = json_array();
    for (size_t bytes = 0; bytes < BATCH_BYTES &&
                           (rc = database_step(&database, select, err)) > 0 &&
                           sqlite3_column_int64(select, 0) == ++after;) {
        const char *body = (const char *)sqlite3_column_text(select, 1);
        json_array_append_new(rows, json_string_nocheck(body ? body : ""));
        bytes += (size_t)sqlite3_column_bytes(select, 1) + 1;
    }
    if (rc < 0)
        return rc;
    if (!json_array_size(rows))
        return error_set(err, -ESTALE,
                         "%s lacks some of its observations; if they were pruned just now, try "
                         "again, or replay a copy",
                         path);
    *out = STEAL(rows);
    return 0;
}
