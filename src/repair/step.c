/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/step.h"

#include <errno.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/program.h"
#include "repair/gpu_openers.h"

enum {
    TIMEOUT_SPARE_MS = 500 /* so that our own deadline comes before that of timeout(1) */
};

/* A reboot leaves no result, and does not wait for a command that has outlived being killed: it is
 * the cure for that. */
static bool uses_exit_file(const struct repair_step *repair_step)
{
    return repair_step->has_disk && repair_step->step != PHASE_REBOOTING;
}

/* A scheduler knows of all that a reboot would end, unless there is another that we were not told
 * of. A reset or a proof also needs the GPUs to itself. */
static int list_work(struct repair_step *repair_step)
{
    struct repair_scheduler *scheduler = &repair_step->scheduler;
    if (repair_step->confined && scheduler->kube && !repair_step->pods)
        return error_set(&repair_step->err, -EAGAIN, "the kubelet has not said who holds the GPU");
    int rc = repair_scheduler_list_work(scheduler, repair_step->confined ? repair_step->pods : NULL,
                                        repair_step->work, &repair_step->err);
    if (rc < 0 || json_object_size(repair_step->work))
        return rc;

    if (repair_step->exit_file.is_running)
        json_object_set_new(repair_step->work, "an earlier repair command", json_true());

    struct gpu_opener_search search = {
        .root = settings_text(&repair_step->settings, SETTING_ROOT),
        .counts_gpus =
            repair_step->step != PHASE_REBOOTING || !repair_scheduler_has_scheduler(scheduler),
        .gpus = repair_step->confined ? repair_step->gpus : NULL,
        .daemons = {scheduler->on_slurm ? "" : "slurmd", scheduler->kube ? "" : "kubelet"},
        .driver_is_stuck = repair_step->driver_is_stuck,
        .guard = &repair_step->guard,
    };
    rc = gpu_openers_find(&search, repair_step->work, &repair_step->err);
    repair_step->driver_is_stuck = search.driver_is_stuck;
    return rc;
}

/* Our own claim must be seen to stand before the others are counted. */
static int look(struct repair_step *repair_step)
{
    struct repair_scheduler *scheduler = &repair_step->scheduler;
    int rc = repair_scheduler_check_mark(scheduler, repair_step->phase, repair_step->confined,
                                         &repair_step->err);
    if (rc == 0 && repair_step->may_evict)
        rc = repair_scheduler_evict_jobs(scheduler, &repair_step->err);
    if (rc == 0)
        rc = list_work(repair_step);
    bool wants_slot = repair_step->phase <= PHASE_CLAIMING && phase_is_attempt(repair_step->step) &&
                      (repair_step->is_overdue || !json_object_size(repair_step->work));
    return rc == 0 && wants_slot
               ? repair_scheduler_count_slots(scheduler, &repair_step->slots, &repair_step->err)
               : rc;
}

/* The command must run on if the agent exits. So timeout(1) also keeps its deadline, and a second
 * shell writes its exit code to the exit file. */
static json_t *wrap_command(const char *line, int64_t timeout_ms, bool has_exit_file)
{
    AUTO_FREE char *seconds =
        xasprintf("%.3f", (double)(timeout_ms + TIMEOUT_SPARE_MS) / SECOND_MS);
    AUTO_FREE char *reporter = xasprintf(
        "/bin/sh -c \"$1\"; code=$?; echo $code 2>/dev/null >&%d; exit $code", PROGRAM_PASSED_FD);
    return json_pack("[sssssssss]", "timeout", "-s", "KILL", seconds, "/bin/sh", "-c",
                     has_exit_file ? reporter : "exec /bin/sh -c \"$1\"", "sh", line);
}

/* Returns an exit code. Unless that is 0, fills `err`. */
static int run_for_exit_code(const struct program *program, struct error *err)
{
    AUTO(program_result_clear) struct program_result result = {0};
    int rc = program_execute(program, &result);
    if (!result.has_started) {
        error_write_cause(err, rc, "cannot run it");
        return PROGRAM_NOT_RUN;
    }
    if (rc < 0)
        return error_set(err, PROGRAM_LATE, "it did not end within %s",
                         duration_format(program->timeout_ms).text);

    int code = WIFEXITED(result.status) ? WEXITSTATUS(result.status)
                                        : PROGRAM_SIGNALLED + WTERMSIG(result.status);
    for (size_t i = 0; i < result.length; i++)
        if (strchr("\n\r\t", result.output[i]))
            result.output[i] = ' ';
    struct span end = span_trim(span_of(result.output));
    if (code)
        error_write(err, "it exited with %d%s%.*s", code, span_empty(end) ? "" : ": ",
                    SPAN_ARGS(end));
    return code;
}

static int run_command(struct repair_step *repair_step, enum setting_id command)
{
    const struct settings *settings = &repair_step->settings;
    AUTO_FREE char *gpus = json_path_join(repair_step->gpus, ",");
    json_auto_t *environment =
        json_pack("[sss+s+]", SHELL_PATH, "LC_ALL=C",
                  "SICKBAY_NODE=", settings_text(settings, SETTING_NODE), "SICKBAY_GPUS=", gpus);
    AUTO_CLOSE int exit_file =
        uses_exit_file(repair_step)
            ? exit_file_open(settings_text(settings, SETTING_STATE_DIR), repair_step->stamp)
            : -1;
    int64_t timeout_ms = settings_duration_ms(settings, SETTING_REPAIR_TIMEOUT);
    json_auto_t *words = wrap_command(settings_text(settings, command), timeout_ms, exit_file > 0);
    struct program program = {words, environment, timeout_ms, .keep = PROGRAM_KEEP_END,
                              .passed_fd = exit_file};
    return run_for_exit_code(&program, &repair_step->err);
}

static int take_step(struct repair_step *repair_step)
{
    if (repair_step->phase == PHASE_RESETTING)
        return run_command(repair_step, SETTING_REPAIR_RESET_COMMAND);
    if (repair_step->phase == PHASE_PROVING)
        return run_command(repair_step, SETTING_REPAIR_PROOF_COMMAND);
    if (repair_step->scheduler.on_slurm)
        return repair_scheduler_reboot(&repair_step->scheduler, &repair_step->err) < 0;
    return run_command(repair_step, SETTING_REPAIR_REBOOT_COMMAND);
}

void repair_step_run(void *argument)
{
    struct repair_step *repair_step = argument;
    if (uses_exit_file(repair_step))
        repair_step->exit_file = exit_file_read(
            settings_text(&repair_step->settings, SETTING_STATE_DIR), repair_step->stamp);
    if (repair_step->inherited)
        return;

    repair_step->work = json_object();
    repair_step->rc = look(repair_step);
    if (repair_step->rc < 0 || !phase_is_step(repair_step->phase))
        return;

    repair_step->result = RESULT_NOT_TAKEN;
    if (json_object_size(repair_step->work) || repair_step->withdrawn)
        return;
    repair_step->exit_code = take_step(repair_step);
    repair_step->result = repair_step->exit_code ? RESULT_FAILED : RESULT_DONE;
}

void repair_step_reset(struct repair_step *repair_step)
{
    json_decref(repair_step->gpus);
    json_decref(repair_step->pods);
    json_decref(repair_step->work);
    settings_clear(&repair_step->settings);
    *repair_step = (struct repair_step){.scheduler = repair_step->scheduler,
                                        .driver_is_stuck = repair_step->driver_is_stuck,
                                        .guard = repair_step->guard};
}
