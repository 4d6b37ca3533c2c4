/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_library: where the driver's library is, on a host or beneath a driver's container. */
#pragma once

/* The settings gpu.nvml_library, root and gpu.driver_root. */
struct library_search {
    const char *name, *root, *driver_root;
};

/* Returns what to give dlopen(): a path, or else the name as it is. The caller owns it. */
char *nvml_library_find(const struct library_search *search);
