/* SPDX-License-Identifier: Apache-2.0 */
/* journal: parses one line of journalctl -o json. The journal records each entry's transport, which
 * shows whether the kernel wrote it and which no user can forge. */
#pragma once

#include <jansson.h>

#include "read/kernel/log_prefix.h"

/* Returns NULL if `text` is not an entry with a transport. Otherwise the caller owns the result,
 * and *out points into it. */
json_t *journal_parse(struct span text, struct log_line *out);

/* Gets the entry's time on the kernel log's clock. Returns false if the entry has none. */
bool journal_kernel_time(json_t *entry, uint64_t *out_us);
