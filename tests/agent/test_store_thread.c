/* SPDX-License-Identifier: Apache-2.0 */
/* How long the agent waits for a check that has locked the history, in virtual time. */
#include "live_node.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "agent/store_thread.h"

static int check_lock;
static int64_t check_ends_ms;

/* The wait blocks, so time passes with each reading of this clock. */
static int64_t advancing_uptime_ms(void)
{
    virtual_time.now_ms += 5 * SECOND_MS;
    if (virtual_time.now_ms >= check_ends_ms)
        flock(check_lock, LOCK_UN);
    return virtual_uptime_ms();
}

static void on_loaded(void *context UNUSED)
{
}

UNIT(the_agent_waits_for_a_check_but_less_than_systemds_timeout)
{
    static const struct {
        const char *why;
        int64_t check_ms;
        int rc;
    } cases[] = {
        {"a driver may take a minute to start", 70 * SECOND_MS, 0},
        {"systemd waits 90 s", 90 * SECOND_MS, -EBUSY},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        LIVE_NODE(node, "dry_run=false");
        AUTO_CLOSE int lock = check_lock = open("state/lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        assert_int_equal(flock(lock, LOCK_EX), 0);
        check_ends_ms = cases[i].check_ms;
        struct clock clock = {virtual_wall_ms, advancing_uptime_ms, virtual_uptime_ms};
        struct loop loop = {node->loop.base, &clock, virtual_set_timeout};

        struct store_thread *store_thread = NULL;
        struct error err;
        int rc = store_thread_new(&loop, node->monitor, (struct store_callbacks){on_loaded},
                                  &store_thread, &err);
        if (rc != cases[i].rc || (rc == 0 && !store_thread_status(store_thread).loaded))
            fail_msg("%s: got %d", cases[i].why, rc);
        if (rc == 0)
            store_thread_free(store_thread, false);
    }
}

UNIT_MAIN(cmocka_unit_test(the_agent_waits_for_a_check_but_less_than_systemds_timeout))
