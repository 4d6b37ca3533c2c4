/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_codes: what each of NVML's return codes means for the node. */
#pragma once

#include "catalog/gpu/vendor.h"

enum nvml_code {
    NVML_CODE_SUCCESS = 0,
    NVML_CODE_NOT_SUPPORTED = 3,
    NVML_CODE_NOT_FOUND = 6,
    NVML_CODE_DRIVER_NOT_LOADED = 9,
    NVML_CODE_LIBRARY_NOT_FOUND = 12,
    NVML_CODE_FUNCTION_NOT_FOUND = 13,
    NVML_CODE_ARGUMENT_VERSION_MISMATCH = 25,
    NVML_CODE_GPU_NOT_FOUND = 28,
    NVML_CODE_UNKNOWN = 999,
};

/* The names are those of nvml.h, without "NVML_ERROR_". An unlisted code gets UNKNOWN's row. */
const struct driver_code *nvml_code_find(int code);
