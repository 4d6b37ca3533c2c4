/* SPDX-License-Identifier: Apache-2.0 */
/* host_items: one source's reading of the rest of the node: its devices, ports, memory, mounts and
 * services. Its text is printable. */
#pragma once

#include "model/gpu_snapshot.h"

enum {
    PARTS_MAX = 1024, /* of one source */
    PART_NAME_SIZE = 256,
    PART_TEXT_SIZE = 200,
};

enum part_kind {
    PART_LINK, /* name: a device. place: it or a bridge above it. type: gpu, nic, nvme, nvswitch */
    PART_PORT, /* type: rdma, ethernet or virtual. place: its PCI address and port number */
    PART_MACHINE, /* the one that has the node's memory, CPUs and load */
    PART_MEMORY,  /* a memory controller */
    PART_NVME,    /* detail: its state */
    PART_SENSOR,  /* one of its alarms */
    PART_MOUNT,   /* place: its source. detail: its options */
    PART_FILE,    /* detail: what it is not, of all that it should be */
    PART_PROCESS,
    PART_COMMAND, /* detail: its first line */
    PART_COUNTER, /* of faults that the kernel also logs. type: which. detail: what it shows */
};

/* How far the look at it got. */
enum part_state {
    PART_STUCK,
    PART_QUEUED, /* behind an earlier probe, which is stuck */
    PART_FAILED, /* detail says why */
    PART_ABSENT,
    PART_IDLE, /* an automount that is not mounted now */
    PART_READ,
};

enum part_value {
    VALUE_IDS, /* of a PCI device: its vendor's, and its own */
    VALUE_HOP, /* 0 for the device's own end of its link */
    VALUE_LANES,
    VALUE_MAX_LANES,
    VALUE_FATAL,
    VALUE_CORRECTED,
    VALUE_TRANSIENT, /* a cloud attaches and detaches such devices */
    VALUE_BOUND,     /* to NVIDIA's driver, or to none */
    VALUE_SLOWED,    /* a GPU's narrow link runs at a speed that saves power */
    VALUE_FIRST_BUS, /* of those under a root port */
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
    VALUE_SIZE, /* of the machine, the memory that is its CPUs' */
    VALUE_INODES,
    VALUE_LISTED, /* by the settings */
    VALUE_REMOTE,
    VALUE_READ_ONLY,
    VALUE_MEANT_READ_ONLY, /* as fstab, its type or its own flags show */
    VALUE_SOURCE_MATCHES,  /* known if `place` is only the start of it */
    VALUE_CODE,
    VALUE_UNMATCHED, /* the first pattern that the output fails, from 1 */

    /* These change all the time, and matter only when they pass a limit. */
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

struct part {
    enum part_kind kind;
    enum part_state state;
    char name[PART_NAME_SIZE], type[32], place[PART_TEXT_SIZE], detail[PART_TEXT_SIZE];
    uint64_t known; /* a bit for each value */
    uint64_t values[VALUE_COUNT];
};

struct parts {
    char trouble[PART_TEXT_SIZE]; /* why some or all are missing */
    struct part *items;
    size_t count;
};

static inline struct reading part_get(const struct part *part, enum part_value value)
{
    return (struct reading){part->known >> value & 1, part->values[value]};
}

/* Gives 0 for a value that is not known. */
static inline uint64_t part_number(const struct part *part, enum part_value value)
{
    return part->values[value];
}

static inline bool part_is(const struct part *part, enum part_value value)
{
    return reading_is_raised(part_get(part, value));
}

static inline void part_put(struct part *part, enum part_value value, struct reading reading)
{
    part->known |= (uint64_t)reading.known << value;
    part->values[value] = reading.known ? reading.value : part->values[value];
}

static inline void part_set(struct part *part, enum part_value value, uint64_t number)
{
    part_put(part, value, (struct reading){true, number});
}

/* Whether a link is the own end of a device of that type, and one that no cloud detaches. Only
 * those count towards what a node has. */
bool part_is_fixed_device(const struct part *link, const char *type);

/* Returns NULL if there is none. */
const struct part *parts_find(const struct parts *parts, enum part_kind kind, const char *name);

/* Returns the copy. */
struct part *parts_add(struct parts *parts, const struct part *part);

struct parts parts_copy(const struct parts *parts);

/* Differs if the readings do, in more than what changes all the time. */
uint64_t parts_print(const struct parts *parts);

struct codec;
void parts_code(const struct codec *codec, struct parts *parts);
void parts_clear(struct parts *parts);
