/* SPDX-License-Identifier: Apache-2.0 */
/* The prober's timers, in virtual time. Its child is real, and loads the stand-in driver. */
#include "live_node.h"

#include <signal.h>
#include <sys/wait.h>

#include "agent/prober.h"
#include "read/gpu/probe_child.h"

#define MISMATCH "NVRM: API mismatch: the client has the version 470.57.02, but"

/* Returns 0 if there is none. */
static pid_t oldest_child(void)
{
    AUTO_FREE char *children = list_children();
    return (pid_t)strtol(children, NULL, 10);
}

static void reap(struct live_node *node)
{
    prober_reap(node->part);
}

static void free_prober(struct prober **prober)
{
    prober_free(*prober);
    for (pid_t pid; (pid = oldest_child()); waitpid(pid, NULL, 0))
        kill(pid, SIGKILL);
}

/* Runs the first round. */
static struct prober *start_prober(struct live_node *node)
{
    node->part = prober_new(&node->loop, node->monitor, false,
                            (struct prober_callbacks){live_node_read_log, live_node_settle, node});
    node->review = reap;
    advance(node, 0);
    return node->part;
}

#define PROBER(name, node) AUTO(free_prober) struct prober *(name)UNUSED = start_prober(node)

/* Counts the driver's calls, since the file of calls was last emptied, whose lines have `words`. */
static size_t count_calls(const char *words)
{
    AUTO_FREE char *calls = read_matching("nvml.calls");
    size_t count = 0;
    for (const char *at = calls; (at = strstr(at, words)); at++)
        count++;
    return count;
}

/* Whether that child reads the GPU in the next two rounds. */
static bool reads_gpu(struct live_node *node, pid_t pid)
{
    AUTO_FREE char *words = xasprintf("%d nvmlDeviceGetTemperature", pid);
    write_file("nvml.calls", "w", "");
    advance(node, 4 * SECOND_MS);
    return count_calls(words) > 0;
}

static enum coverage_state driver_coverage(const struct live_node *node)
{
    return monitor_state(node->monitor)->sources[SOURCE_GPU_DRIVER].state;
}

UNIT(a_crashed_probe_is_restarted_with_back_off)
{
    LIVE_NODE(node, "recovery.probation=1s");
    set_driver("", "live=crash");
    PROBER(prober, node);
    assert_int_equal(driver_coverage(node), COVERAGE_BLIND);

    static const int64_t waits_s[] = {1, 2, 4, 8, 16, 32, 60, 60};
    for (size_t i = 0; i < ARRAY_LEN(waits_s); i++) {
        advance(node, waits_s[i] * SECOND_MS - 1);
        assert_int_equal(count_calls("nvmlInit_v2"), i + 1);
        advance(node, 1);
        assert_int_equal(count_calls("nvmlInit_v2"), i + 2);
    }

    set_driver("", "recovery=0");
    advance(node, MINUTE_MS + 4 * SECOND_MS);
    assert_int_equal(status_of(node), STATUS_HEALTHY);
    double figures[FIGURE_COUNT];
    prober_metrics(prober, figures);
    assert_int_equal((int)figures[FIGURE_PROBE_CRASHES], ARRAY_LEN(waits_s) + 1);
}

UNIT(a_probe_that_freezes_while_idle_is_replaced)
{
    LIVE_NODE(node, "recovery.probation=1s");
    PROBER(prober, node);
    pid_t frozen = oldest_child();
    assert_true(frozen > 0);
    kill(frozen, SIGSTOP);
    advance(node, 6 * SECOND_MS);
    assert_int_equal(driver_coverage(node), COVERAGE_OK);
    advance(node, 4 * SECOND_MS);
    assert_int_equal(count_events(node, "message", "the probe stopped answering"), 1);
    assert_int_equal(count_events(node, "event-type", "source-ok"), 1);
    assert_int_not_equal(oldest_child(), frozen);
}

UNIT(a_logged_mismatch_is_tried_with_a_fresh_library)
{
    LIVE_NODE(node, "recovery.probation=1s");
    PROBER(prober, node);
    write_log(MISMATCH);
    advance(node, SECOND_MS);
    assert_non_null(fault_of(node, "driver.mismatch"));
    assert_int_equal(status_of(node), STATUS_HEALTHY);

    set_driver("nvmlInit_v2=18", "recovery=0");
    advance(node, 10 * SECOND_MS);
    assert_int_equal(status_of(node), STATUS_UNHEALTHY);
    assert_true(fault_of(node, "driver.mismatch")->verdict.certain);
}

UNIT(the_old_probe_runs_until_the_new_one_has_started)
{
    LIVE_NODE(node, "recovery.probation=1s");
    set_driver("start_ms=1", "recovery=0");
    PROBER(prober, node);
    pid_t old = oldest_child();
    set_driver("start_ms=600000 nvmlInit_v2=hang", "recovery=0");
    write_log(MISMATCH);
    advance(node, 6 * SECOND_MS);
    assert_int_equal(count_calls("nvmlInit_v2"), 2);
    assert_true(reads_gpu(node, old));
    AUTO_FREE char *by_old = xasprintf("%d nvmlDeviceGetTemperature", old);
    assert_int_equal(count_calls("nvmlDeviceGetTemperature"), count_calls(by_old));

    /* The stand-in sees the change in real time. */
    write_file("nvml.calls", "w", "");
    set_driver("start_ms=600000", "recovery=0");
    for (int64_t end_ms = clock_uptime_ms() + MINUTE_MS; !count_calls(GPU); usleep(1000))
        assert_true(clock_uptime_ms() < end_ms);
    advance(node, 4 * SECOND_MS);
    assert_int_equal(kill(old, 0), -1);
    assert_true(reads_gpu(node, oldest_child()));
    assert_int_equal(status_of(node), STATUS_HEALTHY);
    assert_int_equal(count_events(node, "event-type", "source-blind"), 0);
}

UNIT(a_probe_is_replaced_after_ten_minutes)
{
    LIVE_NODE(node, "recovery.probation=1s");
    PROBER(prober, node);
    advance(node, 10 * MINUTE_MS - 1);
    assert_int_equal(count_calls("nvmlInit_v2"), 1);
    advance(node, 1);
    assert_int_equal(count_calls("nvmlInit_v2"), 2);
}

UNIT(a_node_that_awaits_a_reset_attaches_only_briefly)
{
    LIVE_NODE(node, "recovery.probation=1s");
    PROBER(prober, node);
    set_driver("", "recovery=1");
    write_log("NVRM: Xid (PCI:0000:3b:00): 119, Ch 00000008");
    write_log(
        "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (A) to 0x1 (B)");
    advance(node, 3 * SECOND_MS);
    assert_non_null(fault_of(node, "gpu.recovery-action"));
    for (size_t starts = 1; starts <= 3; starts++) {
        assert_int_equal(count_calls("nvmlInit_v2"), starts);
        assert_true(prober_has_closed_driver(prober));
        assert_int_equal(oldest_child(), 0);
        advance(node, 5 * SECOND_MS);
    }

    set_driver("", "recovery=0");
    advance(node, 10 * SECOND_MS);
    assert_int_equal(status_of(node), STATUS_HEALTHY);
    AUTO(finding_clear)
    struct finding xid =
        finding_make(monitor_state(node->monitor), &node->config.policy, fault_of(node, "gpu.xid"));
    assert_int_equal(fault_of(node, "gpu.xid")->key.code, 119);
    assert_non_null(strstr(xid.clears, "reset since"));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crashed_probe_is_restarted_with_back_off),
        cmocka_unit_test(a_probe_that_freezes_while_idle_is_replaced),
        cmocka_unit_test(a_logged_mismatch_is_tried_with_a_fresh_library),
        cmocka_unit_test(the_old_probe_runs_until_the_new_one_has_started),
        cmocka_unit_test(a_probe_is_replaced_after_ten_minutes),
        cmocka_unit_test(a_node_that_awaits_a_reset_attaches_only_briefly),
    };
    probe_serve_if_child(argc, argv);
    text_init();
    return cmocka_run_group_tests(tests, NULL, NULL) > 0;
}
