/* SPDX-License-Identifier: Apache-2.0 */
/* sxid: the errors of an NVSwitch, up to Hopper. The driver defines about 400 codes; these are
 * the ones that NVIDIA has classed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum sxid_class {
    SXID_NON_FATAL,
    SXID_FATAL,        /* to the GPU or partition on one port */
    SXID_ALWAYS_FATAL, /* to the whole fabric */
};

struct sxid_row {
    uint32_t code;
    enum sxid_class class;
    const char *mnemonic;
};

extern const struct sxid_row sxid_rows[];
extern const size_t sxid_row_count;
extern const char *const sxid_class_names[];

const struct sxid_row *sxid_find(uint32_t code);
