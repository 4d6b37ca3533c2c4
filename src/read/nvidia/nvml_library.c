/* SPDX-License-Identifier: Apache-2.0 */
#include "read/nvidia/nvml_library.h"

#include <string.h>
#include <unistd.h>

#include "base/mem.h"

/* The first six are where the GPU Operator looks. */
static const char *const library_folders[] = {
    "usr/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "lib64",
    "lib/x86_64-linux-gnu",
    "lib/aarch64-linux-gnu",
    "usr/lib/x86_64-linux-gnu/nvidia/current", /* Debian */
    "home/kubernetes/bin/nvidia/lib64",        /* Container-Optimized OS on GKE */
    "var/lib/nvidia/lib64",                    /* the same, outside GKE */
    "usr/lib/nvidia/tesla",                    /* Bottlerocket */
    "usr/local/glibc/usr/lib",                 /* Talos 1.12 */
    "usr/local/lib",                           /* Talos 1.13 */
    "usr/lib", /* last, because some systems keep the 32-bit library here */
};

char *nvml_library_find(const struct library_search *search)
{
    const char *name = search->name, *root = search->root;
    /* The loader knows our own root better than any list does. */
    const char *const places[] = {search->driver_root, strcmp(root, "/") == 0 ? NULL : "", NULL};
    for (const char *const *place = places; *place && !strchr(name, '/'); place++) {
        for (size_t i = 0; i < ARRAY_LEN(library_folders); i++) {
            AUTO_FREE char *path = xasprintf("%s/%s/%s/%s", root, *place, library_folders[i], name);
            if (access(path, F_OK) == 0)
                return STEAL(path);
        }
    }
    return xstrdup(name);
}
