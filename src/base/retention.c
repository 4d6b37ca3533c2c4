/* SPDX-License-Identifier: Apache-2.0 */
#include "base/retention.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/codec.h"

/* A smaller change is a normal correction of the clock. */
#define JUMP_MIN_MS MINUTE_MS

/* Time while the machine was switched off is the same to us as a jump, and counts as one. */
int64_t retention_cutoff_ms(struct retention *retention, int64_t keep_ms, int64_t wall_ms,
                            int64_t boot_ms)
{
    int64_t passed_ms = MAX(boot_ms - retention->boot_ms, 0);
    int64_t jump_ms = retention->wall_ms ? wall_ms - retention->wall_ms - passed_ms : 0;
    retention->wall_ms = wall_ms;
    retention->boot_ms = boot_ms;

    retention->hold_ms = MAX(retention->hold_ms - passed_ms, 0);
    if (!retention->hold_ms)
        retention->skipped_ms = 0;
    if (llabs(jump_ms) >= JUMP_MIN_MS) {
        /* Small jumps do not extend the hold; otherwise a node that is off every night would never
         * drop a record. */
        if (jump_ms > retention->skipped_ms || jump_ms > keep_ms / 10)
            retention->hold_ms = keep_ms;
        retention->skipped_ms = MAX(retention->skipped_ms + jump_ms, 0);
    }
    return wall_ms - retention->skipped_ms - keep_ms;
}

void retention_code(const struct codec *codec, struct retention *retention)
{
    static const int64_t most = INT64_MAX / 4; /* so that no sum of them overflows */
    CODE_NUMBER("wall_ms", retention->wall_ms, most);
    CODE_NUMBER("boot_ms", retention->boot_ms, most);
    CODE_NUMBER("skipped_ms", retention->skipped_ms, most);
    CODE_NUMBER("hold_ms", retention->hold_ms, most);
}
