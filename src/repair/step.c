/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/step.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_path.h"
#include "base/mountinfo.h"
#include "base/program.h"
#include "base/text.h"
#include "k8s/evict.h"
#include "k8s/names.h"
#include "k8s/node_marks.h"
#include "repair/gpu_openers.h"
#include "repair/slurm_work.h"
#include "slurm/drain.h"
#include "slurm/own_reasons.h"
#include "slurm/reason.h"

enum {
    TIMEOUT_SPARE_MS = 500, /* so that our own deadline comes before that of timeout(1) */
    PROTECTED_LISTED_MAX = 3,
};

static int copy_error(const struct kube_reply *reply, struct error *err)
{
    *err = reply->err;
    return -EIO;
}

static int fail_unmarked(struct error *err)
{
    return error_set(err, -EAGAIN, "the node's mark does not show the repair");
}

static int check_node(struct repair_scheduler *scheduler, enum repair_phase phase, bool confined,
                      struct error *err)
{
    AUTO_FREE char *path = xasprintf(KUBE_NODES "/%s", scheduler->kube_node.text);
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (!kube_get(scheduler->kube, path, &reply))
        return copy_error(&reply, err);

    unsigned restrictions = node_restrictions(reply.body);
    if (json_is_true(json_path_at(reply.body, "spec", "unschedulable")) &&
        !(restrictions & HAS_CORDON))
        return error_set(err, -EBUSY, "somebody else has cordoned the node");
    bool shown = json_path_equals(json_path_at(reply.body, "metadata", "labels"), LABEL_REPAIR,
                                  repair_phase_names[phase]);
    return shown && (confined || (restrictions & HAS_TAINT)) ? 0 : fail_unmarked(err);
}

static int check_drain(struct repair_scheduler *scheduler, enum repair_phase phase,
                       struct error *err)
{
    struct drain_view view;
    int rc = drain_read(&scheduler->slurm, scheduler->slurm_node.text, &view, err);
    if (rc < 0)
        return rc;
    /* If the drain is sickbay's, its mark will soon be written back. */
    if (view.is_out && own_reason_find(view.reason))
        return error_set(err, -EAGAIN, "Slurm has taken the node out: %s", view.reason);
    if (view.is_out && !view.is_nhc_drain && !drain_view_shows_our_drain(&view))
        return error_set(err, -EBUSY, "somebody else has taken the node out");
    const char *obstacle = drain_view_repair_obstacle(&view);
    if (obstacle)
        return error_set(err, -EBUSY, "%s", obstacle);
    return view.is_drained && reason_first_mark(view.reason).phase == phase ? 0
                                                                            : fail_unmarked(err);
}

/* Fails unless only sickbay has taken the node out, and its mark shows `phase`. If the repair is
 * `confined`, the node may still accept work for its other GPUs. */
static int check_mark(struct repair_scheduler *scheduler, enum repair_phase phase, bool confined,
                      struct error *err)
{
    int rc = scheduler->kube ? check_node(scheduler, phase, confined, err) : 0;
    return rc == 0 && scheduler->on_slurm ? check_drain(scheduler, phase, err) : rc;
}

static bool note_kube_slot(void *nodes, json_t *node)
{
    int phase =
        text_index(repair_phase_names, json_path_text(node, "metadata", "labels", LABEL_REPAIR));
    if (phase >= 0 && phase_holds_slot(phase))
        json_object_set_new(nodes, json_path_text(node, "metadata", "name"), json_true());
    return true;
}

/* Counts the other nodes of the cluster that hold a repair slot. */
static int count_slots(struct repair_scheduler *scheduler, size_t *out, struct error *err)
{
    json_auto_t *nodes = json_object();
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (scheduler->kube &&
        !kube_list(scheduler->kube, KUBE_NODES "?labelSelector=" LABEL_REPAIR, KUBE_AS_METADATA,
                   false, (struct kube_reader){note_kube_slot, nodes}, &reply))
        return copy_error(&reply, err);
    int rc = scheduler->on_slurm ? drain_list_repairs(&scheduler->slurm, nodes, err) : 0;
    json_object_del(nodes, scheduler->kube_node.text);
    json_object_del(nodes, scheduler->slurm_node.text);
    *out = json_object_size(nodes);
    return rc;
}

/* Fails if one of the pods in `work` may not be evicted. The repair cannot start before that pod
 * ends, so the node must not take a repair slot or evict other work. */
static int check_evictable(struct repair_step *run)
{
    AUTO_FREE char *also = evict_also_text(&run->settings);
    size_t count = 0;
    const char *name;
    const json_t *pod;
    struct error list = {""};
    json_object_foreach (run->work, name, pod) {
        const struct evict_protection *protection = evict_find_protection(pod, also);
        if (protection && count++ < PROTECTED_LISTED_MAX)
            text_append(list.text, sizeof list.text, "%s %s (it has %s, and %s is off)",
                        count > 1 ? "," : "", name, protection->description,
                        settings_table[protection->setting].key);
    }
    if (count > PROTECTED_LISTED_MAX)
        text_append(list.text, sizeof list.text, " and %zu more", count - PROTECTED_LISTED_MAX);
    return count ? error_set(&run->err, -EBUSY, "nothing is evicted until these pods end:%s",
                             list.text)
                 : 0;
}

/* Adds the pods that must end to `work`. */
static int list_pods(struct repair_step *run)
{
    struct repair_scheduler *scheduler = &run->scheduler;
    bool would_evict =
        run->phase == PHASE_EVICTING || (run->is_overdue && !phase_is_step(run->phase));
    json_auto_t *bound = NULL;
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (!evict_list_pods(scheduler->kube, scheduler->kube_node.text, would_evict, &bound, &reply))
        return copy_error(&reply, &run->err);
    if (!run->confined)
        json_object_update(run->work, bound);
    for (size_t i = 0; run->confined && i < json_array_size(run->pods); i++) {
        const char *name = json_path_string(json_array_get(run->pods, i));
        if (json_object_get(bound, name))
            json_object_set(run->work, name, json_object_get(bound, name));
    }
    return would_evict ? check_evictable(run) : 0;
}

/* The node stays drained. With ASAP or a next state, Slurm would resume it at boot, before
 * probation. If the node's name is an scontrol keyword, Slurm would reboot every node. */
static int reboot_through_slurm(struct repair_scheduler *scheduler, struct error *err)
{
    static const char *const keywords[] = {"all", "asap", "force", NULL};
    const char *node = scheduler->slurm_node.text;
    if (text_index(keywords, node) >= 0)
        return error_set(err, -EINVAL, "scontrol reboot would read the node name %s as a keyword",
                         node);
    int rc = drain_prepare_reboot(&scheduler->slurm, node, err);
    if (rc < 0)
        return rc;
    return slurm_run(&scheduler->slurm, json_pack("[sss]", "scontrol", "reboot", node), NULL, err);
}

static char *exit_file_path(const struct repair_step *run)
{
    return xasprintf("%s/repair-command", settings_text(&run->settings, SETTING_STATE_DIR));
}

/* Returns the descriptor for the command, or a negative errno. It makes a new file, because a
 * daemon that the last command started may still lock the old one. */
static int exit_file_open(const struct repair_step *run)
{
    AUTO_FREE char *path = exit_file_path(run);
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    child_guard_lock_file(fd, false);
    dprintf(fd, "%" PRId64 "\n", run->stamp);
    return fd;
}

static struct exit_file exit_file_read(const struct repair_step *run)
{
    AUTO_FREE char *path = exit_file_path(run);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct exit_file){0};
    bool is_locked = child_guard_file_is_locked(fd);
    char text[64] = "";
    file_fill(fd, text, sizeof text - 1);

    struct span rest = span_of(text);
    uint64_t found = 0, code = 0;
    bool has_code = span_take_number(&rest, &found) && span_take(&rest, "\n") &&
                    span_take_number(&rest, &code) && span_equals(rest, "\n");
    return (struct exit_file){is_locked && !has_code, has_code && found == (uint64_t)run->stamp,
                              (int)code};
}

/* A reboot writes no result. It also does not wait for an earlier command that survived SIGKILL,
 * because only a reboot ends such a command. */
static bool uses_exit_file(const struct repair_step *run)
{
    return run->has_disk && run->step != PHASE_REBOOTING;
}

/* For a reboot, the scheduler's list of work is enough, unless a scheduler runs that is not in the
 * settings. For a reset or a proof, no process may be using the GPUs either. */
static int list_work(struct repair_step *run)
{
    struct repair_scheduler *scheduler = &run->scheduler;
    if (run->confined && scheduler->kube && !run->pods)
        return error_set(&run->err, -EAGAIN,
                         "the kubelet has not listed the pods that use the GPU");
    int rc = scheduler->kube ? list_pods(run) : 0;
    if (rc == 0 && scheduler->on_slurm)
        rc = slurm_work_list(run);
    if (rc < 0 || json_object_size(run->work))
        return rc;

    if (run->exit_file.is_running)
        json_object_set_new(run->work, "an earlier repair command", json_true());

    struct gpu_opener_search search = {
        .root = settings_text(&run->settings, SETTING_ROOT),
        .counts_gpus = run->step != PHASE_REBOOTING || !scheduler->exists,
        .gpus = run->confined ? run->gpus : NULL,
        .daemons = {scheduler->on_slurm ? "" : "slurmd", scheduler->kube ? "" : "kubelet"},
        .driver_is_stuck = run->driver_is_stuck,
        .guard = &run->guard,
    };
    rc = gpu_openers_find(&search, run->work, &run->err);
    run->driver_is_stuck = search.driver_is_stuck;
    return rc;
}

/* With no history, only the mark counts the reboots. If Slurm removed it, a node whose fault stays
 * would reboot again and again. */
static int check_reboot_is_counted(struct repair_step *run)
{
    bool has_history = run->has_disk &&
                       mountinfo_survives_reboot(settings_text(&run->settings, SETTING_ROOT),
                                                 settings_text(&run->settings, SETTING_STATE_DIR));
    return has_history ? 0 : drain_check_outlasts_reboot(&run->scheduler.slurm, &run->err);
}

/* Reads our claim back before it counts the others, so that two nodes cannot miss each other. */
static int check_preconditions(struct repair_step *run)
{
    struct repair_scheduler *scheduler = &run->scheduler;
    int rc = check_mark(scheduler, run->phase, run->confined, &run->err);
    if (rc == 0 && scheduler->on_slurm && run->step == PHASE_REBOOTING)
        rc = check_reboot_is_counted(run);
    if (rc == 0 && run->may_evict && scheduler->on_slurm) /* the fleet server evicts pods */
        rc = slurm_work_evict(run);
    if (rc == 0)
        rc = list_work(run);
    bool wants_slot = run->phase <= PHASE_CLAIMING && phase_is_attempt(run->step) &&
                      (run->is_overdue || !json_object_size(run->work));
    return rc == 0 && wants_slot ? count_slots(scheduler, &run->slots, &run->err) : rc;
}

/* The command must continue if the agent exits. So timeout(1) also enforces its deadline, and a
 * second shell writes its exit code to the exit file. */
static json_t *wrap_command(const char *line, int64_t timeout_ms, bool has_exit_file)
{
    AUTO_FREE char *seconds =
        xasprintf("%.3f", (double)(timeout_ms + TIMEOUT_SPARE_MS) / SECOND_MS);
    AUTO_FREE char *write_exit_code = xasprintf(
        "/bin/sh -c \"$1\"; code=$?; echo $code 2>/dev/null >&%d; exit $code", PROGRAM_PASSED_FD);
    return json_pack("[sssssssss]", "timeout", "-s", "KILL", seconds, "/bin/sh", "-c",
                     has_exit_file ? write_exit_code : "exec /bin/sh -c \"$1\"", "sh", line);
}

/* Returns an exit code. Unless that is 0, fills `err`. */
static int run_for_exit_code(const struct program *program, struct error *err)
{
    AUTO(program_result_clear) struct program_result result = {0};
    int64_t deadline_ms = clock_uptime_ms() + program->timeout_ms;
    int rc = program_execute(program, &result);
    if (!result.has_started) {
        error_write_cause(err, rc, "cannot run it");
        return PROGRAM_NOT_RUN;
    }
    int code = WIFEXITED(result.status) ? WEXITSTATUS(result.status)
                                        : PROGRAM_SIGNALLED + WTERMSIG(result.status);
    /* On a busy node, timeout(1) can kill it before we notice the deadline. */
    if (rc < 0 || (code == PROGRAM_SIGNALLED + SIGKILL && clock_uptime_ms() >= deadline_ms))
        return error_set(err, PROGRAM_LATE, "it did not end within %s",
                         duration_format(program->timeout_ms).text);

    for (size_t i = 0; i < result.length; i++)
        if (strchr("\n\r\t", result.output[i]))
            result.output[i] = ' ';
    struct span end = span_trim(span_of(result.output));
    if (code)
        error_write(err, "it exited with %d%s%.*s", code, span_empty(end) ? "" : ": ",
                    SPAN_ARGS(end));
    return code;
}

static int run_command(struct repair_step *run, enum setting_id command)
{
    const struct settings *settings = &run->settings;
    AUTO_FREE char *gpus = json_path_join(run->gpus, ",");
    json_auto_t *environment =
        json_pack("[sss+s+]", SHELL_PATH, "LC_ALL=C",
                  "SICKBAY_NODE=", settings_text(settings, SETTING_NODE), "SICKBAY_GPUS=", gpus);
    AUTO_CLOSE int exit_file = uses_exit_file(run) ? exit_file_open(run) : -1;
    int64_t timeout_ms = settings_duration_ms(settings, SETTING_REPAIR_TIMEOUT);
    json_auto_t *words = wrap_command(settings_text(settings, command), timeout_ms, exit_file > 0);
    struct program program = {words, environment, timeout_ms, .keep = PROGRAM_KEEP_END,
                              .passed_fd = exit_file};
    return run_for_exit_code(&program, &run->err);
}

static int take_step(struct repair_step *run)
{
    if (run->phase == PHASE_RESETTING)
        return run_command(run, SETTING_REPAIR_RESET_COMMAND);
    if (run->phase == PHASE_PROVING)
        return run_command(run, SETTING_REPAIR_PROOF_COMMAND);
    if (run->scheduler.on_slurm)
        return reboot_through_slurm(&run->scheduler, &run->err) < 0;
    return run_command(run, SETTING_REPAIR_REBOOT_COMMAND);
}

void repair_step_run(void *argument)
{
    struct repair_step *run = argument;
    if (uses_exit_file(run))
        run->exit_file = exit_file_read(run);
    if (run->inherited)
        return;

    run->work = json_object();
    run->rc = check_preconditions(run);
    if (run->rc < 0 || !phase_is_step(run->phase))
        return;

    run->result = RESULT_NOT_TAKEN;
    if (json_object_size(run->work) || run->cancelled)
        return;
    run->exit_code = take_step(run);
    run->result = run->exit_code ? RESULT_FAILED : RESULT_DONE;
}

void repair_step_configure(struct repair_step *run, const struct run_config *config)
{
    struct repair_scheduler *scheduler = &run->scheduler;
    json_t *job_answers = STEAL(scheduler->job_answers);
    repair_step_close(run);
    scheduler->job_answers = job_answers;
    settings_copy(&run->settings, &config->settings);
    if (run_config_flag(config, SETTING_KUBERNETES_ENABLED))
        scheduler->kube = kube_new(run_config_text(config, SETTING_KUBERNETES_KUBECONFIG), NULL);
    scheduler->on_slurm = run_config_flag(config, SETTING_SLURM_ENABLED);
    scheduler->exists = scheduler->kube || scheduler->on_slurm;
    scheduler->slurm = slurm_make(&config->settings, SLURM_TIMEOUT_MS);
    scheduler->slurm_node = slurm_node_name(&config->settings);
    kube_name_node(scheduler->kube_node.text, sizeof scheduler->kube_node.text, config->node);
}

void repair_step_close(struct repair_step *run)
{
    kube_free(&run->scheduler.kube);
    slurm_clear(&run->scheduler.slurm);
    json_decref(run->scheduler.job_answers);
    run->scheduler = (struct repair_scheduler){0};
}

void repair_step_reset(struct repair_step *run)
{
    json_decref(run->gpus);
    json_decref(run->pods);
    json_decref(run->work);
    settings_clear(&run->settings);
    *run = (struct repair_step){.scheduler = run->scheduler,
                                .driver_is_stuck = run->driver_is_stuck,
                                .guard = run->guard,
                                .title_guard = run->title_guard};
}
