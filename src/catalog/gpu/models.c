/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/gpu/models.h"

#include <fnmatch.h>
#include <strings.h>

#include "base/text.h"
#include "catalog/gpu/vendor.h"

const struct gpu_model *gpu_model_find(const char *name)
{
    FOR_EACH_GPU_VENDOR (vendor)
        for (const struct gpu_model *model = vendor->models; model->name; model++)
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

bool gpu_name_has_word(const char *text, struct span wanted)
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
        if (gpu_name_has_word(text, word))
            return true;
    return false;
}

bool gpu_product_is_virtual(const char *product)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (vendor->is_virtual(product))
            return true;
    return false;
}

static const struct gpu_model *recognise(const char *product, const char **out_generation)
{
    FOR_EACH_GPU_VENDOR (vendor) {
        for (const struct gpu_model *model = vendor->models; model->name; model++) {
            const char *name = model->name;
            if (!gpu_name_has_word(product, take_word(&name)) ||
                (model->words && !has_any_word(product, model->words)))
                continue;
            *out_generation = vendor->generations[model->generation];
            return vendor->is_virtual(product) ? NULL : model;
        }
    }
    return NULL;
}

const struct gpu_model *gpu_model_recognise(const char *product)
{
    return recognise(product, &(const char *){NULL});
}

bool gpu_product_is_among(const char *product, const char *choice)
{
    if (strchr(choice, '*'))
        return fnmatch(choice, product, FNM_CASEFOLD) == 0;
    const char *generation = "";
    const struct gpu_model *model = recognise(product, &generation);
    return strcasecmp(choice, "all") == 0 ||
           (model &&
            (model == gpu_model_find(choice) || gpu_name_has_word(model->name, span_of(choice)) ||
             strcasecmp(generation, choice) == 0));
}

bool gpu_choice_is_valid(const char *choice)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (text_index(vendor->generations, choice) > 0)
            return true;
    return strchr(choice, '*') || strcasecmp(choice, "all") == 0 || gpu_model_find(choice);
}
