/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "read/host/proc.h"

/* A pipe of packets gives one for each read, as mountinfo does with a short line before a long one.
 */
UNIT(test_a_short_read_is_not_the_end)
{
    int ends[2];
    char path[32];
    assert_int_equal(pipe2(ends, O_DIRECT), 0);
    assert_int_equal(write(ends[1], "one\n", 4), 4);
    assert_int_equal(write(ends[1], "two\n", 4), 4);
    close(ends[1]);

    text_format(path, sizeof path, "/proc/self/fd/%d", ends[0]);
    assert_string_equal(proc_read(AT_FDCWD, path).at, "one\ntwo\n");
    close(ends[0]);
}

UNIT_MAIN(cmocka_unit_test(test_a_short_read_is_not_the_end))
