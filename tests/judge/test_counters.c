/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's counters, over days and weeks. */
#include "scene.h"

#include "catalog/hardware.h"

static void read_counter(struct scene *scene, const char *type, const char *name, uint64_t count,
                         int64_t gap_ms)
{
    struct host_item counter = {ITEM_COUNTER, ITEM_READ};
    text_copy(counter.type, sizeof counter.type, span_of(type));
    text_copy(counter.name, sizeof counter.name, span_of(name));
    host_item_set(&counter, VALUE_FATAL, count);
    observe(scene,
            (struct observation){OBSERVED_HOST_ITEMS, .source = SOURCE_MEMORY, .gap_ms = gap_ms,
                                 .items = &(struct host_items){"", &counter, 1}});
    settle(scene);
}

UNIT(test_errors_that_recovered_a_month_apart_are_not_counted_again)
{
    SCENE(scene);
    for (uint64_t count = 1; count <= 2; count++) {
        struct observation line = {OBSERVED_MESSAGE, .message = {"pcie.fatal", "pci/0000:00:01.0"}};
        observe(scene, line);
        line.message.recovered = true;
        observe(scene, line);
        read_counter(scene, COUNTER_PCIE_FATAL, "0000:00:01.0", count, 0);
        assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
        pass(scene, 30 * DAY_MS);
    }
}

UNIT(test_a_soft_lockups_flag_counts_for_an_hour_and_only_if_it_is_that_new)
{
    SCENE(scene);
    read_counter(scene, COUNTER_SOFT_LOCKUP, "", 0, 0);
    read_counter(scene, COUNTER_SOFT_LOCKUP, "", 1, MINUTE_MS);
    assert_int_equal(node_status(scene->node), STATUS_DEGRADED);
    pass(scene, 2 * HOUR_MS);
    read_counter(scene, COUNTER_SOFT_LOCKUP, "", 1, MINUTE_MS);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
    read_counter(scene, COUNTER_SOFT_LOCKUP, "", 2, DAY_MS);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
}

static void read_item(struct scene *scene, enum source source, struct host_item *item)
{
    observe(scene, (struct observation){OBSERVED_HOST_ITEMS, .source = source,
                                        .items = &(struct host_items){"", item, item != NULL}});
    settle(scene);
}

UNIT(test_a_fatal_error_does_not_expire_until_the_devices_are_turned_on_again)
{
    SCENE(scene);
    struct host_item port = {ITEM_COUNTER, ITEM_READ, .name = "0000:00:01.0",
                             .type = COUNTER_PCIE_FATAL};
    host_item_set(&port, VALUE_FATAL, 1);
    host_item_set(&port, VALUE_FIRST_BUS, 1);
    host_item_set(&port, VALUE_LAST_BUS, 4);
    observe(scene,
            (struct observation){OBSERVED_MESSAGE, .message = {"pcie.fatal", "pci/0000:03:00.0"}});
    read_item(scene, SOURCE_PCIE, &port);
    pass(scene, 3 * DAY_MS);
    assert_int_equal(node_status(scene->node), STATUS_UNHEALTHY);
    host_item_set(&port, VALUE_UP, true);
    read_item(scene, SOURCE_PCIE, &port);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
}

UNIT(test_a_stopped_filesystem_does_not_expire_until_it_is_unmounted)
{
    SCENE(scene);
    struct host_item mounted = {ITEM_COUNTER, ITEM_READ, .name = "sdb", .type = COUNTER_FS_MOUNTED};
    observe(scene, (struct observation){OBSERVED_MESSAGE,
                                        .message = {"filesystem.stopped", "filesystem/sdb"}});
    read_item(scene, SOURCE_DISKS, &mounted);
    read_item(scene, SOURCE_MEMORY, NULL);
    pass(scene, 3 * DAY_MS);
    assert_int_equal(node_status(scene->node), STATUS_UNHEALTHY);
    read_item(scene, SOURCE_DISKS, NULL);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
}

UNIT(test_an_adapter_that_was_given_up_does_not_expire_until_it_leaves_the_bus)
{
    SCENE(scene);
    struct host_item adapter = {ITEM_LINK, ITEM_READ, .name = "0000:2a:00.2",
                                .place = "0000:2a:00.2"};
    observe(scene,
            (struct observation){OBSERVED_MESSAGE,
                                 .message = {"nic.failed", "nic/0000:2a:00.2", .gave_up = true}});
    read_item(scene, SOURCE_PCIE, &adapter);
    pass(scene, 3 * DAY_MS);
    assert_int_equal(node_status(scene->node), STATUS_UNHEALTHY);
    read_item(scene, SOURCE_PCIE, NULL);
    assert_int_equal(node_status(scene->node), STATUS_HEALTHY);
}

UNIT_MAIN(
    cmocka_unit_test(test_an_adapter_that_was_given_up_does_not_expire_until_it_leaves_the_bus),
    cmocka_unit_test(test_a_fatal_error_does_not_expire_until_the_devices_are_turned_on_again),
    cmocka_unit_test(test_a_stopped_filesystem_does_not_expire_until_it_is_unmounted),
    cmocka_unit_test(test_errors_that_recovered_a_month_apart_are_not_counted_again),
    cmocka_unit_test(test_a_soft_lockups_flag_counts_for_an_hour_and_only_if_it_is_that_new))
