/* SPDX-License-Identifier: Apache-2.0 */
/* machine: the ids of this boot and this hardware. What cannot be read is left empty. */
#pragma once

#include "model/gpu_snapshot.h"

struct machine {
    char boot_id[48];
    char hardware_id[80]; /* from the firmware, so it is not copied with a disk image */
    struct reading since_boot_ms;
};

struct machine machine_read(const char *root);
