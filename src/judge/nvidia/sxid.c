/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/nvidia/sxid.h"

#include "catalog/nvidia/sxid.h"

static struct verdict sxid_verdict(const struct policy *policy,
                                   const struct switch_error_seen *sxid)
{
    const struct sxid_row *row = sxid_find(sxid->code);
    bool classed_fatal = row && row->class != SXID_NON_FATAL;
    bool says_fatal = sxid->wording == SAYS_FATAL;
    struct verdict verdict = rule_verdict(&rules[RULE_SXID]);

    if (!row && sxid->wording == SAYS_NOTHING)
        verdict = (struct verdict){policy->unclassified, REMEDY_INSPECT};
    else if (!classed_fatal && !says_fatal)
        verdict = (struct verdict){STATUS_HEALTHY, REMEDY_NONE};
    else if (row && sxid->wording != SAYS_NOTHING)
        verdict.certain = classed_fatal == says_fatal;
    return verdict;
}

void judge_sxid(const struct judge_step *step)
{
    const struct observation *seen = step->observation;
    struct fault_key key =
        fault_key_at(RULE_SXID, &seen->switch_error.pci, seen->switch_error.code);

    /* The register dump after an SXid says no more than its first line did. */
    if (seen->count > 0 || !step_finds_active(step, key))
        step_record(step, key, sxid_verdict(step->policy, &seen->switch_error), seen->text);
}

void sxid_apply_settings(const struct judge_step *step, struct fault *fault)
{
    if (!sxid_find(fault->key.code) && fault->verdict.remedy == REMEDY_INSPECT)
        step_force_verdict(step, fault,
                           (struct verdict){step->policy->unclassified, REMEDY_INSPECT});
}
