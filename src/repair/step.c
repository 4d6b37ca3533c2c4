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
static bool uses_exit_file(const struct repair_step *run)
{
    return run->has_disk && run->step != PHASE_REBOOTING;
}

/* A scheduler knows of all that a reboot would end, unless there is another that we were not told
 * of. A reset or a proof also needs the GPUs to itself. */
static int list_work(struct repair_step *run)
{
    struct repair_scheduler *scheduler = &run->scheduler;
    if (run->confined && scheduler->kube && !run->pods)
        return error_set(&run->err, -EAGAIN, "the kubelet has not said who holds the GPU");
    int rc = repair_scheduler_list_work(scheduler, run->confined ? run->pods : NULL, run->work,
                                        &run->err);
    if (rc < 0 || json_object_size(run->work))
        return rc;

    if (run->exit_file.is_running)
        json_object_set_new(run->work, "an earlier repair command", json_true());

    struct gpu_opener_search search = {
        .root = settings_text(&run->settings, SETTING_ROOT),
        .counts_gpus = run->step != PHASE_REBOOTING || !repair_scheduler_has_scheduler(scheduler),
        .gpus = run->confined ? run->gpus : NULL,
        .daemons = {scheduler->on_slurm ? "" : "slurmd", scheduler->kube ? "" : "kubelet"},
        .driver_is_stuck = run->driver_is_stuck,
        .guard = &run->guard,
    };
    rc = gpu_openers_find(&search, run->work, &run->err);
    run->driver_is_stuck = search.driver_is_stuck;
    return rc;
}

/* Our own claim must be seen to stand before the others are counted. */
static int look(struct repair_step *run)
{
    struct repair_scheduler *scheduler = &run->scheduler;
    int rc = repair_scheduler_check_mark(scheduler, run->phase, run->confined, &run->err);
    if (rc == 0 && run->may_evict)
        rc = repair_scheduler_evict_jobs(scheduler, &run->err);
    if (rc == 0)
        rc = list_work(run);
    bool wants_slot = run->phase <= PHASE_CLAIMING && phase_is_attempt(run->step) &&
                      (run->is_overdue || !json_object_size(run->work));
    return rc == 0 && wants_slot ? repair_scheduler_count_slots(scheduler, &run->slots, &run->err)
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

static int run_command(struct repair_step *run, enum setting_id command)
{
    const struct settings *settings = &run->settings;
    AUTO_FREE char *gpus = json_path_join(run->gpus, ",");
    json_auto_t *environment =
        json_pack("[sss+s+]", SHELL_PATH, "LC_ALL=C",
                  "SICKBAY_NODE=", settings_text(settings, SETTING_NODE), "SICKBAY_GPUS=", gpus);
    AUTO_CLOSE int exit_file =
        uses_exit_file(run) ? exit_file_open(settings_text(settings, SETTING_STATE_DIR), run->stamp)
                            : -1;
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
        return repair_scheduler_reboot(&run->scheduler, &run->err) < 0;
    return run_command(run, SETTING_REPAIR_REBOOT_COMMAND);
}

void repair_step_run(void *argument)
{
    struct repair_step *run = argument;
    if (uses_exit_file(run))
        run->exit_file =
            exit_file_read(settings_text(&run->settings, SETTING_STATE_DIR), run->stamp);
    if (run->inherited)
        return;

    run->work = json_object();
    run->rc = look(run);
    if (run->rc < 0 || !phase_is_step(run->phase))
        return;

    run->result = RESULT_NOT_TAKEN;
    if (json_object_size(run->work) || run->withdrawn)
        return;
    run->exit_code = take_step(run);
    run->result = run->exit_code ? RESULT_FAILED : RESULT_DONE;
}

void repair_step_reset(struct repair_step *run)
{
    json_decref(run->gpus);
    json_decref(run->pods);
    json_decref(run->work);
    settings_clear(&run->settings);
    *run = (struct repair_step){
        .scheduler = run->scheduler, .driver_is_stuck = run->driver_is_stuck, .guard = run->guard};
}
