/* SPDX-License-Identifier: Apache-2.0 */
/* scan: reads saved logs and passes their observations to an observer. */
#pragma once

#include "base/error.h"
#include "config/policy.h"
#include "model/observation.h"

/* Reads the files, oldest first. Calls `on_error` for each that cannot be read, and returns the
 * number of those. */
size_t scan_files(const struct policy *policy, struct observer observer, char *const *paths,
                  size_t count, void (*on_error)(const struct error *err));
