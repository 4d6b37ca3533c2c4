/* SPDX-License-Identifier: Apache-2.0 */
/* hardware: what we know of devices, machines and filesystems by their ids and names. */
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
#define COUNTER_FS_MOUNTED "filesystem-mounted" /* no fault by itself */

/* Gives gpu, nvswitch, nic or nvme for a device that we watch; or NULL. */
const char *device_type(uint32_t pci_id, uint32_t class);

/* By the PCI id and class of a device of VENDOR_AMD_GPU: whether it is an Instinct, and not a
 * Radeon or integrated graphics. */
bool gpu_is_instinct(uint32_t device, uint32_t class);

/* Whether a cloud or hypervisor attaches and detaches such a device under a running node. */
bool device_is_transient(uint32_t vendor, uint32_t device, uint32_t class);

/* By the firmware's name for its maker. Such a machine may be resized between boots. */
bool maker_is_virtual(struct span maker);

enum {
    SYSTEM_UID_MAX = 999
};

/* Whether a system process of that name, as the kernel keeps it, has GPUs open only to watch them.
 */
bool process_is_gpu_service(const char *name);

enum filesystem_class {
    FILESYSTEM_OTHER,
    FILESYSTEM_DISK,
    FILESYSTEM_IMAGE, /* never writable */
    FILESYSTEM_NETWORK,
    FILESYSTEM_FUSE, /* which may be any of those, or a user's own */
};

enum filesystem_class filesystem_class(const char *type);

/* Whether a block device of that name holds a tenant's image or volume. */
bool block_device_is_tenants(const char *name);

/* Whether mounts at that path are those of pods, containers, sessions or the system itself. */
bool mount_path_is_private(const char *path);
