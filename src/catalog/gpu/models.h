/* SPDX-License-Identifier: Apache-2.0 */
/* models: finds a GPU in the vendors' tables of models. The model decides which metrics to
 * expect. */
#pragma once

#include "base/span.h"

struct gpu_model {
    const char *name;    /* as users type it. Up to any "-", it is a word of the driver's name */
    const char *words;   /* the driver's name must also have one of these, if there are any */
    unsigned generation; /* an index into the vendor's list of generations */
    unsigned links;      /* at most: bridges, partitions and virtual machines leave fewer up */
    unsigned pcie_generation; /* of a link of 16 lanes */
};

/* Takes our name for a model, in any letter case. Returns NULL if there is no such model. */
const struct gpu_model *gpu_model_find(const char *name);

/* Takes the driver's name for the product. Returns NULL for a model that is not listed, and for
 * a virtual GPU, which has few of its host's readings. */
const struct gpu_model *gpu_model_recognise(const char *product);

/* Whether the driver's name is that of a virtual GPU. */
bool gpu_product_is_virtual(const char *product);

/* Whether `choice` covers the GPU: "all", one of our names, a generation, or a pattern for the
 * driver's name. "h100" covers "h100-pcie". */
bool gpu_product_is_among(const char *product, const char *choice);

/* Whether `choice` has one of those forms. A pattern contains "*". */
bool gpu_choice_is_valid(const char *choice);

/* Whether a GPU's name has this word, in any letter case. */
bool gpu_name_has_word(const char *text, struct span wanted);
