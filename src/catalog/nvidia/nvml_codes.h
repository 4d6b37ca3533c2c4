/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_codes: what each of NVML's return codes says about the node. */
#pragma once

#include "catalog/rules.h"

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

enum driver_code_meaning {
    MEANS_SUCCESS,
    MEANS_NO_FEATURE, /* this GPU or driver does not have it */
    MEANS_NO_ACCESS,  /* we may not, or could not, ask */
    MEANS_RETRY,      /* a fault only if it persists */
    MEANS_FAULT,
};

struct driver_code {
    int code;
    const char *name; /* as in nvml.h, less its "NVML_ERROR_" */
    enum driver_code_meaning meaning;
    enum rule_id rule; /* for a retry or a fault */
};

/* A code that is not listed gets the row of UNKNOWN. */
const struct driver_code *nvml_code_find(int code);
