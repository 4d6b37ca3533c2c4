/* SPDX-License-Identifier: Apache-2.0 */
/* owner: decides who has taken a Slurm node out. The reason alone does not say: Slurm writes its
 * own reasons over sickbay's, and from 23.11 a resume can leave sickbay's behind. So the node keeps
 * a record of what it saw last. Nothing here does I/O. */
#pragma once

#include "slurm/drain.h"

enum owner {
    OWNER_NOBODY, /* the node is in service */
    OWNER_SICKBAY,
    OWNER_SICKBAY_REPLACED, /* the drain is sickbay's, and the reason is Slurm's */
    OWNER_NHC,              /* and slurm.take_over_nhc is on */
    OWNER_SLURM_FOR_GPUS,   /* slurmd registered with too few GPUs while the node was in service */
    OWNER_OTHER,
};

/* Returns the owner, and updates `record`: an object that starts empty, and is saved with the
 * history. Call it for each view of the node, also for the one after a write. */
enum owner owner_update(json_t *record, const struct drain_view *view, const char *boot_id,
                        int64_t wall_ms);

/* Returns the last reason with marks of sickbay's present drain, or "". It is borrowed. */
const char *owner_recorded_reason(const json_t *record);
