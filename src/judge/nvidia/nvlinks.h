/* SPDX-License-Identifier: Apache-2.0 */
/* nvlinks: judges which of a GPU's NVLinks are up. */
#pragma once

#include "judge/step.h"

/* For a GPU that answered the probe. Returns false if it should have links, and they could not be
 * read. */
bool judge_nvlinks(const struct judge_step *step, const struct driver_gpu *gpu);
