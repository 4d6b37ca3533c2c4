/* SPDX-License-Identifier: Apache-2.0 */
/* scan: reads a set of saved logs, for a judge of their nodes. */
#pragma once

#include "base/error.h"
#include "config/policy.h"
#include "model/observation.h"

/* Reads every file that it can, oldest first, and gives `complain` the error of each that it
 * cannot. Returns how many failed. */
size_t scan_files(const struct policy *policy, struct observer observer, char *const *paths,
                  size_t count, void (*on_error)(const struct error *err));
