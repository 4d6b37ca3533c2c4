/* SPDX-License-Identifier: Apache-2.0 */
/* The first four panels, and the names of 16 of their metrics, are AWS ParallelCluster's. */
#include "catalog/event_metrics.h"

#include <string.h>

#include "base/mem.h"

const char *const statistic_names[] = {"Sum", "Maximum", "Minimum", "Average", "SampleCount", NULL};

// clang-format off
const char *const unit_names[] = {
    "Count", "Percent", "None", "Seconds", "Milliseconds", "Microseconds", "Count/Second",
    "Bytes", "Kilobytes", "Megabytes", "Gigabytes", "Terabytes",
    "Bits", "Kilobits", "Megabits", "Gigabits", "Terabits",
    "Bytes/Second", "Kilobytes/Second", "Megabytes/Second", "Gigabytes/Second", "Terabytes/Second",
    "Bits/Second", "Kilobits/Second", "Megabits/Second", "Gigabits/Second", "Terabits/Second", NULL,
};

#define PROVISIONING "Instance Provisioning Errors"
#define UNHEALTHY "Unhealthy Instance Errors"
#define CUSTOM "Custom Action Errors"
#define FINDINGS "Node Findings"
#define ACTIONS "Scheduler Actions"
#define STALLS "Stalls"

static const struct event_panel panels[] = {
    {PROVISIONING,
     "Nodes could not be launched. The metric names the cause: the head node's IAM policy, a "
     "quota on vCPUs or volumes, or EC2's own capacity. Otherwise, detail.error-details in the "
     "events has EC2's error codes."},
    {UNHEALTHY,
     "Nodes were launched, and then failed to start, to answer or to pass a check. Many at once "
     "suggest the image, the network or the controller. Repeated failures of one node suggest its "
     "hardware. detail.nodes in the events names them."},
    {CUSTOM,
     "One of your own bootstrap scripts could not be fetched, or failed. For a download, check its "
     "URL and the node's permissions. For a run, detail.error in the event has its exit code."},
    {PANEL_IDLE,
     "The longest that a dynamic node has been idle. Above the scale-down line, a node is being "
     "paid for that Slurm should have powered down: check SuspendTime, SuspendExcNodes, and "
     "whether detail.longest-idle-node is drained."},
    {FINDINGS,
     "What the agents found. Run sickbay explain on the node for the evidence and the remedy. A "
     "rise on many nodes at once is more often a new driver or setting than bad hardware."},
    {ACTIONS,
     "What the agents did about their findings. Nodes that were removed and not returned wait for "
     "repair. A finding that is held back left its node in service, because the budget was full."},
    {STALLS,
     "Filesystems that stopped answering, and the jobs that waited. Stalls on many nodes together "
     "come from the server or the network. Run sickbay stalls to find faulty clients."},
};

#define IS(key, text) "$." key " = \"" text "\""
#define EITHER(a, b) "(" a " || " b ")"
#define FAILURE(text) IS("detail.failure-type", text)
#define TYPE(text) IS("event-type", text)

#define SLURM(tests) "{ " tests " && " IS("scheduler", "slurm") " }"
#define LAUNCH(failure) SLURM(TYPE("node-launch-failure-count") " && " FAILURE(failure))
#define BOOTSTRAP(test) SLURM(TYPE("protected-mode-error-count") " && " test)
#define HEALTH(test) SLURM(TYPE("nodes-failing-health-check-count") " && " test)
#define GPU_CHECK(type) TYPE(type) " && " IS("detail.health-check-name", "Gpu")
#define SCRIPT(action, stage) \
    SLURM(TYPE("custom-action-error") " && " IS("detail.action", action) " && " IS("detail.stage", stage))

#define OURS(tests) "{ " tests " && " IS("component", "sickbay") " && $.detail.drill NOT EXISTS }"
#define FINDING(status) TYPE("finding-active") " && " IS("detail.status", status)
#define RULE(is, family) "$.detail.rule " is " \"" family ".*\""
#define GPU_RULES(is, joint) \
    "(" RULE(is, "gpu") " " joint " " RULE(is, "driver") " " joint " " RULE(is, "nvswitch") ")"
#define DONE(test) OURS(test " && $.detail.dry_run IS FALSE")

#define EACH "1", STATISTIC_SUM, "Count"
#define COUNTED "$.detail.count", STATISTIC_SUM, "Count"

const struct event_metric event_metrics[] = {
    {"IamPolicyErrors", PROVISIONING, LAUNCH("iam-policy-errors"), COUNTED},
    {"VcpuLimitErrors", PROVISIONING, LAUNCH("vcpu-limit-failures"), COUNTED},
    {"VolumeLimitErrors", PROVISIONING, LAUNCH("volume-limit-failures"), COUNTED},
    {"InsufficientCapacityErrors", PROVISIONING, LAUNCH("ice-failures"), COUNTED},
    {"OtherInstanceLaunchFailures", PROVISIONING, LAUNCH("other-failures"), COUNTED},

    {"InstanceBootstrapTimeoutErrors", UNHEALTHY,
     BOOTSTRAP(EITHER(FAILURE("static-replacement-timeout-error"),
                      FAILURE("dynamic-resume-timeout-error"))), COUNTED},
    {"EC2HealthCheckErrors", UNHEALTHY, HEALTH(FAILURE("ec2_health_check")), COUNTED},
    /* ParallelCluster's filter uses the first spelling, but its daemon writes the second. */
    {"ScheduledEventHealthCheckErrors", UNHEALTHY,
     HEALTH(EITHER(FAILURE("scheduled_event_health_check"), FAILURE("scheduled_events_check"))),
     COUNTED},
    {"NoCorrespondingInstanceErrors", UNHEALTHY, SLURM(TYPE("invalid-backing-instance-count")), COUNTED},
    {"SlurmNodeNotRespondingErrors", UNHEALTHY, SLURM(TYPE("node-not-responding-down-count")), COUNTED},
    {"GpuHealthCheckFailures", UNHEALTHY,
     "{ " GPU_CHECK("compute-node-health-check") " && $.detail.health-check-result != 0 && "
     EITHER(IS("scheduler", "slurm"), IS("component", "sickbay")) " }", EACH,
     FEATURE_GPU_CHECKS},
    /* ParallelCluster writes these three kinds of event, but has no metric for them. */
    {"GpuHealthCheckExceptions", UNHEALTHY, SLURM(GPU_CHECK("compute-node-health-check-exception")),
     EACH, FEATURE_GPU_CHECKS},
    {"OtherBootstrapErrors", UNHEALTHY, BOOTSTRAP(FAILURE("other-bootstrap-error")), COUNTED},
    {"ChefRecipeErrors", UNHEALTHY, SLURM(TYPE("chef-recipe-exception")), EACH},

    {"OnNodeStartDownloadErrors", CUSTOM, SCRIPT("OnNodeStart", "downloading"), EACH, FEATURE_CUSTOM_ACTIONS},
    {"OnNodeStartRunErrors", CUSTOM, SCRIPT("OnNodeStart", "executing"), EACH, FEATURE_CUSTOM_ACTIONS},
    {"OnNodeConfiguredDownloadErrors", CUSTOM, SCRIPT("OnNodeConfigured", "downloading"), EACH,
     FEATURE_CUSTOM_ACTIONS},
    {"OnNodeConfiguredRunErrors", CUSTOM, SCRIPT("OnNodeConfigured", "executing"), EACH,
     FEATURE_CUSTOM_ACTIONS},
    /* ParallelCluster has no metric for this either. */
    {"OtherCustomActionErrors", CUSTOM, SLURM(TYPE("custom-action-error") " && $.detail.stage IS NULL"),
     EACH, FEATURE_CUSTOM_ACTIONS},

    {"MaxDynamicNodeIdleTime", PANEL_IDLE,
     SLURM(TYPE("compute-node-idle-time") " && " IS("detail.node-type", "dynamic")),
     "$.detail.longest-idle-time", STATISTIC_MAXIMUM, "Seconds"},

    {"GpuFaults", FINDINGS, OURS(FINDING("unhealthy") " && " GPU_RULES("=", "||")), EACH},
    {"HostFaults", FINDINGS, OURS(FINDING("unhealthy") " && " GPU_RULES("!=", "&&")), EACH},
    {"Degradations", FINDINGS, OURS(FINDING("degraded")), EACH},
    {"BlindSources", FINDINGS, OURS(TYPE("source-blind")), EACH},
    {"FindingsCleared", FINDINGS, OURS(TYPE("finding-cleared")), EACH},

    {"NodeRemovals", ACTIONS,
     DONE(EITHER(TYPE("action-taint"), TYPE("action-drain"))), EACH},
    {"NodeReturns", ACTIONS,
     DONE(EITHER(TYPE("action-untaint"), TYPE("action-undrain"))), EACH},
    {"GpuWithdrawals", ACTIONS, DONE(TYPE("action-withdraw")), EACH},
    {"GpuResets", ACTIONS, DONE(TYPE("action-reset-gpu")), EACH},
    {"NodeReboots", ACTIONS, DONE(TYPE("action-reboot")), EACH},
    {"FindingsHeldBack", ACTIONS, OURS(TYPE("budget-held-back")), EACH},

    {"FilesystemStalls", STALLS, OURS(TYPE("stall-ended")), EACH},
    {"JobsStalled", STALLS, OURS(TYPE("job-stalled")), EACH},
    {"JobsRequeued", STALLS, DONE(TYPE("action-requeue")), EACH},
};
// clang-format on

const size_t event_metric_count = ARRAY_LEN(event_metrics);

const struct event_panel *event_panel_find(const char *title)
{
    for (size_t i = 0; i < ARRAY_LEN(panels); i++)
        if (strcmp(panels[i].title, title) == 0)
            return &panels[i];
    return NULL;
}
