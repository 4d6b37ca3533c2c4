/* SPDX-License-Identifier: Apache-2.0 */
/* The life of findings on a watched node, in virtual time. */
#include "scene.h"

enum {
    LOST = 15,
    NO_PERMISSION = 4,
};

#define EXPECT(status) assert_string_equal(status_names[node_status(scene->node)], status)

/* The node stays out for exactly so long, and is then healthy. */
#define RETURNS_AFTER(ms)                \
    do {                                 \
        pass(scene, (ms)-2 * SECOND_MS); \
        EXPECT("unhealthy");             \
        pass(scene, 2 * SECOND_MS);      \
        EXPECT("healthy");               \
    } while (0)

static const char *state_of(const struct scene *scene, const char *target)
{
    for (size_t i = 0; i < scene->node->fault_count; i++)
        if (fault_key_matches(&scene->node->faults[i]->key, target))
            return finding_state_names[fault_shown_state(scene->node->faults[i])];
    return "absent";
}

static void lose_briefly(struct scene *scene, size_t gpu)
{
    fail_gpu(scene, gpu, LOST);
    pass(scene, 10 * SECOND_MS);
    fail_gpu(scene, gpu, 0);
}

UNIT(test_a_probed_fault_clears_after_a_clean_probation)
{
    SCENE(scene);
    lose_briefly(scene, 0);
    look(scene);
    assert_string_equal(state_of(scene, "gpu.lost"), "probation");
    RETURNS_AFTER(PROBATION_MS);
    assert_int_equal(scene->node->faults[0]->count, 1);
}

UNIT(test_a_return_during_probation_starts_it_again_and_is_no_relapse)
{
    SCENE(scene);
    for (int i = 0; i < 5; i++) {
        lose_briefly(scene, 0);
        pass(scene, PROBATION_MS - MINUTE_MS);
    }
    RETURNS_AFTER(MINUTE_MS);
}

UNIT(test_an_event_waits_for_its_own_remedy)
{
    SCENE(scene);
    log_xid(scene, 0, 79);
    log_xid(scene, 1, 48);
    pass(scene, 30 * DAY_MS);
    assert_string_equal(state_of(scene, "gpu.xid.48"), "active");

    load_driver(scene);
    pass(scene, PROBATION_MS);
    assert_string_equal(state_of(scene, "gpu.xid.48"), "history");
    assert_string_equal(state_of(scene, "gpu.xid.79"), "active");
    reboot(scene);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_reset_is_seen_in_the_readings)
{
    SCENE(scene);
    log_xid(scene, 0, 48);
    scene->snapshot.listed[0].ecc_uncorrected.value = 1;
    pass(scene, HOUR_MS);
    scene->snapshot.listed[0].ecc_uncorrected.value = 0;
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_reset_does_not_end_what_came_after_it)
{
    SCENE(scene);
    scene->snapshot.listed[0].ecc_uncorrected.value = 1;
    look(scene);
    scene->snapshot.listed[0].ecc_uncorrected.value = 0;
    scene->uptime_ms += SECOND_MS;
    log_xid(scene, 0, 119);
    pass(scene, HOUR_MS);
    assert_string_equal(state_of(scene, "gpu.xid.119"), "active");
}

static void log_recovery(struct scene *scene, uint32_t old, uint32_t new)
{
    struct xid_seen xid = {pci_address_make(0, 0, 0, 0), 154, .words = {old, new}, .word_count = 2};
    observe(scene, (struct observation){OBSERVED_XID, .xid = xid});
    settle(scene);
}

UNIT(test_a_recovery_action_back_at_none_starts_probation)
{
    SCENE(scene);
    log_recovery(scene, 0, 1);
    pass(scene, HOUR_MS);
    log_recovery(scene, 1, 0);
    RETURNS_AFTER(PROBATION_MS);

    pass(scene, 8 * DAY_MS);
    log_recovery(scene, 0, 3);
    scene->snapshot.listed[0].recovery_action.value = 3;
    pass(scene, HOUR_MS);
    scene->snapshot.listed[0].recovery_action.value = 0; /* with no line to say so */
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_an_inferred_event_clears_after_24_clean_hours)
{
    SCENE(scene);
    log_xid(scene, 0, 109);
    pass(scene, 23 * HOUR_MS);
    log_xid(scene, 0, 109);
    pass(scene, 20 * HOUR_MS);
    cover(scene, SOURCE_KERNEL_LOG, COVERAGE_BLIND);
    pass(scene, 3 * DAY_MS);
    cover(scene, SOURCE_KERNEL_LOG, COVERAGE_OK);
    RETURNS_AFTER(4 * HOUR_MS);
}

UNIT(test_only_a_findings_own_sources_hold_it_up)
{
    SCENE(scene);
    lose_briefly(scene, 0);
    pass(scene, MINUTE_MS);
    cover(scene, SOURCE_NVML, COVERAGE_BLIND);
    pass(scene, DAY_MS);
    EXPECT("unhealthy");

    cover(scene, SOURCE_NVML, COVERAGE_OK);
    cover(scene, SOURCE_KERNEL_LOG, COVERAGE_BLIND);
    fail_gpu(scene, 1, NO_PERMISSION);
    pass(scene, PROBATION_MS - MINUTE_MS - 2 * SECOND_MS);
    EXPECT("unhealthy");
    pass(scene, 2 * SECOND_MS);
    EXPECT("unknown");
}

UNIT(test_setting_the_date_moves_no_timer)
{
    SCENE(scene);
    lose_briefly(scene, 0);
    pass(scene, MINUTE_MS);
    scene->wall_ms += 400 * DAY_MS;
    pass(scene, MINUTE_MS);
    scene->wall_ms -= 800 * DAY_MS;
    RETURNS_AFTER(PROBATION_MS - 2 * MINUTE_MS);
}

UNIT(test_two_faults_keep_their_own_timers)
{
    SCENE(scene);
    lose_briefly(scene, 0);
    for (int i = 0; i < 5; i++) {
        lose_briefly(scene, 1);
        log_xid(scene, 0, 13);
        pass(scene, 50 * SECOND_MS);
    }
    assert_string_equal(state_of(scene, "gpu.lost@gpu/0000:00:00.0"), "history");
    RETURNS_AFTER(PROBATION_MS - 50 * SECOND_MS);
}

UNIT(test_relapses_double_probation_and_the_third_waits_for_a_person)
{
    SCENE(scene);
    lose_briefly(scene, 0);
    RETURNS_AFTER(PROBATION_MS);
    pass(scene, 6 * DAY_MS);
    log_xid(scene, 1, 119); /* under any rule */
    load_driver(scene);
    RETURNS_AFTER(2 * PROBATION_MS);
    lose_briefly(scene, 1);
    RETURNS_AFTER(4 * PROBATION_MS);

    lose_briefly(scene, 0);
    reboot(scene);
    pass(scene, 30 * DAY_MS);
    EXPECT("unhealthy");
    assert_string_equal(state_of(scene, "node.repeat-offender"), "active");
    command(scene, OPERATOR_CLEAR, "", 0);
    EXPECT("healthy");
    lose_briefly(scene, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_clean_week_forgets_relapses)
{
    SCENE(scene);
    for (int i = 0; i < 2; i++) {
        lose_briefly(scene, 0);
        RETURNS_AFTER(PROBATION_MS << i);
    }
    pass(scene, 7 * DAY_MS);
    lose_briefly(scene, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_cleared_cause_that_is_still_there_comes_back)
{
    SCENE(scene);
    log_xid(scene, 1, 79);
    fail_gpu(scene, 0, LOST);
    look(scene);
    for (int i = 0; i < 5; i++)
        command(scene, OPERATOR_CLEAR, "", 0);
    assert_string_equal(state_of(scene, "gpu.lost"), "active");
    assert_string_equal(state_of(scene, "gpu.xid"), "history");
    fail_gpu(scene, 0, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_silence_covers_later_findings_and_ends)
{
    SCENE(scene);
    command(scene, OPERATOR_SILENCE, "gpu.xid.79", 2 * HOUR_MS);
    log_xid(scene, 0, 79);
    pass(scene, 2 * HOUR_MS - SECOND_MS);
    assert_string_equal(state_of(scene, "gpu.xid"), "silenced");
    EXPECT("healthy");
    pass(scene, SECOND_MS);
    EXPECT("unhealthy");
}

UNIT(test_a_stuck_call_is_unhealthy_after_40_seconds)
{
    SCENE(scene);
    scene->snapshot.listed[0].result = (struct probe_result){PROBE_IN_CALL, .call = "call"};
    pass(scene, 34 * SECOND_MS); /* it is first seen after 5 */
    EXPECT("unknown");
    pass(scene, SECOND_MS);
    EXPECT("unhealthy");
    assert_false(scene->node->faults[0]->verdict.certain);
    pass(scene, MINUTE_MS);
    fail_gpu(scene, 0, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_driver_that_is_not_up_has_its_grace)
{
    SCENE(scene);
    scene->snapshot.driver = (struct driver_info){{PROBE_FAILED, 9, "nvmlInit_v2"}};
    reboot(scene);
    pass(scene, GRACE_MS - 32 * SECOND_MS);
    EXPECT("unknown");
    scene->snapshot.driver = (struct driver_info){{PROBE_DONE}}; /* loaded, and lists none yet */
    load_driver(scene);
    pass(scene, GRACE_MS - 2 * SECOND_MS);
    EXPECT("unknown");
    pass(scene, 2 * SECOND_MS);
    EXPECT("unhealthy");
}

UNIT(test_grace_ends_once_the_driver_is_up)
{
    SCENE(scene);
    reboot(scene);
    scene->snapshot.driver.gpu_count = 1;
    look(scene);
    assert_string_equal(state_of(scene, "gpu.unlisted"), "active");
}

UNIT(test_a_gpu_missing_after_a_reboot_is_noticed_until_accepted)
{
    SCENE(scene);
    fit_gpus(scene, 2, 8, 0); /* the same two, at other addresses */
    reboot(scene);
    EXPECT("healthy");
    fit_gpus(scene, 1, 8, 0);
    reboot(scene);
    pass(scene, 30 * DAY_MS);
    command(scene, OPERATOR_CLEAR, "", 0);
    assert_string_equal(state_of(scene, "gpu.missing@gpu/0000:09:00.0"), "active");
    command(scene, OPERATOR_ACCEPT, "", 0);
    reboot(scene);
    EXPECT("healthy");
}

UNIT(test_a_missing_gpu_that_returns_serves_probation)
{
    SCENE(scene);
    fit_gpus(scene, 0, 0, 0);
    look(scene);
    fit_gpus(scene, 2, 0, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_other_gpus_altogether_are_another_machine)
{
    SCENE(scene);
    fit_gpus(scene, 1, 0, 100);
    reboot(scene);
    EXPECT("healthy");
}

UNIT(test_a_tenants_old_container_costs_nothing)
{
    SCENE(scene);
    observe(scene,
            (struct observation){OBSERVED_MESSAGE, .message = {"driver.mismatch", "driver"}});
    settle(scene);
    EXPECT("healthy");
}

UNIT(test_a_contained_error_stays_contained_for_as_long_as_its_count)
{
    SCENE(scene);
    log_xid(scene, 0, 94);
    scene->snapshot.listed[0].ecc_uncorrected.value = 1;
    pass(scene, 30 * DAY_MS);
    command(scene, OPERATOR_CLEAR, "gpu.xid", 0);
    EXPECT("degraded");
}

UNIT(test_a_reading_that_cannot_be_taken_is_no_reset)
{
    SCENE(scene);
    log_xid(scene, 0, 48);
    scene->snapshot.listed[0].ecc_uncorrected.value = 1;
    look(scene);
    scene->snapshot.listed[0].ecc_uncorrected = (struct reading){0};
    pass(scene, DAY_MS);
    assert_string_equal(state_of(scene, "gpu.xid"), "active");
    assert_string_equal(state_of(scene, "gpu.ecc"), "active");

    command(scene, OPERATOR_CLEAR, "", 0);
    lose_briefly(scene, 0);
    RETURNS_AFTER(PROBATION_MS);
}

UNIT(test_a_silenced_fault_is_no_relapse)
{
    SCENE(scene);
    command(scene, OPERATOR_SILENCE, "gpu.lost", DAY_MS);
    for (int i = 0; i < 5; i++) {
        lose_briefly(scene, 0);
        pass(scene, HOUR_MS);
    }
    EXPECT("healthy");
}

UNIT(test_a_clear_that_does_not_hold_forgives_nothing)
{
    SCENE(scene);
    lose_briefly(scene, 0);
    RETURNS_AFTER(PROBATION_MS);
    command(scene, OPERATOR_CLEAR, "", 0);
    scene->snapshot.listed[0].result = (struct probe_result){PROBE_IN_CALL, .call = "call"};
    pass(scene, MINUTE_MS);
    command(scene, OPERATOR_CLEAR, "", 0);
    EXPECT("unhealthy");
    fail_gpu(scene, 0, 0);
    RETURNS_AFTER(2 * PROBATION_MS);
}

UNIT(test_a_change_of_policy_works_both_ways)
{
    SCENE(scene);
    log_xid(scene, 0, 79);
    for (int ignored = 1; ignored >= 0; ignored--) {
        scene->policy.ignored.all = ignored;
        observe(scene, (struct observation){OBSERVED_WATCH, .source = SOURCE_AGENT});
        look(scene);
        EXPECT(ignored ? "healthy" : "unhealthy");
    }
}

UNIT_MAIN(cmocka_unit_test(test_a_reading_that_cannot_be_taken_is_no_reset),
          cmocka_unit_test(test_a_silenced_fault_is_no_relapse),
          cmocka_unit_test(test_a_clear_that_does_not_hold_forgives_nothing),
          cmocka_unit_test(test_a_change_of_policy_works_both_ways),
          cmocka_unit_test(test_a_probed_fault_clears_after_a_clean_probation),
          cmocka_unit_test(test_a_return_during_probation_starts_it_again_and_is_no_relapse),
          cmocka_unit_test(test_an_event_waits_for_its_own_remedy),
          cmocka_unit_test(test_a_reset_is_seen_in_the_readings),
          cmocka_unit_test(test_a_reset_does_not_end_what_came_after_it),
          cmocka_unit_test(test_a_recovery_action_back_at_none_starts_probation),
          cmocka_unit_test(test_an_inferred_event_clears_after_24_clean_hours),
          cmocka_unit_test(test_only_a_findings_own_sources_hold_it_up),
          cmocka_unit_test(test_setting_the_date_moves_no_timer),
          cmocka_unit_test(test_two_faults_keep_their_own_timers),
          cmocka_unit_test(test_relapses_double_probation_and_the_third_waits_for_a_person),
          cmocka_unit_test(test_a_clean_week_forgets_relapses),
          cmocka_unit_test(test_a_cleared_cause_that_is_still_there_comes_back),
          cmocka_unit_test(test_a_silence_covers_later_findings_and_ends),
          cmocka_unit_test(test_a_stuck_call_is_unhealthy_after_40_seconds),
          cmocka_unit_test(test_a_driver_that_is_not_up_has_its_grace),
          cmocka_unit_test(test_grace_ends_once_the_driver_is_up),
          cmocka_unit_test(test_a_gpu_missing_after_a_reboot_is_noticed_until_accepted),
          cmocka_unit_test(test_a_missing_gpu_that_returns_serves_probation),
          cmocka_unit_test(test_other_gpus_altogether_are_another_machine),
          cmocka_unit_test(test_a_tenants_old_container_costs_nothing),
          cmocka_unit_test(test_a_contained_error_stays_contained_for_as_long_as_its_count))
