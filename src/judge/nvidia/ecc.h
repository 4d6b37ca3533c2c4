/* SPDX-License-Identifier: Apache-2.0 */
/* ecc: what a GPU's error counts and flags say: ECC, memory repairs and recovery actions. */
#pragma once

#include "judge/step.h"

/* For one GPU of a snapshot. */
void judge_ecc(const struct judge_step *step, const struct driver_gpu *gpu);

/* Counters and flags do not say whether an error was contained, but the log does. This adjusts the
 * verdict by the log. Returns false if the finding is gpu.contained instead. */
bool ecc_classify_memory_error(const struct judge_step *step, const struct pci_address *pci,
                               bool can_contain, struct verdict *verdict,
                               struct evidence *evidence);
