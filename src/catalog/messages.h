/* SPDX-License-Identifier: Apache-2.0 */
/* messages: the table of known kernel messages. The GPU back ends parse lines with error codes.
 *
 * A process can set its name to any 15 bytes, and some messages start with that name. A few also
 * quote a file name. To resist forgery, a pattern must match more than 15 bytes that the kernel
 * wrote, and must have no ".*" that could connect a forged start to a forged end. */
#pragma once

#include <stddef.h>

#include "catalog/rules.h"

#define AMDGPU_START "amdgpu "

enum message_effect {
    MESSAGE_FAULT,
    MESSAGE_DETAIL, /* a further line about a fault: evidence, but not another event */
    MESSAGE_RECOVERY,
    MESSAGE_INTRO,    /* names the subject of a later line, and nothing else */
    MESSAGE_OPTIONAL, /* the node can work without its subject: a remote volume, or a display */
    MESSAGE_NEEDED,   /* its subject is the node's own, unless its group `host` is optional */
    MESSAGE_BOOT,
    MESSAGE_DRIVER_LOAD,
    MESSAGE_GPU_UUID,
};

enum {
    AFTER_DEVICE = 1 << 0,  /* it follows "<driver> <PCI address>: ", which is the subject */
    SAVES_SUBJECT = 1 << 1, /* save its subject for a later row with USES_SAVED */
    USES_SAVED = 1 << 2,    /* use the saved subject; with GAVE_UP, ignore it if there is none */
    CONTINUES = 1 << 3,     /* it may be a later line of a known message */
    KEPT_OVER_REBOOT = 1 << 4,
    STOPS_KERNEL = 1 << 5, /* the kernel that had this error would have panicked */
    /* It follows "<driver> <PCI address> <interface>: ", and the interface is the subject. */
    AFTER_INTERFACE = 1 << 6,
    ONCE_AT_BOOT = 1 << 7, /* for each subject, the first after a boot is normal */
    OPENS_TRACE = 1 << 8,  /* a stack trace follows it */
    GAVE_UP = 1 << 9,      /* the kernel makes no further attempt, so the finding does not expire */
    HOT_PLUGGED = 1 << 10, /* its subject is optional only if the node did not boot with it */
};

struct message_row {
    const char *start;   /* literal */
    const char *pattern; /* for the rest; its groups are subject, pci, count, uuid and host */
    enum message_effect effect;
    enum rule_id rule;
    unsigned flags;
};

/* The first row that matches is used. */
extern const struct message_row message_rows[];
extern const size_t message_row_count;

/* Prefixes that several patterns share. The matcher tests each prefix once for all its rows, so
 * such a pattern must have no "|" outside its groups. */
extern const char *const shared_pattern_starts[];

/* The innermost module in a stack trace is where the task crashed or is blocked. */
struct trace_row {
    enum rule_id opened_by;
    const char *module; /* as for fnmatch() */
    enum rule_id rule;
    bool names_subject; /* the module is the finding's subject */
};

extern const struct trace_row trace_rows[];
extern const size_t trace_row_count;

/* Patterns for a stack frame in a module, and for a line that ends a trace. */
extern const char trace_frame[], trace_end[];

/* Prefixes of common messages. They show that a file without timestamps is a kernel log. */
extern const char *const ordinary_message_starts[];
