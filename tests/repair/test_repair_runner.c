/* SPDX-License-Identifier: Apache-2.0 */
/* The repair runner's waits and deadlines, in virtual time. Its commands only write to a file. */
#include "live_node.h"

#include "repair/runner.h"

#define RESETS "repair.reset_gpu=true", "repair.reset_command=echo reset >>ran"
#define REBOOTS "repair.reboot=true", "repair.reboot_command=echo reboot >>ran; exit 1"
#define DOUBLE_BIT "NVRM: Xid (PCI:0000:3b:00): 48, An uncorrectable double bit error (DBE)"
#define OFF_THE_BUS "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."

/* The runner, and the conditions that the agent would pass to it. */
struct rig {
    struct repair_runner *runner;
    struct repair_conditions conditions;
    bool disk_is_behind;
    unsigned probe_restarts;
};

static struct rig *rig_of(void *node)
{
    return ((struct live_node *)node)->part;
}

static void review(struct live_node *node)
{
    repair_runner_review(rig_of(node)->runner, rig_of(node)->conditions);
}

static void ask_prober(void *node, enum prober_action action)
{
    rig_of(node)->probe_restarts += action == PROBER_RESTART;
}

static bool sync_history(void *node)
{
    return !rig_of(node)->disk_is_behind;
}

static void rig_init(struct rig *rig, struct live_node *node)
{
    struct actor_env env = {&node->loop, node->monitor, live_node_settle, ask_prober, node};
    *rig = (struct rig){repair_runner_new(env, sync_history),
                        {.driver_is_closed = true, .history_outlasts_boot = true}};
    node->part = rig;
    node->review = review;
}

static void rig_clear(struct rig *rig)
{
    repair_runner_free(rig->runner);
}

#define RIG(name, node)              \
    AUTO(rig_clear) struct rig name; \
    rig_init(&(name), node)

static void assert_ran(const char *lines)
{
    AUTO_FREE char *ran = read_matching("ran");
    assert_string_equal(ran, lines);
}

/* Logs the fault, and waits until the node enters that phase. */
static void reach_phase(struct live_node *node, const char *line, enum repair_phase phase)
{
    write_log(line);
    while (monitor_state(node->monitor)->repair.phase != phase) {
        assert_true(virtual_time.now_ms < MINUTE_MS);
        advance(node, SECOND_MS);
    }
}

UNIT(a_reboot_command_with_no_effect_is_not_repeated)
{
    LIVE_NODE(node, REBOOTS);
    RIG(rig, node);
    reach_phase(node, OFF_THE_BUS, PHASE_REBOOTING);
    advance(node, 15 * MINUTE_MS - 2 * SECOND_MS);
    assert_int_equal(count_events(node, "message", "the node is still up"), 0);
    advance(node, 4 * SECOND_MS);
    assert_int_equal(count_events(node, "message", "the node is still up"), 1);

    advance(node, 5 * MINUTE_MS);
    assert_string_equal(fault_of(node, "repair.handed-over")->evidence[0],
                        "gpu.xid.79@gpu/" GPU
                        " needs a reboot, and the reboot command had no effect");
    assert_ran("reboot\n");
}

UNIT(a_reset_waits_for_our_probe_to_close_the_driver)
{
    for (int closes = 0; closes <= 1; closes++) {
        LIVE_NODE(node, RESETS);
        RIG(rig, node);
        rig.conditions.driver_is_closed = false;
        reach_phase(node, DOUBLE_BIT, PHASE_RESETTING);
        advance(node, 28 * SECOND_MS);
        assert_int_equal(rig.probe_restarts, 1);
        assert_ran("");

        rig.conditions.driver_is_closed = closes;
        advance(node, 3 * SECOND_MS);
        assert_ran(closes ? "reset\n" : "");
        assert_int_equal(count_events(node, "message", "our probe is stuck in the driver"),
                         !closes);
        assert_int_equal(rig.probe_restarts, 2);
    }
}

UNIT(a_step_that_cannot_be_recorded_is_postponed)
{
    LIVE_NODE(node, REBOOTS);
    RIG(rig, node);
    rig.disk_is_behind = true;
    reach_phase(node, OFF_THE_BUS, PHASE_REBOOTING);
    advance(node, 31 * SECOND_MS);
    assert_int_equal(count_events(node, "message", "it could not be recorded"), 1);
    assert_ran("");

    rig.disk_is_behind = false;
    advance(node, MINUTE_MS);
    assert_ran("reboot\n");
}

UNIT(a_pause_or_silence_prevents_a_repair)
{
    static const struct operator_command commands[] = {
        {OPERATOR_PAUSE, "", 10 * MINUTE_MS},
        {OPERATOR_SILENCE, "gpu.xid", 10 * MINUTE_MS},
    };
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        LIVE_NODE(node, RESETS);
        RIG(rig, node);
        monitor_observe(
            node->monitor,
            (struct observation){OBSERVED_COMMAND, .source = SOURCE_AGENT, .command = commands[i]});
        write_log(DOUBLE_BIT);
        advance(node, 10 * MINUTE_MS - SECOND_MS);
        assert_non_null(fault_of(node, "gpu.xid"));
        assert_ran("");
        advance(node, MINUTE_MS);
        assert_ran("reset\n");
    }
}

UNIT(an_idle_runner_records_nothing)
{
    LIVE_NODE(node, RESETS);
    RIG(rig, node);
    advance(node, MINUTE_MS);
    size_t recorded = monitor_count_unsaved(node->monitor).observations;
    advance(node, 10 * MINUTE_MS);
    assert_int_equal(monitor_count_unsaved(node->monitor).observations, recorded);
}

UNIT_MAIN(cmocka_unit_test(a_reboot_command_with_no_effect_is_not_repeated),
          cmocka_unit_test(a_reset_waits_for_our_probe_to_close_the_driver),
          cmocka_unit_test(a_step_that_cannot_be_recorded_is_postponed),
          cmocka_unit_test(a_pause_or_silence_prevents_a_repair),
          cmocka_unit_test(an_idle_runner_records_nothing))
