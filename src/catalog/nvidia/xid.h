/* SPDX-License-Identifier: Apache-2.0 */
/* xid: NVIDIA's Xid Catalog, and what each of its actions comes to.
 *
 * A code has an action. The action, with whatever else the line says, gives an outcome, and the
 * outcome holds the status, the remedy and the advice. */
#pragma once

#include "catalog/gpu/vendor.h"

/* How the driver's lines start in the kernel log. */
#define NVRM_TAG "NVRM: "
#define XID_WORDS "NVRM: Xid"
#define XID_START "NVRM: Xid ("
#define SXID_START "nvidia-nvswitch"

enum {
    XID_REPAIR_RECORDED = 63,
    XID_REPAIR_FAILED = 64,
    XID_TEARDOWN = 45,
    XID_CONTAINED = 94,
    XID_RECOVERY_ACTION = 154,
    XID_CHANNEL_RETIRED = 160,
};

enum xid_action {
    XID_IGNORE,
    XID_RESTART_APP,
    XID_RESET_GPU,
    XID_RESTART_VM,
    XID_RESTART_BM,
    XID_CONTACT_SUPPORT,
    XID_CHECK_MECHANICALS,
    XID_UPDATE_SWFW,
    XID_CHECK_UVM,
    XID_WORKFLOW_45,
    XID_WORKFLOW_48,
    XID_WORKFLOW_NVLINK_ERR,
    XID_WORKFLOW_NVLINK5_ERR,
    XID_FOLLOW_154,
    XID_154_EVAL,
    XID_UNCLASSIFIED, /* it has no token, so its NULL ends xid_action_tokens */
};

enum xid_outcome {
    OUTCOME_NONE, /* the finding is not an Xid */
    OUTCOME_HARMLESS,
    OUTCOME_APPLICATION,
    OUTCOME_RECURRING,
    OUTCOME_RESET,
    OUTCOME_RESTART_VM,
    OUTCOME_REBOOT,
    OUTCOME_SUPPORT,
    OUTCOME_MECHANICALS,
    OUTCOME_UPDATE,
    OUTCOME_UNCLASSIFIED,
    OUTCOME_IGNORED,
    OUTCOME_ENFORCED,
    OUTCOME_TEARDOWN_ALONE,
    OUTCOME_TEARDOWN_FOLLOWS,
    OUTCOME_DOUBLE_BIT,
    OUTCOME_DOUBLE_BIT_REPAIRED,
    OUTCOME_LINK_SIDE_EFFECT,
    OUTCOME_LINK_ERROR,
    OUTCOME_LINK_REPEATED,
    OUTCOME_LINK_CONNECTION,
    OUTCOME_LINK_UNDECODED,
    OUTCOME_AWAITS_154,
    OUTCOME_FOLLOWS_154,
    OUTCOME_UVM_IN_USE,
    OUTCOME_UVM_ABSENT,
    OUTCOME_RECOVERY_NONE,
    OUTCOME_RECOVERY_RESET,
    OUTCOME_RECOVERY_REBOOT,
    OUTCOME_RECOVERY_DRAIN_P2P,
    OUTCOME_RECOVERY_DRAIN_RESET,
    OUTCOME_RECOVERY_IMEX,
    OUTCOME_RECOVERY_UNKNOWN,
    OUTCOME_CAUSE_UNSEEN,
    OUTCOME_CAUSE_UNSURE,
    OUTCOME_COUNT,
};

struct xid_row {
    uint32_t code;
    enum xid_action action;
    const char *summary, *mnemonic;
    bool inferred;
};

struct xid_action_row {
    enum xid_outcome outcome; /* when nothing is known but the code */
    const char *workflow;     /* how the rest of the log changes that, if it can */
};

extern const char xid_catalog_version[];
extern const struct xid_row xid_rows[]; /* codes 1 to xid_row_count, in order */
extern const size_t xid_row_count;
extern const char *const xid_action_tokens[];
extern const struct xid_action_row xid_actions[];
extern const struct error_outcome xid_outcomes[OUTCOME_COUNT];

/* A code that the catalog lacks gets an unclassified row with no mnemonic. */
const struct xid_row *xid_find(uint32_t code);

/* What a recovery action asks for, whether Xid 154 or NVML reported it. */
enum xid_outcome xid_recovery_outcome(uint64_t action);
bool xid_recovery_is_reset(uint64_t action);

/* Whether NVIDIA's device plugin (v0.17.1 to v0.20) ignores this code unless told otherwise. */
bool xid_plugin_ignores(uint32_t code);
