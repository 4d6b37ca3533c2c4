/* SPDX-License-Identifier: Apache-2.0 */
/* dcgm_series: parses one line of dcgm-exporter's page. */
#pragma once

#include "read/gpu/backend.h"

bool dcgm_series_parse(struct span line, struct series *series);
