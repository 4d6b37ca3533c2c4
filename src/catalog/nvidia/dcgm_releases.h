/* SPDX-License-Identifier: Apache-2.0 */
/* dcgm_releases: what differs between the releases of dcgm-exporter, besides the fields' names. */
#pragma once

#include "catalog/nvidia/fields.h"

enum {
    RELEASE_OLDEST = RELEASE(3, 2, 0), /* the oldest whose names we know */
    RELEASE_OF_AKS = RELEASE(4, 8, 2),
    RELEASE_OF_NEW_TYPES = RELEASE(4, 8, 3),
    RELEASE_WITHOUT_LIMIT = RELEASE(4, 8, 4),

    WATCHED_FIELDS_MAX = 127, /* for one kind of device, until RELEASE_WITHOUT_LIMIT */
};

struct release_text {
    char text[16];
};

/* Takes "4.8.2", or an image's tag such as "4.5.3-4.8.2-distroless". */
bool dcgm_release_parse(const char *text, unsigned *out);
struct release_text dcgm_release_format(unsigned release);

/* The types that a counters file may declare. The list ends with NULL. */
const char *const *dcgm_release_types(unsigned release);
