/* SPDX-License-Identifier: Apache-2.0 */
/* log: writes the server's log lines. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "fleet/fleet.h"

void log_line(const char *format, ...)
{
    struct error line;
    FORMAT_INTO(line.text, format);
    fprintf(stderr, "sickbay-fleet: %s\n", error_printable(&line).text);
}

void log_error_change(struct error *logged, const struct error *failure)
{
    if (failure && strcmp(logged->text, failure->text) != 0)
        log_line("%s", failure->text);
    else if (!failure && logged->text[0])
        log_line("resolved: %s", logged->text);
    *logged = failure ? *failure : (struct error){""};
}
