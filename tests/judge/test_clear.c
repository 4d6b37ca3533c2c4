/* SPDX-License-Identifier: Apache-2.0 */
#include "test_node.h"

static void starve_job(struct test_node *fixture)
{
    observe(fixture, (struct observation){OBSERVED_MESSAGE, .source = SOURCE_AGENT,
                                          .message = {"node.starves-jobs", "node"}});
    pass(fixture, MINUTE_MS);
}

UNIT(test_a_streak_begins_again_after_clear)
{
    TEST_NODE(fixture);
    for (int round = 0; round < 2; round++) {
        starve_job(fixture);
        starve_job(fixture);
        assert_int_equal(node_status(fixture->node), STATUS_DEGRADED);
        starve_job(fixture);
        assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
        command(fixture, OPERATOR_CLEAR, "node.starves-jobs", 0);
        assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
    }
}

UNIT_MAIN(cmocka_unit_test(test_a_streak_begins_again_after_clear))
