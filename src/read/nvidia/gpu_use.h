/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_use: in a child, asks NVML which processes hold GPU memory, whether they are still there, and
 * whether their GPUs are busy. */
#pragma once

#include "model/sample.h"
#include "read/nvidia/nvml_session.h"

/* Whatever fails is in use->error. */
void gpu_use_read(const struct library_search *library, struct gpu_use *use);
