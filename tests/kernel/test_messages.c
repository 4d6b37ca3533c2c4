/* SPDX-License-Identifier: Apache-2.0 */
#include "test_node.h"

#include "base/pattern.h"
#include "catalog/messages.h"
#include "read/kernel/matcher.h"

#define PORT "pcieport 0000:00:03.1: "
#define NIC "mlx5_core 0000:2a:00.0: "
#define AMD "amdgpu 0000:26:00.0: "
#define UUID "GPU-3c1f7a52-90de-4b16-a7c3-5e28d4f0b961"

/* Each message, and the expected result: a rule, a subject, and a count or "over". */
// clang-format off
static const char *const samples[][2] = {
    {"Linux version 6.8.0-45-generic", "boot"},
    {"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.158.01", "driver"},
    {"NVRM: GPU at PCI:0000:4b:00: " UUID, UUID},
    {"NVRM: GPU 0000:4b:00.0: GPU has fallen off the bus.", "gpu.lost gpu/0000:4b:00.0 1"},
    {"NVRM: GPU at 0000:4B:00.0 has fallen off the bus.", "gpu.lost gpu/0000:4b:00.0 1"},
    {"NVRM: The NVIDIA GPU 0000:ca:00.0", "silent"},
    {"NVRM: fallen off the bus and is not responding to commands.", "gpu.lost gpu 1"},
    {"NVRM: Attempting to remove device 0000:00:1f.0 with non-zero usage count!",
     "gpu.removed gpu/0000:00:1f.0 1"},
    {"NVRM: Attempting to remove minor device 3 with non-zero usage count!", "gpu.removed gpu 1"},
    {"NVRM: GPU 0000:3e:00.0: RmInitAdapter failed! (0x24:0x72:1568)",
     "gpu.init-failed gpu/0000:3e:00.0 1"},
    {"NVRM: GPU 0000:3e:00.0: rm_init_adapter failed, device minor number 3",
     "gpu.init-failed gpu/0000:3e:00.0 0"},
    {"NVRM: GPU 0000:3e:00.0: GPU does not have the necessary power cables connected.",
     "gpu.power gpu/0000:3e:00.0 1"},
    {"NVRM: API mismatch: the client 'python' (pid 41)", "driver.mismatch driver 1"},
    {"NVRM: has the version 535.54.03, but this kernel module has", "driver.mismatch driver 0"},
    {"NVRM: Rate limiting GSP RPC error prints for GPU at PCI:0000:21:00 (printing 1 of every 30)",
     "gpu.reset-required gpu/0000:21:00.0 1"},
    {"NVRM: GPU1 nvAssertFailedNoLog: Assertion failed: Back to back GSP RPC timeout detected! "
     "GPU marked for reset @ kernel_gsp.c:2387", "gpu.reset-required gpu 1"},
    {"NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x62)",
     "gpu.reset-required gpu 1"},
    {"nvme nvme1: Disabling device after reset failure: -19", "nvme.lost nvme/nvme1 1"},
    {"nvme nvme1: I/O tag 12 (a00c) opcode 0x2 (I/O Cmd) QID 3 timeout, reset controller",
     "nvme.reset nvme/nvme1 1"},
    {"nvme nvme1: Device not ready; aborting reset, CSTS=0x1", "nvme.reset nvme/nvme1 0"},
    {"I/O error, dev nvme0n1, sector 2048 op 0x0:(READ)", "disk.error disk/nvme0n1 1"},
    {"critical medium error, dev sdb, sector 9", "disk.error disk/sdb 1"},
    {"blk_update_request: I/O error, dev sda, sector 9", "disk.error disk/sda 1"},
    {"print_req_error: critical medium error, dev sda, sector 9", "disk.error disk/sda 1"},
    {"EXT4-fs (dm-0): Remounting filesystem read-only", "filesystem.stopped filesystem/dm-0 1"},
    {"Aborting journal on device dm-0-8.", "filesystem.stopped filesystem/dm-0 0"},
    {"EXT4-fs error (device sda1): ext4_lookup:1855: inode #2", "filesystem.error filesystem/sda1 1"},
    {"EXT4-fs (sda1): mounted filesystem with ordered data mode",
     "filesystem.stopped filesystem/sda1 over"},
    {"XFS (md0): Log I/O Error (0x2) detected at xlog_ioend_work+0x6e/0x80 [xfs] "
     "(fs/xfs/xfs_log.c:1377).  Shutting down filesystem.", "filesystem.stopped filesystem/md0 1"},
    {"XFS (md0): Filesystem has been shut down due to log error (0x2).",
     "filesystem.stopped filesystem/md0 1"},
    {"XFS (md0): Metadata CRC error detected at xfs_agf_read_verify",
     "filesystem.error filesystem/md0 1"},
    {"XFS (md0): Ending clean mount", "filesystem.stopped filesystem/md0 over"},
    {"BTRFS info (device sdc: state EA): forced readonly", "filesystem.stopped filesystem/sdc 1"},
    {"BTRFS: error (device sdc) in btrfs_commit_transaction", "filesystem.error filesystem/sdc 1"},
    {"BTRFS info (device sdc): first mount of filesystem 1", "filesystem.stopped filesystem/sdc over"},
    {"EDAC MC1: 1 UE memory read error on CPU_SrcID#0_MC#1", "memory.uncorrected memory/MC1 1"},
    {"EDAC MC0: 12 CE on mc#0csrow#1channel#2", "memory.corrected memory/MC0 12"},
    {"mce: Uncorrected hardware memory error in user-access at 3f1", "memory.uncorrected memory 1"},
    {"mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 4: be00000000800400",
     "mce.uncorrected host 1"},
    {"mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 7: 9c00004001010091",
     "mce.corrected host 0"},
    {"mce: [Hardware Error]: Machine check events logged", "mce.corrected host 1"},
    {"[Hardware Error]: System Fatal error.", "mce.uncorrected host 1"},
    {"[Hardware Error]: Deferred error, no action required.", "mce.recovered host 1"},
    {"[Hardware Error]: Corrected error, no action required.", "mce.corrected host 0"},
    {"{1}[Hardware Error]: event severity: fatal", "mce.uncorrected host 1"},
    {"{2}[Hardware Error]: event severity: recoverable", "mce.recovered host 1"},
    {"{31}[Hardware Error]: event severity: corrected", "mce.corrected host 1"},
    {"Memory failure: 0x3f1: recovery action for dirty LRU page: Recovered", "mce.recovered host 1"},
    {PORT "PCIe Bus Error: severity=Uncorrectable (Fatal), type=x", "pcie.fatal pci/0000:00:03.1 1"},
    {PORT "PCIe Bus Error: severity=Uncorrected (Non-Fatal)", "pcie.uncorrected pci/0000:00:03.1 1"},
    {"nvme 10000:01:00.0: PCIe Bus Error: severity=Corrected", "pcie.corrected pci/10000:01:00.0 1"},
    {PORT "AER: PCIe Bus Error: severity=Uncorrected (Fatal)", "pcie.fatal pci/0000:00:03.1 1"},
    {PORT "AER: PCIe Bus Error: severity=Uncorrected (Non-Fatal)",
     "pcie.uncorrected pci/0000:00:03.1 1"},
    {PORT "AER: PCIe Bus Error: severity=Corrected", "pcie.corrected pci/0000:00:03.1 1"},
    {PORT "AER: Uncorrected (Fatal) error received: 0000:3b:00.0", "pcie.fatal pci/0000:3b:00.0 0"},
    {PORT "AER: Multiple Uncorrectable (Non-Fatal) error message received from 0000:3b:00.0",
     "pcie.uncorrected pci/0000:3b:00.0 0"},
    {PORT "AER: Corrected error received: 0000:3b:00.0", "pcie.corrected pci/0000:3b:00.0 0"},
    {PORT "DPC: containment event, status:0x1f01", "pcie.fatal pci/0000:00:03.1 1"},
    {PORT "AER: device recovery successful", "pcie.fatal pci/0000:00:03.1 over"},
    {NIC "poll_health:819:(pid 0): device's health compromised - reached miss count",
     "nic.failed nic/0000:2a:00.0 1"},
    {NIC "health recovery succeeded", "nic.failed nic/0000:2a:00.0 over"},
    {NIC "mlx5_pcie_event:301:(pid 9): Detected insufficient power on the PCIe slot (27W).",
     "nic.warning nic/0000:2a:00.0 1"},
    {"nfs: server store01 not responding, timed out", "nfs.outage nfs/store01 1"},
    {"nfs: server store01 OK", "nfs.outage nfs/store01 over"},
    {"Lustre: fs-OST0001-osc-ff: Connection to fs-OST0001 (at 192.0.2.1@o2ib) was lost; in progress",
     "lustre.outage lustre/fs-OST0001-osc-ff 1"},
    {"LustreError: 167-0: fs-OST0001-osc-ff: This client was evicted by fs-OST0001",
     "lustre.evicted lustre/fs-OST0001-osc-ff 1"},
    {"Lustre: fs-OST0001-osc-ff: Connection restored to 192.0.2.1@o2ib",
     "lustre.outage lustre/fs-OST0001-osc-ff over"},
    {"LustreError: 412:0:(osc_cache.c:1141:osc_extent_make_ready()) LBUG", "lustre.bug lustre 1"},
    {"LNetError: 412:0:(lib-move.c:9:lnet_send()) LBUG", "lustre.bug lustre 1"},
    {"INFO: task my loader:612 blocked for more than 120 seconds.", "kernel.hung-task kernel 1"},
    {"watchdog: BUG: soft lockup - CPU#3 stuck for 22s!", "kernel.soft-lockup kernel 1"},
    {"NMI watchdog: BUG: soft lockup - CPU#3 stuck for 22s!", "kernel.soft-lockup kernel 1"},
    {"watchdog: CPU3: Watchdog detected hard LOCKUP on cpu 3", "kernel.hard-lockup kernel 1"},
    {"NMI watchdog: Watchdog detected hard LOCKUP on cpu 3", "kernel.hard-lockup kernel 1"},
    {"Kernel panic - not syncing: Fatal machine check", "kernel.panic kernel 1"},
    {"NVRM: nvGpuOpsReportFatalError: uvm encountered global fatal error 0x60, requiring os reboot",
     "driver.fatal driver 1"},
    {"device offline error, dev nvme0c0n1, sector 9", "disk.error disk/nvme0c0n1 1"},
    {NIC "probe_one:1962:(pid 9): mlx5_init_one failed with error code -110",
     "nic.failed nic/0000:2a:00.0 1"},
    {PORT "AER: device recovery failed", "silent"},

    {"nvidia-uvm: uvm_global.c:425 uvm_global_set_fatal_error_impl[pid:9] Encountered a global"
     " fatal error: x", "driver.fatal driver 1"},
    {"NVRM: nvCheckOkFailedNoLog: Check failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST] "
     "(0x0000000F)", "gpu.lost gpu 1"},
    {"NVRM: gpuHandleSecFault_GH100: SEC_FAULT lockdown detected. This is fatal.",
     "gpu.reset-required gpu 1"},
    {"NVRM: GPU 0000:3e:00.0: request_irq() failed (-22)", "gpu.init-failed gpu/0000:3e:00.0 1"},
    {"nvidia-nvlink: Nvlink Core is being initialized, major device number 234",
     "gpu.refused gpu over"},
    {"NVRM: ignoring the legacy GPU 0000:02:00.0", "silent"},
    {"NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:", "silent"},
    {"NVRM: This is a 64-bit BAR mapped above 4GB by the system", "silent"},
    {"NVRM: BAR1 is 0M @ 0x0 (PCI:0000:13:00.0)", "gpu.refused gpu/0000:13:00.0 0"},
    {"nvidia: probe of 0000:13:00.0 failed with error -1", "gpu.refused gpu/0000:13:00.0 1"},
    {"nvidia 0000:13:00.0: probe with driver nvidia failed with error -1",
     "gpu.refused gpu/0000:13:00.0 1"},
    {"NVRM: The NVIDIA probe routine failed for 8 device(s).", "gpu.refused gpu 0"},
    {"NVRM: GPU3 knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!",
     "gpu.nvlink-failed gpu 1"},
    {"NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer0's postRxDetLinkMask failed!",
     "gpu.nvlink-failed gpu 0"},
    {"NVRM: p2papiConstruct_IMPL: link training between GPU2 and SWITCH failed with status 40",
     "gpu.nvlink-untrained gpu 1"},
    {"NVRM: GPU2 knvlinkSetDegradedMode_IMPL: GPU2 marked Degraded. Error originated on linkId"
     " 0!", "gpu.nvlink-degraded gpu 1"},
    {"NVRM: knvlinkSetDegradedMode_IMPL: GPU2 marked Degraded for error on linkId 0",
     "gpu.nvlink-degraded gpu 1"},
    {"NVRM knvlinkSetDegradedMode_IMPL: GPU2 marked Degraded for error on linkId 0",
     "gpu.nvlink-degraded gpu 1"},
    {"nvidia-nvswitch: Major: 235 Minor: 0", "nvswitch.failed nvswitch over"},
    {"nvidia-nvswitch: probe of 0000:07:00.0 failed with error -22",
     "nvswitch.failed nvswitch/0000:07:00.0 1"},
    {"nvidia-nvswitch 0000:07:00.0: probe with driver nvidia-nvswitch failed with error -5",
     "nvswitch.failed nvswitch/0000:07:00.0 1"},
    {"nvidia-nvswitch2: Interrupts disabled to avoid a storm", "nvswitch.failed nvswitch/2 1"},

    {"pci 0000:03:00.0: [1002:744c] type 00 class 0x030000 PCIe Legacy Endpoint", "silent"},
    {AMD "amdgpu: ring gfx_0.0.0 uses VM inv eng 0 on hub 0", "silent"},
    {"[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx_0.0.0 timeout, signaled seq=1", "silent"},
    {AMD "{1}socket: 5, die: 0, 1 new uncorrectable hardware errors detected in umc block",
     "amdgpu.uncorrectable amdgpu/0000:26:00.0 1"},
    {AMD "{4} socket: 5, die: 0, 2 new poison consumption detected in gfx block",
     "amdgpu.uncorrectable amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: socket: 1, die: 0 3 uncorrectable hardware errors detected in gfx block",
     "amdgpu.uncorrectable amdgpu/0000:26:00.0 0"},
    {AMD "amdgpu: 0 uncorrectable hardware errors detected in gfx block", "nothing"},
    {AMD "{2}socket: 5, die: 0, 0 new uncorrectable hardware errors detected in umc block",
     "nothing"},
    {AMD "{1}Uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
     "amdgpu.uncorrectable amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: poison is consumed by client 10, kick off gpu reset flow",
     "amdgpu.uncorrectable amdgpu/0000:26:00.0 1"},
    {"amdgpu: RAS poison consumption, fall back to gpu reset flow: client id 10",
     "amdgpu.uncorrectable amdgpu 1"},
    {AMD "{1}socket: 1, die: 0, 4 new correctable hardware errors detected in umc block",
     "amdgpu.corrected amdgpu/0000:26:00.0 4"},
    {AMD "amdgpu: 12 correctable hardware errors detected in umc block, no user action is needed.",
     "amdgpu.corrected amdgpu/0000:26:00.0 0"},
    {AMD "{3}RAS poison is created", "amdgpu.corrected amdgpu/0000:26:00.0 0"},
    {AMD "amdgpu: Saved bad pages 128 reaches threshold value 128",
     "amdgpu.bad-pages amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: Queue preemption failed for queue with doorbell_id: 80004008",
     "amdgpu.hang amdgpu/0000:26:00.0 1"},
    {"[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled seq=1",
     "amdgpu.hang amdgpu 1"},
    {"amdgpu: qcm fence wait loop timeout expired", "amdgpu.hang amdgpu 1"},
    {AMD "GPU reset begin!. Source:  2", "amdgpu.resetting amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: GPU reset(3) succeeded!", "amdgpu.resetting amdgpu/0000:26:00.0 over"},
    {"[drm] amdgpu kernel modesetting enabled.", "amdgpu.resetting amdgpu over"},
    {AMD "GPU reset(2) failed with error -62", "amdgpu.failed amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: device lost from bus!", "amdgpu.failed amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: XGMI: Failed to add node 3, hive 0x1f ret: -22",
     "amdgpu.failed amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: ERROR: GPU over temperature range(SW CTF) detected!",
     "amdgpu.failed amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: GPU reset end with ret = -62", "amdgpu.failed amdgpu/0000:26:00.0 0"},
    {"amdgpu: probe of 0000:26:00.0 failed with error -12", "amdgpu.failed amdgpu/0000:26:00.0 0"},
    {AMD "probe with driver amdgpu failed with error -22", "amdgpu.failed amdgpu/0000:26:00.0 0"},
    {AMD "initializing kernel modesetting (RENOIR 0x1002:0x1636 0x1002:0x0C34 0x02).", "silent"},
    {"[drm] initializing kernel modesetting (NAVI10 0x1002:0x731F 0x1002:0x0C34 0x02).", "silent"},
    {"kfd kfd: amdgpu: device 1002:74a1 NOT added due to errors", "amdgpu.failed amdgpu 1"},
    {"kfd kfd: amdgpu: device 1002:744c NOT added due to errors", "nothing"},
    {AMD "amdgpu: RAS records:120 exceeds 90% of threshold:128",
     "amdgpu.warning amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: SMU: I'm not done with your previous command: SMN_C2PMSG_66:0x0",
     "amdgpu.warning amdgpu/0000:26:00.0 1"},
    {AMD "amdgpu: WARN: GPU is throttled, expect performance decrease. PPT and HBM.",
     "amdgpu.warning amdgpu/0000:26:00.0 1"},

    {"scsi host9: iSCSI Initiator over TCP/IP", "silent"},
    {"scsi host9: usb-storage 1-1:1.0", "silent"},
    {"sd 9:0:0:1: [sdd] tag#41 Sense Key : Medium Error [current]", "silent"},
    {"sd 0:0:0:0: [sda] Attached SCSI disk", "silent"},
    {"nvme nvme3: Reconnecting in 10 seconds...", "silent"},
    {"pci 0000:00:1f.0: [1d0f:8061] type 00 class 0x010802", "silent"},
    {"nvme nvme0: pci function 0000:00:04.0", "silent"},
    {"nvme nvme3: pci function 0000:5e:00.0", "silent"},
    {"block nvme2n1: no available path - failing I/O", "nvme.no-path nvme/nvme2n1 1"},
    {"end_request: I/O error, dev sda, sector 9", "disk.error disk/sda 1"},
    {"megaraid_sas 0000:18:00.0: Reset failed, killing adapter scsi0.",
     "disk.controller disk/0000:18:00.0 1"},
    {"mpt3sas_cm0: SAS host is non-operational !!!!", "disk.controller disk 1"},
    {"md/raid0md127: Disk failure on nvme3n1 detected, failing array.", "raid.failed raid/md127 1"},
    {"md/raid0:md1: Disk failure on nvme3n1 detected, failing array.", "raid.failed raid/md1 1"},
    {"md/raid:md2: Cannot continue operation (2/4 failed).", "raid.failed raid/md2 1"},
    {"md: md2 stopped.", "raid.failed raid/md2 over"},
    {"md/raid10:md3: Disk failure on sdb1, disabling device.", "raid.degraded raid/md3 1"},
    {"md/raid1:md0: active with 1 out of 2 mirrors", "raid.degraded raid/md0 1"},
    {"md/raid:md0: raid level 6 active with 11 out of 12 devices, algorithm 2",
     "raid.degraded raid/md0 1"},
    {"md/raid:md0: raid level 6 active with 12 out of 12 devices, algorithm 2", "nothing"},
    {"md: md0: recovery done.", "raid.degraded raid/md0 over"},
    {"EXT4-fs (md127): I/O error while writing superblock", "filesystem.error filesystem/md127 1"},

    {"mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 4: be00000000800400",
     "mce.uncorrected host 1"},
    {"mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 7: bc00000000010090",
     "mce.uncorrected host 1"},
    {"[Hardware Error]: Uncorrected, software containable error.", "mce.uncorrected host 1"},
    {"Memory failure: 0x3f1: recovery action for reserved kernel page: Ignored",
     "mce.uncorrected host 1"},
    {"Memory failure: 0x3f1: recovery action for already poisoned page: Failed",
     "mce.recovered host 1"},
    {"NMI: PCI system error (SERR) for reason b1 on CPU 0.", "mce.recovered host 1"},
    {"nvidia 0000:3b:00.0: not ready 65535ms after bus reset; giving up",
     "pcie.fatal pci/0000:3b:00.0 1"},

    {"mlx4_core 0000:2a:00.0: Internal error detected:", "nic.failed nic/0000:2a:00.0 1"},
    {"mlx4_core 0000:2a:00.0: Fail to reset HCA", "nic.failed nic/0000:2a:00.0 1"},
    {"mlx4_core 0000:2a:00.0: mlx4_restart_one was ended, ret=0",
     "nic.failed nic/0000:2a:00.0 over"},
    {"efa 0000:4f:00.0 rdmap79s0: Admin queue is closed", "nic.dead nic/0000:4f:00.0 1"},
    {"efa 0000:4f:00.0: Device isn't ready, abort com init", "nic.dead nic/0000:4f:00.0 1"},
    {"infiniband rdmap0s6: Wait for completion (polling) timeout", "nic.dead nic/rdmap0s6 1"},
    {"efa 0000:4f:00.0 efa_0: IB device registered", "nic.dead nic/0000:4f:00.0 over"},
    {"hfi1 0000:18:00.0: hfi1_0: Aborted freeze recovery. Please REBOOT system",
     "nic.dead nic/0000:18:00.0 1"},
    {"ena 0000:00:05.0: Reset attempt failed. Can not reset the device",
     "nic.failed nic/0000:00:05.0 1"},
    {"ena 0000:00:05.0: Device reset completed successfully", "nic.failed nic/0000:00:05.0 over"},
    {"ena 0000:00:05.0 eth0: Keep alive watchdog timeout.", "nic.warning nic/0000:00:05.0 1"},
    {"bnxt_en 0000:21:00.0 ens1np0: Firmware reset aborted", "nic.failed nic/0000:21:00.0 1"},
    {"bnxt_en 0000:21:00.0 (unnamed net_device) (uninitialized): Firmware not responding, "
     "status: 0x0", "nic.warning nic/0000:21:00.0 1"},
    {"ice 0000:17:00.0: Rebuild failed, unload and reload driver", "nic.failed nic/0000:17:00.0 1"},
    {"i40e 0000:17:00.0 eno1: tx_timeout recovery unsuccessful, device is in non-recoverable "
     "state.", "nic.failed nic/0000:17:00.0 1"},
    {"ixgbe 0000:17:00.1: Adapter removed", "nic.failed nic/0000:17:00.1 1"},
    {"igb 0000:17:00.1 eno2: PCIe link lost", "nic.failed nic/0000:17:00.1 1"},
    {"i40e 0000:17:00.0: Firmware recovery mode detected. Limiting functionality.",
     "nic.warning nic/0000:17:00.0 1"},
    {"NETDEV WATCHDOG: eth2 (mlx5_core): transmit queue 9 timed out", "port.timeout port/eth2 1"},
    {"ice 0000:17:00.0 ens1f0: NETDEV WATCHDOG: CPU: 4: transmit queue 9 timed out 5032 ms",
     "port.timeout port/ens1f0 1"},
    {"virtio_net virtio1 ens3: TX timeout on queue: 0, sq: output.0", "port.timeout port/ens3 1"},
    {"bnxt_en 0000:21:00.0 ens1np0: TX timeout detected, starting reset task!",
     "port.timeout port/ens1np0 0"},
    {"i40e 0000:17:00.0 eno1: tx_timeout recovery level 1, txqueue 3", "port.timeout port/eno1 0"},
    {"ixgbe 0000:17:00.1 eno2: Detected Tx Unit Hang", "port.timeout port/eno2 0"},
    {"e1000e 0000:00:1f.6 eno1: Detected Hardware Unit Hang:", "port.timeout port/eno1 0"},
    {"mlx5_core 0000:2a:00.0 eth2: RX timeout on channel: 20, ICOSQ: 0x1ee0",
     "port.timeout port/eth2 1"},
    {"mlx5_core 0000:2a:00.0 ens6np0: Link down", "port.link-lost port/ens6np0 1"},
    {"tg3 0000:04:00.0 eno1: Link is down", "port.link-lost port/eno1 1"},
    {"ice 0000:17:00.0 ens1f0: NIC Link is Down", "port.link-lost port/ens1f0 1"},
    {"mlx5_core 0000:2a:00.0 mlx5_0: Port: 1 Link DOWN", "port.link-lost port/mlx5_0 1"},
    {"igb 0000:17:00.1 eno2: igb: eno2 NIC Link is Down", "port.link-lost port/eno2 1"},
    {"e1000: eth0 NIC Link is Down", "port.link-lost port/eth0 1"},
    {"mlx4_en: eth4: Link Down", "port.link-lost port/eth4 1"},

    {"LustreError: 9:0:(import.c:354:ptlrpc_invalidate_import()) fs-OST0012_UUID: timeout "
     "waiting for callback (1 != 0)", "lustre.stuck lustre/fs-OST0012 1"},
    {"Lustre: Unmounted fs-client", "lustre.outage lustre/fs over"},
    {"ceph: mds0 reconnect denied", "ceph.evicted ceph 1"},
    {"ceph: mds0 session blacklisted", "ceph.evicted ceph 1"},
    {"ceph: [3c1f7a52-90de-4b16-a7c3-5e28d4f0b961 4242]: mds0 session blocklisted",
     "ceph.evicted ceph 1"},
    {"ceph: auto reconnect after blocklisted", "ceph.evicted ceph over"},
    {"libceph: client4242 fsid 3c1f7a52-90de-4b16-a7c3-5e28d4f0b961", "ceph.evicted ceph over"},
    {"ceph: [3c1f7a52-90de-4b16-a7c3-5e28d4f0b961 4242]: mds1 hung", "ceph.outage ceph/mds1 1"},
    {"ceph: mds1 came back", "ceph.outage ceph/mds1 over"},

    {"watchdog: BUG: soft lockup - CPU#94 stuck for 626s!", "kernel.cpu-stuck kernel/CPU#94 1"},
    {"BUG: workqueue lockup - pool cpus=3 node=0 flags=0x0 nice=0 stuck for 57s!",
     "kernel.soft-lockup kernel 1"},
    {"rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:", "kernel.rcu-stall kernel 1"},
    {"INFO: rcu_sched self-detected stall on CPU", "kernel.rcu-stall kernel 1"},
    {"rcu: rcu_sched kthread starved for 5250 jiffies! g9 f0x0", "kernel.rcu-stall kernel 0"},
    {"BUG: Bad page state in process python3  pfn:1a2b3c", "kernel.bad-page kernel 1"},
    {"Oops: Oops: 0000 [#1] PREEMPT SMP NOPTI", "kernel.oops kernel 1"},
    {"Oops: general protection fault, maybe for address 0x0: 0000 [#2] SMP NOPTI",
     "kernel.oops kernel 1"},
    {"Oops: 0002 [#1] SMP PTI", "kernel.oops kernel 1"},
    {"general protection fault, probably for non-canonical address 0xdead000000000122: 0000 "
     "[#1] SMP", "kernel.oops kernel 1"},
    {"invalid opcode: 0000 [#1] SMP NOPTI", "kernel.oops kernel 1"},
    {"divide error: 0000 [#1] SMP", "kernel.oops kernel 1"},
    {"stack segment: 0000 [#1] SMP NOPTI", "kernel.oops kernel 1"},
    {"Bad pagetable: 000d [#1] SMP NOPTI", "kernel.oops kernel 1"},
    {"int3: 0000 [#1] PREEMPT SMP", "kernel.oops kernel 1"},
    {"Internal error: Oops - BUG: 00000000f2000800 [#1] SMP", "kernel.oops kernel 1"},
    {"Oops: Kernel access of bad area, sig: 11 [#1]", "kernel.oops kernel 1"},
    {"BUG: unable to handle page fault for address: ffffb1a4c73ef960", "kernel.oops kernel 0"},
    {"Unable to handle kernel paging request at virtual address ffff800012345678",
     "kernel.oops kernel 0"},
    {"kernel BUG at mm/slub.c:379!", "kernel.oops kernel 0"},
    {"Fixing recursive fault but reboot is needed!", "kernel.oops kernel 0"},

    {"BUG: soft lockup - CPU#3 stuck for 22s! [python3:612]", "kernel.soft-lockup kernel 1"},
    {"NMI watchdog: BUG: soft lockup - CPU#3 stuck for 722s!", "kernel.cpu-stuck kernel/CPU#3 1"},
    {"Watchdog detected hard LOCKUP on cpu 3", "kernel.hard-lockup kernel 1"},
    {"Unable to handle kernel write to read-only memory at virtual address ffff800008000000",
     "kernel.oops kernel 0"},
    {"MCE 0x1a2b3c: dirty LRU page recovery: Recovered", "mce.recovered host 1"},
    {"MCE 0x1a2b3c: reserved kernel page recovery: Ignored", "mce.uncorrected host 1"},
    {"MCE 0x1a2b3c: recovery action for huge page: Failed", "mce.uncorrected host 1"},
    {"sd 5:0:0:0: [sdb] FAILED Result: hostbyte=DID_TRANSPORT_FAILFAST", "silent"},
    {NIC "firmware version: 28.39.1002", "nic.failed nic/0000:2a:00.0 over"},
    {NIC "firmware version: 65535.65535.65535", "nothing"},
    {PORT "pciehp: Slot(3): Link Up", "pcie.fatal pci/0000:00:03.1 over"},
    {"mlx5_port_module_event:1131:(pid 0): Port module event[error]: module 0, Cable error",
     "nic.warning nic 1"},
    {"sd 4:0:0:1: rejecting I/O to offline device", "silent"},
    {"md: md127: raid0 array has a missing/failed member", "raid.failed raid/md127 1"},
    {"block nvme2n1: no path - failing I/O", "nvme.no-path nvme/nvme2n1 1"},
    {"blk_update_request: I/O error, dev xvdb, sector 9", "disk.error disk/xvdb 1"},
    {"blk_update_request: timeout error, dev sda, sector 9", "disk.error disk/sda 1"},
    {"timeout error, dev sda, sector 9 op 0x1:(WRITE)", "disk.error disk/sda 1"},
    {"[drm] RAS event of type ERREVENT_ATHUB_INTERRUPT detected!", "amdgpu.uncorrectable amdgpu 1"},
    {AMD "amdgpu: GPU mode1 reset failed", "amdgpu.failed amdgpu/0000:26:00.0 0"},
    {AMD "[drm] *ERROR* hw_init of IP block <psp> failed -22",
     "amdgpu.failed amdgpu/0000:26:00.0 0"},
    {NIC "0000:2a:00.0:poll_health:300:(pid 0): device's health compromised",
     "nic.failed nic/0000:2a:00.0 1"},
    {"mlx5_core: probe of 0000:2a:00.0 failed with error -16", "nic.failed nic/0000:2a:00.0 0"},
    {NIC "probe with driver mlx5_core failed with error -110", "nic.failed nic/0000:2a:00.0 0"},
    {"efa: probe of 0000:4f:00.0 failed with error -62", "nic.dead nic/0000:4f:00.0 0"},
    {"efa 0000:4f:00.0: probe with driver efa failed with error -62",
     "nic.dead nic/0000:4f:00.0 0"},

    {"r8169 0000:07:00.0 eth0: RTL8168h/8111h, XID 541, IRQ 74", "nothing"},
    {"NVRM: kgspRcAndNotifyAllChannels_IMPL: RC all channels for critical error 79.", "nothing"},
    {"EXT4-fs (loop3): Remounting filesystem read-only", "nothing"},
    {"I/O error, dev sr0, sector 0", "nothing"},
    {"nvme nvme0: I/O 12 QID 3 timeout, aborting", "nothing"},
    {"EDAC MC0: Giving out device to module skx_edac", "nothing"},
    {PORT "AER: enabled with IRQ 27", "nothing"},
    {"NMI watchdog: Enabled. Permanently consumes one hw-PMU counter.", "nothing"},
};
// clang-format on

struct description {
    char text[160];
};

static struct description describe(struct matcher *matcher, const char *message)
{
    struct description out = {""};
    struct observation seen = {0};
    enum match match = matcher_match(matcher, span_of(message), &(struct match_memory){0}, &seen);
    const char *word = match == MATCH_NONE ? "nothing" : "silent";

    if (match == MATCH_OBSERVED && seen.kind == OBSERVED_MESSAGE) {
        text_format(out.text, sizeof out.text, seen.message.recovered ? "%s %s over" : "%s %s %d",
                    seen.message.rule, seen.message.subject, (int)seen.count);
        return out;
    }
    if (match == MATCH_OBSERVED)
        word = seen.kind == OBSERVED_GPU_UUID ? seen.gpu.uuid : "driver";
    text_copy(out.text, sizeof out.text, span_of(seen.kind == OBSERVED_BOOT ? "boot" : word));
    return out;
}

UNIT(test_samples)
{
    struct policy policy = {0};
    struct matcher *matcher = matcher_new(&policy);
    for (size_t i = 0; i < ARRAY_LEN(samples); i++) {
        struct description got = describe(matcher, samples[i][0]);
        if (strcmp(got.text, samples[i][1]) != 0)
            fail_msg("%s: got \"%s\"", samples[i][0], got.text);
    }
    matcher_free(matcher);
}

UNIT(test_every_row_has_a_sample)
{
    for (const struct message_row *row = message_rows; row < message_rows + message_row_count;
         row++) {
        struct pattern *pattern = NULL;
        struct error err;
        assert_int_equal(pattern_compile(row->pattern, &pattern, &err), 0);

        bool found = false;
        for (size_t i = 0; !found && i < ARRAY_LEN(samples); i++) {
            struct span text = span_of(samples[i][0]);
            if (row->flags & (AFTER_DEVICE | AFTER_INTERFACE))
                span_take_through(&text, ": ");
            found = span_take(&text, row->start) && pattern_match(pattern, text) > 0;
        }
        pattern_free(pattern);
        if (!found)
            fail_msg("no sample for %s%s", row->start, row->pattern);
    }
}

/* The kernel starts these messages with a process name, and ends some with a file name. */
UNIT(test_a_process_name_cannot_forge_a_message)
{
    static const char *const middles[] = {
        "[412]: segfault at 0 ip 00007f sp 00007f error 4 in ",
        " invoked oom-killer: gfp_mask=0x100cca ",
        ": page allocation failure: order:4 ",
        " (412): drop_caches: 3 ",
    };
    struct policy policy = {0};
    struct matcher *matcher = matcher_new(&policy);

    for (size_t i = 0; i < ARRAY_LEN(samples); i++) {
        const char *sample = samples[i][0];
        for (size_t middle = 0; middle < ARRAY_LEN(middles); middle++) {
            for (size_t end = 0; end <= strlen(sample); end++) {
                char forged[512];
                text_format(forged, sizeof forged, "%.15s%s%s", sample, middles[middle],
                            sample + end);
                if (strcmp(describe(matcher, forged).text, "nothing") != 0)
                    fail_msg("forged message matched: %s", forged);
            }
        }
    }
    matcher_free(matcher);
}

static void log_lines(struct test_node *fixture, const char *messages)
{
    struct matcher *matcher = matcher_new(&fixture->policy);
    struct match_memory memory = {0};
    for (struct span rest = span_of(messages); !span_empty(rest);) {
        struct observation seen = {.text = span_take_field(&rest, '\n')};
        assert_int_equal(matcher_match(matcher, seen.text, &memory, &seen), MATCH_OBSERVED);
        observe(fixture, seen);
        settle(fixture);
    }
    matcher_free(matcher);
}

#define CONTAINED PORT "DPC: containment event, status:0x1f01\n"
#define NOT_RECOVERED PORT "AER: device recovery failed\n"

UNIT(test_which_findings_expire_on_a_watched_node)
{
    static const struct {
        const char *message;
        enum status at_first, days_later;
    } cases[] = {
        {"Oops: 0002 [#1] SMP PTI", STATUS_UNHEALTHY, STATUS_UNHEALTHY},
        {"efa 0000:4f:00.0 efa_0: Admin queue is closed", STATUS_UNHEALTHY, STATUS_UNHEALTHY},
        {"md/raid:md2: Cannot continue operation (2/4)", STATUS_UNHEALTHY, STATUS_UNHEALTHY},
        {CONTAINED, STATUS_UNHEALTHY, STATUS_HEALTHY},
        {CONTAINED NOT_RECOVERED, STATUS_UNHEALTHY, STATUS_UNHEALTHY},
        {CONTAINED NOT_RECOVERED PORT "pciehp: Slot(3): Link Up", STATUS_UNHEALTHY, STATUS_HEALTHY},
        {NIC "Fatal error 1 detected", STATUS_UNHEALTHY, STATUS_HEALTHY},
        {NIC "health recovery failed", STATUS_UNHEALTHY, STATUS_UNHEALTHY},
        {NIC "health recovery failed\n" NIC "firmware version: 28.39.1002\n" NIC
             "Fatal error 1 detected",
         STATUS_UNHEALTHY, STATUS_HEALTHY},
        {NIC "health recovery failed\n" NIC "firmware version: 28.39.1002", STATUS_UNHEALTHY,
         STATUS_HEALTHY},
        {"ixgbe 0000:17:00.1: Adapter removed", STATUS_UNHEALTHY, STATUS_UNHEALTHY},
        {"ceph: mds0 session blocklisted", STATUS_DEGRADED, STATUS_DEGRADED},
        {"LustreError: fs-OST0001-osc-f: This client was evicted", STATUS_DEGRADED,
         STATUS_DEGRADED},
        {"rcu: INFO: rcu_sched self-detected stall on CPU", STATUS_DEGRADED, STATUS_HEALTHY},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        TEST_NODE(fixture);
        log_lines(fixture, cases[i].message);
        assert_int_equal(node_status(fixture->node), cases[i].at_first);
        pass(fixture, 3 * DAY_MS);
        assert_int_equal(node_status(fixture->node), cases[i].days_later);
        reboot(fixture);
        pass(fixture, 2 * PROBATION_MS);
        assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
    }
}

UNIT(test_a_deadlock_lasts_until_the_probe_succeeds)
{
    TEST_NODE(fixture);
    cover(fixture, SOURCE_GPU_DRIVER, COVERAGE_BLIND);
    observe(fixture, (struct observation){OBSERVED_MESSAGE,
                                          .message = {rules[RULE_GPU_DRIVER_HUNG].name, "gpu"}});
    pass(fixture, 3 * DAY_MS);
    assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
    fixture->probing = true;
    poll_node(fixture);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT(test_setting_the_date_expires_nothing)
{
    TEST_NODE(fixture);
    log_lines(fixture, "nfs: server store01 not responding, timed out");
    fixture->wall_ms += 100 * DAY_MS;
    pass(fixture, HOUR_MS / 2);
    assert_int_equal(node_status(fixture->node), STATUS_DEGRADED);
    fixture->wall_ms -= 200 * DAY_MS;
    pass(fixture, HOUR_MS);
    assert_int_equal(node_status(fixture->node), STATUS_HEALTHY);
}

UNIT_MAIN(cmocka_unit_test(test_samples), cmocka_unit_test(test_every_row_has_a_sample),
          cmocka_unit_test(test_a_process_name_cannot_forge_a_message),
          cmocka_unit_test(test_which_findings_expire_on_a_watched_node),
          cmocka_unit_test(test_a_deadlock_lasts_until_the_probe_succeeds),
          cmocka_unit_test(test_setting_the_date_expires_nothing))
