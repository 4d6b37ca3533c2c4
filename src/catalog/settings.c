/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/settings.h"

#include "base/clock.h"
#include "catalog/event_metrics.h"
#include "catalog/nvidia/xid.h"
#include "model/observation.h"

static const char *const verdicts[] = {"healthy", "degraded", "unhealthy", NULL};
static const char *const scopes[] = {"node", "gpu", NULL};
static const char *const modes[] = {"rw", "ro", "any", NULL};
static const char *const port_states[] = {"up", "any", NULL};
static const char *const exit_codes[] = {"nagios", "npd", "exact", "any", NULL};
const char *const rule_mode_names[] = {"on", "report", "off", NULL};
const char *const file_trait_names[] = {
    "regular",  "directory",  "character", "block",  "fifo",   "socket", "symlink", "readable",
    "writable", "executable", "nonempty",  "sticky", "setuid", "setgid", NULL};

// clang-format off
static const struct setting pattern_fields[] = {
    {"name", TYPE_NAME, NULL, "Names the rule, which is reported as `site.NAME`.", .max = 32},
    {"match", TYPE_REGEX, NULL,
     "A PCRE2 expression, anchored at the start of the kernel's message. A group named "
     "`subject` gives each of its values a finding. A process chooses the first 15 bytes of some "
     "messages, so it should need more than that to match."},
    {"status", TYPE_CHOICE, "degraded", "An unhealthy finding is inferred.", .choices = verdicts},
    {"remedy", TYPE_CHOICE, "inspect", "What the finding asks for.", .choices = remedy_names},
    {"summary", TYPE_TEXT, "a site pattern matched", "What the report says.", .max = 200},
    {NULL},
};

static const struct setting metric_rule_fields[] = {
    {"name", TYPE_NAME, NULL, "Names the rule, which is reported as `site.NAME`.", .max = 32},
    {"field", TYPE_TEXT, NULL,
     "A [field](metrics.md) of the profile. With `*` for its number, each link is tested."},
    {"above", TYPE_REAL, NULL, "The value must not stay above this.", .optional = true},
    {"below", TYPE_REAL, NULL, "Or below this.", .optional = true},
    {"rate", TYPE_RATE, NULL,
     "Or, for a counter, grow faster than this. A counter of time may have a percentage.",
     .optional = true},
    {"window", TYPE_DURATION, NULL, "For how long; or over how long the rate is taken.",
     .max = 7 * DAY_MS},
    {"models", TYPE_GLOB_LIST, NULL,
     "Which GPUs: models (`h100`), generations (`hopper`), patterns for their names, or `all`."},
    {"status", TYPE_CHOICE, "degraded", "An unhealthy finding is inferred.", .choices = verdicts},
    {"remedy", TYPE_CHOICE, "inspect", "What the finding asks for.", .choices = remedy_names},
    {"summary", TYPE_TEXT, "a GPU metric passed the site's limit", "What the report says.",
     .max = 200},
    {NULL},
};

/* A group's entry adds to one of the same name, so what is left out must stay out. */
#define OPTIONAL(key, type, ...) {key, type, NULL, __VA_ARGS__, .optional = true}
#define VERDICT                                                                                   \
    OPTIONAL("status", TYPE_CHOICE, "In place of the rule's own.", .choices = verdicts),          \
    OPTIONAL("remedy", TYPE_CHOICE, "Likewise.", .choices = remedy_names)
#define WINDOW                                                                                    \
    OPTIONAL("window", TYPE_DURATION, "How long it may be away, in place of the rule's window.",  \
             .max = 7 * DAY_MS)

static const struct setting rule_fields[] = {
    {"name", TYPE_TEXT, NULL, "The [rule](rules.md).", .max = RULE_NAME_SIZE - 1},
    OPTIONAL("mode", TYPE_CHOICE, "With `report`, a finding is `degraded` at most.",
             .choices = rule_mode_names),
    OPTIONAL("status", TYPE_CHOICE, "Of a finding that is degraded or unhealthy. One that this makes "
             "unhealthy is inferred.", .choices = verdicts),
    OPTIONAL("limit", TYPE_REAL, "For a rule that has one."),
    OPTIONAL("window", TYPE_DURATION, "Likewise.", .max = 7 * DAY_MS),
    {NULL},
};

static const struct setting device_fields[] = {
    {"pci", TYPE_PCI, NULL, "A GPU, NVSwitch, NIC or NVMe drive, or a bridge above one."},
    OPTIONAL("lanes", TYPE_NUMBER, "Its link's least width.", .min = 1, .max = 32),
    VERDICT,
    {NULL},
};

static const struct setting port_fields[] = {
    {"name", TYPE_MATCH, NULL, "An interface, or an RDMA port such as `mlx5_0:1`. `*:*` is any of those."},
    OPTIONAL("state", TYPE_CHOICE, "With `any` it need only exist, unless it has been up. Unset: `up`.",
             .choices = port_states),
    OPTIONAL("count", TYPE_NUMBER, "How many of that name must be in that state. Unset: one.", .min = 1, .max = 1024),
    OPTIONAL("gbps", TYPE_REAL, "Their least rate, in Gb/s."),
    WINDOW,
    VERDICT,
    {NULL},
};

static const struct setting mount_fields[] = {
    {"path", TYPE_PATH, NULL, "Where it is mounted, with no symbolic link in it."},
    OPTIONAL("mode", TYPE_CHOICE, "Unset: it must not turn read-only.", .choices = modes),
    OPTIONAL("type", TYPE_MATCH, "Its type."),
    OPTIONAL("source", TYPE_MATCH, "Its device or server."),
    OPTIONAL("options", TYPE_MATCH_LIST, "Each is tried on all its options, joined by commas."),
    OPTIONAL("size", TYPE_RANGE, "In bytes."),
    OPTIONAL("free", TYPE_RANGE, "In bytes, or as a percentage."),
    OPTIONAL("used", TYPE_RANGE, "Likewise, as in `..95%`."),
    OPTIONAL("inodes", TYPE_RANGE, "How many it has."),
    OPTIONAL("free_inodes", TYPE_RANGE, "A number or a percentage."),
    OPTIONAL("used_inodes", TYPE_RANGE, "Likewise."),
    OPTIONAL("status", TYPE_CHOICE, "Of any of its findings but a stall.", .choices = verdicts),
    OPTIONAL("optional", TYPE_BOOLEAN, "If nothing is mounted there, that is `degraded` at most."),
    {NULL},
};

static const struct setting file_fields[] = {
    {"path", TYPE_PATH, NULL, "It must exist."},
    OPTIONAL("is", TYPE_CHOICE_LIST, "All that it must be.", .choices = file_trait_names),
    OPTIONAL("contains", TYPE_MATCH_LIST, "Each must match a line of its first 2 MiB."),
    VERDICT,
    OPTIONAL("optional", TYPE_BOOLEAN, "If it does not exist, that is `degraded` at most."),
    {NULL},
};

static const struct setting process_fields[] = {
    {"name", TYPE_TEXT, NULL, "The program's name, of which the kernel keeps 15 bytes.", .max = 64},
    OPTIONAL("match", TYPE_MATCH, "Go by the command line instead."),
    OPTIONAL("user", TYPE_TEXT, "A name or a uid. Without it, anyone's process will do.", .max = 64),
    WINDOW,
    VERDICT,
    {NULL},
};

static const struct setting command_fields[] = {
    {"name", TYPE_NAME, NULL, "Its findings' subject is `command/NAME`.", .max = 64},
    {"run", TYPE_TEXT, NULL, "A line for `/bin/sh`."},
    OPTIONAL("timeout", TYPE_DURATION, "Unset: 5s.", .min = 100, .max = 10 * MINUTE_MS),
    OPTIONAL("codes", TYPE_CHOICE, "What its exit code means. Unset: `nagios`.", .choices = exit_codes),
    OPTIONAL("exit", TYPE_NUMBER, "With `exact`, the one code that passes. Unset: 0.", .max = 125),
    OPTIONAL("output", TYPE_MATCH_LIST, "Each must match a line of the first MiB that it prints."),
    VERDICT,
    {NULL},
};



static const struct setting metric_fields[] = {
    {"name", TYPE_TEXT, NULL, "The metric's name.", .max = 128},
    {"panel", TYPE_TEXT, "Site", "The panel that shows it: a built-in one, or a new one.", .max = 128},
    {"pattern", TYPE_TEXT, NULL, "A CloudWatch JSON filter pattern.", .max = 1024},
    {"value", TYPE_TEXT, "1", "What an event counts for: a number, or a selector.", .max = 256},
    {"statistic", TYPE_CHOICE, "Sum", "How values are put together.", .choices = statistic_names},
    {"unit", TYPE_TEXT, "Count", "One of CloudWatch's units.", .max = 32},
    {NULL},
};

const struct setting settings_table[] = {
    [SETTING_NODE] = {"node", TYPE_TEXT, NULL,
        "This node's name. Unset: `NODE_NAME`, `SLURMD_NODENAME`, then the host name.",
        .max = NODE_NAME_SIZE - 1},
    [SETTING_ROOT] = {"root", TYPE_TEXT, "/",
        "The directory that holds `proc/` and `sys/`; `/host` in a container."},
    [SETTING_KERNEL_LOG] = {"kernel_log", TYPE_TEXT, "/dev/kmsg",
        "The node's kernel log: the device, or a file in a form that `scan` takes. Only a check "
        "can read gzip, and it does not use the history then."},
    [SETTING_GPU_NVML_LIBRARY] = {"gpu.nvml_library", TYPE_TEXT, "libnvidia-ml.so.1",
        "NVIDIA's management library, by name or path. A name is looked for in `gpu.driver_root`, "
        "then in the library folders under `root`, and then by the dynamic loader."},
    [SETTING_GPU_DRIVER_ROOT] = {"gpu.driver_root", TYPE_TEXT, "/run/nvidia/driver",
        "Where, under `root`, a driver in a container is mounted, as the GPU Operator's is."},
    [SETTING_GPU_EXPECT] = {"gpu.expect", TYPE_NUMBER, NULL,
        "How many GPUs this node has. Unset: as many as it has been seen to have. With 0, AMD's "
        "GPUs do not make it `unknown`.",
        .max = GPUS_MAX},
    [SETTING_GPU_TIMEOUT] = {"gpu.timeout", TYPE_DURATION, "8s",
        "How long `check` waits for the driver before it reports `unknown`. Unless this is set, "
        "a driver that is starting gets 5 s more for each GPU.",
        .min = 100, .max = 10 * MINUTE_MS},
    [SETTING_GPU_PROFILE] = {"gpu.profile", TYPE_CHOICE, NULL,
        "Which [GPU metrics](gpus.md) to collect. Unset: `extended-health`, or `baseline` with an "
        "exporter.", .choices = profile_names},
    [SETTING_GPU_EXPORTER_URL] = {"gpu.exporter_url", TYPE_URL, NULL,
        "This node's dcgm-exporter, to read them from. Unset: they come from NVML."},
    [SETTING_GPU_INTERVAL] = {"gpu.interval", TYPE_DURATION, "10s",
        "How often the agent reads them.", .min = SECOND_MS, .max = HOUR_MS},
    [SETTING_GPU_WAIVE] = {"gpu.waive", TYPE_GLOB_LIST, "",
        "Fields whose absence is no coverage gap."},
    [SETTING_GPU_PROMOTE] = {"gpu.promote", TYPE_RECORDS, "",
        "Your own rules on GPU metrics; up to 32.", .fields = metric_rule_fields},
    [SETTING_GPU_EXPORT] = {"gpu.export", TYPE_BOOLEAN, "false",
        "Serve the profile on `/metrics`, under the exporter's names. Beside an exporter that "
        "Prometheus also scrapes, this doubles every sum."},
    [SETTING_GPU_MAX_SERIES] = {"gpu.max_series", TYPE_NUMBER, "10000",
        "The most series of the profile that are served.", .min = 1, .max = 200000},
    [SETTING_XID_IGNORE] = {"xid.ignore", TYPE_CODE_LIST, "",
        "Xids that leave a GPU in service. `DP_DISABLE_HEALTHCHECKS` adds to it."},
    [SETTING_XID_ENFORCE] = {"xid.enforce", TYPE_CODE_LIST, "",
        "Xids that take a GPU out, even if also ignored. `DP_ENABLE_HEALTHCHECKS` adds to it."},
    [SETTING_XID_RECLASSIFY] = {"xid.reclassify", TYPE_CODE_ACTIONS, "",
        "Actions that replace the catalog's, such as `{63: RESET_GPU}`.",
        .actions = xid_action_tokens},
    [SETTING_XID_UNCLASSIFIED] = {"xid.unclassified", TYPE_CHOICE, "unhealthy",
        "The status of an Xid for which the catalog has no action.", .choices = verdicts},
    [SETTING_PATTERNS] = {"patterns", TYPE_RECORDS, "",
        "Your own kernel messages, tried on all but Xids.", .fields = pattern_fields},
    [SETTING_RULES] = {"rules", TYPE_RECORDS, "", "Changes to rules.", .fields = rule_fields},
    [SETTING_GROUPS] = {"groups", TYPE_GROUPS, "", "Settings for [some of the nodes](node.md#groups)."},
    [SETTING_HOST_INTERVAL] = {"host.interval", TYPE_DURATION, "30s",
        "How often the agent reads [the rest of the node](node.md).", .min = SECOND_MS, .max = DAY_MS},
    [SETTING_HOST_COMMAND_INTERVAL] = {"host.command_interval", TYPE_DURATION, "1m",
        "How often it runs `commands`.", .min = SECOND_MS, .max = DAY_MS},
    [SETTING_HOST_TIMEOUT] = {"host.timeout", TYPE_DURATION, "5s",
        "How long a mount or a device has to answer.", .min = 100, .max = 10 * MINUTE_MS},
    [SETTING_EXPECT_SOCKETS] = {"expect.sockets", TYPE_RANGE, NULL, "CPU packages."},
    [SETTING_EXPECT_CORES] = {"expect.cores", TYPE_RANGE, NULL, "Cores, in all."},
    [SETTING_EXPECT_THREADS] = {"expect.threads", TYPE_RANGE, NULL,
        "CPUs online. Unset: as many as it has had."},
    [SETTING_EXPECT_MEMORY] = {"expect.memory", TYPE_RANGE, NULL,
        "The kernel's `MemTotal`. Unset: what it has had."},
    [SETTING_EXPECT_SWAP] = {"expect.swap", TYPE_RANGE, NULL, "Swap."},
    [SETTING_EXPECT_FREE_MEMORY] = {"expect.free_memory", TYPE_RANGE, NULL,
        "The kernel's `MemAvailable`."},
    [SETTING_EXPECT_FREE_SWAP] = {"expect.free_swap", TYPE_RANGE, NULL, "Free swap."},
    [SETTING_EXPECT_FREE_TOTAL] = {"expect.free_total", TYPE_RANGE, NULL, "Those two together."},
    [SETTING_EXPECT_LOAD1] = {"expect.load1", TYPE_RANGE, NULL,
        "The load over a minute, as in `..500`. A percentage is of the CPUs."},
    [SETTING_EXPECT_LOAD5] = {"expect.load5", TYPE_RANGE, NULL, "Over 5 minutes."},
    [SETTING_EXPECT_LOAD15] = {"expect.load15", TYPE_RANGE, NULL, "Over 15 minutes."},
    [SETTING_EXPECT_NICS] = {"expect.nics", TYPE_RANGE, NULL,
        "PCI functions that are NICs, but for virtual ones and those that a cloud attaches. Unset: as many as it has had."},
    [SETTING_EXPECT_NVMES] = {"expect.nvmes", TYPE_RANGE, NULL, "NVMe controllers. Likewise."},
    [SETTING_EXPECT_NVSWITCHES] = {"expect.nvswitches", TYPE_RANGE, NULL,
        "NVSwitches on the PCI bus. Likewise."},
    [SETTING_EXPECT_NVLINKS] = {"expect.nvlinks", TYPE_RANGE, NULL,
        "Each GPU's NVLinks that are up. Unset: those that it has had."},
    [SETTING_DEVICES] = {"devices", TYPE_RECORDS, "", "PCI devices that must be there.",
        .fields = device_fields},
    [SETTING_PORTS] = {"ports", TYPE_RECORDS, "", "Ports that must be up.", .fields = port_fields},
    [SETTING_MOUNTS] = {"mounts", TYPE_RECORDS, "", "Filesystems that must be mounted and answering.",
        .fields = mount_fields},
    [SETTING_FILES] = {"files", TYPE_RECORDS, "", "Files that must be there.", .fields = file_fields},
    [SETTING_PROCESSES] = {"processes", TYPE_RECORDS, "", "Processes that must be running.",
        .fields = process_fields},
    [SETTING_COMMANDS] = {"commands", TYPE_RECORDS, "", "Your own checks.", .fields = command_fields},
    [SETTING_CLUSTER] = {"cluster", TYPE_TEXT, "default", "The `cluster-name` of events.",
        .max = NODE_NAME_SIZE - 1},
    [SETTING_STATE_DIR] = {"state_dir", TYPE_TEXT, "/var/lib/sickbay",
        "Where the node's history is kept. It should be on a local disk."},
    [SETTING_SOCKET] = {"socket", TYPE_TEXT, "/run/sickbay/agent.sock",
        "The agent's control socket."},
    [SETTING_LISTEN] = {"listen", TYPE_ADDRESS, "127.0.0.1:9742",
        "The agent's read-only HTTP address."},
    [SETTING_RECOVERY_PROBATION] = {"recovery.probation", TYPE_DURATION, "5m",
        "How long a finding must stay away before it clears. Each relapse doubles it.",
        .max = 365 * DAY_MS},
    [SETTING_RECOVERY_GRACE] = {"recovery.grace", TYPE_DURATION, "5m",
        "How long after a boot or driver load a driver that is not up is `unknown`, not a fault.",
        .max = DAY_MS},
    [SETTING_HISTORY_MAX_AGE] = {"history.max_age", TYPE_DURATION, "90d",
        "How long events and observations are kept.", .min = SECOND_MS, .max = 3650 * DAY_MS},
    [SETTING_HISTORY_MAX_MIB] = {"history.max_mib", TYPE_NUMBER, "64",
        "How large the history may grow, in MiB.", .min = 1, .max = 65536},
    [SETTING_DRY_RUN] = {"dry_run", TYPE_BOOLEAN, "false", "Report actions without taking them."},
    [SETTING_BUDGET_NODES] = {"budget.nodes", TYPE_SHARE, "10%",
        "How much of a pool inferred findings may take out; see "
        "[the budget](repair.md#the-budget)."},
    [SETTING_REPAIR_RESET_GPU] = {"repair.reset_gpu", TYPE_BOOLEAN, "false",
        "Let the agent [repair](repair.md) a GPU by resetting it."},
    [SETTING_REPAIR_RESET_COMMAND] = {"repair.reset_command", TYPE_TEXT, NULL,
        "A line for `/bin/sh` that resets the GPUs whose addresses are in `$SICKBAY_GPUS`."},
    [SETTING_REPAIR_REBOOT] = {"repair.reboot", TYPE_BOOLEAN, "false", "Let it reboot the node."},
    [SETTING_REPAIR_REBOOT_COMMAND] = {"repair.reboot_command", TYPE_TEXT, NULL,
        "A line that does so. Slurm's nodes use `scontrol reboot` instead."},
    [SETTING_REPAIR_PROOF_COMMAND] = {"repair.proof_command", TYPE_TEXT, NULL,
        "A line that must exit with 0, on the idle node, before any return to service."},
    [SETTING_REPAIR_EVICT] = {"repair.evict", TYPE_BOOLEAN, "false",
        "Let it have work evicted that holds up a reset or a reboot."},
    [SETTING_REPAIR_EVICT_AFTER] = {"repair.evict_after", TYPE_DURATION, "1h",
        "How long that work is given to end by itself.", .max = 365 * DAY_MS},
    [SETTING_REPAIR_SCOPE] = {"repair.scope", TYPE_CHOICE, "node",
        "Whose pods and processes must end before a reset.", .choices = scopes},
    [SETTING_REPAIR_NODES] = {"repair.nodes", TYPE_NUMBER, "1",
        "How many nodes of the cluster may evict, reset or reboot at once.", .min = 1, .max = 10000},
    [SETTING_REPAIR_ATTEMPTS] = {"repair.attempts", TYPE_NUMBER, "2",
        "How many resets and reboots a node may have in 7 days.", .min = 1, .max = ATTEMPTS_MAX},
    [SETTING_REPAIR_INTERVAL] = {"repair.interval", TYPE_DURATION, "30s",
        "How often a node that awaits repair looks whether it is idle.", .min = 100, .max = HOUR_MS},
    [SETTING_REPAIR_SETTLE] = {"repair.settle", TYPE_DURATION, "2m",
        "How long after a step the fault must still be there for the next to be taken.",
        .max = DAY_MS},
    [SETTING_REPAIR_TIMEOUT] = {"repair.timeout", TYPE_DURATION, "15m",
        "How long an eviction, a command or the start of a reboot may take.", .min = 100,
        .max = DAY_MS},
    [SETTING_KUBERNETES_ENABLED] = {"kubernetes.enabled", TYPE_BOOLEAN, "false",
        "Mark this node in [Kubernetes](kubernetes.md)."},
    [SETTING_KUBERNETES_KUBECONFIG] = {"kubernetes.kubeconfig", TYPE_TEXT, NULL,
        "A kubeconfig file. Unset: the pod's service account."},
    [SETTING_KUBERNETES_TAINT_KEY] = {"kubernetes.taint_key", TYPE_KUBERNETES_KEY,
        "sickbay/unhealthy", "The key of the taint."},
    [SETTING_KUBERNETES_CORDON] = {"kubernetes.cordon", TYPE_BOOLEAN, "false",
        "Cordon the node as well as tainting it."},
    [SETTING_KUBERNETES_SCOPE] = {"kubernetes.scope", TYPE_CHOICE, "node",
        "With `gpu`, a fault that is confined to withdrawn GPUs leaves the node untainted.",
        .choices = scopes},
    [SETTING_KUBERNETES_PROXY] = {"kubernetes.proxy_device_plugin", TYPE_BOOLEAN, "false",
        "Stand in front of the vendor's device plugin, and withdraw single GPUs."},
    [SETTING_KUBERNETES_BY_LABEL] = {"kubernetes.withdraw_by_label", TYPE_BOOLEAN, "false",
        "Instead of the proxy: withdraw all the GPUs through the GPU Operator's label."},
    [SETTING_KUBERNETES_KUBELET_DIR] = {"kubernetes.kubelet_dir", TYPE_TEXT, "/var/lib/kubelet",
        "The folder that holds `device-plugins/` and `pod-resources/`."},
    [SETTING_SLURM_ENABLED] = {"slurm.enabled", TYPE_BOOLEAN, "false",
        "Have the agent drain and resume this node in [Slurm](slurm.md), and sweep its jobs."},
    [SETTING_SLURM_BIN_DIR] = {"slurm.bin_dir", TYPE_TEXT, NULL,
        "Where Slurm's commands are. Unset: on `PATH`, or in `/usr/bin`, `/usr/local/bin` or "
        "`/opt/slurm/bin`."},
    [SETTING_SLURM_CONF] = {"slurm.conf", TYPE_TEXT, NULL,
        "`SLURM_CONF` for them, which Slurm does not give to a health check."},
    [SETTING_SLURM_DRAIN_CLOUD] = {"slurm.drain_cloud", TYPE_BOOLEAN, "false",
        "Let inferred findings drain a `CLOUD` node."},
    [SETTING_SLURM_TAKE_OVER_NHC] = {"slurm.take_over_nhc", TYPE_BOOLEAN, "false",
        "Treat a drain whose reason begins `NHC:` as our own. Stop "
        "[NHC](slurm.md#coming-from-nhc) first."},
    [SETTING_JOBS_NAMES] = {"jobs.names", TYPE_GLOB_LIST, "",
        "[Jobs](jobs.md) with such a name may be requeued."},
    [SETTING_JOBS_USERS] = {"jobs.users", TYPE_GLOB_LIST, "", "So may these users' jobs."},
    [SETTING_JOBS_PARTITIONS] = {"jobs.partitions", TYPE_GLOB_LIST, "",
        "So may the jobs in these partitions."},
    [SETTING_JOBS_COMMENTS] = {"jobs.comments", TYPE_GLOB_LIST, "",
        "So may jobs with such a comment, by which users can enrol their own."},
    [SETTING_JOBS_INTERVAL] = {"jobs.interval", TYPE_DURATION, "5m", "The pause between sweeps.",
        .min = 100, .max = DAY_MS},
    [SETTING_JOBS_WINDOW] = {"jobs.window", TYPE_DURATION, "2s",
        "For how long a sweep watches the processes.", .min = 100, .max = MINUTE_MS},
    [SETTING_JOBS_CYCLES] = {"jobs.cycles", TYPE_NUMBER, "3",
        "For how many intervals a lone stall, or an idle job, is rechecked.", .min = 1, .max = 1000},
    [SETTING_JOBS_CONFIRM] = {"jobs.confirm", TYPE_DURATION, "45s",
        "How long after it is first seen a starvation is confirmed.", .min = 100, .max = DAY_MS},
    [SETTING_JOBS_LONG_WAIT] = {"jobs.long_wait", TYPE_DURATION, "1h",
        "A stall that lasts this long is an alert.", .max = 30 * DAY_MS},
    [SETTING_JOBS_MIN_AGE] = {"jobs.min_age", TYPE_DURATION, "5m",
        "Younger jobs and orphans are spared.", .max = 30 * DAY_MS},
    [SETTING_JOBS_MAX_RESTARTS] = {"jobs.max_restarts", TYPE_NUMBER, "3",
        "So is a job that has been restarted this often, by anyone.", .max = 100},
    [SETTING_JOBS_MAX_REQUEUES] = {"jobs.max_requeues", TYPE_NUMBER, "5",
        "The most that one sweep requeues.", .max = 10000},
    [SETTING_JOBS_END_ORPHANS] = {"jobs.end_orphans", TYPE_BOOLEAN, "false",
        "Have the agent end the processes of jobs that are over."},
    [SETTING_FLEET_URL] = {"fleet.url", TYPE_URL, NULL,
        "The [fleet server](fleet.md), to which the agent sends its events."},
    [SETTING_FLEET_TOKEN_FILE] = {"fleet.token_file", TYPE_TEXT, NULL,
        "The file that holds its token."},
    [SETTING_FLEET_CA_FILE] = {"fleet.ca_file", TYPE_TEXT, NULL,
        "The authority that signed its certificate. Unset: the system's."},
    [SETTING_FLEET_INTERVAL] = {"fleet.interval", TYPE_DURATION, "30s",
        "How often the agent sends a heartbeat, and the server asks the scheduler.",
        .min = 200, .max = HOUR_MS},
    [SETTING_FLEET_MAX_RATE] = {"fleet.max_rate", TYPE_NUMBER, "20000",
        "How many lines a second one server takes.", .min = 1, .max = 10000000},
    [SETTING_FLEET_EVICT] = {"fleet.evict", TYPE_BOOLEAN, "false",
        "Have the server [evict pods](fleet.md#eviction) from a Node that asks for it."},
    [SETTING_EVENTS_METRICS] = {"events.metrics", TYPE_RECORDS, "",
        "Your own [metrics of events](fleet.md#your-own-metrics).", .fields = metric_fields},
    [SETTING_EVENTS_SCALEDOWN_IDLE] = {"events.scaledown_idle", TYPE_DURATION, "10m",
        "Where the idle panel draws its scale-down line.", .max = 365 * DAY_MS},
    [SETTING_EVENTS_GPU_CHECKS] = {"events.gpu_checks", TYPE_BOOLEAN, "false",
        "Show the GPU health check's metric even before one is seen."},
    [SETTING_EVENTS_CUSTOM_ACTIONS] = {"events.custom_actions", TYPE_BOOLEAN, "false",
        "The same for the panel of custom actions."},
    {NULL},
};
// clang-format on
