/* SPDX-License-Identifier: Apache-2.0 */
/* xid: NVIDIA's Xid Catalog, and the outcome of each of its actions.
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
#define ACTION(id, ...) id,
#include "catalog/nvidia/actions.def"
#undef ACTION
};

enum xid_outcome {
#define OUTCOME(id, ...) id,
#include "catalog/nvidia/action_outcomes.def"
#undef OUTCOME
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

/* The outcome of a recovery action, from Xid 154 or from NVML. */
enum xid_outcome xid_recovery_outcome(uint64_t action);
bool xid_recovery_is_reset(uint64_t action);

/* Whether NVIDIA's device plugin (v0.17.1 to v0.20) ignores this code by default. */
bool xid_plugin_ignores(uint32_t code);

/* Decodes the seven registers of Xid 74. `count` is lower if the line was cut short. */
enum xid_outcome nvlink_decode_bits(const uint32_t *words, size_t count);

struct nvlink5_rule {
    uint32_t xid;
    uint32_t before_575, since_575; /* intrInfo, masked, in the layouts of those drivers */
    enum xid_action action;
    uint32_t statuses[6];
    size_t status_count;
    bool wide; /* the mask has one more bit */
    bool inferred;
};

/* Whether some errors with this code end a job and need no reset, as when a peer fails. */
bool nvlink5_may_need_no_reset(uint32_t xid);

/* Xids 144-150. Returns NULL when the catalog has no rule for these values. */
const struct nvlink5_rule *nvlink5_decode(uint32_t xid, uint32_t intr_info, uint32_t status);

enum sxid_class {
    SXID_NON_FATAL,
    SXID_FATAL,        /* to the GPU or partition on one port */
    SXID_ALWAYS_FATAL, /* to the whole fabric */
};

/* An error of an NVSwitch, up to Hopper. The driver defines about 400 codes. The table has only
 * those to which NVIDIA has given a class. */
struct sxid_row {
    uint32_t code;
    enum sxid_class class;
    const char *mnemonic;
};

extern const struct sxid_row sxid_rows[];
extern const size_t sxid_row_count;
extern const char *const sxid_class_names[];

const struct sxid_row *sxid_find(uint32_t code);
