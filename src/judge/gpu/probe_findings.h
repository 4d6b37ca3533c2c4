/* SPDX-License-Identifier: Apache-2.0 */
/* probe_findings: raises and ends the probe's findings. A finding lasts until a snapshot reads the
 * same GPU or driver and does not raise it again. */
#pragma once

#include "judge/step.h"

/* These use the rule's own verdict, or the one given. `pci` may be NULL. If a driver that is
 * starting or being changed explains the fault, they only mark the driver's source as blind. */
void probe_findings_raise(const struct judge_step *step, enum rule_id rule,
                          const struct pci_address *pci, struct evidence evidence);
void probe_findings_raise_as(const struct judge_step *step, enum rule_id rule,
                             const struct pci_address *pci, struct verdict verdict,
                             struct evidence evidence);

/* Call it after a snapshot has raised all its findings. `listed` says that the driver gave its list
 * of GPUs. Findings from the log end too, if their rule lets a probe disprove them. */
void probe_findings_end_disproved(const struct judge_step *step, bool listed);

/* Whether the last probe could read the GPU or driver that a key is about. */
bool probe_disproves(const struct node_state *state, const struct fault_key *key);
