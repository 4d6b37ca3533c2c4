/* SPDX-License-Identifier: Apache-2.0 */
#include "model/repair.h"

#include <stddef.h>

const char *const repair_phase_names[] = {"none",      "waiting",   "claiming", "evicting",
                                          "resetting", "rebooting", "proving",  NULL};
const char *const repair_result_names[] = {"none", "done", "failed", "not-taken", NULL};
const char *const proof_names[] = {"none", "owed", "failed", "passed", NULL};
