/* SPDX-License-Identifier: Apache-2.0 */
/* Tests how marks are parsed and adopted, and which findings need the budget. */
#include "test_node.h"

#include "catalog/rules.h"
#include "judge/budget/mark_import.h"
#include "judge/checkpoint.h"
#include "k8s/device_plugin/devices.h"

#define FIRST_GPU "gpu/0000:00:00.0"

static struct fault *find(const struct test_node *fixture, const char *rule, const char *subject,
                          uint32_t code)
{
    struct fault_key key = fault_key_make(rule, subject, code);
    return node_state_find(fixture->node, &key);
}

static void adopt(struct test_node *fixture, const char *line, bool of_earlier_boot)
{
    observe(fixture, (struct observation){OBSERVED_MARK, .source = SOURCE_AGENT,
                                          .text = span_of(line), .mark = {of_earlier_boot}});
    poll_node(fixture);
}

static void set_approval(struct test_node *fixture, uint32_t code, const char *subject,
                         enum approval approval)
{
    struct observation seen = {OBSERVED_APPROVAL, .budget = {"gpu.xid", "", code, approval}};
    text_copy(seen.budget.subject, sizeof seen.budget.subject, span_of(subject));
    observe(fixture, seen);
}

UNIT(a_mark_reads_back_as_it_was_written)
{
    static const char *const lines[] = {
        "gpu.xid certain code=79 remedy=reboot from=event boot=5be0a9d3 gpus=8 uuid=GPU-1 "
        "subject=" FIRST_GPU,
        "site.a inferred remedy=inspect from=probe state=probation budget=granted relapses=2 "
        "attempts=1 "
        "subject=site/a b subject=c",
    };
    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        struct mark mark;
        assert_true(mark_parse(span_of(lines[i]), &mark));
        assert_string_equal(mark_format(&mark).text, lines[i]);
    }

    struct mark mark;
    assert_true(mark_parse(span_of("gpu.lost certain later=word gpus=9999 subject=gpu\r"), &mark));
    assert_string_equal(mark_format(&mark).text,
                        "gpu.lost certain remedy=inspect from=event gpus=64 subject=gpu");
    static const char *const wrong[] = {"", "gpu.xid certain", "gpu.xid maybe subject=gpu",
                                        "a/b certain subject=gpu"};
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        assert_false(mark_parse(span_of(wrong[i]), &mark));
}

UNIT(any_line_is_safe_to_adopt)
{
    static const char whole[] = "gpu.xid certain code=79 remedy=reboot from=event state=probation "
                                "budget=granted gpus=2 relapses=1 uuid=GPU-0 subject=" FIRST_GPU;
    TEST_NODE(fixture);
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        char line[sizeof whole];
        memcpy(line, whole, sizeof line);
        for (int edit = 0; edit < 3; edit++)
            line[draw(&seed, sizeof line - 1)] = (char)draw(&seed, 256);
        adopt(fixture, line, round % 2);
    }
    struct node_state *loaded = NULL;
    struct error err;
    json_auto_t *saved = checkpoint_save(fixture->node);
    assert_int_equal(checkpoint_load(saved, &loaded, &err), 0);
    assert_int_equal(loaded->fault_count, fixture->node->fault_count);
    node_state_free(loaded);
}

UNIT(an_adopted_finding_ends_only_on_evidence)
{
    static const struct {
        const char *why, *words;
        bool rebooted;
        enum finding_state state;
    } cases[] = {
        {"a GPU that answers disproves no event", "from=event", false, FINDING_ACTIVE},
        {"but does disprove a reading", "from=probe", false, FINDING_PROBATION},
        {"a reboot is the remedy", "from=event", true, FINDING_PROBATION},
        {"a probation starts again", "from=event state=probation", false, FINDING_PROBATION},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        TEST_NODE(fixture);
        AUTO_FREE char *line =
            xasprintf("gpu.lost certain remedy=reboot %s subject=" FIRST_GPU, cases[i].words);
        adopt(fixture, line, cases[i].rebooted);
        pass(fixture, PROBATION_MS - MINUTE_MS);
        if (find(fixture, "gpu.lost", FIRST_GPU, 0)->state != cases[i].state)
            fail_msg("%s", cases[i].why);
        pass(fixture, 2 * MINUTE_MS);
        assert_int_equal(node_status(fixture->node),
                         cases[i].state == FINDING_ACTIVE ? STATUS_UNHEALTHY : STATUS_HEALTHY);
    }
}

UNIT(a_mark_keeps_the_relapses_and_repair_attempts)
{
    TEST_NODE(fixture);
    adopt(fixture,
          "gpu.xid inferred code=109 remedy=reset-gpu budget=granted relapses=2 attempts=1 "
          "subject=" FIRST_GPU,
          false);
    assert_int_equal(lifecycle_probation_ms(fixture->node, &fixture->policy), 4 * PROBATION_MS);
    struct mark mark =
        mark_import_make(fixture->node, find(fixture, "gpu.xid", FIRST_GPU, 109), "0123456789");
    assert_string_equal(mark_format(&mark).text,
                        "gpu.xid inferred code=109 remedy=reset-gpu from=event budget=granted "
                        "boot=01234567 gpus=2 relapses=2 attempts=1 uuid=GPU-0 subject=" FIRST_GPU);
}

UNIT(a_repeat_offender_stays_unhealthy_without_history)
{
    TEST_NODE(fixture);
    adopt(fixture, "node.repeat-offender inferred remedy=inspect from=event subject=node", true);
    pass(fixture, 3 * DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
}

UNIT(a_part_to_replace_stays_unhealthy_until_cleared)
{
    TEST_NODE(fixture);
    adopt(fixture, "memory.uncorrected certain remedy=replace from=event subject=memory/MC0", true);
    pass(fixture, 3 * DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    command(fixture, OPERATOR_CLEAR, "", 0);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(a_cleared_or_ignored_finding_is_not_adopted)
{
    static const char line[] =
        "gpu.xid certain code=79 remedy=reboot from=event subject=" FIRST_GPU;
    TEST_NODE(cleared);
    log_xid(cleared, 0, 79);
    command(cleared, OPERATOR_CLEAR, "", 0);
    adopt(cleared, line, false);
    assert_int_equal(node_status(cleared->node), STATUS_HEALTHY);

    TEST_NODE(ignored);
    ignored->policy.ignored.all = true;
    adopt(ignored, line, false);
    assert_int_equal(node_status(ignored->node), STATUS_HEALTHY);
}

UNIT(an_inferred_finding_needs_the_budget_only_to_take_out_more)
{
    static const struct {
        const char *why;
        struct isolatable isolatable;
        uint32_t certain_on;
        bool needs_budget, taints;
    } cases[] = {
        {"the node is out anyway", {0}, 1, false, true},
        {"only another GPU is out", {3}, 1, true, false},
        {"its own GPU is out", {3}, 0, false, false},
        {"the other GPU cannot be withdrawn", {1}, 1, false, true},
        {"it would take the node out", {2}, 1, true, false},
        {"all the GPUs are out", {0, true}, 1, false, false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        TEST_NODE(fixture);
        log_xid(fixture, 0, 109);
        assert_false(removal_plan(fixture->node, cases[i].isolatable).scope.some_gpu);
        log_xid(fixture, cases[i].certain_on, 79);
        struct removal removal = removal_plan(fixture->node, cases[i].isolatable);
        if (removal_needs_budget(&removal, fixture->node,
                                 find(fixture, "gpu.xid", FIRST_GPU, 109)) !=
                cases[i].needs_budget ||
            removal.scope.node != cases[i].taints)
            fail_msg("%s", cases[i].why);
    }
}

UNIT(approval_ends_with_its_finding_and_is_not_needed_on_probation)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 109);
    const struct fault *fault = find(fixture, "gpu.xid", FIRST_GPU, 109);
    set_approval(fixture, 109, FIRST_GPU, APPROVAL_GRANTED);
    assert_true(fault_acts(fault));
    command(fixture, OPERATOR_SILENCE, "gpu.xid", MINUTE_MS);
    pass(fixture, 2 * MINUTE_MS);
    assert_int_equal(fault->approval, APPROVAL_UNASKED);

    set_approval(fixture, 109, FIRST_GPU, APPROVAL_HELD_BACK);
    struct removal removal = removal_plan(fixture->node, (struct isolatable){0});
    assert_true(removal_needs_budget(&removal, fixture->node, fault));
    load_driver(fixture);
    assert_false(removal_needs_budget(&removal, fixture->node, fault));
}

UNIT(a_finding_that_is_held_back_is_no_relapse)
{
    for (enum approval approval = APPROVAL_HELD_BACK; approval <= APPROVAL_GRANTED; approval += 2) {
        TEST_NODE(fixture);
        fixture->policy.budgeted = true;
        for (int round = 0; round < 2; round++) {
            log_xid(fixture, 0, 109);
            set_approval(fixture, 109, FIRST_GPU, approval);
            pass(fixture, MINUTE_MS);
            reboot(fixture);
            pass(fixture, HOUR_MS);
        }
        assert_int_equal(fixture->node->watch.relapses, approval == APPROVAL_GRANTED);
    }
}

UNIT(every_built_in_failure_has_a_reason_of_its_own)
{
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++)
        if (rule->status == STATUS_UNHEALTHY &&
            strcmp(reason_find(rule, 0, rule->remedy), "HostFault") == 0)
            fail_msg("%s has none", rule->name);
    assert_string_equal(reason_find(&rules[RULE_XID], 79, REMEDY_REBOOT), "GPUUnreachable");
    assert_string_equal(reason_find(&rules[RULE_XID], 154, REMEDY_REBOOT), "GPUNeedsReboot");
}

UNIT_MAIN(cmocka_unit_test(a_mark_reads_back_as_it_was_written),
          cmocka_unit_test(any_line_is_safe_to_adopt),
          cmocka_unit_test(an_adopted_finding_ends_only_on_evidence),
          cmocka_unit_test(a_mark_keeps_the_relapses_and_repair_attempts),
          cmocka_unit_test(a_repeat_offender_stays_unhealthy_without_history),
          cmocka_unit_test(a_part_to_replace_stays_unhealthy_until_cleared),
          cmocka_unit_test(a_cleared_or_ignored_finding_is_not_adopted),
          cmocka_unit_test(an_inferred_finding_needs_the_budget_only_to_take_out_more),
          cmocka_unit_test(approval_ends_with_its_finding_and_is_not_needed_on_probation),
          cmocka_unit_test(a_finding_that_is_held_back_is_no_relapse),
          cmocka_unit_test(every_built_in_failure_has_a_reason_of_its_own))
