/* SPDX-License-Identifier: Apache-2.0 */
/* nvlinks: what a survey shows of the GPUs' NVLinks and their fabric. */
#pragma once

#include "judge/fold.h"

/* For a GPU that has answered. */
void judge_nvlinks(const struct fold *fold, const struct driver_gpu *gpu);
