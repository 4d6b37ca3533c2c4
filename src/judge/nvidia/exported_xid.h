/* SPDX-License-Identifier: Apache-2.0 */
/* exported_xid: judges the field in which dcgm-exporter gives a GPU's last Xid. */
#pragma once

#include "judge/gpu/field_tests.h"

void judge_exported_xids(const struct tested_gpu *gpu);
