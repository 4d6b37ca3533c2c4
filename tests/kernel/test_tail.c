/* SPDX-License-Identifier: Apache-2.0 */
/* A log that is rotated in the middle of a read. tests/agent has the rotations between reads. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "read/file/tail.h"
#include "unit.h"

static void (*rotate)(void); /* NULL once it has run */
static int calls_left;

static void count_call(void)
{
    if (rotate && calls_left-- == 0)
        STEAL(rotate)();
}

/* These two replace the C library's, so that the log can be rotated before any call of them. */
int stat(const char *file, struct stat *buf)
{
    count_call();
    return fstatat(AT_FDCWD, file, buf, 0);
}

int fstat(int fd, struct stat *buf)
{
    count_call();
    return fstatat(fd, "", buf, AT_EMPTY_PATH);
}

static void put(const char *path, const char *mode, const char *text)
{
    FILE *file = xcheck(fopen(path, mode));
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void copy_and_truncate(void)
{
    put("log.1", "w", "first\nsecond\nthird\n");
    put("log", "w", "last\n");
    /* As if the copy had taken a minute. */
    utimensat(AT_FDCWD, "log", (struct timespec[]){{0, UTIME_OMIT}, {time(NULL) + 60}}, 0);
}

static void rename_and_reopen(void)
{
    assert_int_equal(rename("log", "log.1"), 0);
    put("log.1", "a", "third\n");
    put("log", "w", "last\n");
}

static struct tail *new_tail(void)
{
    struct tail *tail = xcalloc(1, sizeof *tail);
    tail->path = "log";
    tail->watcher = tail->fd = -1;
    return tail;
}

static void catch_up(struct tail *tail, char *seen, size_t size)
{
    struct span lines;
    struct error err;
    int rc = 0;
    while ((rc = tail_next(tail, &lines, &err)) > 0)
        text_append(seen, size, "%.*s", SPAN_ARGS(lines));
    assert_int_equal(rc, 0);
}

/* Returns false if reading the second line took too few calls to reach the rotation. */
static bool read_rotated_at(int call, void (*rotation)(void))
{
    AUTO_FREE struct tail *tail = new_tail();
    char seen[64] = "";
    put("log", "w", "first\n");
    catch_up(tail, seen, sizeof seen);

    put("log", "a", "second\n");
    rotate = rotation;
    calls_left = call;
    catch_up(tail, seen, sizeof seen);
    bool was_rotated = !STEAL(rotate);
    catch_up(tail, seen, sizeof seen);
    tail_close(tail);
    unlink("log");
    unlink("log.1");

    assert_string_equal(seen, was_rotated ? "first\nsecond\nthird\nlast\n" : "first\nsecond\n");
    assert_false(tail->lost);
    return was_rotated;
}

static void rotate_at_each_call(void (*rotation)(void))
{
    int call = 0;
    while (read_rotated_at(call, rotation))
        call++;
    assert_true(call > 0);
}

UNIT(a_copy_and_truncation_during_a_read_loses_no_line)
{
    rotate_at_each_call(copy_and_truncate);
}

UNIT(a_rename_during_a_read_loses_no_line)
{
    rotate_at_each_call(rename_and_reopen);
}

UNIT(a_saved_place_that_no_file_reaches_is_lost_even_with_a_hash_of_0)
{
    AUTO_FREE struct tail *tail = new_tail();
    char seen[64] = "";
    tail->place.offset = 100;
    put("log", "w", "first\n");
    catch_up(tail, seen, sizeof seen);
    tail_close(tail);
    unlink("log");

    assert_string_equal(seen, "first\n");
    assert_true(tail->lost);
}

static int enter_folder(void **state)
{
    *state = xcheck(mkdtemp(xstrdup(P_tmpdir "/sickbay-XXXXXX")));
    return chdir(*state);
}

static int remove_folder(void **state)
{
    AUTO_FREE char *folder = *state;
    return rmdir(folder);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

UNIT_MAIN(IN_FOLDER(a_copy_and_truncation_during_a_read_loses_no_line),
          IN_FOLDER(a_rename_during_a_read_loses_no_line),
          IN_FOLDER(a_saved_place_that_no_file_reaches_is_lost_even_with_a_hash_of_0))
