/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/waits.h"

#include "base/mem.h"
#include "catalog/gpu/vendor.h"

const char *const wait_kind_names[] = {"other", "rest", "disk",   "nvidia", "nfs",  "lustre",
                                       "panfs", "gpfs", "beegfs", "ceph",   "fuse", NULL};

/* The first matching row is used. FUSE's symbols were seen in real stalls. The others come from
 * each filesystem's source or from published traces. */
// clang-format off
static const struct wait_row rows[] = {
    {"futex_", WAIT_IDLE, true}, {"__futex_", WAIT_IDLE, true},
    {"hrtimer_nanosleep", WAIT_IDLE, true}, {"do_nanosleep", WAIT_IDLE, true},
    {"do_wait", WAIT_IDLE, true}, {"do_sigtimedwait", WAIT_IDLE, true}, {"sigsuspend", WAIT_IDLE, true},
    {"ep_poll", WAIT_IDLE, true}, {"do_epoll_wait", WAIT_IDLE, true}, {"do_select", WAIT_IDLE, true},
    {"do_sys_poll", WAIT_IDLE, true}, {"poll_schedule_timeout", WAIT_IDLE, true},
    {"pipe_", WAIT_IDLE, true}, {"anon_pipe_", WAIT_IDLE, true},
    {"fuse_dev_", WAIT_IDLE, true}, /* a FUSE server with nothing to do, such as a container's */

    {"kernel_clone", WAIT_OTHER, true}, {"wait_for_vfork_done", WAIT_OTHER, true},

    {"rpc_wait_bit_killable", WAIT_NFS, true}, {"nfs_wait_bit_killable", WAIT_NFS, true},
    {"rpc_", WAIT_NFS}, {"__rpc_execute", WAIT_NFS}, {"nfs_", WAIT_NFS}, {"nfs3_", WAIT_NFS},
    {"nfs4_", WAIT_NFS}, {"pnfs_", WAIT_NFS},

    {"ll_rw_block", WAIT_DISK},
    {"ptlrpc_", WAIT_LUSTRE}, {"ldlm_completion_ast", WAIT_LUSTRE}, {"cl_sync_io_wait", WAIT_LUSTRE},
    {"osc_", WAIT_LUSTRE}, {"obd_get_mod_rpc_slot", WAIT_LUSTRE}, {"ll_", WAIT_LUSTRE},

    {"pan_", WAIT_PANFS}, {"_pan_", WAIT_PANFS},
    {"cxiWaitEventWait", WAIT_GPFS}, {"gpfs_", WAIT_GPFS},
    {"FhgfsOps", WAIT_BEEGFS}, {"MessagingTk_", WAIT_BEEGFS}, {"__commkit_", WAIT_BEEGFS},
    {"ceph_", WAIT_CEPH}, {"__ceph_", WAIT_CEPH},
    {"request_wait_answer", WAIT_FUSE}, {"fuse_", WAIT_FUSE}, {"__fuse_", WAIT_FUSE},

    {"jbd2_", WAIT_DISK}, {"ext4_", WAIT_DISK}, {"xfs_", WAIT_DISK}, {"xlog_", WAIT_DISK},
    {"btrfs_", WAIT_DISK}, {"blk_", WAIT_DISK}, {"submit_bio_wait", WAIT_DISK},
    {"rq_qos_wait", WAIT_DISK}, {"md_", WAIT_DISK},
};
// clang-format on

const struct wait_row *wait_find(struct span symbol)
{
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        if (span_starts(symbol, rows[i].prefix))
            return &rows[i];

    static const struct wait_row in_gpu_driver = {"", WAIT_GPU};
    FOR_EACH_GPU_VENDOR (vendor)
        if (span_starts_any(symbol, vendor->wait_symbols))
            return &in_gpu_driver;
    return NULL;
}

enum wait_kind wait_kind_of_filesystem(struct span type)
{
    if (span_equals(type, "fusectl") || span_equals(type, "nfsd"))
        return WAIT_OTHER;
    for (enum wait_kind kind = WAIT_NFS; wait_kind_names[kind]; kind++)
        if (span_starts(type, wait_kind_names[kind]))
            return kind;
    return WAIT_OTHER;
}
