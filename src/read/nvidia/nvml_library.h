/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_library: where the driver's library is, on a host or beneath a driver's container. */
#pragma once

#include "read/gpu/backend.h"

/* Returns what to give dlopen(): a path, or else the name as it is. The caller owns it. */
char *nvml_library_find(const struct library_search *search);
