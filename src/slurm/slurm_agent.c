/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/slurm_agent.h"

#include <stdlib.h>

#include "base/task.h"

struct slurm_agent {
    struct actor_env env;
    struct timer *timer;
    struct drainer drainer;
    struct task *task;
    struct drain_request request; /* the thread's while the task is busy */
};

static void on_request_done(void *context, bool ended UNUSED)
{
    struct slurm_agent *slurm_agent = context;
    const struct actor_env *env = &slurm_agent->env;
    if (drainer_take(&slurm_agent->drainer, &slurm_agent->request))
        env->ask_prober(env->context, PROBER_JUDGE_AGAIN);
    drain_request_clear(&slurm_agent->request);
    env->settle(env->context);
}

void slurm_agent_review(struct slurm_agent *slurm_agent)
{
    if (!slurm_agent)
        return;
    if (!task_is_busy(slurm_agent->task)) {
        drainer_next(&slurm_agent->drainer, &slurm_agent->request);
        int64_t wait_ms =
            drainer_due_ms(&slurm_agent->drainer) - loop_now_ms(slurm_agent->env.loop);
        if (slurm_agent->request.kind)
            task_start(slurm_agent->task, drain_request_run, &slurm_agent->request);
        else if (wait_ms < SECOND_MS)
            timer_set(slurm_agent->timer, wait_ms);
    }
    if (monitor_needs_settling(slurm_agent->env.monitor))
        timer_set(slurm_agent->timer, 0);
}

struct slurm_agent *slurm_agent_new(struct actor_env env)
{
    struct slurm_agent *slurm_agent = xcalloc(1, sizeof *slurm_agent);
    slurm_agent->env = env;
    slurm_agent->timer = timer_new(env.loop, env.settle, env.context);
    slurm_agent->task = task_new(env.loop->base, on_request_done, slurm_agent);
    drainer_init(&slurm_agent->drainer, env.monitor, SLURM_TIMEOUT_MS);
    return slurm_agent;
}

void slurm_agent_free(struct slurm_agent *slurm_agent)
{
    if (!slurm_agent)
        return;
    task_free(slurm_agent->task);
    drain_request_clear(&slurm_agent->request);
    drainer_clear(&slurm_agent->drainer);
    timer_free(slurm_agent->timer);
    free(slurm_agent);
}

struct drainer *slurm_agent_drainer(struct slurm_agent *slurm_agent)
{
    return slurm_agent ? &slurm_agent->drainer : NULL;
}
