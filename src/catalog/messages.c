/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/messages.h"

#include "base/mem.h"

#define ADDRESS "[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}(?:\\.[0-7])?"
#define PCI "(?<pci>" ADDRESS ")"
#define NVRM_FUNCTION "(?:GPU\\d+ )?\\w+: "
#define NVME "(?<subject>nvme\\d+): "
#define DISK "(?<subject>sd[a-z]+|vd[a-z]+|nvme\\d+(?:c\\d+)?n\\d+), sector"
#define DISK_ERROR "(?:I/O|critical (?:medium|target)|device offline) error, dev "
/* A filesystem on a loop or network block device is a tenant's image or volume. */
#define VOLUME "(?!loop|nbd|rbd)(?<subject>[\\w.-]+?)"
#define BTRFS_VOLUME "\\(device " VOLUME "(?::? state \\w+)?\\)"
#define MLX5 PCI ": (?:\\w+:\\d+:\\(pid \\d+\\): )?"
#define EDAC_PLACE " (?:[^][(=:]+ )?on "
#define GHES "\\d+}\\[Hardware Error\\]: event severity: "
#define MCE_BANK "CPU \\d+: Machine Check(?: Exception)?: \\w+ Bank \\d+: "
#define LUSTRE "(?:Error)?: (?:\\w{3}-\\w: )?(?<subject>[^\\s:]+): "
#define AER_FATAL "Uncorrect(?:ed|able) \\(Fatal\\)"
#define AER_NON_FATAL "Uncorrect(?:ed|able) \\(Non-Fatal\\)"
#define AER_CORRECTED "Correct(?:ed|able)"
#define AER_RECEIVED " error (?:received:|message received from) " PCI

/* Checked against NVIDIA's open kernel modules 595, Linux 3.10, 4.18, 6.1 and 6.12, and Lustre
 * 2.12 to 2.16. */
// clang-format off
const struct message_row message_rows[] = {
    {"Linux version ", "\\d+\\.\\d", MESSAGE_BOOT},

    {"NVRM: loading NVIDIA ", "", MESSAGE_DRIVER_LOAD},
    {"NVRM: GPU at PCI:", PCI ": (?<uuid>GPU-[[:xdigit:]-]{36})", MESSAGE_GPU_UUID},
    {"NVRM: GPU ", "(?:at )?" PCI ":? (?:GPU )?has fallen off the bus",
     MESSAGE_FAULT, RULE_GPU_LOST},
    {"NVRM: The NVIDIA GPU ", PCI, MESSAGE_INTRO, RULE_GPU_LOST, REMEMBERS},
    {"NVRM: fallen off the bus and is not responding", "",
     MESSAGE_FAULT, RULE_GPU_LOST, RECALLS | CONTINUES},
    {"NVRM: Attempting to remove ", "(?:device " PCI "|minor device \\d+) with non-zero usage",
     MESSAGE_FAULT, RULE_GPU_REMOVED},
    {"NVRM: ", "(?:GPU " PCI ": )?RmInitAdapter failed!", MESSAGE_FAULT, RULE_GPU_INIT_FAILED},
    {"NVRM: GPU ", PCI ": rm_init_adapter failed", MESSAGE_DETAIL, RULE_GPU_INIT_FAILED},
    {"NVRM: GPU ", PCI ": GPU does not have the necessary power cables",
     MESSAGE_FAULT, RULE_GPU_POWER},
    {"NVRM: API mismatch: the client ", "", MESSAGE_FAULT, RULE_DRIVER_MISMATCH},
    {"NVRM: ", "(?:this kernel module has |has )?the version \\d+\\.\\d",
     MESSAGE_DETAIL, RULE_DRIVER_MISMATCH, CONTINUES},
    {"NVRM: Rate limiting GSP RPC error prints for GPU at PCI:", PCI,
     MESSAGE_FAULT, RULE_GPU_RESET_REQUIRED},
    {"NVRM: ", NVRM_FUNCTION "Assertion failed: (?:Back to back GSP RPC timeout detected! )?"
     "GPU marked for reset", MESSAGE_FAULT, RULE_GPU_RESET_REQUIRED},
    {"NVRM: ", NVRM_FUNCTION "(?:Check|Assertion) failed: Reset required \\[NV_ERR_RESET_REQUIRED",
     MESSAGE_FAULT, RULE_GPU_RESET_REQUIRED},
    {"NVRM: ", "(?:" NVRM_FUNCTION ")?uvm encountered global fatal error",
     MESSAGE_FAULT, RULE_DRIVER_FATAL},

    {"nvme ", NVME "(?:Removing after probe|Disabling device after reset) failure",
     MESSAGE_FAULT, RULE_NVME_LOST},
    {"nvme ", NVME "(?:controller is down|I/O [\\w ()#/]+ timeout, (?:reset|disable) controller)",
     MESSAGE_FAULT, RULE_NVME_RESET},
    {"nvme ", NVME "Device not ready; aborting (?:reset|initialisation)",
     MESSAGE_DETAIL, RULE_NVME_RESET},

    {"I/O error, dev ", DISK, MESSAGE_FAULT, RULE_DISK_ERROR},
    {"critical ", "(?:medium|target) error, dev " DISK, MESSAGE_FAULT, RULE_DISK_ERROR},
    {"device offline error, dev ", DISK, MESSAGE_FAULT, RULE_DISK_ERROR},
    {"blk_update_request: ", DISK_ERROR DISK, MESSAGE_FAULT, RULE_DISK_ERROR},
    {"print_req_error: ", DISK_ERROR DISK, MESSAGE_FAULT, RULE_DISK_ERROR},

    {"EXT4-fs (", VOLUME "\\): Remounting filesystem read-only", MESSAGE_FAULT, RULE_FS_STOPPED},
    {"Aborting journal on device ", VOLUME "-\\d+\\.$", MESSAGE_DETAIL, RULE_FS_STOPPED},
    {"EXT4-fs error (device ", VOLUME "\\)", MESSAGE_FAULT, RULE_FS_ERROR},
    {"EXT4-fs (", VOLUME "\\): mounted filesystem", MESSAGE_RECOVERY, RULE_FS_STOPPED},
    {"XFS (", VOLUME "\\): (?:Corruption of|(?:Log |Metadata )?I/O Error|All device paths lost|"
     "Block device removal)[^[]*(?:\\[xfs\\][^[]*)?Shutting down filesystem",
     MESSAGE_FAULT, RULE_FS_STOPPED},
    {"XFS (", VOLUME "\\): Filesystem has been shut down", MESSAGE_FAULT, RULE_FS_STOPPED},
    {"XFS (", VOLUME "\\): (?:Metadata (?:corruption|CRC error)|Corruption) detected",
     MESSAGE_FAULT, RULE_FS_ERROR},
    {"XFS (", VOLUME "\\): Ending (?:clean mount|recovery)", MESSAGE_RECOVERY, RULE_FS_STOPPED},
    {"BTRFS info ", BTRFS_VOLUME ": forced readonly", MESSAGE_FAULT, RULE_FS_STOPPED},
    {"BTRFS: error ", BTRFS_VOLUME, MESSAGE_FAULT, RULE_FS_ERROR},
    {"BTRFS info ", BTRFS_VOLUME ": first mount of", MESSAGE_RECOVERY, RULE_FS_STOPPED},

    {"EDAC ", "(?<subject>MC\\d+): (?<count>\\d+) UE" EDAC_PLACE,
     MESSAGE_FAULT, RULE_MEMORY_UNCORRECTED},
    {"EDAC ", "(?<subject>MC\\d+): (?<count>\\d+) CE" EDAC_PLACE,
     MESSAGE_FAULT, RULE_MEMORY_CORRECTED},
    {"mce: Uncorrected hardware memory error", "", MESSAGE_FAULT, RULE_MEMORY_UNCORRECTED},
    /* Bit 61 of the bank's status says uncorrected. The line is the same for both kinds. */
    {"mce: [Hardware Error]: ", MCE_BANK "[abef][[:xdigit:]]{15}",
     MESSAGE_FAULT, RULE_MCE_UNCORRECTED, KEPT_OVER_REBOOT},
    {"mce: [Hardware Error]: ", MCE_BANK, MESSAGE_DETAIL, RULE_MCE_CORRECTED},
    {"mce: [Hardware Error]: Machine check events logged", "", MESSAGE_FAULT, RULE_MCE_CORRECTED},
    {"[Hardware Error]: ", "(?:Uncorrected, software|System Fatal error)",
     MESSAGE_FAULT, RULE_MCE_UNCORRECTED},
    {"[Hardware Error]: Deferred error", "", MESSAGE_FAULT, RULE_MCE_RECOVERED},
    {"[Hardware Error]: Corrected error", "", MESSAGE_DETAIL, RULE_MCE_CORRECTED},
    {"{", GHES "fatal", MESSAGE_FAULT, RULE_MCE_UNCORRECTED},
    {"{", GHES "recoverable", MESSAGE_FAULT, RULE_MCE_RECOVERED},
    {"{", GHES "corrected", MESSAGE_FAULT, RULE_MCE_CORRECTED},
    {"Memory failure: 0x", "\\w+: recovery action for", MESSAGE_FAULT, RULE_MCE_RECOVERED},

    {"PCIe Bus Error: severity=", AER_FATAL,
     MESSAGE_FAULT, RULE_PCIE_FATAL, AFTER_DEVICE | REMEMBERS},
    {"PCIe Bus Error: severity=", AER_NON_FATAL,
     MESSAGE_FAULT, RULE_PCIE_UNCORRECTED, AFTER_DEVICE | REMEMBERS},
    {"PCIe Bus Error: severity=", AER_CORRECTED, MESSAGE_FAULT, RULE_PCIE_CORRECTED, AFTER_DEVICE},
    {"AER: PCIe Bus Error: severity=", AER_FATAL,
     MESSAGE_FAULT, RULE_PCIE_FATAL, AFTER_DEVICE | REMEMBERS},
    {"AER: PCIe Bus Error: severity=", AER_NON_FATAL,
     MESSAGE_FAULT, RULE_PCIE_UNCORRECTED, AFTER_DEVICE | REMEMBERS},
    {"AER: PCIe Bus Error: severity=", AER_CORRECTED,
     MESSAGE_FAULT, RULE_PCIE_CORRECTED, AFTER_DEVICE},
    {"AER: ", "(?:Multiple )?" AER_FATAL AER_RECEIVED,
     MESSAGE_DETAIL, RULE_PCIE_FATAL, AFTER_DEVICE | REMEMBERS},
    {"AER: ", "(?:Multiple )?" AER_NON_FATAL AER_RECEIVED,
     MESSAGE_DETAIL, RULE_PCIE_UNCORRECTED, AFTER_DEVICE | REMEMBERS},
    {"AER: ", "(?:Multiple )?" AER_CORRECTED AER_RECEIVED,
     MESSAGE_DETAIL, RULE_PCIE_CORRECTED, AFTER_DEVICE},
    {"DPC", ":? containment event", MESSAGE_FAULT, RULE_PCIE_FATAL, AFTER_DEVICE | REMEMBERS},
    /* The bridge prints this, not the device that had the error. */
    {"AER: ", "[Dd]evice recovery successful",
     MESSAGE_RECOVERY, RULE_PCIE_FATAL, AFTER_DEVICE | RECALLS},
    {"AER: ", "[Dd]evice recovery failed",
     MESSAGE_INTRO, RULE_PCIE_UNCORRECTED, AFTER_DEVICE | REMEMBERS},

    {"mlx5_core ", MLX5 "(?:device's health compromised|Fatal error \\d+ detected|"
     "health recovery (?:failed|flow aborted)|mlx5_(?:init|load)_one failed)",
     MESSAGE_FAULT, RULE_NIC_FAILED},
    {"mlx5_core ", MLX5 "health recovery succeeded", MESSAGE_RECOVERY, RULE_NIC_FAILED},
    {"mlx5_core ", MLX5 "(?:Detected insufficient power|High temperature on sensors|"
     "Health issue observed, (?:firmware internal|unrecoverable hardware) error|"
     "Port module event\\[error\\]|(?:cmd\\[\\d+\\]: )?\\w+\\(0x\\w+\\) (?:Async, )?timeout\\.)",
     MESSAGE_FAULT, RULE_NIC_WARNING},

    {"nfs: server ", "(?<subject>\\S+) not responding", MESSAGE_FAULT, RULE_NFS_OUTAGE},
    {"nfs: server ", "(?<subject>\\S+) OK$", MESSAGE_RECOVERY, RULE_NFS_OUTAGE},
    {"Lustre", LUSTRE "(?:Connection to \\S+ \\(at \\S+\\) was lost|This client was evicted)",
     MESSAGE_FAULT, RULE_LUSTRE_OUTAGE},
    {"Lustre", LUSTRE "Connection restored to", MESSAGE_RECOVERY, RULE_LUSTRE_OUTAGE},
    {"LustreError: ", "\\d+:\\d+:\\(\\S+\\) LBUG", MESSAGE_FAULT, RULE_LUSTRE_BUG},
    {"LNetError: ", "\\d+:\\d+:\\(\\S+\\) LBUG", MESSAGE_FAULT, RULE_LUSTRE_BUG},

    {"INFO: task ", ".{1,16}:\\d+ blocked (?:in I/O wait )?for more than",
     MESSAGE_FAULT, RULE_HUNG_TASK},
    {"watchdog: BUG: soft lockup", "", MESSAGE_FAULT, RULE_SOFT_LOCKUP},
    {"NMI watchdog: BUG: soft lockup", "", MESSAGE_FAULT, RULE_SOFT_LOCKUP},
    {"watchdog: ", "(?:CPU\\d+: )?Watchdog detected hard LOCKUP", MESSAGE_FAULT, RULE_HARD_LOCKUP},
    {"NMI watchdog: Watchdog detected hard LOCKUP", "", MESSAGE_FAULT, RULE_HARD_LOCKUP},
    {"Kernel panic - not syncing", "", MESSAGE_FAULT, RULE_PANIC},
};
// clang-format on

const size_t message_row_count = ARRAY_LEN(message_rows);

const char *const ordinary_message_starts[] = {
    "NVRM: ",    "nvidia-",      "nvidia: ",  "ACPI: ",       "pci ",
    "pcieport ", "usb ",         "nvme nvme", "mlx5_core ",   "EXT4-fs ",
    "XFS (",     "audit: type=", "IPv6: ",    "systemd[1]: ", "Command line: ",
    "Lustre: ",  "overlayfs: ",  "docker0: ", "cni0: ",       NULL,
};
