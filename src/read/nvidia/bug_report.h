/* SPDX-License-Identifier: Apache-2.0 */
/* bug_report: the headings of nvidia-bug-report.log. It has several copies of one node's log, and
 * some are of earlier boots. */
#pragma once

#include "read/gpu/backend.h"

/* Returns whether `line` is a heading, and then moves *section on. */
bool bug_report_heading(struct span line, enum section *section);

/* Returns the host that the report's "uname:" line names; empty for any other line. */
struct span bug_report_host(struct span line);
