/* SPDX-License-Identifier: Apache-2.0 */
#include "scene.h"

#include "judge/budget/mark_import.h"
#include "judge/checkpoint.h"
#include "repair/plan.h"

#define SETTLE_MS (2 * MINUTE_MS)

static void allow_repair(struct scene *scene)
{
    scene->policy.repair = (struct repair_policy){true, true, .attempts = 2, SETTLE_MS};
}

static struct repair_plan plan(const struct scene *scene)
{
    return repair_plan_make(scene->node, &scene->policy);
}

static void note(struct scene *scene, struct repair_seen seen)
{
    observe(scene, (struct observation){OBSERVED_REPAIR, .source = SOURCE_AGENT, .repair = seen});
}

static void take(struct scene *scene, enum repair_phase step, enum repair_result result)
{
    assert_int_equal(plan(scene).step, step);
    note(scene, (struct repair_seen){step, .gpus = plan(scene).gpus});
    if (step == PHASE_REBOOTING)
        reboot(scene);
    else
        note(scene, (struct repair_seen){PHASE_NONE, result});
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
        SCENE(scene);
        allow_repair(scene);
        scene->policy.repair.resets = cases[i].resets;
        for (uint32_t gpu = 0; gpu < 2 && cases[i].xids[gpu]; gpu++)
            log_xid(scene, gpu, cases[i].xids[gpu]);
        struct repair_plan got = plan(scene);
        if (got.step != cases[i].step || !got.hand_over.text[0] == cases[i].hands_over)
            fail_msg("%s: step %d, \"%s\"", cases[i].why, got.step, got.hand_over.text);
    }
}

UNIT(a_gpu_that_must_be_replaced_is_not_rebooted)
{
    SCENE(scene);
    allow_repair(scene);
    scene->snapshot.listed[0].remap_failed = (struct reading){true, 1};
    look(scene);
    log_xid(scene, 1, 79);
    assert_int_equal(plan(scene).step, PHASE_NONE);
    assert_non_null(strstr(plan(scene).hand_over.text, "is not cured by a reset or a reboot"));
}

UNIT(only_a_finding_within_the_budget_is_repaired)
{
    for (enum approval approval = 0; approval <= APPROVAL_GRANTED; approval++) {
        SCENE(scene);
        allow_repair(scene);
        scene->policy.budgeted = true;
        log_xid(scene, 0, 109);
        scene->node->faults[0]->approval = approval;
        assert_int_equal(plan(scene).step != PHASE_NONE, approval_allows(approval));
        assert_string_equal(plan(scene).hand_over.text, "");
    }
}

UNIT(a_drill_is_never_repaired)
{
    SCENE(scene);
    allow_repair(scene);
    scene->policy.repair.proves = true;
    log_xid(scene, 0, 79);
    scene->node->faults[0]->key.drill = true;
    assert_int_equal(plan(scene).step, PHASE_NONE);
    assert_int_equal(repair_plan_proof(scene->node, &scene->policy), PROOF_NONE);
}

UNIT(stale_evidence_is_no_ground)
{
    SCENE(scene);
    allow_repair(scene);
    log_xid(scene, 0, 48);
    cover(scene, SOURCE_KERNEL_LOG, COVERAGE_BLIND);
    assert_int_equal(plan(scene).step, PHASE_NONE);
    cover(scene, SOURCE_KERNEL_LOG, COVERAGE_OK);
    assert_int_equal(plan(scene).step, PHASE_RESETTING);
    pass(scene, DAY_MS + HOUR_MS);
    assert_int_equal(plan(scene).step, PHASE_NONE);
}

UNIT(a_long_job_does_not_make_the_evidence_stale)
{
    SCENE(scene);
    allow_repair(scene);
    log_xid(scene, 0, 48);
    note(scene, (struct repair_seen){PHASE_WAITING});
    pass(scene, 3 * DAY_MS);
    assert_int_equal(plan(scene).step, PHASE_RESETTING);
}

UNIT(only_a_reading_taken_well_after_a_reset_escalates)
{
    SCENE(scene);
    allow_repair(scene);
    scene->snapshot.listed[0].recovery_action.value = 1;
    pass(scene, SECOND_MS);
    take(scene, PHASE_RESETTING, RESULT_DONE);
    pass(scene, SETTLE_MS - 10 * SECOND_MS);
    scene->probing = false;
    pass(scene, MINUTE_MS);
    assert_int_equal(plan(scene).step, PHASE_NONE);
    scene->probing = true;
    look(scene);
    assert_int_equal(plan(scene).step, PHASE_REBOOTING);
}

UNIT(attempts_lapse_after_seven_days_whatever_the_date)
{
    SCENE(scene);
    allow_repair(scene);
    for (int i = 0; i < 2; i++) {
        log_xid(scene, 0, 48);
        take(scene, PHASE_RESETTING, RESULT_DONE);
        pass(scene, DAY_MS);
    }
    scene->wall_ms += 30 * DAY_MS;
    pass(scene, 5 * DAY_MS - 2 * HOUR_MS);
    log_xid(scene, 0, 48);
    assert_int_equal(plan(scene).step, PHASE_NONE);
    pass(scene, 3 * HOUR_MS);
    assert_int_equal(plan(scene).step, PHASE_RESETTING);
}

UNIT(a_step_that_was_not_taken_is_no_attempt)
{
    SCENE(scene);
    allow_repair(scene);
    log_xid(scene, 0, 48);
    for (int i = 0; i < 3; i++)
        take(scene, PHASE_RESETTING, RESULT_NOT_TAKEN);
    assert_int_equal(repair_count_attempts(scene->node), 0);
}

UNIT(a_mark_carries_the_repair_to_a_node_with_no_memory)
{
    SCENE(before);
    allow_repair(before);
    log_xid(before, 0, 48);
    take(before, PHASE_RESETTING, RESULT_FAILED);
    pass(before, DAY_MS / 2);
    note(before, (struct repair_seen){PHASE_REBOOTING});
    struct mark mark = mark_import_mark(before->node, before->node->faults[0], "01234567");
    struct mark_text line = mark_format(&mark);
    assert_non_null(strstr(line.text, " attempts=2 attempted=rebooting@1728043200,"
                                      "resetting@1728000000 tried=resetting repair=rebooting "));

    for (int rebooted = 0; rebooted < 2; rebooted++) {
        SCENE(after);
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

UNIT(a_fault_that_returns_voids_the_proof)
{
    SCENE(scene);
    scene->policy.repair.proves = true;
    log_xid(scene, 0, 48);
    note(scene, (struct repair_seen){.proof = repair_plan_proof(scene->node, &scene->policy)});
    load_driver(scene);
    pass(scene, PROBATION_MS - 10 * SECOND_MS);
    assert_int_equal(plan(scene).step, PHASE_NONE);
    pass(scene, DAY_MS);
    assert_int_equal(plan(scene).step, PHASE_PROVING);
    assert_int_equal(node_status(scene->node), STATUS_UNHEALTHY);

    note(scene, (struct repair_seen){PHASE_PROVING, .proof = PROOF_OWED});
    log_xid(scene, 0, 48);
    note(scene, (struct repair_seen){PHASE_NONE, RESULT_DONE, PROOF_PASSED});
    assert_int_equal(repair_plan_proof(scene->node, &scene->policy), PROOF_OWED);
}

UNIT(a_fresh_fault_does_not_revive_a_stale_one)
{
    SCENE(scene);
    allow_repair(scene);
    log_xid(scene, 1, 79);
    pass(scene, 2 * DAY_MS);
    log_xid(scene, 0, 48);
    note(scene, (struct repair_seen){PHASE_WAITING});
    pass(scene, 2 * DAY_MS);
    note(scene, (struct repair_seen){PHASE_NONE});
    assert_int_equal(plan(scene).step, PHASE_RESETTING);
    assert_int_equal(plan(scene).gpus, 1);
}

UNIT(a_reading_from_before_a_blindness_is_no_ground)
{
    SCENE(scene);
    allow_repair(scene);
    scene->snapshot.listed[0].recovery_action.value = 1;
    pass(scene, MINUTE_MS);
    cover(scene, SOURCE_NVML, COVERAGE_BLIND);
    pass(scene, MINUTE_MS);
    assert_int_equal(plan(scene).step, PHASE_NONE);

    /* A driver that hangs is blind too, and that is what the probe reports. */
    scene->probing = true;
    scene->snapshot.driver.result = (struct probe_result){PROBE_IN_CALL, .call = "nvmlInit_v2"};
    scene->policy.budgeted = true;
    pass(scene, 2 * MINUTE_MS);
    for (size_t i = 0; i < scene->node->fault_count; i++)
        scene->node->faults[i]->approval = APPROVAL_GRANTED;
    assert_int_equal(plan(scene).step, PHASE_REBOOTING);
}

UNIT(another_gpus_first_fault_starts_at_its_own_remedy)
{
    SCENE(scene);
    allow_repair(scene);
    log_xid(scene, 0, 48);
    take(scene, PHASE_RESETTING, RESULT_DONE);
    pass(scene, SETTLE_MS);
    log_xid(scene, 1, 48);
    assert_int_equal(plan(scene).step, PHASE_RESETTING);
    log_xid(scene, 0, 48);
    assert_int_equal(plan(scene).step, PHASE_REBOOTING);
}

UNIT(a_hand_over_does_not_lapse)
{
    SCENE(scene);
    allow_repair(scene);
    scene->snapshot.listed[0].recovery_action.value = 1;
    observe(scene,
            (struct observation){OBSERVED_MESSAGE, .source = SOURCE_AGENT, .text = span_of("why"),
                                 .message = {"repair.handed-over", "node"}});
    pass(scene, 8 * DAY_MS);
    assert_string_equal(plan(scene).hand_over.text, "why");
}

UNIT(a_silence_only_puts_off_a_proof_and_the_settings_can_waive_it)
{
    SCENE(scene);
    scene->policy.repair.proves = true;
    log_xid(scene, 0, 48);
    note(scene, (struct repair_seen){.proof = PROOF_FAILED});
    load_driver(scene);
    command(scene, OPERATOR_SILENCE, "gpu.xid", HOUR_MS);
    assert_int_equal(repair_plan_proof(scene->node, &scene->policy), PROOF_FAILED);
    pass(scene, 2 * HOUR_MS);
    assert_int_equal(node_status(scene->node), STATUS_UNHEALTHY);
    scene->policy.repair.proves = false;
    look(scene);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
}

UNIT(a_finding_goes_stale_once_its_repair_is_set_aside)
{
    SCENE(scene);
    allow_repair(scene);
    log_xid(scene, 0, 48);
    note(scene, (struct repair_seen){PHASE_WAITING});
    pass(scene, HOUR_MS);
    note(scene, (struct repair_seen){PHASE_NONE});
    pass(scene, 5 * DAY_MS);
    assert_int_equal(plan(scene).step, PHASE_NONE);
}

UNIT_MAIN(cmocka_unit_test(a_finding_goes_stale_once_its_repair_is_set_aside),
          cmocka_unit_test(a_fresh_fault_does_not_revive_a_stale_one),
          cmocka_unit_test(a_reading_from_before_a_blindness_is_no_ground),
          cmocka_unit_test(another_gpus_first_fault_starts_at_its_own_remedy),
          cmocka_unit_test(a_hand_over_does_not_lapse),
          cmocka_unit_test(a_silence_only_puts_off_a_proof_and_the_settings_can_waive_it),
          cmocka_unit_test(a_repair_starts_at_the_remedy),
          cmocka_unit_test(a_gpu_that_must_be_replaced_is_not_rebooted),
          cmocka_unit_test(only_a_finding_within_the_budget_is_repaired),
          cmocka_unit_test(a_drill_is_never_repaired),
          cmocka_unit_test(stale_evidence_is_no_ground),
          cmocka_unit_test(a_long_job_does_not_make_the_evidence_stale),
          cmocka_unit_test(only_a_reading_taken_well_after_a_reset_escalates),
          cmocka_unit_test(attempts_lapse_after_seven_days_whatever_the_date),
          cmocka_unit_test(a_step_that_was_not_taken_is_no_attempt),
          cmocka_unit_test(a_mark_carries_the_repair_to_a_node_with_no_memory),
          cmocka_unit_test(a_fault_that_returns_voids_the_proof))
