/* SPDX-License-Identifier: Apache-2.0 */
/* The lifecycle of findings on a watched node, in virtual time. */
#include "test_node.h"

enum {
    LOST = 15,
    NO_PERMISSION = 4,
};

#define EXPECT(status) assert_string_equal(status_names[node_status(fixture->node)], status)

/* Asserts that the node stays unhealthy for `ms`, and is then healthy. */
#define RETURNS_AFTER(ms)                  \
    do {                                   \
        pass(fixture, (ms)-2 * SECOND_MS); \
        EXPECT("unhealthy");               \
        pass(fixture, 2 * SECOND_MS);      \
        EXPECT("healthy");                 \
    } while (0)

static const char *state_of(const struct test_node *fixture, const char *target)
{
    for (size_t i = 0; i < fixture->node->fault_count; i++)
        if (fault_key_matches(&fixture->node->faults[i]->key, target))
            return finding_state_names[fault_shown_state(fixture->node->faults[i])];
    return "absent";
}

static void lose_briefly(struct test_node *fixture, size_t gpu)
{
    fail_gpu(fixture, gpu, LOST);
    pass(fixture, 10 * SECOND_MS);
    fail_gpu(fixture, gpu, 0);
}

UNIT(test_a_probed_fault_clears_after_a_clean_probation)
{
    TEST_NODE(fixture);
    lose_briefly(fixture, 0);
    poll_node(fixture);
    assert_string_equal(state_of(fixture, "gpu.lost"), "probation");
    RETURNS_AFTER(PROBATION_MS);
    assert_int_equal(fixture->node->faults[0]->count, 1);
}

UNIT(test_a_return_during_probation_starts_it_again_and_is_no_relapse)
{
    TEST_NODE(fixture);
    for (int i = 0; i < 5; i++) {
        lose_briefly(fixture, 0);
        pass(fixture, PROBATION_MS - MINUTE_MS);
    }
    RETURNS_AFTER(MINUTE_MS);
}

UNIT(test_an_event_waits_for_its_own_remedy)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 79);
    log_xid(fixture, 1, 48);
    pass(fixture, 30 * DAY_MS);
    assert_string_equal(state_of(fixture, "gpu.xid.48"), "active");

    load_driver(fixture);
    pass(fixture, PROBATION_MS);
    assert_string_equal(state_of(fixture, "gpu.xid.48"), "history");
    assert_string_equal(state_of(fixture, "gpu.xid.79"), "active");
    reboot(fixture);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_reset_is_seen_in_the_readings)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 48);
    fixture->snapshot.listed[0].ecc_uncorrected.value = 1;
    pass(fixture, HOUR_MS);
    fixture->snapshot.listed[0].ecc_uncorrected.value = 0;
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_reset_does_not_end_what_came_after_it)
{
    TEST_NODE(fixture);
    fixture->snapshot.listed[0].ecc_uncorrected.value = 1;
    poll_node(fixture);
    fixture->snapshot.listed[0].ecc_uncorrected.value = 0;
    fixture->uptime_ms += SECOND_MS;
    log_xid(fixture, 0, 119);
    pass(fixture, HOUR_MS);
    assert_string_equal(state_of(fixture, "gpu.xid.119"), "active");
}

static void log_recovery(struct test_node *fixture, uint32_t old, uint32_t new)
{
    struct gpu_error_seen xid = {pci_address_make(0, 0, 0, 0), 154, .words = {old, new},
                                 .word_count = 2};
    observe(fixture, (struct observation){OBSERVED_GPU_ERROR, .error = xid});
    settle(fixture);
}

UNIT(test_a_recovery_action_back_at_none_starts_probation)
{
    TEST_NODE(fixture);
    log_recovery(fixture, 0, 1);
    pass(fixture, HOUR_MS);
    log_recovery(fixture, 1, 0);
    RETURNS_AFTER(PROBATION_MS);

    pass(fixture, 8 * DAY_MS);
    log_recovery(fixture, 0, 3);
    fixture->snapshot.listed[0].recovery_action.value = 3;
    pass(fixture, HOUR_MS);
    fixture->snapshot.listed[0].recovery_action.value = 0; /* with no line to say so */
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_an_inferred_event_clears_after_24_clean_hours)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 109);
    pass(fixture, 23 * HOUR_MS);
    log_xid(fixture, 0, 109);
    pass(fixture, 20 * HOUR_MS);
    cover(fixture, SOURCE_KERNEL_LOG, COVERAGE_BLIND);
    pass(fixture, 3 * DAY_MS);
    cover(fixture, SOURCE_KERNEL_LOG, COVERAGE_OK);
    RETURNS_AFTER(4 * HOUR_MS);
}

UNIT(test_only_a_findings_own_sources_pause_its_probation)
{
    TEST_NODE(fixture);
    lose_briefly(fixture, 0);
    pass(fixture, MINUTE_MS);
    cover(fixture, SOURCE_GPU_DRIVER, COVERAGE_BLIND);
    pass(fixture, DAY_MS);
    EXPECT("unhealthy");

    cover(fixture, SOURCE_GPU_DRIVER, COVERAGE_OK);
    cover(fixture, SOURCE_KERNEL_LOG, COVERAGE_BLIND);
    fail_gpu(fixture, 1, NO_PERMISSION);
    pass(fixture, PROBATION_MS - MINUTE_MS - 2 * SECOND_MS);
    EXPECT("unhealthy");
    pass(fixture, 2 * SECOND_MS);
    EXPECT("unknown");
}

UNIT(test_setting_the_date_moves_no_timer)
{
    TEST_NODE(fixture);
    lose_briefly(fixture, 0);
    pass(fixture, MINUTE_MS);
    fixture->wall_ms += 400 * DAY_MS;
    pass(fixture, MINUTE_MS);
    fixture->wall_ms -= 800 * DAY_MS;
    RETURNS_AFTER(PROBATION_MS - 2 * MINUTE_MS);
}

UNIT(test_two_faults_keep_their_own_timers)
{
    TEST_NODE(fixture);
    lose_briefly(fixture, 0);
    for (int i = 0; i < 5; i++) {
        lose_briefly(fixture, 1);
        log_xid(fixture, 0, 13);
        pass(fixture, 50 * SECOND_MS);
    }
    assert_string_equal(state_of(fixture, "gpu.lost@gpu/0000:00:00.0"), "history");
    RETURNS_AFTER(PROBATION_MS - 50 * SECOND_MS);
}

UNIT(test_relapses_double_probation_and_the_third_waits_for_a_person)
{
    TEST_NODE(fixture);
    lose_briefly(fixture, 0);
    RETURNS_AFTER(PROBATION_MS);
    pass(fixture, 6 * DAY_MS);
    log_xid(fixture, 1, 119); /* under any rule */
    load_driver(fixture);
    RETURNS_AFTER(2 * PROBATION_MS);
    lose_briefly(fixture, 1);
    RETURNS_AFTER(4 * PROBATION_MS);

    lose_briefly(fixture, 0);
    reboot(fixture);
    pass(fixture, 30 * DAY_MS);
    EXPECT("unhealthy");
    assert_string_equal(state_of(fixture, "node.repeat-offender"), "active");
    command(fixture, OPERATOR_CLEAR, "", 0);
    EXPECT("healthy");
    lose_briefly(fixture, 0);
    RETURNS_AFTER(PROBATION_MS);
}

/* The node's mark can outlast the finding, and must not be adopted after a restart. */
UNIT(test_an_ended_finding_is_kept_for_a_week_from_its_end)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 79);
    pass(fixture, 8 * DAY_MS);
    command(fixture, OPERATOR_CLEAR, "", 0);
    pass(fixture, 6 * DAY_MS);
    assert_string_equal(state_of(fixture, "gpu.xid"), "history");
    pass(fixture, DAY_MS + MINUTE_MS);
    assert_string_equal(state_of(fixture, "gpu.xid"), "absent");
}

UNIT(test_a_clean_week_resets_relapses)
{
    TEST_NODE(fixture);
    for (int i = 0; i < 2; i++) {
        lose_briefly(fixture, 0);
        RETURNS_AFTER(PROBATION_MS << i);
    }
    pass(fixture, 7 * DAY_MS);
    lose_briefly(fixture, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_cleared_cause_that_is_still_there_comes_back)
{
    TEST_NODE(fixture);
    log_xid(fixture, 1, 79);
    fail_gpu(fixture, 0, LOST);
    poll_node(fixture);
    for (int i = 0; i < 5; i++)
        command(fixture, OPERATOR_CLEAR, "", 0);
    assert_string_equal(state_of(fixture, "gpu.lost"), "active");
    assert_string_equal(state_of(fixture, "gpu.xid"), "history");
    fail_gpu(fixture, 0, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_silence_covers_later_findings_and_ends)
{
    TEST_NODE(fixture);
    command(fixture, OPERATOR_SILENCE, "gpu.xid.79", 2 * HOUR_MS);
    log_xid(fixture, 0, 79);
    pass(fixture, 2 * HOUR_MS - SECOND_MS);
    assert_string_equal(state_of(fixture, "gpu.xid"), "silenced");
    EXPECT("healthy");
    pass(fixture, SECOND_MS);
    EXPECT("unhealthy");
}

UNIT(test_a_stuck_call_is_unhealthy_after_40_seconds)
{
    TEST_NODE(fixture);
    fixture->snapshot.listed[0].result = (struct probe_result){PROBE_IN_CALL, .call = "call"};
    pass(fixture, 34 * SECOND_MS); /* it is first seen after 5 */
    EXPECT("unknown");
    pass(fixture, SECOND_MS);
    EXPECT("unhealthy");
    assert_false(fixture->node->faults[0]->verdict.certain);
    pass(fixture, MINUTE_MS);
    fail_gpu(fixture, 0, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_starting_driver_has_a_grace_period)
{
    TEST_NODE(fixture);
    fixture->snapshot.driver = (struct driver_info){{PROBE_FAILED, 9, "nvmlInit_v2"}};
    reboot(fixture);
    pass(fixture, GRACE_MS - 32 * SECOND_MS);
    EXPECT("unknown");
    fixture->snapshot.driver = (struct driver_info){{PROBE_DONE}}; /* loaded, and lists none yet */
    load_driver(fixture);
    pass(fixture, GRACE_MS - 2 * SECOND_MS);
    EXPECT("unknown");
    pass(fixture, 2 * SECOND_MS);
    EXPECT("unhealthy");
}

UNIT(test_grace_ends_once_the_driver_is_up)
{
    TEST_NODE(fixture);
    reboot(fixture);
    fixture->snapshot.driver.gpu_count = 1;
    poll_node(fixture);
    assert_string_equal(state_of(fixture, "gpu.unlisted"), "active");
}

UNIT(test_a_gpu_missing_after_a_reboot_is_noticed_until_accepted)
{
    TEST_NODE(fixture);
    install_gpus(fixture, 2, 8, 0); /* the same two, at other addresses */
    reboot(fixture);
    EXPECT("healthy");
    install_gpus(fixture, 1, 8, 0);
    reboot(fixture);
    pass(fixture, 30 * DAY_MS);
    command(fixture, OPERATOR_CLEAR, "", 0);
    assert_string_equal(state_of(fixture, "gpu.missing@gpu/0000:09:00.0"), "active");
    command(fixture, OPERATOR_ACCEPT, "", 0);
    reboot(fixture);
    EXPECT("healthy");
}

UNIT(test_a_missing_gpu_that_returns_needs_probation)
{
    TEST_NODE(fixture);
    install_gpus(fixture, 0, 0, 0);
    poll_node(fixture);
    install_gpus(fixture, 2, 0, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_all_new_gpus_mean_another_machine)
{
    TEST_NODE(fixture);
    install_gpus(fixture, 1, 0, 100);
    reboot(fixture);
    EXPECT("healthy");
}

UNIT(test_a_tenants_old_container_is_no_fault)
{
    TEST_NODE(fixture);
    observe(fixture,
            (struct observation){OBSERVED_MESSAGE, .message = {"driver.mismatch", "driver"}});
    settle(fixture);
    EXPECT("healthy");
}

UNIT(test_a_contained_error_stays_contained_for_as_long_as_its_count)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 94);
    fixture->snapshot.listed[0].ecc_uncorrected.value = 1;
    pass(fixture, 30 * DAY_MS);
    command(fixture, OPERATOR_CLEAR, "gpu.xid", 0);
    EXPECT("degraded");
}

UNIT(test_a_reading_that_cannot_be_taken_is_no_reset)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 48);
    fixture->snapshot.listed[0].ecc_uncorrected.value = 1;
    poll_node(fixture);
    fixture->snapshot.listed[0].ecc_uncorrected = (struct reading){0};
    pass(fixture, DAY_MS);
    assert_string_equal(state_of(fixture, "gpu.xid"), "active");
    assert_string_equal(state_of(fixture, "gpu.ecc"), "active");

    command(fixture, OPERATOR_CLEAR, "", 0);
    lose_briefly(fixture, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_silenced_fault_is_no_relapse)
{
    TEST_NODE(fixture);
    command(fixture, OPERATOR_SILENCE, "gpu.lost", DAY_MS);
    for (int i = 0; i < 5; i++) {
        lose_briefly(fixture, 0);
        pass(fixture, HOUR_MS);
    }
    EXPECT("healthy");
}

UNIT(test_a_clear_keeps_relapses_if_the_fault_remains)
{
    TEST_NODE(fixture);
    lose_briefly(fixture, 0);
    RETURNS_AFTER(PROBATION_MS);
    command(fixture, OPERATOR_CLEAR, "", 0);
    fixture->snapshot.listed[0].result = (struct probe_result){PROBE_IN_CALL, .call = "call"};
    pass(fixture, MINUTE_MS);
    command(fixture, OPERATOR_CLEAR, "", 0);
    EXPECT("unhealthy");
    fail_gpu(fixture, 0, 0);
    RETURNS_AFTER(2 * PROBATION_MS);
}

UNIT(test_a_change_of_policy_works_both_ways)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 79);
    for (int ignored = 1; ignored >= 0; ignored--) {
        fixture->policy.ignored.all = ignored;
        observe(fixture, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT});
        poll_node(fixture);
        EXPECT(ignored ? "healthy" : "unhealthy");
    }
}

UNIT_MAIN(cmocka_unit_test(test_a_reading_that_cannot_be_taken_is_no_reset),
          cmocka_unit_test(test_a_silenced_fault_is_no_relapse),
          cmocka_unit_test(test_a_clear_keeps_relapses_if_the_fault_remains),
          cmocka_unit_test(test_a_change_of_policy_works_both_ways),
          cmocka_unit_test(test_a_probed_fault_clears_after_a_clean_probation),
          cmocka_unit_test(test_a_return_during_probation_starts_it_again_and_is_no_relapse),
          cmocka_unit_test(test_an_event_waits_for_its_own_remedy),
          cmocka_unit_test(test_a_reset_is_seen_in_the_readings),
          cmocka_unit_test(test_a_reset_does_not_end_what_came_after_it),
          cmocka_unit_test(test_a_recovery_action_back_at_none_starts_probation),
          cmocka_unit_test(test_an_inferred_event_clears_after_24_clean_hours),
          cmocka_unit_test(test_only_a_findings_own_sources_pause_its_probation),
          cmocka_unit_test(test_setting_the_date_moves_no_timer),
          cmocka_unit_test(test_two_faults_keep_their_own_timers),
          cmocka_unit_test(test_relapses_double_probation_and_the_third_waits_for_a_person),
          cmocka_unit_test(test_an_ended_finding_is_kept_for_a_week_from_its_end),
          cmocka_unit_test(test_a_clean_week_resets_relapses),
          cmocka_unit_test(test_a_cleared_cause_that_is_still_there_comes_back),
          cmocka_unit_test(test_a_silence_covers_later_findings_and_ends),
          cmocka_unit_test(test_a_stuck_call_is_unhealthy_after_40_seconds),
          cmocka_unit_test(test_a_starting_driver_has_a_grace_period),
          cmocka_unit_test(test_grace_ends_once_the_driver_is_up),
          cmocka_unit_test(test_a_gpu_missing_after_a_reboot_is_noticed_until_accepted),
          cmocka_unit_test(test_a_missing_gpu_that_returns_needs_probation),
          cmocka_unit_test(test_all_new_gpus_mean_another_machine),
          cmocka_unit_test(test_a_tenants_old_container_is_no_fault),
          cmocka_unit_test(test_a_contained_error_stays_contained_for_as_long_as_its_count))
