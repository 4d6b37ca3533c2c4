/* SPDX-License-Identifier: Apache-2.0 */
/* hardware: classifies devices, machines and filesystems by their ids and names. */
#pragma once

#include "base/span.h"

#define VENDOR_AMD_GPU 0x1002
#define ANY_PCI_VENDOR UINT32_MAX

/* The types of ITEM_COUNTER, as the history stores them. */
#define COUNTER_PCIE_FATAL "pcie-fatal"
#define COUNTER_OOPS "oops"
#define COUNTER_HARD_LOCKUP "hard-lockup"
#define COUNTER_SOFT_LOCKUP "soft-lockup"
#define COUNTER_BAD_PAGE "bad-page"
#define COUNTER_MACHINE_CHECK "machine-check"
#define COUNTER_LUSTRE_BUG "lustre-bug"
#define COUNTER_RAID_DEGRADED "raid-degraded"
#define COUNTER_RAID_FAILED "raid-failed"
#define COUNTER_FS_ERROR "filesystem-error"
#define COUNTER_FS_STOPPED "filesystem-stopped"
#define COUNTER_FS_MOUNTED "filesystem-mounted" /* not a fault */

/* Returns "gpu", "nvswitch", "nic" or "nvme"; or NULL for any other device. */
const char *device_type(uint32_t pci_id, uint32_t class);

/* Whether a device of VENDOR_AMD_GPU is an Instinct, and not a Radeon or integrated graphics. */
bool gpu_is_instinct(uint32_t device, uint32_t class);

/* Whether a cloud or hypervisor may attach and detach such a device while the node runs. */
bool device_is_transient(uint32_t vendor, uint32_t device, uint32_t class);

/* Whether the firmware's vendor name is that of a virtual machine, which may be resized. */
bool maker_is_virtual(struct span maker);

enum {
    SYSTEM_UID_MAX = 999
};

/* Whether a system process with this name (its comm) opens GPUs only to monitor them. */
bool process_is_gpu_service(const char *name);

enum filesystem_class {
    FILESYSTEM_OTHER,
    FILESYSTEM_DISK,
    FILESYSTEM_IMAGE, /* never writable */
    FILESYSTEM_NETWORK,
    FILESYSTEM_FUSE, /* may be any of the above, or a user's own */
};

enum filesystem_class filesystem_class(const char *type);

/* Whether a block device of that name holds a tenant's image or volume. */
bool block_device_is_tenants(const char *name);

/* Whether mounts at that path belong to pods, containers, sessions or the system itself. */
bool mount_path_is_private(const char *path);
