/* SPDX-License-Identifier: Apache-2.0 */
/* mountinfo: reads the kernel's list of mounts, /proc/PID/mountinfo. */
#pragma once

#include "base/span.h"

enum {
    MOUNTINFO_SIZE_MAX = 16 * 1024 * 1024
};

/* The fields of a line, as in proc(5). They are still escaped. */
struct mountinfo_line {
    struct span device; /* "8:1" */
    struct span path, mount_options, type, source, filesystem_options;
};

/* `directory` is as for openat(). Fails with -EFBIG at MOUNTINFO_SIZE_MAX. The caller owns *out. */
int mountinfo_read(int directory, const char *path, char **out);

/* Takes the next mount from that text. Returns false at the end. */
bool mountinfo_take(struct span *text, struct mountinfo_line *out);

/* Decodes escapes such as \040 for a space, which fstab also uses. */
void mountinfo_unescape(char *out, size_t size, struct span text);

/* Whether files under `path` survive a reboot, judged by the type of its filesystem in the /proc
 * under `root`. False if that cannot be read. */
bool mountinfo_survives_reboot(const char *root, const char *path);
