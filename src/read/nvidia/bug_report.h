/* SPDX-License-Identifier: Apache-2.0 */
/* bug_report: the headings of nvidia-bug-report.log. It tells one node's log several times over,
 * and some of those tellings are of earlier boots. */
#pragma once

#include "base/span.h"

enum section {
    SECTION_NONE,         /* this is no bug report */
    SECTION_OTHER,        /* the output of some other command */
    SECTION_QUOTED_FILE,  /* the installer's log, say, which has old kernel messages */
    SECTION_LOG_FILE,     /* lines of /var/log, from any boot */
    SECTION_THIS_BOOT,    /* dmesg, or journalctl -b -0 */
    SECTION_EARLIER_BOOT, /* journalctl -b -1 and -2 */
};

/* Returns whether `line` is a heading, and then moves *section on. */
bool bug_report_heading(struct span line, enum section *section);

/* Returns the host that the report's "uname:" line names; empty for any other line. */
struct span bug_report_host(struct span line);
