/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/message.h"

#include "base/text.h"
#include "config/tuning.h"
#include "judge/gpu/probe_findings.h"
#include "judge/lifecycle.h"

void message_end_if_quiet(const struct judge_step *step, struct fault *fault)
{
    int64_t ends_after_ms = policy_rule(step->policy, fault->key.rule)->ends_after_ms;
    if (!ends_after_ms || fault->last_ms == TIME_UNKNOWN)
        return;
    /* After a watched node has reported it, use the node's age, which ignores date changes. */
    int64_t quiet_ms = fault->established ? step->state->watch.age_ms - fault->seen_age_ms
                                          : step->observation->time_ms - fault->last_ms;
    if (quiet_ms > ends_after_ms)
        step_end(step, fault, ENDING_QUIET);
}

/* Whether `subject` equals `whole`, or starts with `whole` and then one of `separators`. */
static bool is_within(const char *subject, const char *whole, const char *separators)
{
    struct span rest = span_of(subject);
    return span_take(&rest, whole) && (span_empty(rest) || strchr(separators, *rest.at));
}

/* Whether a recovery message of `rule` applies to the fault. A message that names no device applies
 * to all devices. */
static bool is_recovered(const struct judge_step *step, const struct rule *rule,
                         const struct fault *fault)
{
    const char *named = step->observation->message.subject, *subject = fault->key.subject;
    const struct rule *own = policy_rule(step->policy, fault->key.rule);
    if (own != rule && !(own->recovers_with && &rules[own->recovers_with] == rule))
        return false;

    /* A link recovers for all the functions of its device. */
    if (rule == &rules[RULE_PCIE_FATAL] && strchr(named, '.'))
        return strncmp(subject, named, strlen(named) - 1) == 0;
    /* Lustre names a filesystem fs, its target fs-OST0001, and the connection fs-OST0001-osc-X. */
    if (rule == &rules[RULE_LUSTRE_OUTAGE])
        return is_within(subject, named, "-") || is_within(named, subject, "-");
    return is_within(subject, named, "/");
}

static void judge_recovery(const struct judge_step *step, const struct rule *rule)
{
    const struct observation *seen = step->observation;
    for (size_t i = 0; i < step->state->fault_count; i++) {
        struct fault *fault = step->state->faults[i];
        if (fault->state != FINDING_ACTIVE || fault->key.drill != seen->drill ||
            !span_starts(span_of(fault->key.subject), rule->about) ||
            !is_recovered(step, rule, fault) || !step_comes_after(step, fault))
            continue;
        fault_add_evidence(fault, seen->text);
        step_end(step, fault,
                 seen->source == SOURCE_KERNEL_LOG ? ENDING_RECOVERY
                 : rule->never_expires             ? ENDING_WITHDRAWN
                                                   : ENDING_PROBE);
    }
}

void judge_message(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    const struct rule *rule = policy_rule(step->policy, seen->message.rule);
    struct fault_key key = fault_key_make(seen->message.rule, seen->message.subject, 0);

    if (seen->message.recovered) {
        judge_recovery(step, rule);
        return;
    }

    struct fault *known =
        rule->ends_after_ms && step_is_current(step) ? step_find(step, key) : NULL;
    if (known)
        message_end_if_quiet(step, known);
    /* Plain dmesg has no dates, but its timestamps still show that two events were far apart. */
    if (known && seen->time_ms == TIME_UNKNOWN && known->logged_uptime_ms &&
        seen->message.logged_uptime_ms - known->logged_uptime_ms > rule->ends_after_ms)
        step_end(step, known, ENDING_QUIET);

    /* If our probe disproves it, or driver work explains it, record it directly as history. */
    if (((rule->ended_by & ENDED_BY_PROBE) && probe_disproves(step->state, &key)) ||
        lifecycle_ignores(step->state, rule)) {
        struct observation past = *seen;
        past.boot = BOOT_EARLIER;
        struct judge_step disproved = {step->state, step->policy, &past};
        struct fault *fault = step_record(&disproved, key, rule_verdict(rule), seen->text);
        if (fault)
            fault->ending = ENDING_PROBE;
        return;
    }

    struct fault *fault = step_record(step, key, rule_verdict(rule), seen->text);
    if (!fault)
        return;
    fault->logged_uptime_ms = seen->message.logged_uptime_ms;
    fault->cause_remains |= seen->message.gave_up;
    if (rule->past_limit && (double)fault->streak > policy_limits(step->policy, rule).limit)
        step_set_verdict(step, fault, (struct verdict){rule->past_limit, REMEDY_INSPECT});
}

void message_report(const struct judge_step *step, enum rule_id rule, const char *evidence)
{
    struct observation seen = {OBSERVED_MESSAGE,
                               .boot = step->state->boot,
                               SOURCE_AGENT,
                               step->observation->time_ms,
                               .count = 1,
                               .text = span_of(evidence ? evidence : ""),
                               .message = {rules[rule].name, .recovered = !evidence}};
    text_copy(seen.message.subject, sizeof seen.message.subject, span_of(rules[rule].about));
    judge_message(&(struct judge_step){step->state, step->policy, &seen, step->transitions});
}

void message_set(const struct judge_step *step, enum rule_id rule, const char *evidence)
{
    if ((evidence != NULL) != (node_state_find_active(step->state, rule) != NULL))
        message_report(step, rule, evidence);
}
