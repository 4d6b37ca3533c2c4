/* SPDX-License-Identifier: Apache-2.0 */
/* Decodes the register values in NVLink Xids, as NVIDIA's Xid Catalog describes. */
#include "base/mem.h"
#include "catalog/nvidia/xid.h"

#define NVLINK_WORDS 7
#define BIT(n) (UINT32_C(1) << (n))

/* Xid 74: what the set bits of each of its seven words mean, most severe first. The catalog gives
 * them for Hopper. */
static const struct {
    enum xid_outcome outcome;
    uint32_t bits[NVLINK_WORDS];
} bit_rows[] = {
    {OUTCOME_LINK_CONNECTION,
     {[0] = BIT(8) | BIT(9) | BIT(12) | BIT(16) | BIT(17) | BIT(21) | BIT(22) | BIT(24) | BIT(28)}},
    /* ECC and parity */
    {OUTCOME_LINK_ERROR,
     {[0] = BIT(4) | BIT(5),
      [2] = BIT(0) | BIT(1) | BIT(2) | BIT(6),
      [4] = BIT(18) | BIT(19) | BIT(21) | BIT(22) | BIT(24) | BIT(25) | BIT(27) | BIT(28)}},
    /* "report if repeated" */
    {OUTCOME_LINK_ERROR, {[0] = BIT(27) | BIT(29), [2] = BIT(16) | BIT(17) | BIT(18) | BIT(19)}},
    {OUTCOME_LINK_SIDE_EFFECT, {[0] = BIT(1) | BIT(20), [3] = BIT(16) | BIT(17) | BIT(18)}},
    {OUTCOME_HARMLESS,
     {[0] = BIT(0) | BIT(23) | BIT(30), [4] = BIT(20) | BIT(23) | BIT(26) | BIT(29)}},
};

enum xid_outcome nvlink_decode_bits(const uint32_t *words, size_t count)
{
    uint32_t unexplained = 0;
    size_t worst = ARRAY_LEN(bit_rows);

    for (size_t word = 0; word < count; word++) {
        uint32_t left = words[word];
        for (size_t row = 0; row < ARRAY_LEN(bit_rows); row++) {
            if ((left & bit_rows[row].bits[word]) && row < worst)
                worst = row;
            left &= ~bit_rows[row].bits[word];
        }
        unexplained |= left;
    }

    if (worst == ARRAY_LEN(bit_rows))
        return OUTCOME_LINK_UNDECODED;
    /* Only the whole line can show that an error is harmless. */
    if (bit_rows[worst].outcome == OUTCOME_HARMLESS && (unexplained || count < NVLINK_WORDS))
        return OUTCOME_LINK_UNDECODED;
    return bit_rows[worst].outcome;
}

#define ANY_STATUS .status_count = 0
#define STATUS(...) \
    .statuses = {__VA_ARGS__}, .status_count = ARRAY_LEN(((uint32_t[]){__VA_ARGS__}))

/* Xids 144-150: the catalog's 95 decode rules. Rules that differ only in errorStatus share a row. A
 * rule is inferred if the catalog names a peer device or software as a possible cause. */
static const struct nvlink5_rule nvlink5_rules[] = {
    /* SAW_MVB */
    {144, 0x21, 0x1, XID_IGNORE, STATUS(0x1, 0x4, 0x8, 0x20)},
    {144, 0x21, 0x1, XID_RESET_GPU, STATUS(0x2, 0x10)},
    /* RLW_CTRL */
    {145, 0x62, 0x3, XID_IGNORE, STATUS(0x80000000)},
    /* RLW_REMAP */
    {145, 0x82, 0x4, XID_154_EVAL, STATUS(0x1, 0x2, 0x4, 0x8, 0x10, 0x20)},
    {145, 0x82, 0x4, XID_RESET_GPU, STATUS(0x40, 0x80)},
    {145, 0x82, 0x4, XID_IGNORE, STATUS(0x100, 0x200, 0x80000000)},
    /* RLW_RSPCOL */
    {145, 0xa2, 0x5, XID_IGNORE, STATUS(0x1, 0x80000000)},
    {145, 0xa2, 0x5, XID_RESET_GPU, STATUS(0x2)},
    /* RLW_RXPIPE */
    {145, 0xc2, 0x6, XID_IGNORE, STATUS(0x1, 0x2, 0x4), .wide = true},
    {145, 0x4c2, 0x86, XID_RESET_GPU, STATUS(0x1, 0x2, 0x4), .wide = true},
    {145, 0xc2, 0x6, XID_IGNORE, STATUS(0x8, 0x80000000)},
    /* RLW_SRC_TRACK */
    {145, 0xe2, 0x7, XID_RESET_GPU, STATUS(0x1, 0x10, 0x20)},
    {145, 0xe2, 0x7, XID_IGNORE, STATUS(0x2, 0x80000000)},
    {145, 0xe2, 0x7, XID_154_EVAL, STATUS(0x4, 0x8)},
    /* RLW_TAGSTATE */
    {145, 0x102, 0x8, XID_IGNORE, STATUS(0x1, 0x10000, 0x80000000)},
    {145, 0x102, 0x8, XID_RESET_GPU, STATUS(0x2, 0x20000, 0x100000)},
    /* TLW_CTRL */
    {146, 0x123, 0x9, XID_IGNORE, STATUS(0x1, 0x2, 0x80000000)},
    {146, 0x123, 0x9, XID_RESET_GPU, STATUS(0x4)},
    /* TLW_RX/TLW_RX_PIPE0 */
    {146, 0x143, 0xa, XID_IGNORE, STATUS(0x1, 0x2, 0x80000000)},
    {146, 0x143, 0xa, XID_RESET_GPU, STATUS(0x4)},
    /* TLW_RX/TLW_RX_PIPE1 */
    {146, 0x143, 0xb, XID_IGNORE, STATUS(0x1, 0x2, 0x80000000)},
    {146, 0x143, 0xb, XID_RESET_GPU, STATUS(0x4)},
    /* TLW_TX/TLW_TX_PIPE0 */
    {146, 0x163, 0xc, XID_IGNORE, STATUS(0x1, 0x2, 0x80000000)},
    {146, 0x163, 0xc, XID_RESET_GPU, STATUS(0x4)},
    /* TLW_TX/TLW_TX_PIPE1 */
    {146, 0x163, 0xd, XID_IGNORE, STATUS(0x1, 0x2, 0x80000000)},
    {146, 0x163, 0xd, XID_RESET_GPU, STATUS(0x4)},
    /* TREX */
    {147, 0x184, 0xe, XID_IGNORE, STATUS(0x1, 0x80000000)},
    /* NVLPW_CTRL/NVLPW */
    {148, 0x5, 0xf, XID_IGNORE, STATUS(0x80000000)},
    /* NETIR/NETIR_INT */
    {149, 0x6, 0x18, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    /* NETIR_LINK_EVT/NETIR_LINK_DOWN */
    {149, 0x1c6, 0x11, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x1001c6, 0x100011, XID_RESET_GPU, ANY_STATUS},
    {149, 0x2001c6, 0x200011, XID_RESET_GPU, ANY_STATUS},
    {149, 0x4001c6, 0x400011, XID_RESET_GPU, ANY_STATUS},
    {149, 0xa001c6, 0xa00011, XID_RESET_GPU, ANY_STATUS},
    {149, 0xf001c6, 0xf00011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x10001c6, 0x1000011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x11001c6, 0x1100011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x12001c6, 0x1200011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x15001c6, 0x1500011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x16001c6, 0x1600011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x20001c6, 0x2000011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x21001c6, 0x2100011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x22001c6, 0x2200011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x23001c6, 0x2300011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x24001c6, 0x2400011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x25001c6, 0x2500011, XID_RESET_GPU, ANY_STATUS, .inferred = true},
    {149, 0x26001c6, 0x2600011, XID_IGNORE, ANY_STATUS},
    {149, 0x28001c6, 0x2800011, XID_IGNORE, ANY_STATUS},
    {149, 0x2a001c6, 0x2a00011, XID_RESET_GPU, ANY_STATUS},
    {149, 0x2b001c6, 0x2b00011, XID_RESET_GPU, ANY_STATUS},
    /* NETIR_BER_EVENT */
    {149, 0x226, 0x13, XID_IGNORE, STATUS(0x0, 0x1, 0x2, 0x3)},
    /* NETIR_MFDE_EVENT */
    {149, 0x246, 0x14, XID_RESET_GPU, STATUS(0x1, 0x4, 0x5, 0x7)},
    {149, 0x246, 0x14, XID_IGNORE, STATUS(0x3)},
    /* MSE Degraded */
    {150, 0x0, 0x0, XID_RESET_GPU, STATUS(0x0, 0xffffffff)},
    /* MSE_WATCHDOG */
    {150, 0x0, 0x0, XID_RESET_GPU, STATUS(0x0)},
};

bool nvlink5_may_need_no_reset(uint32_t xid)
{
    for (size_t i = 0; i < ARRAY_LEN(nvlink5_rules); i++)
        if (nvlink5_rules[i].xid == xid && nvlink5_rules[i].action == XID_154_EVAL)
            return true;
    return false;
}

const struct nvlink5_rule *nvlink5_decode(uint32_t xid, uint32_t intr_info, uint32_t status)
{
    for (size_t i = 0; i < ARRAY_LEN(nvlink5_rules); i++) {
        const struct nvlink5_rule *rule = &nvlink5_rules[i];
        /* A log seldom names the driver, so try both layouts. They overlap only for Xid 150,
         * whose rules agree. */
        bool before_575 = (intr_info & (rule->wide ? 0x03f007ff : 0x03f003ff)) == rule->before_575;
        bool since_575 = (intr_info & (rule->wide ? 0x03f000ff : 0x03f0007f)) == rule->since_575;
        if (rule->xid != xid || !(before_575 || since_575))
            continue;
        if (rule->status_count == 0)
            return rule;
        for (size_t j = 0; j < rule->status_count; j++)
            if (rule->statuses[j] == status)
                return rule;
    }
    return NULL;
}
