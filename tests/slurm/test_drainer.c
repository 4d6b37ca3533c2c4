/* SPDX-License-Identifier: Apache-2.0 */
/* When the drainer asks the controller, in virtual time. The test answers each request itself. */
#include "live_node.h"

#include <errno.h>

#include "slurm/drainer.h"

/* Waits for the next request, which must be a read, and answers it with `rc`. Returns the wait. */
static int64_t answer_read(struct live_node *node, struct drainer *drainer, int rc)
{
    int64_t began_ms = virtual_time.now_ms;
    AUTO(drain_request_clear) struct drain_request request = {0};
    drainer_next(drainer, &request);
    if (!request.kind) {
        advance(node, drainer_due_ms(drainer) - virtual_uptime_ms() - 1);
        drainer_next(drainer, &request);
        assert_int_equal(request.kind, DRAIN_REQUEST_NONE);
        advance(node, 1);
        drainer_next(drainer, &request);
    }
    assert_int_equal(request.kind, DRAIN_REQUEST_READ);
    request.rc = rc < 0 ? error_set(&request.err, rc, "no answer") : 0;
    request.after.is_out = true; /* by somebody else, so there is nothing to count or write */
    text_copy(request.after.reason, sizeof request.after.reason, span_of("maintenance"));
    drainer_handle_result(drainer, &request);
    return virtual_time.now_ms - began_ms;
}

UNIT(a_node_is_read_seldom_unless_it_is_unhealthy)
{
    LIVE_NODE(node, "slurm.enabled=true");
    AUTO(drainer_clear) struct drainer drainer;
    drainer_init(&drainer, node->monitor, SLURM_TIMEOUT_MS);
    assert_int_equal(answer_read(node, &drainer, 0), 0);
    assert_in_range(answer_read(node, &drainer, 0), 150 * SECOND_MS, 450 * SECOND_MS);

    write_log("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.");
    live_node_read_log(node);
    assert_int_equal(answer_read(node, &drainer, 0), 10 * SECOND_MS);
}

UNIT(a_controller_that_does_not_answer_is_asked_less_often)
{
    LIVE_NODE(node, "slurm.enabled=true");
    AUTO(drainer_clear) struct drainer drainer;
    drainer_init(&drainer, node->monitor, SLURM_TIMEOUT_MS);
    answer_read(node, &drainer, -ETIMEDOUT);
    assert_in_range(answer_read(node, &drainer, -ETIMEDOUT), 1, SECOND_MS);
    for (int i = 0; i < 5; i++)
        answer_read(node, &drainer, -ETIMEDOUT);
    assert_in_range(answer_read(node, &drainer, -ETIMEDOUT), 15 * SECOND_MS, 30 * SECOND_MS);

    drainer_read_now(&drainer);
    assert_int_equal(answer_read(node, &drainer, 0), 0);
}

UNIT_MAIN(cmocka_unit_test(a_node_is_read_seldom_unless_it_is_unhealthy),
          cmocka_unit_test(a_controller_that_does_not_answer_is_asked_less_often))
