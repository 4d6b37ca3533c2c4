/* SPDX-License-Identifier: Apache-2.0 */
/* The rules that read NVIDIA's metrics. */
#include "base/clock.h"
#include "catalog/nvidia/fields.h"

/* Each rule's basis gives the evidence for its figure. A field with none has no row. */
const struct field_rule nvidia_field_rules[] = {
    {&rules[RULE_XID], FIELD_LAST_ERROR, TEST_ERROR_CODE},
    {&rules[RULE_GPU_REMAP_FAILED], FIELD_REMAP_FAILED, TEST_ABOVE, .probed = true},
    {&rules[RULE_GPU_PCIE_REPLAYS], FIELD_PCIE_REPLAYS, TEST_RATE, 0.06 * 16 / 60, MINUTE_MS,
     .per_pcie_speed = true},
    {&rules[RULE_GPU_ECC], FIELD_ECC_UNCORRECTED, TEST_ABOVE, .probed = true},
    {&rules[RULE_GPU_REPAIR_PENDING], FIELD_REMAP_PENDING, TEST_ABOVE, .probed = true},
    {&rules[RULE_GPU_REPAIR_PENDING], FIELD_RETIRED_PENDING, TEST_ABOVE, .probed = true},
    {&rules[RULE_GPU_RECOVERY_ACTION], FIELD_RECOVERY_ACTION, TEST_ABOVE, .probed = true},
    {&rules[RULE_GPU_RETIRED_PAGES], FIELD_RETIRED_DBE, TEST_ABOVE, 62,
     .plus_field = FIELD_RETIRED_SBE},
    {&rules[RULE_GPU_SRAM_LIMIT], FIELD_SRAM_EXCEEDED, TEST_ABOVE},
    {&rules[RULE_GPU_UNREPAIRABLE], FIELD_UNREPAIRABLE, TEST_ABOVE},
    {&rules[RULE_GPU_SLOWDOWN], FIELD_CLOCK_EVENTS, TEST_BITS,
     CLOCKS_HW_SLOWDOWN | CLOCKS_HW_THERMAL | CLOCKS_POWER_BRAKE, 30 * SECOND_MS},
    {&rules[RULE_GPU_THERMAL_SLOWDOWN], FIELD_CLOCK_EVENTS, TEST_BITS, CLOCKS_SW_THERMAL,
     30 * SECOND_MS, .must_last = true},
    {&rules[RULE_GPU_FABRIC_FAILED], FIELD_FABRIC_STATUS, TEST_EQUALS, FABRIC_FAILED,
     .probed = true},
    {NULL},
};
