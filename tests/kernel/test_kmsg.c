/* SPDX-License-Identifier: Apache-2.0 */
/* Only the kernel can overrun its ring buffer, so these tests supply records through a socket. */
#include "unit.h"

#include <sys/socket.h>

#include "read/kernel/kmsg.h"

UNIT(test_reading_resumes_and_detects_a_gap)
{
    static const char *const records[] = {"6,6,1,-;old\n", "6,7,1,-;new\n KEY=value\n",
                                          "6,900,1,-;late\n"};
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    for (size_t i = 0; i < ARRAY_LEN(records); i++)
        assert_true(send(writer, records[i], strlen(records[i]), 0) > 0);

    struct kmsg kmsg = {"log", .place.sequence = 7, .fd = reader};
    struct span line;
    struct error err;
    assert_int_equal(kmsg_next(&kmsg, &line, &err), 1);
    assert_true(span_equals(line, "6,7,1,-;new") && !kmsg.lost);
    assert_int_equal(kmsg_next(&kmsg, &line, &err), 1);
    assert_true(span_equals(line, "6,900,1,-;late") && kmsg.lost);
    assert_int_equal(kmsg_next(&kmsg, &line, &err), 0);
    assert_int_equal(kmsg.place.sequence, 901);
}

UNIT_MAIN(cmocka_unit_test(test_reading_resumes_and_detects_a_gap))
