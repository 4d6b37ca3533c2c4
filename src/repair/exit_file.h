/* SPDX-License-Identifier: Apache-2.0 */
/* exit_file: the file by which a repair command that outlives its agent is known to the next one.
 * It has a stamp, which tells one step from another, and then the exit code that the command's
 * shell leaves. It is locked until the command's processes have really ended. These block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct exit_file {
    bool is_running; /* the last command, whatever its stamp */
    bool has_ended;  /* the command with this stamp, by itself */
    int exit_code;
};

/* Replaces the last one. Returns the descriptor to give the command, or a negative errno. */
int exit_file_open(const char *state_dir, int64_t stamp);

/* Zeroed if there is none. */
struct exit_file exit_file_read(const char *state_dir, int64_t stamp);
