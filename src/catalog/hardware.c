/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/hardware.h"

#include "base/mem.h"
#include "base/text.h"
#include "catalog/gpu/vendor.h"

enum {
    CLASS_NVME = 0x0108,
    CLASS_ETHERNET = 0x0200,
    CLASS_INFINIBAND = 0x0207,
};

static const char *find_type(const struct pci_class_type *row, uint32_t class)
{
    while (row->type && row->class != class >> 8)
        row++;
    return row->type;
}

const char *device_type(uint32_t pci_id, uint32_t class)
{
    static const struct pci_class_type of_any_vendor[] = {
        {CLASS_NVME, "nvme"},
        {CLASS_ETHERNET, "nic"},
        {CLASS_INFINIBAND, "nic"},
        {0x0208, "nic"}, /* Omni-Path */
        {0x0c06, "nic"}, /* older InfiniBand */
        {0},
    };
    const char *type = find_type(of_any_vendor, class);
    FOR_EACH_GPU_VENDOR (vendor)
        if (!type && (pci_id == vendor->pci_id || pci_id == ANY_PCI_VENDOR))
            type = find_type(vendor->pci_classes, class);
    return type;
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

bool device_is_transient(uint32_t vendor, uint32_t device, uint32_t class)
{
    /* From the PCI ID Repository. A guest cannot see that its device is a virtual function. */
    static const struct {
        uint32_t vendor, first, last;
    } rows[] = {
        {0x1d0f, 0x0000, 0xcbff}, /* Amazon's EBS, but not its instance store */
        {0x1d0f, 0xec00, 0xecff}, /* and its ENA, but not EFA */
        {0x1ae0, 0x0000, 0xffff}, /* Google */
        {0x1414, 0x0000, 0xb110}, /* Microsoft, */
        {0x1414, 0xb112, 0xffff}, /* but not Azure's local NVMe drives */
        {0x1af4, 0x0000, 0xffff}, /* virtio */
        {0x1b36, 0x0000, 0xffff}, /* QEMU */
        {0x15ad, 0x0000, 0xffff}, /* VMware */
        {0x15b3, 0x1004, 0x1004}, {0x15b3, 0x1014, 0x1014}, {0x15b3, 0x1016, 0x1016},
        {0x15b3, 0x1018, 0x1018}, {0x15b3, 0x101a, 0x101a}, {0x15b3, 0x101c, 0x101c},
        {0x15b3, 0x101e, 0x101e}, {0x8086, 0x10ed, 0x10ed}, {0x8086, 0x154c, 0x154c},
        {0x8086, 0x1889, 0x1889},
    };
    for (size_t i = 0; class >> 8 != CLASS_INFINIBAND && i < ARRAY_LEN(rows); i++)
        if (rows[i].vendor == vendor && device >= rows[i].first && device <= rows[i].last)
            return true;
    return false;
}

bool maker_is_virtual(struct span maker)
{
    static const char *const makers[] = {"Amazon EC2", "Google",  "Microsoft", "QEMU",    "VMware",
                                         "Xen",        "Red Hat", "OpenStack", "Alibaba", NULL};
    return span_starts_any(maker, makers);
}

enum filesystem_class filesystem_class(const char *type)
{
    static const struct {
        const char *type;
        enum filesystem_class class;
    } rows[] = {
        {"ext3", FILESYSTEM_DISK},      {"ext4", FILESYSTEM_DISK},
        {"xfs", FILESYSTEM_DISK},       {"btrfs", FILESYSTEM_DISK},
        {"zfs", FILESYSTEM_DISK},       {"squashfs", FILESYSTEM_IMAGE},
        {"erofs", FILESYSTEM_IMAGE},    {"iso9660", FILESYSTEM_IMAGE},
        {"nfs", FILESYSTEM_NETWORK},    {"nfs4", FILESYSTEM_NETWORK},
        {"lustre", FILESYSTEM_NETWORK}, {"gpfs", FILESYSTEM_NETWORK},
        {"beegfs", FILESYSTEM_NETWORK}, {"ceph", FILESYSTEM_NETWORK},
        {"panfs", FILESYSTEM_NETWORK},  {"cifs", FILESYSTEM_NETWORK},
        {"smb3", FILESYSTEM_NETWORK},   {"wekafs", FILESYSTEM_NETWORK},
        {"fuse", FILESYSTEM_FUSE},
    };
    struct span rest = span_of(type), family = span_take_field(&rest, '.');
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        if (span_equals(family, rows[i].type))
            return rows[i].class;
    return FILESYSTEM_OTHER;
}

bool block_device_is_tenants(const char *name)
{
    static const char *const kinds[] = {"loop", "nbd", "rbd", "drbd", "ublk", NULL};
    return span_starts_any(span_of(name), kinds);
}

bool mount_path_is_private(const char *path)
{
    static const char *const folders[] = {"/var/lib/", "/var/snap/", "/var/spool/", "/run/",
                                          "/boot/",    "/snap/",     "/tmp/",       NULL};
    return span_starts_any(span_of(path), folders) || strcmp(path, "/boot") == 0 ||
           strstr(path, "/pods/") || strstr(path, "/.snapshot") || strstr(path, "/.zfs/");
}

bool process_is_gpu_service(const char *name)
{
    static const char *const ours[] = {"sickbayd", "sickbay", NULL};
    FOR_EACH_GPU_VENDOR (vendor)
        if (text_index(vendor->watchers, name) >= 0)
            return true;
    return text_index(ours, name) >= 0;
}
