/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's counters, over days and weeks. */
#include "scene.h"

#include "catalog/hardware.h"

static void read_counter(struct scene *scene, const char *type, const char *name, uint64_t count,
                         int64_t gap_ms)
{
    struct part counter = {PART_COUNTER, PART_READ};
    text_copy(counter.type, sizeof counter.type, span_of(type));
    text_copy(counter.name, sizeof counter.name, span_of(name));
    part_set(&counter, VALUE_FATAL, count);
    observe(scene, (struct observation){OBSERVED_PARTS, .source = SOURCE_MEMORY, .gap_ms = gap_ms,
                                        .parts = &(struct parts){"", &counter, 1}});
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

UNIT_MAIN(cmocka_unit_test(test_errors_that_recovered_a_month_apart_are_not_counted_again),
          cmocka_unit_test(test_a_soft_lockups_flag_counts_for_an_hour_and_only_if_it_is_that_new))
