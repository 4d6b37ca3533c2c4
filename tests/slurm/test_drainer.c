/* SPDX-License-Identifier: Apache-2.0 */
/* The drainer, in virtual time. The test answers each request itself, as Slurm 24.11 does without
 * accounting storage. test_reasons.py checks each kind of case against the real Slurm. */
#include "live_node.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/text.h"
#include "slurm/drainer.h"
#include "slurm/own_reasons.h"
#include "slurm/reason.h"

#define OFF_THE_BUS "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."
#define DOUBLE_BIT "NVRM: Xid (PCI:0000:3b:00): 48, An uncorrectable double bit error (DBE)"
#define CONTEXT_TIMEOUT \
    "NVRM: Xid (PCI:0000:3b:00): 109, Ch 00000010, errorString CTX SWITCH TIMEOUT"
#define FEW_GPUS "gres/gpu count reported lower than configured (7 < 8)"
#define INVALID "idle+drain+invalid_reg"
#define MARK "sickbay: gpu.xid certain code=79 remedy=reboot from=event "
#define PLAIN_MARK MARK "subject=gpu/" GPU "; Xid 79"
#define REBOOT_MARK MARK "attempts=1 repair=rebooting subject=gpu/" GPU "; Xid 79"
#define INFERRED_MARK "sickbay: pcie.fatal inferred budget=granted repair=evicting subject=x; y"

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
    request.view.is_out = true; /* by somebody else, so there is nothing to count or write */
    text_copy(request.view.reason, sizeof request.view.reason, span_of("maintenance"));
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

    write_log(OFF_THE_BUS);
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

/* A drainer, and the row that the controller has for its node. */
struct rig {
    struct live_node *node;
    struct drainer drainer;
    json_t *row;
    unsigned boots, writes;
    size_t marked;   /* other nodes that have a place in the budget */
    const char *why; /* names the case in a failure */
};

static json_t *make_row(const char *name, const char *state, const char *reason, int64_t time_ms)
{
    return json_pack("{ss ss ss so ss}", "NodeList", name, "PartitionName", "all", "StateComplete",
                     state, "TimeStamp", json_sprintf("%lld", (long long)(time_ms / SECOND_MS)),
                     "Reason", reason);
}

static const char *state_shown(const struct rig *rig)
{
    return json_path_text(rig->row, "StateComplete");
}

static const char *reason_shown(const struct rig *rig)
{
    return json_path_text(rig->row, "Reason");
}

/* A NULL reason keeps the reason and its time. One that starts with " : " is appended. */
static void set_node(struct rig *rig, const char *state, const char *reason)
{
    json_object_set_new(rig->row, "StateComplete", json_string(state));
    if (!reason)
        return;
    AUTO_FREE char *whole =
        xasprintf("%s%s", span_starts(span_of(reason), " : ") ? reason_shown(rig) : "", reason);
    json_object_update_new(rig->row, make_row("n1", state_shown(rig), whole, virtual_wall_ms()));
}

static void answer_write(struct rig *rig, struct drain_request *request)
{
    bool resumes = request->change == CHANGE_RESUME;
    bool drains =
        request->change == CHANGE_DRAIN || (!resumes && strstr(state_shown(rig), "+drain"));
    assert_false(resumes && strstr(state_shown(rig), "invalid_reg"));

    char state[128];
    struct span flags = span_of(state_shown(rig)), base = span_take_field(&flags, '+');
    span_take(&flags, "drain");
    span_take(&flags, "+");
    text_format(state, sizeof state, "%.*s%s%s%s", SPAN_ARGS(resumes ? span_of("idle") : base),
                drains ? "+drain" : "", span_empty(flags) ? "" : "+", flags.at);
    set_node(rig, state, request->reason);
    drain_view_apply(&request->view, request->change, request->reason);
    request->rc = 1;
    rig->writes++;
}

static void answer(struct rig *rig, struct drain_request *request)
{
    struct drain_view expected = request->view;
    drain_view_of_row(rig->row, &request->view);
    if (request->kind == DRAIN_REQUEST_WRITE && drain_views_agree(&expected, &request->view))
        answer_write(rig, request);
    if (request->kind == DRAIN_REQUEST_COUNT)
        request->mark_count =
            (struct mark_count){.pool = 10, .marked = rig->marked, .by_rule = json_object()};
}

static void review(struct live_node *node)
{
    struct rig *rig = node->part;
    for (int i = 0; i < 8; i++) {
        AUTO(drain_request_clear) struct drain_request request = {0};
        drainer_next(&rig->drainer, &request);
        if (!request.kind)
            return;
        answer(rig, &request);
        drainer_handle_result(&rig->drainer, &request);
    }
    fail_msg("%s: the drainer does not stop asking", rig->why);
}

static void set_new_boot_id(struct rig *rig)
{
    char id[48];
    text_format(id, sizeof id, "%08x-0000-4000-8000-000000000000\n", ++rig->boots);
    assert_int_equal(file_make_directory("root/proc/sys/kernel/random", 0700, &(struct error){""}),
                     0);
    write_file("root/proc/sys/kernel/random/boot_id", "w", id);
}

static void rig_init(struct rig *rig, struct live_node *node, const char *why)
{
    *rig = (struct rig){node, .row = make_row("n1", "idle", "none", 0), .why = why};
    set_new_boot_id(rig);
    monitor_watch(node->monitor, &node->config);
    drainer_init(&rig->drainer, node->monitor, SLURM_TIMEOUT_MS);
    node->part = rig;
    node->review = review;
    advance(node, SECOND_MS);
}

static void rig_clear(struct rig *rig)
{
    drainer_clear(&rig->drainer);
    json_decref(rig->row);
}

#define RIG(why, ...)                                                              \
    LIVE_NODE(node, "slurm.enabled=true", "recovery.probation=1m", ##__VA_ARGS__); \
    AUTO(rig_clear) struct rig rig_;                                               \
    struct rig *const rig = &rig_;                                                 \
    rig_init(rig, node, why)

/* Long enough for the next read of an unhealthy node. */
static void await_read(struct rig *rig)
{
    advance(rig->node, 11 * SECOND_MS);
}

static void log_fault(struct rig *rig, const char *line)
{
    write_log(line);
    await_read(rig);
}

static void clear_findings(struct rig *rig)
{
    monitor_observe(rig->node->monitor,
                    (struct observation){OBSERVED_COMMAND, .source = SOURCE_AGENT,
                                         .command = {OPERATOR_CLEAR, ""}});
    await_read(rig);
}

/* Saves the history. The time then passes with no agent. */
static void stop_agent(struct rig *rig, int64_t for_ms)
{
    struct store *store = store_new("state", false);
    AUTO(store_batch_clear) struct store_batch batch = monitor_take_batch(rig->node->monitor);
    struct error err;
    assert_int_equal(store_lock(store, &system_clock, 0, &err), 0);
    AUTO(saved_state_clear) struct saved_state before = {0};
    assert_int_equal(saved_state_load(store, &before, &err), 0);
    assert_int_equal(store_write(store, &batch, &err), 0);
    store_close(&store);
    virtual_time.now_ms += for_ms;
}

enum start {
    RESTART,
    REBOOT,
    REBOOT_DISKLESS,
};

static void start_agent(struct rig *rig, enum start how)
{
    struct live_node *node = rig->node;
    AUTO(saved_state_clear) struct saved_state saved = {0};
    struct store *store = store_new("state", false);
    if (how != REBOOT_DISKLESS)
        assert_int_equal(saved_state_load(store, &saved, &(struct error){""}), 0);
    store_close(&store);
    if (how != RESTART)
        set_new_boot_id(rig);
    if (how == REBOOT_DISKLESS)
        write_file("kernel.log", "w", "");

    drainer_clear(&rig->drainer);
    monitor_free(&node->monitor);
    node->monitor = monitor_new(&node->config);
    monitor_set_clock(node->monitor, node->loop.clock);
    monitor_restore(node->monitor, &saved);
    monitor_watch(node->monitor, &node->config);
    drainer_init(&rig->drainer, node->monitor, SLURM_TIMEOUT_MS);
    timer_set(node->tick, 0);
    await_read(rig);
}

/* `reason` is a pattern for fnmatch(). */
static void assert_node(const struct rig *rig, const char *state, const char *reason)
{
    if (strcmp(state_shown(rig), state) != 0 || fnmatch(reason, reason_shown(rig), 0) != 0)
        fail_msg("%s: got %s \"%s\", want %s \"%s\"", rig->why, state_shown(rig), reason_shown(rig),
                 state, reason);
}

static void assert_actions(const struct rig *rig, const char *types)
{
    char got[256] = "";
    for (size_t i = 0; i < json_array_size(rig->node->events); i++) {
        struct span type =
            span_of(json_path_text(json_array_get(rig->node->events, i), "event-type"));
        if (span_take(&type, "action-") && !span_equals(type, "clear"))
            text_append(got, sizeof got, "%s%s", *got ? " " : "", type.at);
    }
    if (strcmp(got, types) != 0)
        fail_msg("%s: got the actions \"%s\", want \"%s\"", rig->why, got, types);
}

UNIT(only_slurms_exact_texts_are_taken_for_slurms)
{
    static const struct {
        const char *reason;
        enum own_reason want;
    } cases[] = {
        {FEW_GPUS, OWN_REASON_GPU_COUNT},
        {FEW_GPUS " : reboot issued : reboot timed out", OWN_REASON_GPU_COUNT},
        {"gpu:h100 count too low (7 < 8)", OWN_REASON_GPU_COUNT},
        {FEW_GPUS ", Low CPUs", OWN_REASON_OTHER},
        {"gres/mps count reported lower than configured (0 < 100)", OWN_REASON_OTHER},
        {"Low socket*core*thread count, Low CPUs, Low TmpDisk", OWN_REASON_OTHER},
        {"Low RealMemory (reported:900 < 100.00% of configured:1000)", OWN_REASON_OTHER},
        {"Kill task failed", OWN_REASON_OTHER},
        {"Kill task failed (JobId=12 StepId=batch) : Not responding", OWN_REASON_OTHER},
        {"SlurmdSpoolDir is full", OWN_REASON_OTHER},
        {"gres/gpu count changed and jobs are using them (8 != 7)", OWN_REASON_GPU_COUNT},
        {"RestrictedCoresPerGPU: We can't restrict 2 core(s) per gpu. GPU h100(7) doesn't have "
         "access to that many unique cores (1).",
         OWN_REASON_OTHER},
        {"Kill task failed, Bob is on it"},
        {"Kill task failed : see ticket 7"},
        {"Low RealMemory"},
        {FEW_GPUS " RMA 7"},
        {FEW_GPUS " (ticket 4711)"},
        {"Bob: gpu:h100 count too low (7 < 8)"},
        {"Kill task failed (JobId=12 StepId=0) keep out (Bob)"},
        {"Epilog error"},
        {"Not responding"},
        {" : Not responding"},
        {""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (own_reason_find(cases[i].reason) != cases[i].want)
            fail_msg("%s: got %d", cases[i].reason, own_reason_find(cases[i].reason));
}

UNIT(a_drain_stays_ours_when_slurm_replaces_the_reason)
{
    static const char *const cases[][2] = {
        {INVALID, FEW_GPUS},
        {INVALID, "Low RealMemory (reported:900 < 100.00% of configured:1000)"},
        {"idle+drain", "Kill task failed"},
        {"idle+drain", "SlurmdSpoolDir is full"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *flags = cases[i][0], *reason = cases[i][1];
        AUTO_FREE char *want = xasprintf(MARK "*; Slurm reported: %s", reason);
        RIG(reason);
        log_fault(rig, OFF_THE_BUS);
        for (int times = 0; times < 2; times++) {
            set_node(rig, flags, reason);
            await_read(rig);
            assert_node(rig, flags, want);
        }
        advance(node, MINUTE_MS);
        assert_int_equal(rig->writes, 3);

        set_node(rig, "idle+drain", NULL);
        clear_findings(rig);
        assert_node(rig, "idle", REASON_RETURNED);
        assert_actions(rig, "drain take-over undrain");
    }
}

UNIT(a_recovered_node_waits_until_slurm_can_take_it_back)
{
    static const char *const cases[][2] = {
        {INVALID, "sickbay: recovered, but *restart slurmd"},
        {"unknown+drain", "sickbay: recovered, but slurmd has not registered *"},
        {"down+drain+reboot_issued", "sickbay: recovered, but Slurm is rebooting the node"},
        {"idle+drain+power_down", "sickbay: recovered, but Slurm is powering the node down"},
        {"down+drain+powering_down", "sickbay: recovered, but Slurm is powering the node down"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        RIG(cases[i][0]);
        log_fault(rig, OFF_THE_BUS);
        set_node(rig, cases[i][0], NULL);
        clear_findings(rig);
        advance(node, MINUTE_MS);
        assert_node(rig, cases[i][0], cases[i][1]);
        assert_int_equal(rig->writes, 2);

        set_node(rig, "idle+drain", NULL);
        await_read(rig);
        assert_node(rig, "idle", REASON_RETURNED);
        assert_int_equal(count_events(node, "message", "resumed the node after gpu.xid.79@"), 1);
    }
}

UNIT(a_recovered_node_that_waits_needs_no_history)
{
    RIG("");
    log_fault(rig, OFF_THE_BUS);
    set_node(rig, INVALID, FEW_GPUS);
    clear_findings(rig);
    set_node(rig, "idle+drain", NULL);
    start_agent(rig, REBOOT_DISKLESS);
    assert_node(rig, "idle", REASON_RETURNED);
    assert_null(fault_of(node, "gpu.xid"));
}

UNIT(a_resume_that_slurm_refuses_is_tried_again)
{
    RIG("");
    log_fault(rig, OFF_THE_BUS);
    set_node(rig, INVALID, REASON_RETURNED); /* Slurm stores the reason first */
    clear_findings(rig);
    set_node(rig, "idle+drain", NULL);
    await_read(rig);
    assert_node(rig, "idle", REASON_RETURNED);
}

UNIT(a_reason_that_is_replaced_while_no_agent_runs)
{
    static const struct {
        const char *why, *state;
        int64_t after_ms, start_ms; /* from the agent's stop to Slurm's write, and from there */
        enum start how;
        bool is_ours;
    } cases[] = {
        {"a restart", INVALID, SECOND_MS, 0, RESTART, true},
        {"a late restart", INVALID, SECOND_MS, DAY_MS, RESTART, true},
        {"a slow reboot", INVALID, 50 * MINUTE_MS, 0, REBOOT, true},
        {"slurmd has registered again", "idle+drain", MINUTE_MS, 0, REBOOT, true},
        {"a person may have written a reason", INVALID, 2 * HOUR_MS, 0, REBOOT},
        {"the drain was lifted", "down+invalid_reg", MINUTE_MS, 0, REBOOT},
        {"the count of reboots is lost", INVALID, MINUTE_MS, 0, REBOOT_DISKLESS},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        RIG(cases[i].why);
        log_fault(rig, OFF_THE_BUS);
        stop_agent(rig, cases[i].after_ms);
        set_node(rig, cases[i].state, FEW_GPUS);
        virtual_time.now_ms += cases[i].start_ms;
        start_agent(rig, cases[i].how);
        log_fault(rig, OFF_THE_BUS);
        assert_node(rig, cases[i].state, cases[i].is_ours ? MARK "*" FEW_GPUS : FEW_GPUS);

        set_node(rig, "idle+drain", NULL);
        clear_findings(rig);
        assert_string_equal(state_shown(rig), cases[i].is_ours ? "idle" : "idle+drain");
    }
}

UNIT(an_inferred_finding_keeps_its_place_while_its_mark_is_replaced)
{
    RIG("");
    log_fault(rig, CONTEXT_TIMEOUT);
    stop_agent(rig, MINUTE_MS);
    set_node(rig, "idle+drain", "Kill task failed");
    start_agent(rig, RESTART);
    assert_node(rig, "idle+drain", "sickbay: gpu.xid inferred * budget=granted *Kill task failed");
    assert_int_equal(count_events(node, "event-type", "budget-granted"), 1);
    assert_actions(rig, "drain take-over");
}

UNIT(a_drill_or_a_pending_mark_does_not_lift_slurms_drain)
{
    static const char *const marks[] = {
        "sickbay: gpu.lost certain drill=2024-10-04T01:00:00Z subject=gpu/" GPU "; a drill",
        "sickbay: gpu.xid inferred code=109 subject=gpu/" GPU "; pending",
    };
    for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
        json_auto_t *record = json_object();
        json_auto_t *ours = make_row("n1", "idle+drain", marks[i], DAY_MS);
        json_auto_t *theirs = make_row("n1", "idle+drain", "Kill task failed", DAY_MS);
        struct drain_view view;
        drain_view_of_row(ours, &view);
        assert_int_equal(owner_update(record, &view, "1", DAY_MS), OWNER_SICKBAY);
        drain_view_of_row(theirs, &view);
        assert_int_equal(owner_update(record, &view, "1", DAY_MS), OWNER_OTHER);
    }
}

UNIT(what_came_between_our_reason_and_slurms_ends_our_drain)
{
    static const char *const cases[][2] = {
        {"idle+drain", "new cables"},
        {"idle+drain", "Kill task failed, Bob is on it"},
        {INVALID, FEW_GPUS " (ticket 4711)"},
        {"idle+drain", "sickbay: odd findings, ask Bob"},
        {"down", "new board"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        RIG(cases[i][1]);
        log_fault(rig, OFF_THE_BUS);
        set_node(rig, cases[i][0], cases[i][1]);
        await_read(rig);
        stop_agent(rig, SECOND_MS);
        set_node(rig, INVALID, FEW_GPUS);
        start_agent(rig, RESTART);
        set_node(rig, "idle+drain", NULL);
        clear_findings(rig);
        assert_node(rig, "idle+drain", FEW_GPUS);
        assert_int_equal(rig->writes, 1);
    }
}

UNIT(slurms_own_drain_is_taken_over_only_for_a_lost_gpu)
{
    static const struct {
        const char *why, *state, *reason, *fault;
        bool is_taken;
        int64_t stopped_ms;
        enum start how;
    } cases[] = {
        {"slurmd was quicker", INVALID, FEW_GPUS, OFF_THE_BUS, true},
        {"Slurm kept the reason of our resume", INVALID, REASON_RETURNED, OFF_THE_BUS, true},
        {"no finding", INVALID, FEW_GPUS, "all is well"},
        {"the GPU is not lost", INVALID, FEW_GPUS, DOUBLE_BIT},
        {"more is missing", INVALID, FEW_GPUS ", Low CPUs", OFF_THE_BUS},
        {"another cause", "idle+drain", "Kill task failed", OFF_THE_BUS},
        {"the GPUs are back", "idle+drain", FEW_GPUS, OFF_THE_BUS},
        {"it is down too", "down+drain+invalid_reg", FEW_GPUS, OFF_THE_BUS},
        {"a person may have drained it", INVALID, FEW_GPUS, OFF_THE_BUS, false, HOUR_MS},
        {"it has just booted", INVALID, FEW_GPUS, OFF_THE_BUS, false, 0, REBOOT},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        RIG(cases[i].why);
        stop_agent(rig, cases[i].stopped_ms);
        set_node(rig, cases[i].state, cases[i].reason);
        start_agent(rig, cases[i].how);
        log_fault(rig, cases[i].fault);
        assert_node(rig, cases[i].state, cases[i].is_taken ? MARK "*" : cases[i].reason);
        set_node(rig, "idle+drain", NULL);
        clear_findings(rig);
        assert_actions(rig, cases[i].is_taken ? "take-over drain undrain" : "");
    }
}

UNIT(a_stale_mark_is_replaced_and_is_no_ground_for_a_resume)
{
    static const struct {
        const char *state, *reason, *want;
    } cases[] = {
        {"idle", PLAIN_MARK, REASON_RETURNED},
        {"idle+powered_down", PLAIN_MARK, REASON_RETURNED},
        {"idle", PLAIN_MARK " : Not responding", REASON_RETURNED},
        {"down", PLAIN_MARK " : Not responding", "Not responding"},
        {"down", REBOOT_MARK " : Not responding", "Not responding"},
        {"down", PLAIN_MARK " : reboot issued : reboot timed out",
         "reboot issued : reboot timed out"},
        {"down+powered_down", PLAIN_MARK " : ResumeTimeout reached", "ResumeTimeout reached"},
        {"down", PLAIN_MARK, REASON_RETURNED},
        {"down", "sickbay: odd findings, ask Bob", "sickbay: odd findings, ask Bob"},
        {"idle+drain", "sickbay: odd findings, ask Bob", "sickbay: odd findings, ask Bob"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        RIG(cases[i].reason);
        set_node(rig, cases[i].state, cases[i].reason);
        start_agent(rig, REBOOT_DISKLESS);
        assert_null(fault_of(node, "gpu.xid"));
        advance(node, 10 * MINUTE_MS);
        assert_node(rig, cases[i].state, cases[i].want);
        assert_actions(rig, "");
    }
}

UNIT(a_mark_seen_on_a_node_in_service_stays_stale_under_the_controllers_drain)
{
    RIG("");
    set_node(rig, "idle", PLAIN_MARK);
    drainer_read_now(&rig->drainer);
    AUTO(drain_request_clear) struct drain_request request = {0};
    drainer_next(&rig->drainer, &request);
    answer(rig, &request);
    drainer_handle_result(&rig->drainer, &request);

    stop_agent(rig, SECOND_MS);
    set_node(rig, "idle+drain", NULL); /* as for "Epilog error" */
    start_agent(rig, RESTART);
    clear_findings(rig);
    assert_node(rig, "idle+drain", REASON_RETURNED);
    assert_actions(rig, "");
}

UNIT(an_unhealthy_node_that_somebody_resumes_is_drained_again)
{
    RIG("");
    log_fault(rig, OFF_THE_BUS);
    set_node(rig, "idle", NULL);
    await_read(rig);
    assert_node(rig, "idle+drain", MARK "*");
    clear_findings(rig);
    assert_actions(rig, "drain drain undrain");
}

UNIT(a_node_that_somebody_resumes_needs_a_new_place_in_the_budget)
{
    static const char *const reasons[] = {NULL, "new cables"};
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++) {
        RIG(reasons[i] ?: "our reason");
        log_fault(rig, CONTEXT_TIMEOUT);
        set_node(rig, "idle+drain", reasons[i]);
        await_read(rig);
        set_node(rig, "idle", NULL);
        rig->marked = 4;
        advance(node, 20 * SECOND_MS);
        assert_node(rig, "idle", reasons[i] ?: REASON_RETURNED);
        assert_int_equal(count_events(node, "event-type", "budget-held-back"), 1);

        rig->marked = 3;
        advance(node, 5 * MINUTE_MS);
        assert_node(rig, "idle+drain", "sickbay: gpu.xid inferred * budget=granted *");
    }
}

UNIT(a_node_that_comes_back_after_its_reboot_timed_out_returns_after_probation)
{
    static const struct {
        const char *why, *state, *reason;
        enum start how;
    } cases[] = {
        {"from 23.11", "down+drain", " : reboot issued : reboot timed out", REBOOT},
        {"from 23.11, diskless", "down+drain", " : reboot timed out", REBOOT_DISKLESS},
        {"before 23.11", "down", " : reboot issued : reboot timed out", REBOOT},
        {"before 23.11, diskless", "down", " : reboot timed out", REBOOT_DISKLESS},
        {"23.02, and a bad registration", "down", FEW_GPUS, REBOOT},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        RIG(cases[i].why);
        log_fault(rig, OFF_THE_BUS);
        monitor_observe(node->monitor, (struct observation){OBSERVED_REPAIR, .source = SOURCE_AGENT,
                                                            .repair = {PHASE_REBOOTING}});
        await_read(rig);
        stop_agent(rig, 20 * MINUTE_MS);
        set_node(rig, cases[i].state, cases[i].reason);
        start_agent(rig, cases[i].how);
        assert_node(rig, "down+drain", MARK "state=probation * attempts=1 *");
        advance(node, MINUTE_MS);
        assert_node(rig, "idle", REASON_RETURNED);
        assert_int_equal(count_events(node, "event-type", "action-drain"), 1);
    }
}

UNIT(a_drain_that_power_saving_clears_is_made_again_unless_the_node_is_going_off)
{
    static const char *const cases[][2] = {
        {"idle+powering_down", "idle+powering_down"},
        {"idle+power_down", "idle+drain+power_down"},
        {"idle+powered_down", "idle+drain+powered_down"},
        {"allocated+powering_up", "allocated+drain+powering_up"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        RIG(cases[i][0]);
        log_fault(rig, OFF_THE_BUS);
        set_node(rig, cases[i][0], NULL);
        await_read(rig);
        assert_node(rig, cases[i][1], i ? MARK "*" : REASON_RETURNED);

        stop_agent(rig, DAY_MS);
        set_node(rig, "idle", NULL);
        start_agent(rig, REBOOT);
        assert_node(rig, "idle+drain", MARK "state=probation *");
    }
}

UNIT(a_dry_run_writes_nothing_over_a_stale_or_replaced_reason)
{
    RIG("", "dry_run=true");
    set_node(rig, "idle", PLAIN_MARK);
    log_fault(rig, OFF_THE_BUS);
    set_node(rig, INVALID, FEW_GPUS);
    await_read(rig);
    assert_int_equal(rig->writes, 0);
    assert_actions(rig, "drain");
}

UNIT(no_repair_starts_where_slurm_would_skip_a_reboot)
{
    static const struct {
        const char *state;
        bool may_start;
    } cases[] = {
        {"idle+drain", true},         {INVALID, true},
        {"down+drain", true},         {"idle+drain+power_down"},
        {"idle+drain+powering_down"}, {"idle+drain+powered_down"},
        {"idle+drain+powering_up"},   {"idle+drain+reboot_requested"},
        {"down+drain+reboot_issued"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        json_auto_t *row = make_row("n1", cases[i].state, PLAIN_MARK, 0);
        struct drain_view view;
        drain_view_of_row(row, &view);
        if (!drain_view_repair_obstacle(&view) != cases[i].may_start)
            fail_msg("%s", cases[i].state);
    }
}

UNIT(which_nodes_hold_a_place_in_the_budget_and_a_repair_slot)
{
    static const struct {
        const char *state, *reason;
        int64_t ago_ms;
        size_t want;
    } cases[] = {
        {"idle+drain", INFERRED_MARK, DAY_MS, 1},
        {"down", INFERRED_MARK " : reboot timed out", DAY_MS, 1},
        {"idle+fail", INFERRED_MARK, DAY_MS, 1},
        {INVALID, INFERRED_MARK "; Slurm reported: " FEW_GPUS, DAY_MS, 1},
        {"idle", INFERRED_MARK, 0, 0},
        {INVALID, FEW_GPUS, MINUTE_MS, 1},
        {"allocated+drain", "Kill task failed", 0, 1},
        {INVALID, FEW_GPUS, 3 * MINUTE_MS, 0},
        {"idle", FEW_GPUS, 0, 0},
        {"idle+drain", "new cables", 0, 0},
        {"idle+drain", REASON_RETURNED, 0, 0},
        {INVALID, "sickbay: recovered, but Slurm is rebooting the node", 0, 0},
    };
    const int64_t now_ms = 20000 * DAY_MS;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        json_t *other = make_row("n2", cases[i].state, cases[i].reason, now_ms - cases[i].ago_ms);
        json_auto_t *rows = json_pack("[oo]", make_row("n1", "idle", "none", 0), other);
        struct mark_count count;
        assert_int_equal(drain_count_rows(rows, "n1", false, now_ms, &count, &(struct error){""}),
                         0);
        json_auto_t *by_rule UNUSED = count.by_rule;
        if (count.marked != cases[i].want ||
            mark_count_of_rule(&count, "pcie.fatal") != cases[i].want ||
            drain_row_holds_slot(other, now_ms) != cases[i].want)
            fail_msg("%s, %s: got %zu", cases[i].state, cases[i].reason, count.marked);
    }
}

UNIT_MAIN(
    cmocka_unit_test(a_node_is_read_seldom_unless_it_is_unhealthy),
    cmocka_unit_test(a_controller_that_does_not_answer_is_asked_less_often),
    cmocka_unit_test(only_slurms_exact_texts_are_taken_for_slurms),
    cmocka_unit_test(a_drain_stays_ours_when_slurm_replaces_the_reason),
    cmocka_unit_test(a_recovered_node_waits_until_slurm_can_take_it_back),
    cmocka_unit_test(a_recovered_node_that_waits_needs_no_history),
    cmocka_unit_test(a_resume_that_slurm_refuses_is_tried_again),
    cmocka_unit_test(a_reason_that_is_replaced_while_no_agent_runs),
    cmocka_unit_test(an_inferred_finding_keeps_its_place_while_its_mark_is_replaced),
    cmocka_unit_test(a_drill_or_a_pending_mark_does_not_lift_slurms_drain),
    cmocka_unit_test(what_came_between_our_reason_and_slurms_ends_our_drain),
    cmocka_unit_test(slurms_own_drain_is_taken_over_only_for_a_lost_gpu),
    cmocka_unit_test(a_stale_mark_is_replaced_and_is_no_ground_for_a_resume),
    cmocka_unit_test(a_mark_seen_on_a_node_in_service_stays_stale_under_the_controllers_drain),
    cmocka_unit_test(an_unhealthy_node_that_somebody_resumes_is_drained_again),
    cmocka_unit_test(a_node_that_somebody_resumes_needs_a_new_place_in_the_budget),
    cmocka_unit_test(a_node_that_comes_back_after_its_reboot_timed_out_returns_after_probation),
    cmocka_unit_test(a_drain_that_power_saving_clears_is_made_again_unless_the_node_is_going_off),
    cmocka_unit_test(a_dry_run_writes_nothing_over_a_stale_or_replaced_reason),
    cmocka_unit_test(no_repair_starts_where_slurm_would_skip_a_reboot),
    cmocka_unit_test(which_nodes_hold_a_place_in_the_budget_and_a_repair_slot))
