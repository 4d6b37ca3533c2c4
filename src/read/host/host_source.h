/* SPDX-License-Identifier: Apache-2.0 */
/* host_source: helpers to read one source from /sys and /proc, in the host reader's child. A
 * missing attribute is unknown. One that cannot be read makes the whole source fail. Neither is
 * ever reported as zero. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/mem.h"
#include "model/host_items.h"

/* Shared with the parent. */
struct host_source_shm {
    atomic_bool is_done;
    char at[ITEM_TEXT_SIZE]; /* the file being read */
    char error[ITEM_TEXT_SIZE];
    size_t count;
    struct host_item items[HOST_ITEMS_MAX];
};

struct host_source {
    int root;
    bool is_own_root;
    const json_t *expected;
    struct host_source_shm *shared;
    const char *state_dir, *root_path;
};

/* Paths are under the root, and are made as by printf. */

/* Returns the file's text, trimmed, and valid until the next read. If there is none, its `at` is
 * NULL and errno is set. */
struct span host_source_text(const struct host_source *source, const char *path, ...)
    PRINTF_LIKE(2);

/* The number that the file begins with, in decimal or after 0x. */
struct reading host_source_number(const struct host_source *source, const char *path, ...)
    PRINTF_LIKE(2);

/* Fills `out` from the start of a binary file. Returns false if the file is too short. */
bool host_source_bytes(const struct host_source *source, void *out, size_t size, const char *path,
                       ...) PRINTF_LIKE(4);

bool host_source_has(const struct host_source *source, const char *path, ...) PRINTF_LIKE(2);

/* Returns a symbolic link's target, valid until the next call. It is empty for anything else. */
const char *host_source_link(const struct host_source *source, const char *path, ...)
    PRINTF_LIKE(2);

/* The names in a directory, in order, and then NULL. They last until the child exits. */
char **host_source_list(const struct host_source *source, const char *path, ...) PRINTF_LIKE(2);

/* Marks the source as failed. Only the first message is kept. */
void host_source_fail(const struct host_source *source, const char *format, ...) PRINTF_LIKE(2);

/* Past the limit it marks the source as failed, and returns a dummy item. */
struct host_item *host_source_add(const struct host_source *source, enum host_item_kind kind,
                                  const char *name, ...) PRINTF_LIKE(3);

/* Sets VALUE_UNMATCHED to the position, from 1, of the first pattern that `lines` do not match. */
void host_source_note_unmatched(struct host_item *item, const json_t *patterns, struct span lines);

/* The sources. */
void host_source_read_pcie(const struct host_source *source);
void host_source_read_ports(const struct host_source *source);
void host_source_read_memory(const struct host_source *source);
void host_source_read_disks(const struct host_source *source);
void host_source_read_sensors(const struct host_source *source);
void host_source_read_services(const struct host_source *source);

/* Parts of those sources. `corrupted_bytes` is meminfo's HardwareCorrupted. */
void host_source_read_kernel_counters(const struct host_source *source,
                                      struct reading corrupted_bytes);
void host_source_read_storage_counters(const struct host_source *source);

/* Adds an ITEM_COUNTER. `name` is the end of its finding's subject, and may be empty. */
struct host_item *host_source_add_counter(const struct host_source *source, const char *type,
                                          const char *name, uint64_t count, const char *evidence,
                                          ...) PRINTF_LIKE(5);

/* Whether the node runs under a hypervisor. */
bool host_source_is_virtual(const struct host_source *source);

/* Whether it is normal for the PCI device in that directory to appear and disappear. */
bool host_source_device_is_transient(const struct host_source *source, const char *directory);
