/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/backend.h"

const struct gpu_reader *const gpu_readers[GPU_VENDOR_COUNT] = {
#define GPU_BACKEND(id, vendor, judge, reader) [id] = &(reader),
#include "model/gpu_backends.def"
#undef GPU_BACKEND
};
