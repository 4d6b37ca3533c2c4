/* SPDX-License-Identifier: Apache-2.0 */
/* pci: a PCI address, always written as lower-case dddd:bb:dd.f. */
#pragma once

#include "base/span.h"

struct pci_address {
    char text[20]; /* empty when not known */
};

struct pci_address pci_address_make(uint32_t domain, uint32_t bus, uint32_t device,
                                    uint32_t function);

/* Parses an address in any letter case and domain width, and advances `text`. Some log lines omit
 * the function, which is then 0. */
bool pci_address_take(struct span *text, struct pci_address *out);

/* Returns 0 for text that is not an address. */
uint32_t pci_bus_number(const char *address);

/* A placeholder address for a GPU that an old exporter identifies only by its index. */
struct pci_address pci_placeholder(uint32_t index);

static inline bool pci_is_placeholder(const struct pci_address *address)
{
    return address->text[0] == '#';
}

static inline bool pci_address_known(const struct pci_address *address)
{
    return address->text[0] != '\0';
}

static inline bool pci_address_equal(const struct pci_address *a, const struct pci_address *b)
{
    return strcmp(a->text, b->text) == 0;
}
