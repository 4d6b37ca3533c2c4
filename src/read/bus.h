/* SPDX-License-Identifier: Apache-2.0 */
/* bus: the NVIDIA GPUs that sysfs shows, and what else a survey needs from the filesystem. None
 * of these reads touches a device, so none can hang on one. */
#pragma once

#include "model/survey.h"

/* Fills in the survey's bus, device files and modules from the directory that holds sys/. */
void bus_survey(const char *root, struct gpu_survey *survey);
