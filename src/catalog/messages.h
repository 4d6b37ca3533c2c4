/* SPDX-License-Identifier: Apache-2.0 */
/* messages: the kernel messages that we know. A GPU back end parses lines with error codes.
 *
 * A process chooses its own name, and some messages begin with it: 15 bytes of anything. A few
 * go on to quote a file name. So a pattern must need more than 15 bytes that the kernel wrote,
 * and must have no ".*" through which a forged start could reach a forged end. */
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
    SAVES_SUBJECT = 1 << 1, /* keep its subject for a row that RECALLS */
    USES_SAVED = 1 << 2,    /* with GAVE_UP, it means nothing unless there is a subject to recall */
    CONTINUES = 1 << 3,     /* it may be a later line of a message that we know */
    KEPT_OVER_REBOOT = 1 << 4,
    STOPS_KERNEL = 1 << 5, /* a kernel that met this error would have panicked */
    /* It follows "<driver> <PCI address> <interface>: ", and the interface is the subject. */
    AFTER_INTERFACE = 1 << 6,
    ONCE_AT_BOOT = 1 << 7, /* for each subject, the first after a boot is normal */
    OPENS_TRACE = 1 << 8,  /* a stack trace follows it */
    GAVE_UP = 1 << 9,      /* the kernel makes no further attempt, so the finding does not expire */
    HOT_PLUGGED = 1 << 10, /* its subject is optional only if the node did not boot with it */
};

struct message_row {
    const char *start;   /* literal */
    const char *pattern; /* what follows; its groups are subject, pci, count, uuid and host */
    enum message_effect effect;
    enum rule_id rule;
    unsigned flags;
};

/* The first row that matches wins. */
extern const struct message_row message_rows[];
extern const size_t message_row_count;

/* Parts with which several patterns begin. The matcher tries each once for all its rows, so such a
 * pattern must have no "|" outside its groups. */
extern const char *const shared_pattern_starts[];

/* The innermost module in a stack trace is the one in which the task died or waits. */
struct trace_row {
    enum rule_id opened_by;
    const char *module; /* as for fnmatch() */
    enum rule_id rule;
    bool names_subject; /* the module is the finding's subject */
};

extern const struct trace_row trace_rows[];
extern const size_t trace_row_count;

/* Patterns for a frame that is in a module, and for a line that no frame of the trace follows. */
extern const char trace_frame[], trace_end[];

/* Starts of everyday messages, by which a log with no timestamps is told from other text. */
extern const char *const ordinary_message_starts[];
