/* SPDX-License-Identifier: Apache-2.0 */
/* host_source: in the inspector's child, one source being read from the files of /sys and /proc. An
 * attribute that is missing is not known; one that cannot be read makes the source blind. Neither
 * is ever zero. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/mem.h"
#include "model/host_items.h"

/* Shared with the parent. */
struct area_sheet {
    atomic_bool is_done;
    char at[PART_TEXT_SIZE]; /* the file in hand */
    char trouble[PART_TEXT_SIZE];
    size_t count;
    struct part parts[PARTS_MAX];
};

struct area {
    int root;
    bool is_own_root;
    const json_t *expected;
    struct area_sheet *sheet;
    const char *state_dir, *root_path;
};

/* Paths are under the root, and are made as by printf. */

/* Lends the file's text, trimmed, until the next read. Its `at` is NULL if there is none, and errno
 * then says why. */
struct span area_text(const struct area *area, const char *path, ...) PRINTF_LIKE(2);

/* The number that the file begins with, in decimal or after 0x. */
struct reading area_number(const struct area *area, const char *path, ...) PRINTF_LIKE(2);

/* Fills `out` from the start of a binary file. Returns false if the file does not have so much. */
bool area_bytes(const struct area *area, void *out, size_t size, const char *path, ...)
    PRINTF_LIKE(4);

bool area_has(const struct area *area, const char *path, ...) PRINTF_LIKE(2);

/* Lends where a symbolic link leads, until the next call. It is empty for anything else. */
const char *area_link(const struct area *area, const char *path, ...) PRINTF_LIKE(2);

/* The names in a directory, in order. The caller owns the list. */
json_t *area_list(const struct area *area, const char *path, ...) PRINTF_LIKE(2);

/* Keeps the first cause. */
void area_fail(const struct area *area, const char *format, ...) PRINTF_LIKE(2);

/* Past the limit it fails, and gives a part that nobody reads. */
struct part *area_add(const struct area *area, enum part_kind kind, const char *name, ...)
    PRINTF_LIKE(3);

/* Sets VALUE_UNMATCHED to the place, from 1, of the first of `patterns` that `lines` fail. */
void area_note_unmatched(struct part *part, const json_t *patterns, struct span lines);

/* The sources. */
void area_read_pcie(const struct area *area);
void area_read_ports(const struct area *area);
void area_read_memory(const struct area *area);
void area_read_disks(const struct area *area);
void area_read_sensors(const struct area *area);
void area_read_services(const struct area *area);

/* Parts of those sources. `corrupted_bytes` is meminfo's HardwareCorrupted. */
void area_read_kernel_counters(const struct area *area, struct reading corrupted_bytes);
void area_read_storage_counters(const struct area *area);

/* Adds a PART_COUNTER. `name` is the end of its finding's subject, and may be empty. */
struct part *area_add_counter(const struct area *area, const char *type, const char *name,
                              uint64_t count, const char *evidence, ...) PRINTF_LIKE(5);

/* Whether the node runs under a hypervisor. */
bool area_is_virtual(const struct area *area);

/* Whether the PCI device in that directory comes and goes by design. */
bool area_device_is_transient(const struct area *area, const char *directory);
