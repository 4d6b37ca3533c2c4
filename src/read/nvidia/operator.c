/* SPDX-License-Identifier: Apache-2.0 */
/* Finds what NVIDIA's GPU Operator is doing to the driver, from its labels and its files. */
#include <unistd.h>

#include "base/json_path.h"
#include "base/mem.h"
#include "read/nvidia/reader.h"

#define OPERATOR_DEPLOY "nvidia.com/gpu.deploy."
#define MIG_STATE "nvidia.com/mig.config.state"
#define UPGRADE_STATE "nvidia.com/gpu-driver-upgrade-state"

/* An upgrade's earlier states are not listed: they can last as long as the node's jobs, and we need
 * to do nothing in them. */
static const struct {
    const char *label, *value;
} changes[] = {
    {MIG_STATE, "pending"},
    {MIG_STATE, "rebooting"},
    {UPGRADE_STATE, "pod-deletion-required"},
    {UPGRADE_STATE, "drain-required"},
    {UPGRADE_STATE, "pod-restart-required"},
};

/* The Operator's own clients of the driver. Before a change, it stops them through these labels. */
static const char *const clients[] = {
    OPERATOR_DEPLOY "device-plugin",
    OPERATOR_DEPLOY "operator-validator",
    OPERATOR_DEPLOY "container-toolkit",
    OPERATOR_DEPLOY "gpu-feature-discovery",
    OPERATOR_DEPLOY "dcgm",
    OPERATOR_DEPLOY "dcgm-exporter",
    OPERATOR_DEPLOY "client",
    OPERATOR_DEPLOY "dra-driver",
};

/* The driver's container writes the first file. The validator writes the second, also for a driver
 * that is installed on the host: the deploy label is set even if the Operator installs no
 * driver. */
static const char *const ready_files[] = {
    "run/nvidia/validations/.driver-ctr-ready",
    "run/nvidia/validations/driver-ready",
};

static bool is_changing(const json_t *labels)
{
    for (size_t i = 0; i < ARRAY_LEN(changes); i++)
        if (json_path_equals(labels, changes[i].label, changes[i].value))
            return true;

    bool mig_failed = json_path_equals(labels, MIG_STATE, "failed"); /* which leaves them paused */
    for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
        const char *value = json_path_text(labels, clients[i]);
        if (strstr(value, "paused-for-driver-upgrade") ||
            (strstr(value, "paused-for-mig-change") && !mig_failed))
            return true;
    }
    return false;
}

static bool is_installing(const json_t *labels, const char *root)
{
    if (!json_path_equals(labels, OPERATOR_DEPLOY "driver", "true"))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(ready_files); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", root, ready_files[i]);
        if (access(path, F_OK) == 0)
            return false;
    }
    return true;
}

enum driver_work operator_driver_work(const json_t *labels, const char *root)
{
    if (is_changing(labels))
        return DRIVER_CHANGING;
    return is_installing(labels, root) ? DRIVER_INSTALLING : DRIVER_NO_WORK;
}
