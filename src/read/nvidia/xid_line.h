/* SPDX-License-Identifier: Apache-2.0 */
/* xid_line: the NVIDIA driver's Xid and SXid messages, in the formats of every driver since
 * 2012. A process's name is printed unquoted after the code, so whatever is looked for beyond
 * that point is longer than a name can be, or is the last of its kind in the line. */
#pragma once

#include "model/observation.h"

/* As read/gpu/backend.h describes them. */
int xid_line_parse(struct span message, struct observation *out);
bool xid_line_is_cut(struct span message);
bool xid_line_is_quoted(struct span text);
