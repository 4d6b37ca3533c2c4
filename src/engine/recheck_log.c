/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel log's part of a recheck. The agent's findings are kept. The log is read here only if
 * it is a different log, or if the settings add a rule that the agent does not have. */
#include <errno.h>

#include "catalog/messages.h"
#include "config/overrides.h"
#include "config/tuning.h"
#include "engine/recheck.h"
#include "judge/gpu/backend.h"
#include "read/kernel/log.h"

/* The pattern's expression; or NULL if the rule is not one of the policy's patterns. */
static const char *match_of(const struct policy *policy, const char *rule)
{
    for (size_t i = 0; i < policy->pattern_count; i++)
        if (strcmp(policy->patterns[i].name, rule) == 0)
            return policy->patterns[i].match;
    return NULL;
}

static bool has_other_match(const struct recheck *recheck, const char *rule)
{
    const char *was = match_of(&recheck->agent.policy, rule);
    const char *now = match_of(&recheck->merged.policy, rule);
    return was && now ? strcmp(was, now) != 0 : was != now;
}

static bool is_new_rule(const struct recheck *recheck, const char *rule)
{
    return policy_mode(&recheck->merged.policy, rule) != MODE_OFF &&
           (policy_mode(&recheck->agent.policy, rule) == MODE_OFF ||
            has_other_match(recheck, rule));
}

/* The key of a setting that gives the log a new rule; or NULL. */
static const char *find_new_rule(const struct recheck *recheck)
{
    const struct policy *policy = &recheck->merged.policy;
    bool turned_on = false;
    for (size_t i = 0; i < RULE_COUNT; i++)
        turned_on |= rules[i].code_name && is_new_rule(recheck, rules[i].name);
    for (size_t i = 0; i < message_row_count; i++)
        turned_on |= message_rows[i].effect == MESSAGE_FAULT &&
                     is_new_rule(recheck, rules[message_rows[i].rule].name);
    for (size_t i = 0; i < policy->pattern_count; i++) {
        if (!is_new_rule(recheck, policy->patterns[i].name))
            continue;
        if (has_other_match(recheck, policy->patterns[i].name))
            return settings_table[SETTING_PATTERNS].key;
        turned_on = true;
    }
    return turned_on ? settings_table[SETTING_RULES].key : NULL;
}

/* Applies the settings that the judge otherwise applies only when it sees a line. */
static void apply_settings(const struct recheck *recheck, const struct judge_step *step,
                           struct fault *fault)
{
    const struct policy *was = &recheck->agent.policy, *now = step->policy;
    const struct rule *rule = policy_rule(now, fault->key.rule);
    double limit = policy_limits(now, rule).limit;

    if (has_other_match(recheck, fault->key.rule))
        step_close(step, fault, ENDING_SETTINGS);
    if (fault->state != FINDING_ACTIVE || !fault->from_event)
        return;
    if (rule->code_name)
        gpu_judge_of(fault)->apply_settings(step, was, fault);
    else if (rule->past_limit && limit != policy_limits(was, rule).limit)
        step_overrule(step, fault,
                      (double)fault->streak > limit
                          ? (struct verdict){rule->past_limit, REMEDY_INSPECT}
                          : rule_verdict(rule));
}

static void observe(void *context, const struct observation *observation)
{
    const struct judge_step *step = context;
    judge_apply(step->state, step->policy, observation, NULL);
}

/* Judges the log into a new state, so that its boots and recoveries do not end the agent's
 * findings. The caller owns the result. */
static struct node_state *judge_log(const struct run_config *config)
{
    struct judge_step step = {node_state_new(config->node), &config->policy};
    log_read_own(step.policy, (struct observer){observe, &step},
                 run_config_text(config, SETTING_KERNEL_LOG), run_config_text(config, SETTING_ROOT),
                 config->node);
    observe(&step, &(struct observation){OBSERVED_TICK, config->node, step.state->boot,
                                         SOURCE_AGENT, clock_wall_ms()});
    return step.state;
}

/* Whether the agent has seen all these lines, and the finding has since ended or been cleared. */
static bool has_ended(const struct node_state *state, const struct fault *known,
                      const struct fault *found)
{
    return known->state != FINDING_ACTIVE && known->ending != ENDING_SETTINGS &&
           known->boot == state->boot && known->count >= found->count;
}

/* Moves a finding from the log into the state, unless the agent's own finding covers it. */
static void merge_finding(struct node_state *state, struct fault *found)
{
    struct fault *known = node_state_find(state, &found->key);
    if (known &&
        (has_ended(state, known, found) ||
         (known->state != FINDING_HISTORY && known->verdict.status >= found->verdict.status)))
        return;
    if (!known)
        known = node_state_add(state, &found->key, fault_is_unhealthy(found));
    if (!known)
        return;
    if (fault_key_gpu(&found->key))
        node_state_gpu(state, fault_key_gpu(&found->key));

    struct fault replaced = *known;
    *known = *found;
    *found = replaced;
    known->boot = state->boot;
    known->began_age_ms = known->seen_age_ms = state->watch.age_ms;
}

int recheck_log(struct recheck *recheck, struct error *err)
{
    struct node_state *state = monitor_edit_state(recheck->monitor);
    struct judge_step step = {state, &recheck->merged.policy};
    for (size_t i = 0; i < state->fault_count; i++)
        apply_settings(recheck, &step, state->faults[i]);

    bool other_log = overrides_have(recheck->differing, SETTING_KERNEL_LOG);
    const char *setting = find_new_rule(recheck);
    if (!other_log && !setting)
        return 0;

    struct node_state *logged = judge_log(&recheck->merged);
    for (size_t i = 0; i < logged->fault_count; i++) {
        struct fault *found = logged->faults[i];
        if (found->state == FINDING_ACTIVE && (other_log || is_new_rule(recheck, found->key.rule)))
            merge_finding(state, found);
    }
    step_apply_silences(&step);

    const struct source_state *read = &logged->sources[SOURCE_KERNEL_LOG];
    const char *detail = read->detail ? read->detail : "";
    int rc = 0;
    if (other_log)
        monitor_cover(recheck->monitor, SOURCE_KERNEL_LOG, read->state, detail);
    else if (read->state == COVERAGE_BLIND)
        rc =
            error_set(err, -ENOTSUP, "cannot apply %s without the kernel log: %s", setting, detail);
    node_state_free(logged);
    return rc;
}
