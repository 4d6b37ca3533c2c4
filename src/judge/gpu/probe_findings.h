/* SPDX-License-Identifier: Apache-2.0 */
/* probe_findings: findings that the probe holds. One lasts until a snapshot looks where it was, and
 * does not raise it again. */
#pragma once

#include "judge/step.h"

/* With the rule's own verdict, or another. `pci` may be NULL. What a driver that is starting or
 * being changed would explain only makes the driver's source blind. */
void probe_findings_raise(const struct judge_step *step, enum rule_id rule,
                          const struct pci_address *pci, struct evidence evidence);
void probe_findings_raise_as(const struct judge_step *step, enum rule_id rule,
                             const struct pci_address *pci, struct verdict verdict,
                             struct evidence evidence);

/* Call it once a snapshot has raised all that it will. `listed` says that the driver gave its list
 * of GPUs. Findings from the log end too, if their rule lets a probe disprove them. */
void probe_findings_end_disproved(const struct judge_step *step, bool listed);

/* Whether the last probe got through to what a key is about. */
bool probe_vouches_for(const struct node_state *state, const struct fault_key *key);
