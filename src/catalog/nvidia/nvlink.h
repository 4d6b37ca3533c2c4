/* SPDX-License-Identifier: Apache-2.0 */
/* nvlink: decodes the register values in NVLink Xids, as NVIDIA's Xid Catalog directs. */
#pragma once

#include "catalog/nvidia/xid.h"

enum {
    NVLINK_WORDS = 7
};

/* Xid 74. `count` is below NVLINK_WORDS when the line was cut short. */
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
bool nvlink5_may_spare_gpu(uint32_t xid);

/* Xids 144-150. Returns NULL when the catalog has no rule for these values. */
const struct nvlink5_rule *nvlink5_decode(uint32_t xid, uint32_t intr_info, uint32_t status);
