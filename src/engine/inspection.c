/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/inspection.h"

#include <stdlib.h>

#include "read/gpu/bus.h"
#include "read/nvidia/exporter.h"

struct measure_request inspection_request(const struct site *site)
{
    const struct policy *policy = &site->policy;
    struct measure_request request = {1, policy->profile, .whole = !policy->scrapes, .users = true};
    request.unjudged = policy->promotion_count || site_flag(site, SETTING_GPU_EXPORT);
    for (size_t i = 0; request.whole && i < policy->promotion_count; i++)
        request.performance |=
            field_by_id(policy->promotions[i].row.field).field->nvml.way == WAY_GPM;
    return request;
}

struct inspection *inspection_take(const struct site *site, const char *lock_path,
                                   struct probe_wait wait, unsigned what)
{
    struct inspection *inspection = xcalloc(1, sizeof *inspection);
    struct inspector inspector;
    inspector_start(&inspector, site, what);
    inspection->missed_start =
        probe_once(&site->settings, lock_path, wait, inspection_request(site), &inspection->survey,
                   &inspection->measured);
    bus_survey(site_text(site, SETTING_ROOT), &inspection->survey);
    if (site->policy.scrapes)
        inspection->scraped = exporter_scrape(site_text(site, SETTING_GPU_EXPORTER_URL), NULL);
    inspector_finish(&inspector, &inspection->host);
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
