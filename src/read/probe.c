/* SPDX-License-Identifier: Apache-2.0 */
#include "read/probe.h"

#include <errno.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/text.h"
#include "read/nvml.h"

static bool has_ended(const struct probe_result *result)
{
    return result->end == PROBE_DONE || result->end == PROBE_FAILED;
}

static bool is_complete(const struct gpu_survey *survey)
{
    for (size_t i = 0; i < survey->driver.gpu_count; i++)
        if (!has_ended(&survey->listed[i].result))
            return false;
    return has_ended(&survey->driver.result);
}

void probe_survey(const char *library, int64_t timeout_ms, struct gpu_survey *survey)
{
    int64_t deadline_ms = clock_uptime_ms() + timeout_ms;
    char *const argv[] = {"sickbay", PROBE_COMMAND, (char *)library, NULL};
    AUTO(child_stop) struct child child = {0};
    struct error err;

    survey->timeout_ms = timeout_ms;
    if (child_start(argv, &child, &err) < 0) {
        text_copy(survey->driver.load_error, sizeof survey->driver.load_error, span_of(err.text));
        return;
    }

    while (!is_complete(survey)) {
        struct probe_record record;
        int rc = child_receive(&child, &record, sizeof record, deadline_ms);
        if (rc < 0) {
            survey->probe_died = rc != -ETIMEDOUT;
            return;
        }
        if (record.index == RECORD_OF_DRIVER && record.driver.gpu_count <= GPUS_MAX)
            survey->driver = record.driver;
        else if (record.index >= 0 && record.index < GPUS_MAX)
            survey->listed[record.index] = record.gpu;
    }
}
