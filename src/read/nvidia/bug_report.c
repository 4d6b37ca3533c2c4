/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the headings of nvidia-bug-report.log. It has several copies of one node's log, and some
 * are of earlier boots. */
#include "base/mem.h"
#include "read/nvidia/reader.h"

static const struct {
    const char *start;
    enum section section;
    bool opens_report;
    bool exact;
} headings[] = {
    {"Start of NVIDIA bug report log file", SECTION_OTHER, .opens_report = true},
    {"Scanning kernel log files for NVIDIA kernel messages", SECTION_OTHER, .opens_report = true},
    {"____________________________________________", SECTION_OTHER},
    {"*** /", SECTION_QUOTED_FILE},
    {"/var/log/", SECTION_LOG_FILE},
    {"journalctl -b -0:", SECTION_THIS_BOOT, .exact = true},
    {"journalctl -b -1:", SECTION_EARLIER_BOOT, .exact = true},
    {"journalctl -b -2:", SECTION_EARLIER_BOOT, .exact = true},
    {"dmesg:", SECTION_THIS_BOOT, .exact = true},
};

bool bug_report_heading(struct span line, enum section *section)
{
    for (size_t i = 0; i < ARRAY_LEN(headings); i++) {
        bool possible = *section != SECTION_NONE || headings[i].opens_report;
        bool in_quoted_file =
            *section == SECTION_QUOTED_FILE && headings[i].section != SECTION_OTHER;
        if (!possible || in_quoted_file || !span_starts(line, headings[i].start) ||
            (headings[i].exact && !span_equals(line, headings[i].start)))
            continue;
        *section = headings[i].section;
        return true;
    }
    return false;
}

struct span bug_report_host(struct span line)
{
    return span_take(&line, "uname: Linux ") ? span_take_field(&line, ' ') : span_of("");
}
