/* SPDX-License-Identifier: Apache-2.0 */
/* nvml: the child's side of a probe. It loads NVML and asks each GPU how it is. Any call may
 * never return, so before each one it sends all that it knows so far, with the call's name. */
#pragma once

#include "model/survey.h"

enum {
    RECORD_OF_DRIVER = -1
};

struct probe_record {
    int index; /* of a GPU, or RECORD_OF_DRIVER */
    union {
        struct driver_info driver;
        struct driver_gpu gpu;
    };
};

_Noreturn void nvml_probe_main(const char *library);
