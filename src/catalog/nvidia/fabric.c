/* SPDX-License-Identifier: Apache-2.0 */
/* The rows for the fabric's health mask. */
#include "catalog/nvidia/fields.h"

/* NVML's name for the field is there for a test, which compares the numbers with nvml.h. */
#define FIELD(NVML_GPU_FABRIC_HEALTH_MASK_, shift, bits) shift, bits

/* In a field of two bits, 1 is true, 2 false and 0 not supported. The summaries are those of the
 * driver's nvlinkGetFabricHealthSummary(). */
const struct fabric_fault fabric_faults[] = {
    {"its bandwidth is degraded", FIELD(DEGRADED_BW, 0, 0x3), 1, 1, RULE_GPU_FABRIC_LIMITED,
     FABRIC_SUMMARY_LIMITED},
    {"a route is being recovered", FIELD(ROUTE_RECOVERY, 2, 0x3), 1, 1, RULE_GPU_FABRIC_RECOVERING,
     FABRIC_SUMMARY_LIMITED},
    {"a route is unhealthy", FIELD(ROUTE_UNHEALTHY, 4, 0x3), 1, 1, RULE_GPU_FABRIC_UNHEALTHY,
     FABRIC_SUMMARY_UNHEALTHY},
    {"it is recovering from an access timeout", FIELD(ACCESS_TIMEOUT_RECOVERY, 6, 0x3), 1, 1,
     RULE_GPU_FABRIC_RECOVERING, FABRIC_SUMMARY_UNHEALTHY},
    {"its configuration is incorrect", FIELD(INCORRECT_CONFIGURATION, 8, 0xf), 2, 0xf,
     RULE_GPU_FABRIC_UNHEALTHY, FABRIC_SUMMARY_UNHEALTHY},
    {"it is assigned to no partition", FIELD(PARTITION_ASSIGNED, 12, 0x3), 2, 2,
     RULE_GPU_FABRIC_UNHEALTHY, FABRIC_SUMMARY_UNHEALTHY},
    {NULL},
};
