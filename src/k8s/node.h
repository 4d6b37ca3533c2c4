/* SPDX-License-Identifier: Apache-2.0 */
/* node: what a Kubernetes Node object says of NVIDIA's stack on it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "model/enums.h"

/* What the GPU Operator is doing to the driver, by its labels and its files under `root`. */
enum driver_work node_driver_work(const json_t *node, const char *root);

/* Of NVIDIA's resources together. */
struct node_devices {
    bool advertised;
    uint64_t capacity, allocatable;
};

struct node_devices node_count_devices(const json_t *node);
