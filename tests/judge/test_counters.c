/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's counters, over days and weeks. */
#include "test_node.h"

#include "catalog/hardware.h"

static void read_counter(struct test_node *fixture, const char *type, const char *name,
                         uint64_t count, int64_t gap_ms)
{
    struct host_item counter = {ITEM_COUNTER, ITEM_READ};
    text_copy(counter.type, sizeof counter.type, span_of(type));
    text_copy(counter.name, sizeof counter.name, span_of(name));
    host_item_set(&counter, VALUE_FATAL, count);
    observe(fixture,
            (struct observation){OBSERVED_HOST_ITEMS, .source = SOURCE_MEMORY, .gap_ms = gap_ms,
                                 .items = &(struct host_items){"", &counter, 1}});
    settle(fixture);
}

UNIT(test_errors_that_recovered_a_month_apart_are_not_counted_again)
{
    TEST_NODE(fixture);
    for (uint64_t count = 1; count <= 2; count++) {
        struct observation line = {OBSERVED_MESSAGE, .message = {"pcie.fatal", "pci/0000:00:01.0"}};
        observe(fixture, line);
        line.message.recovered = true;
        observe(fixture, line);
        read_counter(fixture, COUNTER_PCIE_FATAL, "0000:00:01.0", count, 0);
        assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
        pass(fixture, 30 * DAY_MS);
    }
}

UNIT(test_a_soft_lockups_flag_counts_for_an_hour_and_only_if_it_is_that_new)
{
    TEST_NODE(fixture);
    read_counter(fixture, COUNTER_SOFT_LOCKUP, "", 0, 0);
    read_counter(fixture, COUNTER_SOFT_LOCKUP, "", 1, MINUTE_MS);
    assert_int_equal(node_status(fixture->node), STATUS_DEGRADED);
    pass(fixture, 2 * HOUR_MS);
    read_counter(fixture, COUNTER_SOFT_LOCKUP, "", 1, MINUTE_MS);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
    read_counter(fixture, COUNTER_SOFT_LOCKUP, "", 2, DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

static void read_item(struct test_node *fixture, enum source source, struct host_item *item)
{
    observe(fixture, (struct observation){OBSERVED_HOST_ITEMS, .source = source,
                                          .items = &(struct host_items){"", item, item != NULL}});
    settle(fixture);
}

UNIT(test_a_fatal_error_does_not_expire_until_the_devices_are_turned_on_again)
{
    TEST_NODE(fixture);
    struct host_item port = {ITEM_COUNTER, ITEM_READ, .name = "0000:00:01.0",
                             .type = COUNTER_PCIE_FATAL};
    host_item_set(&port, VALUE_FATAL, 1);
    host_item_set(&port, VALUE_FIRST_BUS, 1);
    host_item_set(&port, VALUE_LAST_BUS, 4);
    observe(fixture,
            (struct observation){OBSERVED_MESSAGE, .message = {"pcie.fatal", "pci/0000:03:00.0"}});
    read_item(fixture, SOURCE_PCIE, &port);
    pass(fixture, 3 * DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    host_item_set(&port, VALUE_UP, true);
    read_item(fixture, SOURCE_PCIE, &port);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(test_a_stopped_filesystem_does_not_expire_until_it_is_unmounted)
{
    TEST_NODE(fixture);
    struct host_item mounted = {ITEM_COUNTER, ITEM_READ, .name = "sdb", .type = COUNTER_FS_MOUNTED};
    observe(fixture, (struct observation){OBSERVED_MESSAGE,
                                          .message = {"filesystem.stopped", "filesystem/sdb"}});
    read_item(fixture, SOURCE_DISKS, &mounted);
    read_item(fixture, SOURCE_MEMORY, NULL);
    pass(fixture, 3 * DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    read_item(fixture, SOURCE_DISKS, NULL);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(test_an_adapter_that_was_given_up_does_not_expire_until_it_leaves_the_bus)
{
    TEST_NODE(fixture);
    struct host_item adapter = {ITEM_LINK, ITEM_READ, .name = "0000:2a:00.2",
                                .place = "0000:2a:00.2"};
    observe(fixture,
            (struct observation){OBSERVED_MESSAGE,
                                 .message = {"nic.failed", "nic/0000:2a:00.2", .gave_up = true}});
    read_item(fixture, SOURCE_PCIE, &adapter);
    pass(fixture, 3 * DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    read_item(fixture, SOURCE_PCIE, NULL);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT_MAIN(
    cmocka_unit_test(test_an_adapter_that_was_given_up_does_not_expire_until_it_leaves_the_bus),
    cmocka_unit_test(test_a_fatal_error_does_not_expire_until_the_devices_are_turned_on_again),
    cmocka_unit_test(test_a_stopped_filesystem_does_not_expire_until_it_is_unmounted),
    cmocka_unit_test(test_errors_that_recovered_a_month_apart_are_not_counted_again),
    cmocka_unit_test(test_a_soft_lockups_flag_counts_for_an_hour_and_only_if_it_is_that_new))
