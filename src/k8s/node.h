/* SPDX-License-Identifier: Apache-2.0 */
/* node: what a Kubernetes Node object says about the GPUs and their driver. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "model/observation.h"

/* Finds what a GPU operator is doing to the driver, from Node labels and files under `root`. */
enum driver_work node_driver_work(const json_t *node, const char *root);

/* Adds up capacity and allocatable over all GPU resources. `node` may be NULL. */
struct device_count_seen node_count_devices(const json_t *node);
