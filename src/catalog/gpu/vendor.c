/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/gpu/vendor.h"

const struct gpu_vendor *const gpu_vendors[GPU_VENDOR_COUNT + 1] = {
#define GPU_BACKEND(id, vendor, ...) [id] = &(vendor),
#include "model/gpu_backends.def"
#undef GPU_BACKEND
};

const struct gpu_vendor *gpu_vendor_of_rule(const char *rule)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if ((vendor->error_rule && strcmp(vendor->error_rule->name, rule) == 0) ||
            (vendor->switch_rule && strcmp(vendor->switch_rule->name, rule) == 0))
            return vendor;
    return NULL;
}

const struct gpu_vendor *gpu_vendor_of_switch_service(const char *name)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (vendor->switch_service && strcmp(vendor->switch_service, name) == 0)
            return vendor;
    return NULL;
}

const struct gpu_vendor *gpu_vendor_of_pci_id(uint32_t pci_id)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (vendor->pci_id == pci_id)
            return vendor;
    return NULL;
}

const struct gpu_vendor *gpu_vendor_of_log_tag(struct span message)
{
    FOR_EACH_GPU_VENDOR (vendor)
        if (span_starts(message, vendor->log_tag))
            return vendor;
    return NULL;
}
