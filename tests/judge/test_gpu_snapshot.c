/* SPDX-License-Identifier: Apache-2.0 */
#include "test_node.h"

UNIT(test_an_ecc_count_stays_unhealthy_while_the_log_has_lost_lines)
{
    TEST_NODE(fixture);
    observe(fixture, (struct observation){OBSERVED_COVERAGE, .source = SOURCE_KERNEL_LOG,
                                          .coverage = {COVERAGE_BLIND, true}});
    fixture->snapshot.listed[0].ecc_uncorrected.value = 1;
    poll_node(fixture);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    assert_false(fixture->node->faults[0]->verdict.certain);
}

UNIT(test_a_stored_snapshot_without_the_mig_mode_loses_no_links)
{
    TEST_NODE(fixture);
    struct driver_gpu *gpus = fixture->snapshot.listed;
    gpus[0].links_fitted = gpus[0].links_up = gpus[1].links_fitted = gpus[1].links_up = 0xf;
    poll_node(fixture);
    gpus[0].links_fitted = gpus[0].links_up = 0;
    poll_node(fixture);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);

    gpus[0].links_code.known = true;
    poll_node(fixture);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
}

UNIT(test_a_slow_exit_and_the_slow_start_after_it_are_no_fault)
{
    TEST_NODE(fixture);
    install_gpus(fixture, 8, 0, 0);
    struct driver_info working = fixture->snapshot.driver;
    fixture->snapshot.driver = (struct driver_info){{PROBE_IN_CALL, .is_starting = true}};
    pass(fixture, 110 * SECOND_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNKNOWN);
    fixture->snapshot.driver = working;
    poll_node(fixture);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(test_a_gpu_that_was_stuck_gains_no_time_from_a_new_start)
{
    TEST_NODE(fixture);
    fixture->snapshot.listed[0].result.end = PROBE_IN_CALL;
    poll_node(fixture);
    fixture->snapshot.driver = (struct driver_info){{PROBE_IN_CALL, .is_starting = true}};
    pass(fixture, 36 * SECOND_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
}

UNIT(test_metrics_in_another_order_are_the_same_reading)
{
    struct gpu_metrics gpu = {.count = 2, .metrics = {{1, METRIC_READ, 0}, {2, METRIC_READ, 1}}};
    const struct telemetry telemetry = {.gpus = &gpu, .gpu_count = 1};
    uint64_t hash = telemetry_hash(&telemetry);
    gpu.metrics[0].field = 2;
    gpu.metrics[1].field = 1;
    assert_int_not_equal(telemetry_hash(&telemetry), hash);
    gpu.metrics[0].value = 1;
    gpu.metrics[1].value = 0;
    assert_int_equal(telemetry_hash(&telemetry), hash);
}

static void report_absent(struct test_node *fixture, const char *name)
{
    struct host_item process = {ITEM_PROCESS, ITEM_ABSENT};
    text_copy(process.name, sizeof process.name, span_of(name));
    observe(fixture, (struct observation){OBSERVED_HOST_ITEMS, .source = SOURCE_SERVICES,
                                          .items = &(struct host_items){"", &process, 1}});
    settle(fixture);
}

/* A reading can start before a reload, and end after it. */
UNIT(test_a_process_that_the_settings_do_not_list_is_not_taken_for_fabric_manager)
{
    TEST_NODE(fixture);
    pass(fixture, 2 * GRACE_MS);
    report_absent(fixture, "munged");
    assert_int_equal(fixture->node->fault_count, 0);

    report_absent(fixture, "nv-fabricmanager");
    assert_int_equal(fixture->node->fault_count, 1);
    assert_string_equal(fixture->node->faults[0]->key.rule, "gpu.fabric-manager");
}

UNIT_MAIN(
    cmocka_unit_test(test_a_process_that_the_settings_do_not_list_is_not_taken_for_fabric_manager),
    cmocka_unit_test(test_metrics_in_another_order_are_the_same_reading),
    cmocka_unit_test(test_an_ecc_count_stays_unhealthy_while_the_log_has_lost_lines),
    cmocka_unit_test(test_a_stored_snapshot_without_the_mig_mode_loses_no_links),
    cmocka_unit_test(test_a_slow_exit_and_the_slow_start_after_it_are_no_fault),
    cmocka_unit_test(test_a_gpu_that_was_stuck_gains_no_time_from_a_new_start))
