/* SPDX-License-Identifier: Apache-2.0 */
/* node: what a Kubernetes Node object says about the GPUs and their driver. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "model/observation.h"

/* What a vendor's operator is doing to the driver, by its labels and its files under `root`. */
enum driver_work node_driver_work(const json_t *node, const char *root);

/* Of all GPU resources together. `node` may be NULL. */
struct device_count_seen node_count_devices(const json_t *node);
