/* SPDX-License-Identifier: Apache-2.0 */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void error_write(struct error *err, const char *format, ...)
{
    FORMAT_INTO(err->text, format);
}

void error_write_cause(struct error *err, int code, const char *format, ...)
{
    FORMAT_INTO(err->text, format);
    text_append(err->text, sizeof err->text, ": %s", strerror(-code));
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error inner = *err;
    FORMAT_INTO(err->text, format);
    text_append(err->text, sizeof err->text, ": %s", inner.text);
}

struct error error_printable(const struct error *err)
{
    struct error printable;
    text_clean(printable.text, sizeof printable.text, span_of(err->text));
    return printable;
}
