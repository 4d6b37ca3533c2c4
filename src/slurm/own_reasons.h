/* SPDX-License-Identifier: Apache-2.0 */
/* own_reasons: recognises the reasons that Slurm itself writes. The texts are those of Slurm 22.05
 * to 26.05. Any other text, even one that begins like Slurm's, may be an administrator's. */
#pragma once

#include "base/span.h"

enum own_reason {
    OWN_REASON_NONE,
    OWN_REASON_GPU_COUNT, /* slurmd registered with too few GPUs, and nothing else is wrong */
    OWN_REASON_OTHER,
};

/* Whether `reason` is one that Slurm writes over the reason of a node that is drained already. */
enum own_reason own_reason_find(const char *reason);

/* Returns the end of `reason` that Slurm has appended, such as " : Not responding"; or "". */
const char *own_reason_appended(const char *reason);
