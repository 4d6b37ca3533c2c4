/* SPDX-License-Identifier: Apache-2.0 */
#include "scene.h"

static void starve_job(struct scene *scene)
{
    observe(scene, (struct observation){OBSERVED_MESSAGE, .source = SOURCE_AGENT,
                                        .message = {"node.starves-jobs", "node"}});
    pass(scene, MINUTE_MS);
}

UNIT(test_a_streak_begins_again_after_clear)
{
    SCENE(scene);
    for (int round = 0; round < 2; round++) {
        starve_job(scene);
        starve_job(scene);
        assert_int_equal(node_status(scene->node), STATUS_DEGRADED);
        starve_job(scene);
        assert_int_equal(node_status(scene->node), STATUS_UNHEALTHY);
        command(scene, OPERATOR_CLEAR, "node.starves-jobs", 0);
        assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
    }
}

UNIT_MAIN(cmocka_unit_test(test_a_streak_begins_again_after_clear))
