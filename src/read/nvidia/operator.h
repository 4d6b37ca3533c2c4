/* SPDX-License-Identifier: Apache-2.0 */
/* operator: what NVIDIA's GPU Operator is doing to the driver, by its labels and its files. */
#pragma once

#include "read/gpu/backend.h"

enum driver_work operator_driver_work(const json_t *labels, const char *root);
