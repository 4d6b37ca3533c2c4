/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/nvidia/gpu_models.h"

#include <fnmatch.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"

const char *const generation_names[] = {"any", "pascal", "volta",     "turing", "ampere",
                                        "ada", "hopper", "blackwell", NULL};

/* The first row that fits a name. Link counts are those of NVIDIA's data sheets. */
const struct gpu_model gpu_models[] = {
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

const struct gpu_model *gpu_model_find(const char *name)
{
    for (const struct gpu_model *model = gpu_models; model->name; model++)
        if (strcasecmp(model->name, name) == 0)
            return model;
    return NULL;
}

/* Kubernetes labels join the words of a name with "-". */
static struct span take_word(const char **text)
{
    *text += strspn(*text, " -_");
    struct span word = {*text, *text + strcspn(*text, " -_")};
    *text = word.end;
    return word;
}

static bool has_word(const char *text, struct span wanted)
{
    for (struct span word; !span_empty(word = take_word(&text));)
        if (span_len(word) == span_len(wanted) &&
            strncasecmp(word.at, wanted.at, span_len(word)) == 0)
            return true;
    return false;
}

static bool has_any_word(const char *text, const char *words)
{
    for (struct span word; !span_empty(word = take_word(&words));)
        if (has_word(text, word))
            return true;
    return false;
}

/* As "NVIDIA A10-24Q": its memory in GB, and a letter for its series. */
bool gpu_product_is_virtual(const char *product)
{
    const char *dash = strrchr(product, '-');
    struct span type = span_of(dash ? dash + 1 : "");
    uint64_t gigabytes = 0;
    return has_word(product, span_of("GRID")) ||
           (span_take_number(&type, &gigabytes) && span_len(type) == 1 && strchr("ABCQ", *type.at));
}

const struct gpu_model *gpu_model_recognise(const char *product)
{
    if (gpu_product_is_virtual(product))
        return NULL;
    for (const struct gpu_model *model = gpu_models; model->name; model++) {
        const char *name = model->name;
        if (has_word(product, take_word(&name)) &&
            (!model->words || has_any_word(product, model->words)))
            return model;
    }
    return NULL;
}

bool gpu_product_is_among(const char *product, const char *choice)
{
    if (strchr(choice, '*'))
        return fnmatch(choice, product, FNM_CASEFOLD) == 0;
    const struct gpu_model *model = gpu_model_recognise(product);
    return strcasecmp(choice, "all") == 0 ||
           (model && (model == gpu_model_find(choice) || has_word(model->name, span_of(choice)) ||
                      strcasecmp(generation_names[model->generation], choice) == 0));
}

bool gpu_choice_is_valid(const char *choice)
{
    return strchr(choice, '*') || strcasecmp(choice, "all") == 0 || gpu_model_find(choice) ||
           text_index(generation_names, choice) > GENERATION_ANY;
}

bool gpu_is_instinct(uint32_t device, uint32_t class)
{
    /* From amdgpu's source and ROCm's device plugin, with the virtual functions. */
    static const struct {
        uint32_t first, last;
    } rows[] = {
        {0x7388, 0x7390}, /* MI100 */
        {0x7408, 0x7410}, /* MI210, MI250 */
        {0x74a0, 0x74bd}, /* MI300, MI308, MI325 */
        {0x75a0, 0x75b8}, /* MI350, MI355 */
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        if (device >= rows[i].first && device <= rows[i].last)
            return true;
    return class >> 8 == 0x1200; /* a processing accelerator, as later models are */
}
