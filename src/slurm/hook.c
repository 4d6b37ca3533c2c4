/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/hook.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/local_run.h"
#include "slurm/drainer.h"

enum {
    /* Kept short, because other hooks wait for the state meanwhile. In a large pool the budget's
     * random delay is usually longer, and a later run claims the budget instead. */
    BUDGET_WAIT_MS = 4000,
    REQUESTS_MAX = 16,
};

static void run_requests(struct drainer *drainer, struct local_run *local)
{
    int64_t deadline_ms = clock_uptime_ms() + BUDGET_WAIT_MS;
    for (int i = 0; i < REQUESTS_MAX && !drainer->failures; i++) {
        AUTO(drain_request_clear) struct drain_request request = {0};
        drainer_next(drainer, &request);
        if (request.kind == DRAIN_REQUEST_WRITE)
            local_run_save(local);
        if (request.kind) {
            drain_request_run(&request);
            if (drainer_handle_result(drainer, &request))
                local_run_judge_again(local);
        } else if (drainer->budget_client.claim.refusals || drainer_due_ms(drainer) > deadline_ms) {
            return;
        } else {
            usleep((useconds_t)MAX(drainer_due_ms(drainer) - clock_uptime_ms() + 1, 0) * 1000);
        }
        json_decref(monitor_settle(local->monitor));
    }
}

void hook_make_state(const struct run_config *config)
{
    struct error ignored; /* local_run_begin() reports a failure */
    file_make_directory(run_config_text(config, SETTING_STATE_DIR), 0700, &ignored);
}

json_t *hook_run(const struct run_config *config, bool is_prolog)
{
    AUTO(local_run_end) struct local_run local = {.no_extra_time = is_prolog};
    struct error err;
    hook_make_state(config);
    if (local_run_begin(&local, config, &err) < 0)
        return control_error("%s", err.text);

    int64_t began_ms = clock_uptime_ms();
    AUTO(drainer_clear) struct drainer drainer;
    drainer_init(&drainer, local.monitor, SLURM_SHORT_TIMEOUT_MS);
    monitor_watch(local.monitor, config);
    local_run_read(&local);
    json_decref(monitor_settle(local.monitor));
    if (!is_prolog || drainer_may_refuse(&drainer))
        run_requests(&drainer, &local);
    local_run_save(&local);
    return drainer_answer(&drainer, began_ms);
}
