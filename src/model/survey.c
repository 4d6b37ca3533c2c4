/* SPDX-License-Identifier: Apache-2.0 */
#include "model/survey.h"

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
