/* SPDX-License-Identifier: Apache-2.0 */
#include "events/saved_page.h"

#include "base/mem.h"
#include "show/assets.h"

/* Lines of web/saved.html that refer to a file, and the tags to put around the file's content. */
static const struct {
    const char *reference, *opening, *closing;
} inclusions[] = {
    {"<script src=\"", "<script>", "</script>"},
    {"<link rel=\"stylesheet\" href=\"", "<style>", "</style>"},
};

/* Escapes every "<", so that no string in the data can close the <script> element. */
static void write_data(FILE *out, const json_t *dashboard)
{
    AUTO_FREE char *text = xcheck(json_dumps(dashboard, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    for (const char *at = text; *at; at++)
        if (*at == '<')
            fputs("\\u003c", out);
        else
            fputc(*at, out);
}

static void write_line(FILE *out, struct span line)
{
    for (size_t i = 0; i < ARRAY_LEN(inclusions); i++) {
        if (!span_take(&line, inclusions[i].reference))
            continue;
        AUTO_FREE char *path = xasprintf("/%.*s", (int)strcspn(line.at, "\""), line.at);
        const struct asset *asset = asset_find(span_of(path));
        if (asset) /* a build may lack uPlot */
            fprintf(out, "%s\n%s%s", inclusions[i].opening, asset->bytes, inclusions[i].closing);
        return;
    }
    fprintf(out, "%.*s", SPAN_ARGS(line));
}

void show_saved_page(FILE *out, const json_t *dashboard)
{
    for (struct span rest = span_of(asset_find(span_of("/saved.html"))->bytes);
         !span_empty(rest);) {
        struct span line = span_take_field(&rest, '\n');
        if (span_equals(line, "null"))
            write_data(out, dashboard);
        else
            write_line(out, line);
        fputc('\n', out);
    }
}
