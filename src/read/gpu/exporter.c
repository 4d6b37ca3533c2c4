/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/exporter.h"

#include <errno.h>

#include "base/text.h"
#include "net/https.h"
#include "read/gpu/scrape.h"

enum {
    TIMEOUT_MS = 5000,
    PAGE_MAX = 64 * 1024 * 1024,
    SERIES_LENGTH_MAX = 16 * 1024, /* a longer line is skipped */
};

struct reader {
    struct scrape scrape;
    size_t received, length;
    char line[SERIES_LENGTH_MAX];
    struct error err;
};

static bool end_line(struct reader *reader)
{
    struct span line = {reader->line, reader->line + reader->length};
    bool fits = reader->length < sizeof reader->line;
    reader->length = 0;
    return !fits || scrape_add(&reader->scrape, line, "the exporter", &reader->err) >= 0;
}

static bool receive(void *context, int status UNUSED, struct span bytes)
{
    struct reader *reader = context;
    if ((reader->received += span_len(bytes)) > PAGE_MAX) {
        error_write(&reader->err, "its page exceeds the limit of %d MiB", PAGE_MAX >> 20);
        return false;
    }
    while (!span_empty(bytes)) {
        struct span part = span_take_field(&bytes, '\n');
        struct span kept = span_head(part, sizeof reader->line - reader->length);
        memcpy(reader->line + reader->length, kept.at, span_len(kept));
        reader->length += span_len(kept);
        if (part.end < bytes.end && !end_line(reader))
            return false;
    }
    return true;
}

static int fetch(struct reader *reader, const char *url, const atomic_bool *stop, struct error *err)
{
    static const char *const headers[] = {"Accept: text/plain", NULL};
    AUTO(https_close) struct https *client = NULL;
    int status = https_open(&(struct https_peer){.proxy = ""}, stop, &client, err);
    if (status == 0)
        status = https_perform(
            client, &(struct https_request){"GET", url, headers, NULL, TIMEOUT_MS, receive, reader},
            err);
    if (status == -ECANCELED || (status == 200 && !end_line(reader)))
        return error_set(err, -E2BIG, "%s", reader->err.text);
    if (status >= 0 && status != 200)
        return error_set(err, -EIO, "it answers with HTTP %d", status);
    if (status == 200 && !reader->scrape.gpu_count)
        return error_set(err, -ENODATA, "its page has no GPU's series");
    return status;
}

struct telemetry exporter_scrape(const char *url, const atomic_bool *stop)
{
    AUTO_FREE struct reader *reader = xcalloc(1, sizeof *reader);
    struct telemetry telemetry = {reader->scrape.origin = FROM_EXPORTER};
    struct error err;

    if (fetch(reader, url, stop, &err) < 0) {
        error_prefix(&err, "cannot scrape the exporter");
        text_clean(telemetry.error, sizeof telemetry.error, span_of(err.text));
    } else {
        const struct scraped_node *node = map_next(&reader->scrape.nodes, &(size_t){0});
        telemetry = telemetry_copy(&node->telemetry);
    }
    scrape_clear(&reader->scrape);
    return telemetry;
}
