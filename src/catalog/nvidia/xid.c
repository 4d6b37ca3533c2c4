/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/nvidia/xid.h"

#include "base/mem.h"

const char *const xid_action_tokens[] = {
    [XID_IGNORE] = "IGNORE",
    [XID_RESTART_APP] = "RESTART_APP",
    [XID_RESET_GPU] = "RESET_GPU",
    [XID_RESTART_VM] = "RESTART_VM",
    [XID_RESTART_BM] = "RESTART_BM",
    [XID_CONTACT_SUPPORT] = "CONTACT_SUPPORT",
    [XID_CHECK_MECHANICALS] = "CHECK_MECHANICALS",
    [XID_UPDATE_SWFW] = "UPDATE_SWFW",
    [XID_CHECK_UVM] = "CHECK_UVM",
    [XID_WORKFLOW_45] = "WORKFLOW_XID_45",
    [XID_WORKFLOW_48] = "WORKFLOW_XID_48",
    [XID_WORKFLOW_NVLINK_ERR] = "WORKFLOW_NVLINK_ERR",
    [XID_WORKFLOW_NVLINK5_ERR] = "WORKFLOW_NVLINK5_ERR",
    [XID_FOLLOW_154] = "XID_154",
    [XID_154_EVAL] = "XID_154_EVAL",
    [XID_UNCLASSIFIED] = NULL,
};

const struct xid_action_row xid_actions[] = {
    [XID_IGNORE] = {OUTCOME_HARMLESS},
    [XID_RESTART_APP] = {OUTCOME_APPLICATION},
    [XID_RESET_GPU] = {OUTCOME_RESET},
    [XID_RESTART_VM] = {OUTCOME_RESTART_VM},
    [XID_RESTART_BM] = {OUTCOME_REBOOT},
    [XID_CONTACT_SUPPORT] = {OUTCOME_SUPPORT},
    [XID_CHECK_MECHANICALS] = {OUTCOME_MECHANICALS},
    [XID_UPDATE_SWFW] = {OUTCOME_UPDATE},
    [XID_CHECK_UVM] = {OUTCOME_UVM_IN_USE,
                       "Harmless if a check finds the driver loaded without UVM or vGPU. A saved "
                       "log cannot show that, so a scan takes them to be in use."},
    [XID_WORKFLOW_45] = {OUTCOME_TEARDOWN_ALONE,
                         "Never takes a GPU out by itself, however often it repeats. Beside a "
                         "graver Xid, that one decides. If it names a cause whose own line is "
                         "gone, that Xid is judged by its code alone."},
    [XID_WORKFLOW_48] = {OUTCOME_DOUBLE_BIT,
                         "Always needs a reset. Beside Xid 63 or 64, drain the GPU first; alone, "
                         "run the field diagnostic afterwards."},
    [XID_WORKFLOW_NVLINK_ERR] = {OUTCOME_LINK_UNDECODED,
                                 "The line's seven registers decide. Harmless bits alone keep the "
                                 "GPU in service. Connection faults, and a third error on one "
                                 "link, call for inspection; the rest for a reset."},
    [XID_WORKFLOW_NVLINK5_ERR] = {OUTCOME_UNCLASSIFIED,
                                  "The line's intrInfo and errorStatus choose IGNORE, RESET_GPU or "
                                  "XID_154_EVAL, whatever its word Fatal or Nonfatal says. A line "
                                  "that matches no rule is unclassified."},
    [XID_FOLLOW_154] = {OUTCOME_RECOVERY_UNKNOWN,
                        "The new action in the line decides. A return to None ends the finding."},
    [XID_154_EVAL] = {OUTCOME_AWAITS_154,
                      "Follows an Xid 154 on the same GPU; without one, it is RESTART_APP."},
    [XID_UNCLASSIFIED] = {OUTCOME_UNCLASSIFIED},
};

#define CERTAIN true
#define INFERRED false
#define IN_SERVICE(remedy) STATUS_HEALTHY, remedy, false
#define OUT(remedy, certainty) STATUS_UNHEALTHY, remedy, certainty
#define RESET_IT "Stop the GPU's jobs and reset it (nvidia-smi -r), or reboot."

const struct error_outcome xid_outcomes[OUTCOME_COUNT] = {
    [OUTCOME_NONE] = {"none"},
    [OUTCOME_HARMLESS] = {"harmless", IN_SERVICE(REMEDY_NONE), NULL, "Nothing; the GPU is fit."},
    [OUTCOME_APPLICATION] = {"application", IN_SERVICE(REMEDY_RERUN), NULL,
                             "Run the job again; the GPU is fit."},
    [OUTCOME_RECURRING] = {"recurring", STATUS_DEGRADED, REMEDY_INSPECT, false,
                           "it keeps returning, in different processes",
                           "If those programs work on other GPUs, run dcgmi diag on this one."},
    [OUTCOME_RESET] = {"reset", OUT(REMEDY_RESET_GPU, CERTAIN), NULL, RESET_IT},
    [OUTCOME_RESTART_VM] = {"restart-vm", OUT(REMEDY_REBOOT, CERTAIN), NULL,
                            "Restart the virtual machine that owns the GPU."},
    [OUTCOME_REBOOT] = {"reboot", OUT(REMEDY_REBOOT, CERTAIN), NULL,
                        "Reboot the node. If it happens again, check the GPU's seating and power."},
    [OUTCOME_SUPPORT] = {"support", OUT(REMEDY_INSPECT, INFERRED), NULL,
                         "NVIDIA gives no recovery step. Send nvidia-bug-report.sh's output to "
                         "your vendor."},
    [OUTCOME_MECHANICALS] = {"mechanicals", OUT(REMEDY_INSPECT, CERTAIN), NULL,
                             "Power the node off and check the GPU's seating and power cables."},
    [OUTCOME_UPDATE] = {"update", OUT(REMEDY_INSPECT, CERTAIN), NULL,
                        "Update the host and guest drivers and the GPU's firmware."},
    [OUTCOME_UNCLASSIFIED] = {"unclassified", OUT(REMEDY_INSPECT, INFERRED),
                              "the catalog gives no action for this",
                              "Look it up in NVIDIA's latest Xid Catalog, and enter its action "
                              "under xid.reclassify."},
    [OUTCOME_IGNORED] = {"ignored", IN_SERVICE(REMEDY_NONE), "ignored by this site's policy",
                         "Nothing, unless xid.ignore or DP_DISABLE_HEALTHCHECKS is wrong."},
    [OUTCOME_ENFORCED] = {"enforced", OUT(REMEDY_RESET_GPU, INFERRED),
                          "enforced by this site's policy", RESET_IT},
    [OUTCOME_TEARDOWN_ALONE] = {"teardown", IN_SERVICE(REMEDY_NONE), "normal when a job is killed",
                                "Nothing. If NVSwitch jobs now fail, restart Fabric Manager."},
    [OUTCOME_TEARDOWN_FOLLOWS] = {"teardown-follows", IN_SERVICE(REMEDY_NONE),
                                  "a side effect of another Xid",
                                  "Nothing of its own; act on this GPU's other findings."},
    [OUTCOME_CAUSE_UNSEEN] = {"cause-unseen", OUT(REMEDY_RESET_GPU, INFERRED),
                              "its own line is gone, and an Xid 45 names it", RESET_IT},
    [OUTCOME_CAUSE_UNSURE] = {"cause-unsure", STATUS_DEGRADED, REMEDY_INSPECT, false,
                              "its own line is gone, and an Xid 45 names it",
                              "Do what \"GPU Recovery Action\" in nvidia-smi -q says."},
    [OUTCOME_DOUBLE_BIT] = {"double-bit", OUT(REMEDY_RESET_GPU, CERTAIN), NULL,
                            RESET_IT " Then run NVIDIA's field diagnostic."},
    [OUTCOME_DOUBLE_BIT_REPAIRED] = {"double-bit-repaired", OUT(REMEDY_RESET_GPU, CERTAIN),
                                     "a memory repair followed",
                                     "Drain the GPU, then reset it (nvidia-smi -r) or reboot."},
    [OUTCOME_LINK_SIDE_EFFECT] = {"link-side-effect", OUT(REMEDY_RESET_GPU, INFERRED),
                                  "the cause may be at the link's far end",
                                  "Deal with errors on its peers first. " RESET_IT},
    [OUTCOME_LINK_ERROR] = {"link-error", OUT(REMEDY_RESET_GPU, CERTAIN), NULL, RESET_IT},
    [OUTCOME_LINK_REPEATED] = {"link-repeated", OUT(REMEDY_INSPECT, CERTAIN),
                               "more than twice on one link",
                               "Reboot to clear it, and report the link to your vendor."},
    [OUTCOME_LINK_CONNECTION] = {"link-connection", OUT(REMEDY_INSPECT, CERTAIN),
                                 "the link's connection is suspect",
                                 "Reseat the link's connections, then run diagnostics."},
    [OUTCOME_LINK_UNDECODED] = {"link-undecoded", OUT(REMEDY_RESET_GPU, INFERRED),
                                "the catalog does not explain its registers",
                                RESET_IT " Report the line to your vendor."},
    [OUTCOME_AWAITS_154] = {"awaits-154", IN_SERVICE(REMEDY_RERUN),
                            "the driver asked for no recovery",
                            "Run the job again; the GPU is fit."},
    /* Its status and remedy are those of the Xid 154. */
    [OUTCOME_FOLLOWS_154] = {"follows-154", OUT(REMEDY_RESET_GPU, CERTAIN),
                             "the driver asked for recovery", "Do what this GPU's Xid 154 says."},
    [OUTCOME_UVM_IN_USE] = {"uvm-in-use", OUT(REMEDY_RESET_GPU, INFERRED), NULL, RESET_IT},
    [OUTCOME_UVM_ABSENT] = {"uvm-absent", IN_SERVICE(REMEDY_NONE), "harmless without UVM or vGPU",
                            "Nothing; the GPU is fit."},
    [OUTCOME_RECOVERY_NONE] = {"recovery-none", IN_SERVICE(REMEDY_NONE),
                               "no recovery is needed any more", "Nothing."},
    [OUTCOME_RECOVERY_RESET] = {"recovery-reset", OUT(REMEDY_RESET_GPU, CERTAIN),
                                "the GPU needs a reset", RESET_IT},
    [OUTCOME_RECOVERY_REBOOT] = {"recovery-reboot", OUT(REMEDY_REBOOT, CERTAIN),
                                 "the node needs a reboot", "Reboot the node."},
    [OUTCOME_RECOVERY_DRAIN_P2P] = {"recovery-drain-p2p", OUT(REMEDY_RESET_GPU, CERTAIN),
                                    "peer-to-peer traffic must stop",
                                    "Stop the jobs that use this GPU with others. If the driver "
                                    "still asks for recovery, reset it (nvidia-smi -r)."},
    [OUTCOME_RECOVERY_DRAIN_RESET] = {"recovery-drain-reset", OUT(REMEDY_RESET_GPU, CERTAIN),
                                      "the GPU must be drained and reset",
                                      "Let the GPU's jobs finish, then reset it (nvidia-smi -r)."},
    [OUTCOME_RECOVERY_IMEX] = {"recovery-imex", OUT(REMEDY_INSPECT, CERTAIN),
                               "its IMEX domain must be recovered",
                               "Look at nvidia-imex on every node of this NVLink domain."},
    [OUTCOME_RECOVERY_UNKNOWN] = {"recovery-unknown", OUT(REMEDY_INSPECT, INFERRED),
                                  "the action is cut off or unknown",
                                  "Do what \"GPU Recovery Action\" in nvidia-smi -q says."},
};

const struct xid_row *xid_find(uint32_t code)
{
    static const struct xid_row unlisted = {0, XID_UNCLASSIFIED, "not in the catalog"};
    return code >= 1 && code <= xid_row_count ? &xid_rows[code - 1] : &unlisted;
}

enum xid_outcome xid_recovery_outcome(uint64_t action)
{
    static const enum xid_outcome by_action[] = {
        OUTCOME_RECOVERY_NONE,      OUTCOME_RECOVERY_RESET,       OUTCOME_RECOVERY_REBOOT,
        OUTCOME_RECOVERY_DRAIN_P2P, OUTCOME_RECOVERY_DRAIN_RESET, OUTCOME_RECOVERY_IMEX,
    };
    return action < ARRAY_LEN(by_action) ? by_action[action] : OUTCOME_RECOVERY_UNKNOWN;
}

bool xid_recovery_is_reset(uint64_t action)
{
    enum xid_outcome outcome = xid_recovery_outcome(action);
    return outcome == OUTCOME_RECOVERY_RESET || outcome == OUTCOME_RECOVERY_DRAIN_RESET;
}

bool xid_plugin_ignores(uint32_t code)
{
    static const uint32_t ignored[] = {13, 31, 43, 45, 68, 109};
    for (size_t i = 0; i < ARRAY_LEN(ignored); i++)
        if (ignored[i] == code)
            return true;
    return false;
}
