/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/hook.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/local_run.h"
#include "slurm/drainer.h"

enum {
    /* Other hooks wait for the state meanwhile. In a large pool most runs draw a longer wait than
     * this for the budget, and leave it to a later one. */
    PATIENCE_MS = 4000,
    ERRANDS_MAX = 16,
};

static void run_errands(struct drainer *drainer, struct visit *visit)
{
    int64_t deadline_ms = clock_uptime_ms() + PATIENCE_MS;
    for (int i = 0; i < ERRANDS_MAX && !drainer->failures; i++) {
        AUTO(drain_errand_clear) struct drain_errand errand = {0};
        drainer_next(drainer, &errand);
        if (errand.kind) {
            drain_errand_run(&errand);
            drainer_take(drainer, &errand);
        } else if (drainer->gate.claim.refusals || drainer_due_ms(drainer) > deadline_ms) {
            return;
        } else {
            usleep((useconds_t)MAX(drainer_due_ms(drainer) - clock_uptime_ms() + 1, 0) * 1000);
        }
        if (drainer->has_adopted)
            visit_judge_again(visit);
        drainer->has_adopted = false;
        json_decref(keeper_settle(visit->keeper));
    }
}

void hook_make_state(const struct site *site)
{
    struct error ignored; /* the visit will say if it failed */
    file_make_directory(site_text(site, SETTING_STATE_DIR), 0700, &ignored);
}

json_t *hook_run(const struct site *site, bool is_prolog)
{
    AUTO(visit_end) struct visit visit = {.is_hurried = is_prolog};
    struct error err;
    hook_make_state(site);
    if (visit_begin(&visit, site, &err) < 0)
        return control_error("%s", err.text);

    int64_t began_ms = clock_uptime_ms();
    AUTO(drainer_clear) struct drainer drainer;
    drainer_init(&drainer, visit.keeper, SLURM_HURRIED_MS);
    keeper_watch(visit.keeper, site);
    visit_look(&visit);
    json_decref(keeper_settle(visit.keeper));
    if (!is_prolog || drainer_may_refuse(&drainer))
        run_errands(&drainer, &visit);
    visit_save(&visit);
    return drainer_answer(&drainer, began_ms);
}
