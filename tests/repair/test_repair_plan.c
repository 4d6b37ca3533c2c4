/* SPDX-License-Identifier: Apache-2.0 */
#include "test_node.h"

#include "judge/budget/mark_import.h"
#include "judge/checkpoint.h"
#include "judge/repair_plan.h"

#define SETTLE_MS (2 * MINUTE_MS)

static void allow_repair(struct test_node *fixture)
{
    fixture->policy.repair = (struct repair_policy){true, true, .attempts = 2, SETTLE_MS};
}

static struct repair_plan plan(const struct test_node *fixture)
{
    return repair_plan_make(fixture->node, &fixture->policy);
}

static void note(struct test_node *fixture, struct repair_seen seen)
{
    observe(fixture, (struct observation){OBSERVED_REPAIR, .source = SOURCE_AGENT, .repair = seen});
}

static void take(struct test_node *fixture, enum repair_phase step, enum repair_result result)
{
    assert_int_equal(plan(fixture).step, step);
    note(fixture, (struct repair_seen){step, .gpus = plan(fixture).gpus});
    if (step == PHASE_REBOOTING)
        reboot(fixture);
    else
        note(fixture, (struct repair_seen){PHASE_NONE, result});
}

UNIT(a_repair_starts_at_the_remedy)
{
    static const struct {
        const char *why;
        uint32_t xids[2];
        bool resets;
        enum repair_phase step;
        bool hands_over;
    } cases[] = {
        {"a double-bit error asks for a reset", {48}, true, PHASE_RESETTING},
        {"which a reboot also is", {48}, false, PHASE_REBOOTING},
        {"a lost GPU cannot be reset", {79}, true, PHASE_REBOOTING},
        {"the highest remedy serves both", {48, 79}, true, PHASE_REBOOTING},
        {"an application's error is not the node's", {13}, true, PHASE_NONE},
        {"an inferred finding has no budget to rest on", {109}, true, PHASE_NONE, true},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        TEST_NODE(fixture);
        allow_repair(fixture);
        fixture->policy.repair.resets = cases[i].resets;
        for (uint32_t gpu = 0; gpu < 2 && cases[i].xids[gpu]; gpu++)
            log_xid(fixture, gpu, cases[i].xids[gpu]);
        struct repair_plan got = plan(fixture);
        if (got.step != cases[i].step || !got.hand_over.text[0] == cases[i].hands_over)
            fail_msg("%s: step %d, \"%s\"", cases[i].why, got.step, got.hand_over.text);
    }
}

UNIT(a_gpu_that_must_be_replaced_is_not_rebooted)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    fixture->snapshot.listed[0].remap_failed = (struct reading){true, 1};
    poll_node(fixture);
    log_xid(fixture, 1, 79);
    assert_int_equal(plan(fixture).step, PHASE_NONE);
    assert_non_null(strstr(plan(fixture).hand_over.text, "cannot be fixed by a reset or a reboot"));
}

UNIT(only_a_finding_within_the_budget_is_repaired)
{
    for (enum approval approval = 0; approval <= APPROVAL_GRANTED; approval++) {
        TEST_NODE(fixture);
        allow_repair(fixture);
        fixture->policy.budgeted = true;
        log_xid(fixture, 0, 109);
        fixture->node->faults[0]->approval = approval;
        assert_int_equal(plan(fixture).step != PHASE_NONE, approval_allows(approval));
        assert_string_equal(plan(fixture).hand_over.text, "");
    }
}

UNIT(a_drill_is_never_repaired)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    fixture->policy.repair.proves = true;
    log_xid(fixture, 0, 79);
    fixture->node->faults[0]->key.drill = true;
    assert_int_equal(plan(fixture).step, PHASE_NONE);
    assert_int_equal(repair_plan_proof(fixture->node, &fixture->policy), PROOF_NONE);
}

UNIT(stale_evidence_starts_no_repair)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    log_xid(fixture, 0, 48);
    cover(fixture, SOURCE_KERNEL_LOG, COVERAGE_BLIND);
    assert_int_equal(plan(fixture).step, PHASE_NONE);
    cover(fixture, SOURCE_KERNEL_LOG, COVERAGE_OK);
    assert_int_equal(plan(fixture).step, PHASE_RESETTING);
    pass(fixture, DAY_MS + HOUR_MS);
    assert_int_equal(plan(fixture).step, PHASE_NONE);
}

UNIT(a_long_job_does_not_make_the_evidence_stale)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    log_xid(fixture, 0, 48);
    note(fixture, (struct repair_seen){PHASE_WAITING});
    pass(fixture, 3 * DAY_MS);
    assert_int_equal(plan(fixture).step, PHASE_RESETTING);
}

UNIT(only_a_reading_taken_well_after_a_reset_escalates)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    fixture->snapshot.listed[0].recovery_action.value = 1;
    pass(fixture, SECOND_MS);
    take(fixture, PHASE_RESETTING, RESULT_DONE);
    pass(fixture, SETTLE_MS - 10 * SECOND_MS);
    fixture->probing = false;
    pass(fixture, MINUTE_MS);
    assert_int_equal(plan(fixture).step, PHASE_NONE);
    fixture->probing = true;
    poll_node(fixture);
    assert_int_equal(plan(fixture).step, PHASE_REBOOTING);
}

UNIT(attempts_expire_after_seven_days_whatever_the_date)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    for (int i = 0; i < 2; i++) {
        log_xid(fixture, 0, 48);
        take(fixture, PHASE_RESETTING, RESULT_DONE);
        pass(fixture, DAY_MS);
    }
    fixture->wall_ms += 30 * DAY_MS;
    pass(fixture, 5 * DAY_MS - 2 * HOUR_MS);
    log_xid(fixture, 0, 48);
    assert_int_equal(plan(fixture).step, PHASE_NONE);
    pass(fixture, 3 * HOUR_MS);
    assert_int_equal(plan(fixture).step, PHASE_RESETTING);
}

UNIT(a_step_that_was_not_taken_is_no_attempt)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    log_xid(fixture, 0, 48);
    for (int i = 0; i < 3; i++)
        take(fixture, PHASE_RESETTING, RESULT_NOT_TAKEN);
    assert_int_equal(repair_count_attempts(fixture->node), 0);
}

UNIT(a_mark_carries_the_repair_to_a_node_with_no_history)
{
    TEST_NODE(before);
    allow_repair(before);
    log_xid(before, 0, 48);
    take(before, PHASE_RESETTING, RESULT_FAILED);
    pass(before, DAY_MS / 2);
    note(before, (struct repair_seen){PHASE_REBOOTING});
    struct mark mark = mark_import_make(before->node, before->node->faults[0], "01234567");
    struct mark_text line = mark_format(&mark);
    assert_non_null(strstr(line.text, " attempts=2 attempted=rebooting@1728043200,"
                                      "resetting@1728000000 tried=resetting repair=rebooting "));

    for (int rebooted = 0; rebooted < 2; rebooted++) {
        TEST_NODE(after);
        after->wall_ms = before->wall_ms + HOUR_MS;
        for (int twice = 0; twice < 2; twice++)
            observe(after, (struct observation){OBSERVED_MARK, .source = SOURCE_AGENT,
                                                .text = span_of(line.text), .mark = {rebooted}});
        json_auto_t *saved = checkpoint_save(after->node);
        node_state_free(STEAL(after->node));
        assert_int_equal(checkpoint_load(saved, &after->node, &(struct error){""}), 0);

        assert_int_equal(after->node->repair.phase, rebooted ? PHASE_NONE : PHASE_REBOOTING);
        assert_int_equal(after->node->repair.tried, rebooted ? PHASE_REBOOTING : PHASE_RESETTING);
        pass(after, 6 * DAY_MS);
        assert_int_equal(repair_count_attempts(after->node), 2);
        pass(after, DAY_MS / 2);
        assert_int_equal(repair_count_attempts(after->node), 1);
    }
}

UNIT(a_fault_that_returns_cancels_the_proof)
{
    TEST_NODE(fixture);
    fixture->policy.repair.proves = true;
    log_xid(fixture, 0, 48);
    note(fixture,
         (struct repair_seen){.proof = repair_plan_proof(fixture->node, &fixture->policy)});
    load_driver(fixture);
    pass(fixture, PROBATION_MS - 10 * SECOND_MS);
    assert_int_equal(plan(fixture).step, PHASE_NONE);
    pass(fixture, DAY_MS);
    assert_int_equal(plan(fixture).step, PHASE_PROVING);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);

    note(fixture, (struct repair_seen){PHASE_PROVING, .proof = PROOF_NEEDED});
    log_xid(fixture, 0, 48);
    note(fixture, (struct repair_seen){PHASE_NONE, RESULT_DONE, PROOF_PASSED});
    assert_int_equal(repair_plan_proof(fixture->node, &fixture->policy), PROOF_NEEDED);
}

UNIT(a_stale_fault_stays_stale_beside_a_new_one)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    log_xid(fixture, 1, 79);
    pass(fixture, 2 * DAY_MS);
    log_xid(fixture, 0, 48);
    note(fixture, (struct repair_seen){PHASE_WAITING});
    pass(fixture, 2 * DAY_MS);
    note(fixture, (struct repair_seen){PHASE_NONE});
    assert_int_equal(plan(fixture).step, PHASE_RESETTING);
    assert_int_equal(plan(fixture).gpus, 1);
}

UNIT(a_reading_from_before_a_blind_time_starts_no_repair)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    fixture->snapshot.listed[0].recovery_action.value = 1;
    pass(fixture, MINUTE_MS);
    cover(fixture, SOURCE_GPU_DRIVER, COVERAGE_BLIND);
    pass(fixture, MINUTE_MS);
    assert_int_equal(plan(fixture).step, PHASE_NONE);

    /* A driver that hangs is blind too, and that is what the probe reports. */
    fixture->probing = true;
    fixture->snapshot.driver.result = (struct probe_result){PROBE_IN_CALL, .call = "nvmlInit_v2"};
    fixture->policy.budgeted = true;
    pass(fixture, 2 * MINUTE_MS);
    for (size_t i = 0; i < fixture->node->fault_count; i++)
        fixture->node->faults[i]->approval = APPROVAL_GRANTED;
    assert_int_equal(plan(fixture).step, PHASE_REBOOTING);
}

UNIT(another_gpus_first_fault_starts_at_its_own_remedy)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    log_xid(fixture, 0, 48);
    take(fixture, PHASE_RESETTING, RESULT_DONE);
    pass(fixture, SETTLE_MS);
    log_xid(fixture, 1, 48);
    assert_int_equal(plan(fixture).step, PHASE_RESETTING);
    log_xid(fixture, 0, 48);
    assert_int_equal(plan(fixture).step, PHASE_REBOOTING);
}

UNIT(a_hand_over_does_not_expire)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    fixture->snapshot.listed[0].recovery_action.value = 1;
    observe(fixture,
            (struct observation){OBSERVED_MESSAGE, .source = SOURCE_AGENT, .text = span_of("why"),
                                 .message = {"repair.handed-over", "node"}});
    pass(fixture, 8 * DAY_MS);
    assert_string_equal(plan(fixture).hand_over.text, "why");
}

UNIT(a_silence_only_delays_a_proof_and_the_settings_can_turn_it_off)
{
    TEST_NODE(fixture);
    fixture->policy.repair.proves = true;
    log_xid(fixture, 0, 48);
    note(fixture, (struct repair_seen){.proof = PROOF_FAILED});
    load_driver(fixture);
    command(fixture, OPERATOR_SILENCE, "gpu.xid", HOUR_MS);
    assert_int_equal(repair_plan_proof(fixture->node, &fixture->policy), PROOF_FAILED);
    pass(fixture, 2 * HOUR_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    fixture->policy.repair.proves = false;
    poll_node(fixture);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(a_finding_goes_stale_once_its_repair_is_dropped)
{
    TEST_NODE(fixture);
    allow_repair(fixture);
    log_xid(fixture, 0, 48);
    note(fixture, (struct repair_seen){PHASE_WAITING});
    pass(fixture, HOUR_MS);
    note(fixture, (struct repair_seen){PHASE_NONE});
    pass(fixture, 5 * DAY_MS);
    assert_int_equal(plan(fixture).step, PHASE_NONE);
}

UNIT_MAIN(cmocka_unit_test(a_finding_goes_stale_once_its_repair_is_dropped),
          cmocka_unit_test(a_stale_fault_stays_stale_beside_a_new_one),
          cmocka_unit_test(a_reading_from_before_a_blind_time_starts_no_repair),
          cmocka_unit_test(another_gpus_first_fault_starts_at_its_own_remedy),
          cmocka_unit_test(a_hand_over_does_not_expire),
          cmocka_unit_test(a_silence_only_delays_a_proof_and_the_settings_can_turn_it_off),
          cmocka_unit_test(a_repair_starts_at_the_remedy),
          cmocka_unit_test(a_gpu_that_must_be_replaced_is_not_rebooted),
          cmocka_unit_test(only_a_finding_within_the_budget_is_repaired),
          cmocka_unit_test(a_drill_is_never_repaired),
          cmocka_unit_test(stale_evidence_starts_no_repair),
          cmocka_unit_test(a_long_job_does_not_make_the_evidence_stale),
          cmocka_unit_test(only_a_reading_taken_well_after_a_reset_escalates),
          cmocka_unit_test(attempts_expire_after_seven_days_whatever_the_date),
          cmocka_unit_test(a_step_that_was_not_taken_is_no_attempt),
          cmocka_unit_test(a_mark_carries_the_repair_to_a_node_with_no_history),
          cmocka_unit_test(a_fault_that_returns_cancels_the_proof))
