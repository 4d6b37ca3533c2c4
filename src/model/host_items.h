/* SPDX-License-Identifier: Apache-2.0 */
/* host_items: one source's reading of the host: PCI devices, ports, memory, mounts or services. All
 * text is printable. */
#pragma once

#include "model/gpu_snapshot.h"

enum {
    HOST_ITEMS_MAX = 1024, /* of one source */
    ITEM_NAME_SIZE = 256,
    ITEM_TEXT_SIZE = 200,
};

enum host_item_kind {
    ITEM_LINK,    /* name: a device. place: it or a bridge above it. type: see device_type() */
    ITEM_PORT,    /* type: rdma, ethernet or virtual. place: its PCI address and port number */
    ITEM_MACHINE, /* a single item, with the node's memory, CPUs and load */
    ITEM_MEMORY,  /* a memory controller */
    ITEM_NVME,    /* detail: its state */
    ITEM_SENSOR,  /* one alarm of a sensor */
    ITEM_MOUNT,   /* place: its source. detail: its options */
    ITEM_FILE,    /* detail: the expectations that it fails */
    ITEM_PROCESS,
    ITEM_COMMAND, /* detail: its first line */
    ITEM_COUNTER, /* a kernel fault counter. type: COUNTER_*. detail: its value in words */
};

/* The result of reading an item. */
enum host_item_state {
    ITEM_STUCK,
    ITEM_QUEUED, /* behind an earlier probe, which is stuck */
    ITEM_FAILED, /* detail says why */
    ITEM_ABSENT,
    ITEM_IDLE, /* an automount that is not mounted now */
    ITEM_READ,
};

enum host_item_value {
    VALUE_IDS, /* the PCI vendor and device ids */
    VALUE_HOP, /* 0 for the device's own end of its link */
    VALUE_LANES,
    VALUE_MAX_LANES,
    VALUE_FATAL,
    VALUE_CORRECTED,
    VALUE_TRANSIENT, /* a cloud attaches and detaches such devices */
    VALUE_BOUND,     /* to its GPU vendor's driver, or to none */
    VALUE_SLOWED,    /* a GPU's narrow link runs at a speed that saves power */
    VALUE_FIRST_BUS, /* the range of buses under a root port */
    VALUE_LAST_BUS,

    VALUE_UP, /* a device: it has a driver */
    VALUE_DISABLED,
    VALUE_BONDED, /* in a bond that is up */
    VALUE_MBPS,
    VALUE_DOWNS,
    VALUE_ERRORS,

    VALUE_SOCKETS,
    VALUE_CORES,
    VALUE_THREADS,
    VALUE_SMT_OFF,
    VALUE_VIRTUAL,
    VALUE_MEMORY, /* this and all other sizes are in bytes */
    VALUE_SWAP,
    VALUE_SIZE, /* for ITEM_MACHINE: the CPUs' memory only */
    VALUE_INODES,
    VALUE_LISTED, /* in the settings */
    VALUE_REMOTE,
    VALUE_READ_ONLY,
    VALUE_MEANT_READ_ONLY, /* according to fstab, its type or its flags */
    VALUE_SOURCE_MATCHES,  /* known only if `place` is truncated */
    VALUE_CODE,
    VALUE_UNMATCHED, /* the first pattern that does not match, counted from 1 */

    /* These change all the time, and matter only when they cross a limit. */
    VALUE_FIRST_VOLATILE,
    VALUE_FREE = VALUE_FIRST_VOLATILE,
    VALUE_USED,
    VALUE_FREE_INODES,
    VALUE_FREE_SWAP,
    VALUE_LOAD1, /* in hundredths */
    VALUE_LOAD5,
    VALUE_LOAD15,
    VALUE_DAILY, /* corrected errors a day, on average since the boot */
    VALUE_COUNT,
};

struct host_item {
    enum host_item_kind kind;
    enum host_item_state state;
    char name[ITEM_NAME_SIZE], type[32], place[ITEM_TEXT_SIZE], detail[ITEM_TEXT_SIZE];
    uint64_t known; /* a bit for each value */
    uint64_t values[VALUE_COUNT];
};

struct host_items {
    char error[ITEM_TEXT_SIZE]; /* why some or all are missing */
    struct host_item *items;
    size_t count;
};

static inline struct reading host_item_get(const struct host_item *item, enum host_item_value value)
{
    return (struct reading){item->known >> value & 1, item->values[value]};
}

/* Gives 0 for a value that is not known. */
static inline uint64_t host_item_number(const struct host_item *item, enum host_item_value value)
{
    return item->values[value];
}

static inline bool host_item_is(const struct host_item *item, enum host_item_value value)
{
    return reading_is_raised(host_item_get(item, value));
}

static inline void host_item_put(struct host_item *item, enum host_item_value value,
                                 struct reading reading)
{
    item->known |= (uint64_t)reading.known << value;
    item->values[value] = reading.known ? reading.value : item->values[value];
}

static inline void host_item_set(struct host_item *item, enum host_item_value value,
                                 uint64_t number)
{
    host_item_put(item, value, (struct reading){true, number});
}

/* Whether `link` is the device's own end of its link, the device has that type, and it is not
 * VALUE_TRANSIENT. Only such devices count in the node's inventory. */
bool host_item_is_fixed_device(const struct host_item *link, const char *type);

/* Returns NULL if there is none. */
const struct host_item *host_items_find(const struct host_items *items, enum host_item_kind kind,
                                        const char *name);

/* Returns the copy. */
struct host_item *host_items_add(struct host_items *items, const struct host_item *item);

struct host_items host_items_copy(const struct host_items *items);

/* Changes when the items change. It ignores the volatile values and the output of commands. */
uint64_t host_items_hash(const struct host_items *items);

struct codec;
void host_items_code(const struct codec *codec, struct host_items *items);
void host_items_clear(struct host_items *items);
