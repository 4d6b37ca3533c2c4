/* SPDX-License-Identifier: Apache-2.0 */
/* backup: a second copy of the latest checkpoint, in a file beside the history. It is created
 * before the history, so it also distinguishes a new node from one whose history has been
 * emptied. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

/* Creates the file if it is missing. It is marked as a new node's, or else as a lost copy. */
int backup_create(const char *path, bool is_new_node, struct error *err);

/* If that fails, the copy is lost rather than out of date. */
void backup_write(const char *path, const char *checkpoint);

/* Returns the checkpoint, which the caller owns; JSON's null for a node that has saved none; or
 * NULL if the copy is lost. */
json_t *backup_read(const char *path);
