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
    struct slurm_agent *agent = context;
    const struct actor_env *env = &agent->env;
    if (drainer_handle_result(&agent->drainer, &agent->request))
        env->ask_prober(env->context, PROBER_JUDGE_AGAIN);
    drain_request_clear(&agent->request);
    env->settle(env->context);
}

void slurm_agent_review(struct slurm_agent *agent)
{
    if (!agent)
        return;
    if (!task_is_busy(agent->task)) {
        drainer_next(&agent->drainer, &agent->request);
        int64_t wait_ms = drainer_due_ms(&agent->drainer) - loop_now_ms(agent->env.loop);
        if (agent->request.kind)
            task_start(agent->task, drain_request_run, &agent->request);
        else if (wait_ms < SECOND_MS)
            timer_set(agent->timer, wait_ms);
    }
    if (monitor_needs_settling(agent->env.monitor))
        timer_set(agent->timer, 0);
}

struct slurm_agent *slurm_agent_new(struct actor_env env)
{
    struct slurm_agent *agent = xcalloc(1, sizeof *agent);
    agent->env = env;
    agent->timer = timer_new(env.loop, env.settle, env.context);
    agent->task = task_new(env.loop->base, on_request_done, agent);
    drainer_init(&agent->drainer, env.monitor, SLURM_TIMEOUT_MS);
    return agent;
}

void slurm_agent_free(struct slurm_agent *agent)
{
    if (!agent)
        return;
    task_free(agent->task);
    drain_request_clear(&agent->request);
    drainer_clear(&agent->drainer);
    timer_free(agent->timer);
    free(agent);
}

struct drainer *slurm_agent_drainer(struct slurm_agent *agent)
{
    return agent ? &agent->drainer : NULL;
}
