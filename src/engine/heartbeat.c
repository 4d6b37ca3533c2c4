/* SPDX-License-Identifier: Apache-2.0 */
/* heartbeat: a node's report as an event, which shows the fleet server that the node is up. */
#include "engine/monitor.h"
#include "show/json.h"

enum {
    FINDINGS_SENT = 32
};

json_t *monitor_heartbeat(const struct monitor *monitor, int64_t interval_ms)
{
    AUTO(node_report_clear) struct node_report report = {0};
    monitor_node_report(monitor, &report);

    json_t *findings = json_array();
    for (size_t i = 0; i < report.finding_count; i++) {
        if (report.findings[i].state == FINDING_HISTORY)
            continue;
        if (json_array_size(findings) < FINDINGS_SENT)
            json_array_append_new(findings, finding_json(&report.findings[i]));
        else
            report.left_out++;
    }
    json_t *node = node_outline_json(&report);
    json_object_set_new(node, "findings", findings);
    return monitor_make_event(
        monitor, "heartbeat", STATUS_HEALTHY, status_names[report.status],
        json_pack("{sI ss so}", "interval_ms", (json_int_t)interval_ms, "repair",
                  repair_phase_names[monitor_state(monitor)->repair.phase], "node", node));
}
