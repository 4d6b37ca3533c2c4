/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void log_line(const char *format, ...)
{
    struct error line;
    FORMAT_INTO(line.text, format);
    fprintf(stderr, "sickbay-fleet: %s\n", error_printable(&line).text);
}

void log_trouble(struct error *told, const struct error *trouble)
{
    if (trouble && strcmp(told->text, trouble->text) != 0)
        log_line("%s", trouble->text);
    else if (!trouble && told->text[0])
        log_line("no longer so: %s", told->text);
    *told = trouble ? *trouble : (struct error){""};
}
