/* SPDX-License-Identifier: Apache-2.0 */
/* waits: what a thread is waiting for, by the kernel function that it sleeps in. */
#pragma once

#include "base/span.h"
#include "model/sample.h"

struct wait_row {
    const char *prefix;
    enum wait_kind kind;
    bool killable; /* SIGKILL ends it */
};

/* Looks up a wchan or a stack frame's symbol. Returns NULL if it is not in the table. */
const struct wait_row *wait_find(struct span symbol);

/* The kind of wait that a filesystem of this type causes, or WAIT_OTHER for a local one. */
enum wait_kind wait_kind_of_filesystem(struct span type);

extern const char *const wait_kind_names[];
