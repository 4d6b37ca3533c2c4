/* SPDX-License-Identifier: Apache-2.0 */
#include "repair/step.h"

#include <errno.h>

#include "base/json_path.h"
#include "base/program.h"
#include "repair/gpu_openers.h"

/* A reboot leaves no result, and does not wait for a command that has outlived being killed: it is
 * the cure for that. */
static bool uses_receipt(const struct operation *operation)
{
    return operation->has_disk && operation->step != PHASE_REBOOTING;
}

/* A scheduler knows of all that a reboot would end, unless there is another that we were not told
 * of. A reset or a proof also needs the GPUs to itself. */
static int list_work(struct operation *operation)
{
    struct bay *bay = &operation->bay;
    if (operation->confined && bay->kube && !operation->pods)
        return error_set(&operation->err, -EAGAIN, "the kubelet has not said who holds the GPU");
    int rc = bay_list_work(bay, operation->confined ? operation->pods : NULL, operation->work,
                           &operation->err);
    if (rc < 0 || json_object_size(operation->work))
        return rc;

    if (operation->receipt.is_running)
        json_object_set_new(operation->work, "an earlier repair command", json_true());

    struct holder_search search = {
        .root = settings_text(&operation->settings, SETTING_ROOT),
        .counts_gpus = operation->step != PHASE_REBOOTING || !bay_has_scheduler(bay),
        .gpus = operation->confined ? operation->gpus : NULL,
        .daemons = {bay->on_slurm ? "" : "slurmd", bay->kube ? "" : "kubelet"},
        .driver_is_stuck = operation->driver_is_stuck,
        .straggler = operation->straggler,
    };
    rc = holders_find(&search, operation->work, &operation->err);
    operation->driver_is_stuck = search.driver_is_stuck;
    operation->straggler = search.straggler;
    return rc;
}

/* Our own claim must be seen to stand before the others are counted. */
static int look(struct operation *operation)
{
    struct bay *bay = &operation->bay;
    int rc = bay_check_mark(bay, operation->phase, operation->confined, &operation->err);
    if (rc == 0 && operation->may_evict)
        rc = bay_evict_jobs(bay, &operation->err);
    if (rc == 0)
        rc = list_work(operation);
    bool wants_turn = operation->phase <= PHASE_CLAIMING && phase_is_attempt(operation->step) &&
                      (operation->is_overdue || !json_object_size(operation->work));
    return rc == 0 && wants_turn ? bay_count_turns(bay, &operation->turns, &operation->err) : rc;
}

static int run_command(struct operation *operation, enum setting_id command)
{
    const struct settings *settings = &operation->settings;
    AUTO_FREE char *gpus = tree_join(operation->gpus, ",");
    json_auto_t *environment =
        json_pack("[sss+s+]", SHELL_PATH, "LC_ALL=C",
                  "SICKBAY_NODE=", settings_text(settings, SETTING_NODE), "SICKBAY_GPUS=", gpus);
    AUTO_CLOSE int receipt =
        uses_receipt(operation)
            ? receipt_open(settings_text(settings, SETTING_STATE_DIR), operation->stamp)
            : -1;
    return program_run_line(settings_text(settings, command), environment,
                            settings_duration_ms(settings, SETTING_REPAIR_TIMEOUT), receipt,
                            &operation->err);
}

static int take_step(struct operation *operation)
{
    if (operation->phase == PHASE_RESETTING)
        return run_command(operation, SETTING_REPAIR_RESET_COMMAND);
    if (operation->phase == PHASE_PROVING)
        return run_command(operation, SETTING_REPAIR_PROOF_COMMAND);
    if (operation->bay.on_slurm)
        return bay_reboot(&operation->bay, &operation->err) < 0;
    return run_command(operation, SETTING_REPAIR_REBOOT_COMMAND);
}

void operation_run(void *argument)
{
    struct operation *operation = argument;
    if (uses_receipt(operation))
        operation->receipt =
            receipt_read(settings_text(&operation->settings, SETTING_STATE_DIR), operation->stamp);
    if (operation->inherited)
        return;

    operation->work = json_object();
    operation->rc = look(operation);
    if (operation->rc < 0 || !phase_is_step(operation->phase))
        return;

    operation->result = RESULT_NOT_TAKEN;
    if (json_object_size(operation->work) || operation->withdrawn)
        return;
    operation->exit_code = take_step(operation);
    operation->result = operation->exit_code ? RESULT_FAILED : RESULT_DONE;
}

void operation_reset(struct operation *operation)
{
    json_decref(operation->gpus);
    json_decref(operation->pods);
    json_decref(operation->work);
    settings_clear(&operation->settings);
    *operation = (struct operation){.bay = operation->bay,
                                    .driver_is_stuck = operation->driver_is_stuck,
                                    .straggler = operation->straggler};
}
