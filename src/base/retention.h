/* SPDX-License-Identifier: Apache-2.0 */
/* retention: decides which records are old enough to drop. Records are dated by the wall clock,
 * which can jump ahead at any moment. Such a jump does not count towards their age. */
#pragma once

#include <stdint.h>

/* Zeroed at first. Save it with the records. */
struct retention {
    int64_t wall_ms, boot_ms; /* the two clocks at the last call */
    int64_t skipped_ms;       /* how far the wall clock has run ahead of the boot clock */
    int64_t hold_ms;          /* time until all records from before the jump have expired */
};

/* Returns the wall time before which records are dropped, to keep them for `keep_ms`. */
int64_t retention_cutoff_ms(struct retention *retention, int64_t keep_ms, int64_t wall_ms,
                            int64_t boot_ms);

struct codec;
void retention_code(const struct codec *codec, struct retention *retention);
