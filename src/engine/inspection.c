/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/inspection.h"

#include <stdlib.h>

#include "read/gpu/bus.h"
#include "read/gpu/exporter.h"

struct measure_request inspection_request(const struct run_config *config)
{
    const struct policy *policy = &config->policy;
    struct measure_request request = {1, policy->profile, .whole = !policy->scrapes, .users = true};
    request.unjudged = policy->metric_rule_count || run_config_flag(config, SETTING_GPU_EXPORT);
    for (size_t i = 0; request.whole && i < policy->metric_rule_count; i++)
        request.performance |=
            field_by_id(policy->metric_rules[i].row.field).field->driver.way == WAY_PROFILING;
    return request;
}

struct inspection *inspection_take(const struct run_config *config, const char *lock_path,
                                   struct probe_wait wait, unsigned what)
{
    struct inspection *inspection = xcalloc(1, sizeof *inspection);
    struct host_reader host_reader;
    host_reader_start(&host_reader, config, what);
    inspection->missed_start =
        probe_once(&config->settings, lock_path, wait, inspection_request(config),
                   &inspection->snapshot, &inspection->measured);
    bus_snapshot(run_config_text(config, SETTING_ROOT), &inspection->snapshot);
    if (config->policy.scrapes)
        inspection->scraped =
            exporter_scrape(run_config_text(config, SETTING_GPU_EXPORTER_URL), NULL);
    host_reader_finish(&host_reader, &inspection->host);
    return inspection;
}

void inspection_free(struct inspection **inspection)
{
    if (!*inspection)
        return;
    telemetry_clear(&(*inspection)->measured.telemetry);
    telemetry_clear(&(*inspection)->scraped);
    host_reading_clear(&(*inspection)->host);
    free(STEAL(*inspection));
}

const struct telemetry *inspection_telemetry(const struct inspection *inspection)
{
    return inspection->scraped.origin == FROM_EXPORTER ? &inspection->scraped
                                                       : &inspection->measured.telemetry;
}
