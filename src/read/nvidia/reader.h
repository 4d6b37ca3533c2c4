/* SPDX-License-Identifier: Apache-2.0 */
/* reader: the functions in NVIDIA's table of readers. read/gpu/backend.h describes them. */
#pragma once

#include "read/gpu/backend.h"

unsigned nvml_list_gpus(struct probe_series *series, const struct library_search *library);
void nvml_read_gpu(struct probe_series *series, unsigned index,
                   const struct probe_request *request);
void nvml_measure_gpu(unsigned index, const struct measure_request *request,
                      struct metrics_slot *slot);
bool nvml_listen(struct probe_series *series);
bool nvml_await_event(unsigned count, struct probe_notice *out, unsigned *out_index);
void gpu_use_read(const struct library_search *library, struct gpu_use *use);

bool switches_need_manager(const struct host_source *source, bool is_thorough);
enum driver_work operator_driver_work(const json_t *labels, const char *root);

int xid_line_parse(struct span message, struct observation *out);
bool xid_line_is_cut(struct span message);
bool xid_line_is_quoted(struct span text);
bool bug_report_heading(struct span line, enum section *section);
struct span bug_report_host(struct span line);
bool dcgm_series_parse(struct span line, struct series *series);
