/* SPDX-License-Identifier: Apache-2.0 */
/* journal: one line of journalctl -o json. The journal records how each entry reached it, which
 * no user can forge. */
#pragma once

#include <jansson.h>

#include "read/kernel/log_prefix.h"

/* Returns NULL if `text` is not an entry that says where it came from. Otherwise *out borrows
 * from the result, which the caller owns. */
json_t *journal_parse(struct span text, struct log_line *out);

/* The time that the kernel's own log gave the entry, if it says. */
bool journal_kernel_time(json_t *entry, uint64_t *out_us);
