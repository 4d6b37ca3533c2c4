/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/probe_shm.h"

#include "base/clock.h"
#include "base/text.h"

void probe_series_begin_call(struct probe_series *series, const char *name)
{
    struct probe_progress *progress = &series->progress;
    progress->now.result = (struct probe_result){PROBE_IN_CALL, .is_starting = !series->started};
    text_copy(progress->now.result.call, sizeof progress->now.result.call, span_of(name));
    progress->call_began_ms = clock_uptime_ms();
    probe_shm_post(series->slot, progress);
}

void probe_series_finish(struct probe_series *series)
{
    struct probe_progress *progress = &series->progress;
    progress->now.result =
        series->failure.code ? series->failure : (struct probe_result){PROBE_DONE};
    progress->last = progress->now;
    progress->call_began_ms = 0;
    series->failure = (struct probe_result){0};
    probe_shm_post(series->slot, progress);
}
