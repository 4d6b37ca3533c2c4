/* SPDX-License-Identifier: Apache-2.0 */
/* xid_line: the NVIDIA driver's Xid and SXid messages, in the formats of every driver since
 * 2012. A process's name is printed unquoted after the code, so whatever is looked for beyond
 * that point is longer than a name can be, or is the last of its kind in the line. */
#pragma once

#include "model/observation.h"

#define XID_WORDS "NVRM: Xid"
#define XID_START XID_WORDS " ("
#define SXID_START "nvidia-nvswitch"

/* These return 1 and fill *out, 0 for some other message, or -EBADMSG for one of their kind
 * whose code cannot be read. */
int xid_line_parse(struct span message, struct gpu_error_seen *out);
int sxid_line_parse(struct span message, struct switch_error_seen *out, bool *is_register_dump);

/* Whether `message` is the start of an Xid line that stops before its code has surely ended. */
bool xid_line_is_cut(struct span message);

/* Whether an Xid or SXid, with its address, is quoted anywhere in `text`. */
bool xid_line_is_quoted(struct span text);
