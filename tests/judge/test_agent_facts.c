/* SPDX-License-Identifier: Apache-2.0 */
/* The rules that use what the agent reports about Kubernetes, jobs and repair. */
#include "recorded.h"

#include "judge/checkpoint.h"
#include "judge/device_count.h"

/* It goes through the history's format, as in a replay. */
static void report(struct test_node *fixture, struct observation seen, const char *text)
{
    seen.source = SOURCE_AGENT;
    seen.text = span_of(text);
    json_auto_t *saved = observation_save(&seen);
    AUTO(kept_observation_clear) struct kept_observation kept;
    struct error err;
    assert_int_equal(observation_load(saved, &kept, &err), 0);
    observe(fixture, kept.seen);
    settle(fixture);
}

static void report_devices(struct test_node *fixture, uint64_t capacity, uint64_t allocatable)
{
    report(fixture,
           (struct observation){OBSERVED_ALLOCATABLE,
                                .device_count = {true, true, capacity, allocatable}},
           "");
}

static void report_jobs(struct test_node *fixture, uint32_t known, uint32_t stalled, bool hangs)
{
    report(fixture,
           (struct observation){OBSERVED_JOBS, .jobs = {known, stalled, hangs, "12", "/scratch"}},
           "it waits");
}

static void report_runner(struct test_node *fixture, bool history_outlasts_boot)
{
    report(fixture,
           (struct observation){OBSERVED_REPAIR_RUNNER,
                                .history_outlasts_boot = history_outlasts_boot},
           "");
}

/* Returns "" unless the rule's finding is active. */
static const char *evidence_of(const struct test_node *fixture, enum rule_id rule)
{
    const struct fault *fault = node_state_find_active(fixture->node, rule);
    return fault ? fault->evidence[0] : "";
}

UNIT(allocatable_against_the_gpus_that_are_fit)
{
    static const struct {
        const char *why;
        uint32_t xid; /* on the first of four */
        uint64_t capacity, allocatable;
        const char *rule;
    } cases[] = {
        {"all is well", 0, 4, 4},
        {"a contained error has retired one", 94, 4, 3, "kubernetes.undercount"},
        {"the plugin lists too few", 0, 3, 3, "kubernetes.undercount"},
        {"the bad one is withdrawn", 79, 4, 3},
        {"or left out", 79, 3, 3},
        {"or still offered", 79, 4, 4, "kubernetes.overcount"},
        {"with all its replicas", 79, 20, 15},
        {"or left out with them", 79, 15, 15},
        {"only one replica is withdrawn", 79, 20, 19, "kubernetes.overcount"},
        {"some GPUs are shared and some not", 0, 7, 7},
        {"a finding that takes nothing out yet may be withdrawn", 109, 4, 3},
        {"or not", 109, 4, 4},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        TEST_NODE(fixture);
        install_gpus(fixture, 4, 0, 0);
        poll_node(fixture);
        if (cases[i].xid)
            log_xid(fixture, 0, cases[i].xid);
        report_devices(fixture, cases[i].capacity, cases[i].allocatable);
        pass(fixture, 15 * SECOND_MS);
        const struct fault *found = node_state_find_active(fixture->node, RULE_OVERCOUNT)
                                        ?: node_state_find_active(fixture->node, RULE_UNDERCOUNT);
        if (strcmp(found ? found->key.rule : "", cases[i].rule ? cases[i].rule : "") != 0)
            fail_msg("%s", cases[i].why);
    }
}

UNIT(no_gpu_is_known_fit_while_the_log_is_blind)
{
    TEST_NODE(fixture);
    log_xid(fixture, 0, 94);
    assert_int_equal(gpus_known_fit(fixture->node), 3);
    cover(fixture, SOURCE_KERNEL_LOG, COVERAGE_BLIND);
    assert_int_equal(gpus_known_fit(fixture->node), 0);
}

UNIT(a_count_must_stay_wrong_for_15_s)
{
    TEST_NODE(fixture);
    report_devices(fixture, 2, 1);
    pass(fixture, 10 * SECOND_MS);
    report_devices(fixture, 2, 2);
    report_devices(fixture, 2, 1);
    assert_int_equal(lifecycle_quiet_ms(fixture->node, &fixture->policy), 15 * SECOND_MS);
    pass(fixture, 15 * SECOND_MS - 1);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
    pass(fixture, 1);
    assert_string_equal(evidence_of(fixture, RULE_UNDERCOUNT),
                        "allocatable is 1 of 2; with 2 of 2 GPUs fit it should be 2");

    pass(fixture, 2 * DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_DEGRADED);
    report_devices(fixture, 2, 2);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(a_gpu_that_fails_makes_a_saved_count_wrong)
{
    TEST_NODE(fixture);
    report_devices(fixture, 2, 2);
    json_auto_t *saved = checkpoint_save(fixture->node);
    struct error err;
    node_state_free(fixture->node);
    assert_int_equal(checkpoint_load(saved, &fixture->node, &err), 0);

    log_xid(fixture, 0, 79);
    pass(fixture, 15 * SECOND_MS);
    assert_string_equal(evidence_of(fixture, RULE_OVERCOUNT),
                        "allocatable is 2 of 2; with 1 of 2 GPUs fit it should be 1");
}

UNIT(no_count_is_judged_in_a_drill_or_after_a_restart)
{
    static const struct observation interruptions[] = {
        {OBSERVED_DRILL, .drill = true, .drill_for_ms = HOUR_MS},
        {OBSERVED_WATCH},
        {OBSERVED_ALLOCATABLE, .device_count = {.known = false}},
        {OBSERVED_ALLOCATABLE, .device_count = {.known = true, .advertised = false}},
    };
    for (size_t i = 0; i < ARRAY_LEN(interruptions); i++) {
        TEST_NODE(fixture);
        report_devices(fixture, 2, 1);
        report(fixture, interruptions[i], "");
        pass(fixture, MINUTE_MS);
        assert_string_equal(evidence_of(fixture, RULE_UNDERCOUNT), "");
    }
}

UNIT(a_finding_stays_after_a_restart_and_ends_with_its_source)
{
    TEST_NODE(fixture);
    report_devices(fixture, 2, 1);
    report_jobs(fixture, 2, 2, false);
    pass(fixture, 15 * SECOND_MS);
    report(fixture, (struct observation){OBSERVED_WATCH}, "");
    assert_string_not_equal(evidence_of(fixture, RULE_UNDERCOUNT), "");
    cover(fixture, SOURCE_KUBERNETES, COVERAGE_UNUSED);
    assert_string_equal(evidence_of(fixture, RULE_UNDERCOUNT), "");
    assert_string_not_equal(evidence_of(fixture, RULE_FS_STALL), "");
    cover(fixture, SOURCE_JOBS, COVERAGE_UNUSED);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(a_stall_is_of_most_jobs_or_of_a_mount_that_hangs)
{
    static const struct {
        const char *why;
        uint32_t known, stalled;
        bool hangs, is_stall;
    } cases[] = {
        {"two of three", 3, 2, false, true},
        {"one job may be its own cause", 1, 1},
        {"but not if the mount hangs for us", 4, 1, true, true},
        {"half is not most", 4, 2},
        {"both", 2, 2, false, true},
        {"no jobs are left", 0, 0},
    };
    TEST_NODE(fixture);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        report_jobs(fixture, cases[i].known, cases[i].stalled, cases[i].hangs);
        if (strcmp(evidence_of(fixture, RULE_FS_STALL),
                   cases[i].is_stall ? "/scratch: job 12: it waits" : "") != 0)
            fail_msg("%s", cases[i].why);
    }
}

UNIT(the_third_starvation_makes_the_node_unhealthy)
{
    TEST_NODE(fixture);
    for (int i = 1; i <= 3; i++) {
        report(fixture, (struct observation){OBSERVED_STARVATION, .jobs = {.job = "13"}},
               "miner took its CPUs");
        assert_int_equal(node_status(fixture->node), i < 3 ? STATUS_DEGRADED : STATUS_UNHEALTHY);
    }
    assert_string_equal(evidence_of(fixture, RULE_STARVES_JOBS), "job 13: miner took its CPUs");
}

UNIT(only_a_node_with_an_agent_is_handed_over)
{
    TEST_NODE(fixture);
    fixture->policy.repair = (struct repair_policy){.resets = true, .attempts = 2};
    log_xid(fixture, 0, 79);
    assert_string_equal(evidence_of(fixture, RULE_HANDED_OVER), "");
    report_runner(fixture, true);
    assert_string_equal(evidence_of(fixture, RULE_HANDED_OVER),
                        "gpu.xid.79@gpu/0000:00:00.0 needs a reboot, and repair.reboot is off");
    command(fixture, OPERATOR_CLEAR, "gpu.xid", 0);
    assert_string_equal(evidence_of(fixture, RULE_HANDED_OVER), "");
}

UNIT(a_reboot_that_nothing_would_remember_is_handed_over)
{
    for (int remembers = 0; remembers < 3; remembers++) {
        TEST_NODE(fixture);
        fixture->policy.repair = (struct repair_policy){.reboots = true, .attempts = 2};
        fixture->policy.budgeted = remembers == 1;
        report_runner(fixture, remembers == 2);
        log_xid(fixture, 0, 79);
        assert_int_equal(strstr(evidence_of(fixture, RULE_HANDED_OVER), "would record it") != NULL,
                         !remembers);
    }
}

UNIT(a_hand_over_waits_for_the_end_of_a_burst)
{
    TEST_NODE(fixture);
    fixture->policy.repair = (struct repair_policy){.resets = true, .attempts = 2};
    report_runner(fixture, true);
    observe(fixture,
            (struct observation){OBSERVED_GPU_ERROR, .error = {pci_address_make(0, 0, 0, 0), 109}});
    observe(fixture, (struct observation){OBSERVED_GPU_SNAPSHOT, .source = SOURCE_GPU_DRIVER,
                                          .snapshot = &fixture->snapshot});
    log_xid(fixture, 0, 48);
    assert_string_equal(evidence_of(fixture, RULE_HANDED_OVER), "");
}

static void record(struct test_node *fixture, const struct observation *seen, bool had_effect)
{
    recorder_add(fixture->context, seen, had_effect);
}

/* The reading that causes it equals the previous one, and such readings are seldom stored. */
UNIT(a_hand_over_after_a_reset_is_in_the_record)
{
    TEST_NODE(fixture);
    TEST_NODE(copy);
    AUTO(recorder_clear) struct recorder recorder = {0};
    fixture->policy.repair = copy->policy.repair =
        (struct repair_policy){.resets = true, .attempts = 2, MINUTE_MS};
    fixture->on_observation = record;
    fixture->context = &recorder;
    report_runner(fixture, true);
    fixture->snapshot.listed[0].recovery_action.value = 1;
    pass(fixture, MINUTE_MS);
    report(fixture, (struct observation){OBSERVED_REPAIR, .repair = {PHASE_RESETTING, .gpus = 1}},
           "");
    report(fixture, (struct observation){OBSERVED_REPAIR, .repair = {PHASE_NONE, RESULT_DONE}}, "");
    pass(fixture, MINUTE_MS);

    replay_record(copy, &recorder);
    assert_non_null(strstr(evidence_of(fixture, RULE_HANDED_OVER), "still there after a reset"));
    assert_string_equal(evidence_of(copy, RULE_HANDED_OVER),
                        evidence_of(fixture, RULE_HANDED_OVER));
}

UNIT(a_job_that_stays_stalled_does_not_store_each_reading_again)
{
    TEST_NODE(fixture);
    AUTO(recorder_clear) struct recorder recorder = {0};
    fixture->on_observation = record;
    fixture->context = &recorder;
    for (int i = 0; i < 10; i++) {
        report_jobs(fixture, 5, 1, false);
        pass(fixture, MINUTE_MS);
    }

    size_t readings = 0;
    for (size_t i = 0; i < json_array_size(recorder.kept); i++)
        readings +=
            strstr(json_string_value(json_array_get(recorder.kept, i)), "\"survey\"") != NULL;
    assert_int_equal(readings, 1);
}

UNIT_MAIN(cmocka_unit_test(a_job_that_stays_stalled_does_not_store_each_reading_again),
          cmocka_unit_test(allocatable_against_the_gpus_that_are_fit),
          cmocka_unit_test(no_gpu_is_known_fit_while_the_log_is_blind),
          cmocka_unit_test(a_count_must_stay_wrong_for_15_s),
          cmocka_unit_test(a_gpu_that_fails_makes_a_saved_count_wrong),
          cmocka_unit_test(no_count_is_judged_in_a_drill_or_after_a_restart),
          cmocka_unit_test(a_finding_stays_after_a_restart_and_ends_with_its_source),
          cmocka_unit_test(a_stall_is_of_most_jobs_or_of_a_mount_that_hangs),
          cmocka_unit_test(the_third_starvation_makes_the_node_unhealthy),
          cmocka_unit_test(only_a_node_with_an_agent_is_handed_over),
          cmocka_unit_test(a_reboot_that_nothing_would_remember_is_handed_over),
          cmocka_unit_test(a_hand_over_waits_for_the_end_of_a_burst),
          cmocka_unit_test(a_hand_over_after_a_reset_is_in_the_record))
