/* SPDX-License-Identifier: Apache-2.0 */
/* scan: judges the nodes in a set of saved logs, as of each one's last line. */
#pragma once

#include "base/error.h"
#include "engine/ward.h"

/* Reads every file that it can, oldest first, and gives `complain` the error of each that it
 * cannot. Returns how many failed. */
size_t scan_files(struct ward *ward, char *const *paths, size_t count,
                  void (*complain)(const struct error *err));
