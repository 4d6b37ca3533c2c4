/* SPDX-License-Identifier: Apache-2.0 */
/* nvml: what a probe's child asks of NVML, as read/gpu/backend.h describes it. */
#pragma once

#include "read/gpu/backend.h"

unsigned nvml_list_gpus(struct probe_series *series, const struct library_search *library);
void nvml_read_gpu(struct probe_series *series, unsigned index,
                   const struct probe_request *request);
void nvml_measure_gpu(unsigned index, const struct measure_request *request,
                      struct metrics_slot *slot);
bool nvml_listen(struct probe_series *series);
bool nvml_await_event(struct probe_notice *out, unsigned *out_index);
