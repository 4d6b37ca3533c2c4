/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/nvidia/gpu_models.h"

#include "base/span.h"

const char *const nvidia_generations[] = {"any", "pascal", "volta",     "turing", "ampere",
                                          "ada", "hopper", "blackwell", NULL};

/* The first row that fits a name. Link counts are those of NVIDIA's data sheets. */
const struct gpu_model nvidia_models[] = {
    {"p100-pcie", "pcie", GENERATION_PASCAL, 0, 3},
    {"p100", NULL, GENERATION_PASCAL, 4, 3},
    {"v100-pcie", "pcie", GENERATION_VOLTA, 0, 3},
    {"v100", NULL, GENERATION_VOLTA, 6, 3},
    {"t4", NULL, GENERATION_TURING, 0, 3},
    {"a10", NULL, GENERATION_AMPERE, 0, 4},
    {"a10g", NULL, GENERATION_AMPERE, 0, 4},
    {"a30", NULL, GENERATION_AMPERE, 4, 4},
    {"a40", NULL, GENERATION_AMPERE, 4, 4},
    {"a100", NULL, GENERATION_AMPERE, 12, 4},
    {"a800", NULL, GENERATION_AMPERE, 8, 4},
    {"l4", NULL, GENERATION_ADA, 0, 4},
    {"l40", NULL, GENERATION_ADA, 0, 4},
    {"l40s", NULL, GENERATION_ADA, 0, 4},
    {"h100-pcie", "pcie nvl", GENERATION_HOPPER, 12, 5},
    {"h100", NULL, GENERATION_HOPPER, 18, 5},
    {"h200", NULL, GENERATION_HOPPER, 18, 5},
    {"h800", NULL, GENERATION_HOPPER, 8, 5},
    {"gh200", NULL, GENERATION_HOPPER, 18, 5},
    {"b200", NULL, GENERATION_BLACKWELL, 18, 5},
    {"b300", NULL, GENERATION_BLACKWELL, 18, 6},
    {"gb200", NULL, GENERATION_BLACKWELL, 18, 6},
    {"gb300", NULL, GENERATION_BLACKWELL, 18, 6},
    {NULL},
};

/* As "NVIDIA A10-24Q": its memory in GB, and a letter for its series. */
bool is_vgpu(const char *product)
{
    const char *dash = strrchr(product, '-');
    struct span type = span_of(dash ? dash + 1 : "");
    uint64_t gigabytes = 0;
    return gpu_product_has_word(product, "GRID") ||
           (span_take_number(&type, &gigabytes) && span_len(type) == 1 && strchr("ABCQ", *type.at));
}
