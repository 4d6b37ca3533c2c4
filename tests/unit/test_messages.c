/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "base/pattern.h"
#include "catalog/messages.h"
#include "read/matcher.h"

#define PORT "pcieport 0000:00:03.1: "
#define NIC "mlx5_core 0000:2a:00.0: "
#define UUID "GPU-3c1f7a52-90de-4b16-a7c3-5e28d4f0b961"

/* Each message, and what it is taken for: a rule, a subject, and a count or "over". */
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
     "lustre.outage lustre/fs-OST0001-osc-ff 1"},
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
            if (row->flags & AFTER_DEVICE)
                span_take_through(&text, ": ");
            found = span_take(&text, row->start) && pattern_match(pattern, text) > 0;
        }
        pattern_free(pattern);
        if (!found)
            fail_msg("no sample for %s%s", row->start, row->pattern);
    }
}

/* The kernel starts these with a process's name, and ends some with a file's. */
UNIT(test_a_process_name_proves_nothing)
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
                    fail_msg("taken in by: %s", forged);
            }
        }
    }
    matcher_free(matcher);
}

UNIT_MAIN(cmocka_unit_test(test_samples), cmocka_unit_test(test_every_row_has_a_sample),
          cmocka_unit_test(test_a_process_name_proves_nothing))
