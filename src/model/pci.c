/* SPDX-License-Identifier: Apache-2.0 */
#include "model/pci.h"

#include <stdio.h>

#include "base/text.h"

struct pci_address pci_address_make(uint32_t domain, uint32_t bus, uint32_t device,
                                    uint32_t function)
{
    struct pci_address address = {""};
    text_format(address.text, sizeof address.text, "%04x:%02x:%02x.%x", domain, bus, device,
                function);
    return address;
}

uint32_t pci_bus_number(const char *address)
{
    struct span rest = span_of(address);
    uint32_t bus = 0;
    return span_take_through(&rest, ":") && span_take_hex(&rest, &bus) ? bus : 0;
}

struct pci_address pci_placeholder(uint32_t index)
{
    struct pci_address address;
    snprintf(address.text, sizeof address.text, "#%u", index);
    return address;
}

bool pci_address_take(struct span *text, struct pci_address *out)
{
    struct span rest = *text;
    uint32_t domain = 0, bus = 0, device = 0, function = 0;

    if (!span_take_hex(&rest, &domain) || !span_take(&rest, ":") || !span_take_hex(&rest, &bus) ||
        !span_take(&rest, ":") || !span_take_hex(&rest, &device))
        return false;
    if (span_take(&rest, ".") && !span_take_hex(&rest, &function))
        return false;
    if (bus > 0xff || device > 0xff || function > 0xf)
        return false;

    *out = pci_address_make(domain, bus, device, function);
    *text = rest;
    return true;
}
