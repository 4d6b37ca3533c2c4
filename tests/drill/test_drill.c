/* SPDX-License-Identifier: Apache-2.0 */
/* What a drill may not do to a node's record, its real findings or its marks. */
#include "test_node.h"

#include "judge/budget/removal.h"
#include "slurm/reason.h"

static void start_drill(struct test_node *fixture, uint32_t code, int64_t for_ms)
{
    observe(fixture, (struct observation){OBSERVED_DRILL, .drill = true, .drill_for_ms = for_ms});
    observe(fixture, (struct observation){OBSERVED_GPU_ERROR, .source = SOURCE_AGENT, .drill = true,
                                          .error = {pci_address_make(0, 0, 0, 0), code}});
    settle(fixture);
}

static const struct fault *real_xid(const struct test_node *fixture, uint32_t gpu, uint32_t code)
{
    struct pci_address pci = pci_address_make(0, gpu, 0, 0);
    struct fault_key key = fault_key_at(RULE_XID, &pci, code);
    return node_state_find(fixture->node, &key);
}

static void fail_and_recover(struct test_node *fixture)
{
    log_xid(fixture, 0, 79);
    reboot(fixture);
    pass(fixture, HOUR_MS);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(test_it_expires_with_no_probation_and_is_forgotten)
{
    TEST_NODE(fixture);
    start_drill(fixture, 79, MINUTE_MS);
    pass(fixture, MINUTE_MS - SECOND_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    pass(fixture, SECOND_MS);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
    pass(fixture, 4 * SECOND_MS);
    assert_int_equal(fixture->node->fault_count, 0);
}

UNIT(test_it_neither_adds_to_the_relapses_nor_resets_them)
{
    TEST_NODE(fixture);
    fail_and_recover(fixture);
    fail_and_recover(fixture);
    struct watch before = fixture->node->watch;
    assert_int_equal(before.relapses, 1);

    for (int i = 0; i < 2 * RELAPSES_MAX; i++) {
        start_drill(fixture, 79, MINUTE_MS);
        if (i % 2)
            command(fixture, OPERATOR_CLEAR, "", 0);
        pass(fixture, 2 * MINUTE_MS);
    }
    assert_int_equal(fixture->node->watch.relapses, before.relapses);
    assert_int_equal(fixture->node->watch.relapse_until_ms, before.relapse_until_ms);
}

UNIT(test_a_real_finding_asks_the_budget_as_if_there_were_none)
{
    TEST_NODE(fixture);
    start_drill(fixture, 79, MINUTE_MS);
    log_xid(fixture, 1, 109);
    struct removal removal = removal_plan(fixture->node, (struct isolatable){0});
    assert_true(removal.scope.node);
    assert_false(removal.certain);
    assert_true(removal_needs_budget(&removal, fixture->node, real_xid(fixture, 1, 109)));
}

UNIT(test_a_real_mark_replaces_its_mark_which_is_never_imported)
{
    TEST_NODE(fixture);
    TEST_NODE(without_history);
    start_drill(fixture, 48, MINUTE_MS);
    AUTO_FREE char *alone = reason_make(fixture->node, &fixture->policy, "", "");
    assert_non_null(strstr(alone, "gpu.xid certain drill=2024-10-04T00:01:00Z code=48"));
    assert_true(reason_cause(alone).drill);

    log_xid(fixture, 1, 79);
    AUTO_FREE char *both = reason_make(fixture->node, &fixture->policy, "", "");
    assert_int_equal(reason_cause(both).code, 79);

    AUTO_FREE char *marks = reason_marks(both);
    for (struct span rest = span_of(marks); !span_empty(rest);)
        observe(without_history, (struct observation){OBSERVED_MARK, .source = SOURCE_AGENT,
                                                      .text = span_take_field(&rest, '\n')});
    assert_int_equal(without_history->node->fault_count, 1);
    assert_non_null(real_xid(without_history, 1, 79));
}

UNIT_MAIN(cmocka_unit_test(test_it_expires_with_no_probation_and_is_forgotten),
          cmocka_unit_test(test_it_neither_adds_to_the_relapses_nor_resets_them),
          cmocka_unit_test(test_a_real_finding_asks_the_budget_as_if_there_were_none),
          cmocka_unit_test(test_a_real_mark_replaces_its_mark_which_is_never_imported))
