/* SPDX-License-Identifier: Apache-2.0 */
/* What a drill may not do to a node's record, its real findings or its marks. */
#include "scene.h"

#include "judge/budget/removal.h"
#include "slurm/reason.h"

static void rehearse(struct scene *scene, uint32_t code, int64_t for_ms)
{
    observe(scene, (struct observation){OBSERVED_DRILL, .drill = true, .drill_for_ms = for_ms});
    observe(scene, (struct observation){OBSERVED_XID, .source = SOURCE_AGENT, .drill = true,
                                        .xid = {pci_address_make(0, 0, 0, 0), code}});
    settle(scene);
}

static const struct fault *real_xid(const struct scene *scene, uint32_t gpu, uint32_t code)
{
    struct pci_address pci = pci_address_make(0, gpu, 0, 0);
    struct fault_key key = fault_key_at(RULE_XID, &pci, code);
    return node_state_find(scene->node, &key);
}

static void fail_and_recover(struct scene *scene)
{
    log_xid(scene, 0, 79);
    reboot(scene);
    pass(scene, HOUR_MS);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
}

UNIT(test_it_expires_with_no_probation_and_is_forgotten)
{
    SCENE(scene);
    rehearse(scene, 79, MINUTE_MS);
    pass(scene, MINUTE_MS - SECOND_MS);
    assert_int_equal(node_status(scene->node), STATUS_UNHEALTHY);
    pass(scene, SECOND_MS);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
    pass(scene, 4 * SECOND_MS);
    assert_int_equal(scene->node->fault_count, 0);
}

UNIT(test_it_neither_adds_to_the_relapses_nor_wipes_them)
{
    SCENE(scene);
    fail_and_recover(scene);
    fail_and_recover(scene);
    struct watch before = scene->node->watch;
    assert_int_equal(before.relapses, 1);

    for (int i = 0; i < 2 * RELAPSES_MAX; i++) {
        rehearse(scene, 79, MINUTE_MS);
        if (i % 2)
            command(scene, OPERATOR_CLEAR, "", 0);
        pass(scene, 2 * MINUTE_MS);
    }
    assert_int_equal(scene->node->watch.relapses, before.relapses);
    assert_int_equal(scene->node->watch.relapse_until_ms, before.relapse_until_ms);
}

UNIT(test_a_real_finding_asks_the_budget_as_if_there_were_none)
{
    SCENE(scene);
    rehearse(scene, 79, MINUTE_MS);
    log_xid(scene, 1, 109);
    struct removal removal = removal_plan(scene->node, (struct isolatable){0});
    assert_true(removal.scope.node);
    assert_false(removal.certain);
    assert_true(removal_asks_for(&removal, scene->node, real_xid(scene, 1, 109)));
}

UNIT(test_its_mark_gives_way_to_a_real_one_and_is_never_adopted)
{
    SCENE(scene);
    SCENE(amnesiac);
    rehearse(scene, 48, MINUTE_MS);
    AUTO_FREE char *alone = reason_make(scene->node, &scene->policy, "", "");
    assert_non_null(strstr(alone, "gpu.xid certain drill=2024-10-04T00:01:00Z code=48"));
    assert_true(reason_cause(alone).drill);

    log_xid(scene, 1, 79);
    AUTO_FREE char *both = reason_make(scene->node, &scene->policy, "", "");
    assert_int_equal(reason_cause(both).code, 79);

    AUTO_FREE char *marks = reason_marks(both);
    for (struct span rest = span_of(marks); !span_empty(rest);)
        observe(amnesiac, (struct observation){OBSERVED_MARK, .source = SOURCE_AGENT,
                                               .text = span_take_field(&rest, '\n')});
    assert_int_equal(amnesiac->node->fault_count, 1);
    assert_non_null(real_xid(amnesiac, 1, 79));
}

UNIT_MAIN(cmocka_unit_test(test_it_expires_with_no_probation_and_is_forgotten),
          cmocka_unit_test(test_it_neither_adds_to_the_relapses_nor_wipes_them),
          cmocka_unit_test(test_a_real_finding_asks_the_budget_as_if_there_were_none),
          cmocka_unit_test(test_its_mark_gives_way_to_a_real_one_and_is_never_adopted))
