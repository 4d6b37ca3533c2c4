/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/check.h"

#include "base/clock.h"
#include "judge/gpu/telemetry.h"
#include "read/host/machine.h"
#include "read/kernel/log.h"

/* Passes observations on, and notes the boot that the log ends in. */
struct relay {
    struct observer next;
    uint32_t boot;
};

static void relay_observe(void *context, const struct observation *observation)
{
    struct relay *relay = context;
    if (observation->boot > relay->boot)
        relay->boot = observation->boot;
    relay->next.observe(relay->next.context, observation);
}

struct inspection *check_node(struct node_set *node_set, const struct run_config *config,
                              unsigned what)
{
    const struct settings *settings = &config->settings;
    const char *node = config->node;

    /* The probe goes first, so that the log has whatever it provokes from the driver. */
    struct probe_wait wait = {settings_duration_ms(settings, SETTING_GPU_TIMEOUT)};
    struct inspection *inspection = inspection_take(config, NULL, wait, what);

    int64_t now_ms = clock_wall_ms();
    struct relay relay = {node_set_observer(node_set), BOOT_FIRST};
    struct log_reader *reader =
        log_reader_new(node_set->policy, (struct observer){relay_observe, &relay}, now_ms);
    struct error in_coverage;
    log_read_own(reader, settings_text(settings, SETTING_KERNEL_LOG),
                 run_config_text(config, SETTING_ROOT), node, &in_coverage);
    log_reader_finish(reader);

    struct observation now = {OBSERVED_TICK,     node,   relay.boot,
                              SOURCE_GPU_DRIVER, now_ms, .count = 1};
    now.watch.since_boot_ms = machine_read(run_config_text(config, SETTING_ROOT)).since_boot_ms;
    relay_observe(&relay, &now);
    now.kind = OBSERVED_GPU_SNAPSHOT;
    now.snapshot = &inspection->snapshot;
    relay_observe(&relay, &now);
    now.kind = OBSERVED_TELEMETRY;
    now.source = SOURCE_GPU_METRICS;
    AUTO(telemetry_clear)
    struct telemetry digest = telemetry_digest(node_set->policy, inspection_telemetry(inspection),
                                               &inspection->measured.telemetry);
    now.telemetry = &digest;
    relay_observe(&relay, &now);
    now.kind = OBSERVED_HOST_ITEMS;
    for (now.source = 0; now.source < SOURCE_COUNT; now.source++) {
        now.items = &inspection->host.items[now.source];
        if (inspection->host.has[now.source])
            relay_observe(&relay, &now);
    }
    return inspection;
}
