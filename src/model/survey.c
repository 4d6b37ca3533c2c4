/* SPDX-License-Identifier: Apache-2.0 */
#include "model/survey.h"

#include "base/codec.h"

void reading_code(const struct codec *codec, const char *key, struct reading *reading)
{
    if (codec->loading)
        reading->known = json_object_get(codec->object, key) != NULL;
    else if (reading->known)
        json_object_set_new(codec->object, key, json_integer(0)); /* zero is a reading too */
    CODE_NUMBER(key, reading->value, INT64_MAX);
}

void mig_devices_code(const struct codec *codec, struct mig_devices *mig)
{
    CODE_FLAG("mig_known", mig->known);
    mig->count = codec_count(codec, "mig", mig->count, MIG_DEVICES_MAX);
    for (size_t i = 0; i < mig->count; i++) {
        struct codec item = codec_item(codec, "mig", i);
        mig->prints[i] = (uint64_t)codec_number(&item, "print", (int64_t)mig->prints[i], INT64_MAX);
    }
}

bool survey_driver_lists(const struct gpu_survey *survey, const struct pci_address *pci)
{
    for (size_t i = 0; i < survey->driver.gpu_count; i++)
        if (pci_address_equal(&survey->listed[i].pci, pci))
            return true;
    return false;
}

bool survey_bus_shows(const struct gpu_survey *survey, const struct pci_address *pci)
{
    for (size_t i = 0; i < survey->on_bus_count; i++)
        if (pci_address_equal(&survey->on_bus[i].pci, pci))
            return true;
    return false;
}

size_t survey_count_bound(const struct gpu_survey *survey, enum gpu_binding binding)
{
    size_t count = 0;
    for (size_t i = 0; i < survey->on_bus_count; i++)
        count += survey->on_bus[i].binding == binding;
    return count;
}
