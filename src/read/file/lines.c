/* SPDX-License-Identifier: Apache-2.0 */
#include "read/file/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <zlib.h>

enum {
    BLOCK_SIZE = 128 * 1024,
    SAMPLE_SIZE = 4096,
    TAR_MAGIC_AT = 257,
};

struct lines {
    gzFile file;
    const char *title;
    struct span unread;
    bool whole, started, ended;
    bool cut; /* the rest of an overlong line is still to come */
    bool unterminated, has_controls;
    struct span last; /* the last line that was not blank, in `buffer` or `kept` */
    char kept[LINE_LENGTH_MAX];
    char buffer[LINE_LENGTH_MAX + BLOCK_SIZE + LINE_SLACK];
};

static const struct {
    size_t offset;
    const char *magic, *advice;
} foreign_formats[] = {
    {0, "\x28\xb5\x2f\xfd", "zstd data; pipe it through zstdcat"},
    {0, "\xfd\x37zXZ", "xz data; pipe it through xzcat"},
    {4, "1AY&SY", "bzip2 data; pipe it through bzcat"},
    {0, "\x1f\x8b", "gzip data inside gzip; pipe it through zcat"},
    {0, "PK\x03\x04", "a zip archive; unpack it first"},
    {TAR_MAGIC_AT, "ustar", "a tar archive; unpack it first"},
    {0, "LPKSHHRH", "a systemd journal; pipe it from journalctl --file"},
    {0, "\177ELF", "a program or core dump"},
    {0, "\xff\xfe", "UTF-16; save it as UTF-8"},
    {0, "\xfe\xff", "UTF-16; save it as UTF-8"},
};

struct lines *lines_open(int fd, const char *title)
{
    struct lines *lines = xcalloc(1, sizeof *lines);
    lines->file = xcheck(gzdopen(fd, "r"));
    lines->title = title;
    lines->last = lines->unread = (struct span){lines->buffer, lines->buffer};
    return lines;
}

struct lines *lines_open_whole(int fd, const char *title)
{
    struct lines *lines = lines_open(fd, title);
    lines->whole = true;
    return lines;
}

void lines_close(struct lines **lines)
{
    if (*lines)
        gzclose((*lines)->file);
    free(STEAL(*lines));
}

struct span lines_last(const struct lines *lines)
{
    return lines->last;
}

bool lines_unterminated(const struct lines *lines)
{
    return lines->unterminated;
}

bool lines_more_follows(const struct lines *lines)
{
    return lines->cut && !lines->unterminated;
}

bool lines_seem_binary(const struct lines *lines)
{
    return lines->has_controls;
}

static int refuse_binary(struct lines *lines, struct span sample, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(foreign_formats); i++) {
        size_t offset = foreign_formats[i].offset;
        if (offset < span_len(sample) && !(lines->whole && offset == TAR_MAGIC_AT) &&
            span_starts((struct span){sample.at + offset, sample.end}, foreign_formats[i].magic))
            return error_set(err, -EILSEQ, "%s is binary: it is %s", lines->title,
                             foreign_formats[i].advice);
    }

    size_t controls = 0;
    for (const char *at = sample.at; at < sample.end; at++) {
        bool control = (unsigned char)*at < ' ' && (*at < '\t' || *at > '\r') && *at != '\033';
        lines->has_controls |= control;
        controls += control && *at;
    }
    if (controls > SAMPLE_SIZE / 16)
        return error_set(err, -EILSEQ, "%s is binary, not %s", lines->title,
                         lines->whole ? "a log" : "a kernel log");
    return 0;
}

/* Returns the length of the colour or erase sequence that `text` starts with, or 0. */
static size_t colour_length(struct span text)
{
    if (!span_starts(text, "\033["))
        return 0;
    size_t length = 2;
    while (is_digit(span_peek(text, length)) || span_peek(text, length) == ';')
        length++;
    return span_peek(text, length) == 'm' || span_peek(text, length) == 'K' ? length + 1 : 0;
}

static bool needs_normalizing(const char *text, size_t length)
{
    return memchr(text, '\0', length) || memchr(text, '\033', length) ||
           memchr(text, '\xc2', length) || !memchr(text, '\n', length);
}

size_t lines_normalize(char *text, size_t length)
{
    if (!needs_normalizing(text, length))
        return length;

    bool has_newlines = memchr(text, '\n', length);
    struct span rest = {text, text + length};
    char *out = text;

    while (!span_empty(rest)) {
        size_t colour = colour_length(rest);
        if (colour) {
            rest.at += colour;
        } else if (span_take(&rest, "\xc2\xa0")) {
            *out++ = ' ';
        } else if (*rest.at == '\0') {
            const char *run = rest.at;
            while (!span_empty(rest) && *rest.at == '\0')
                rest.at++;
            *out++ = rest.at - run > 1 ? '\n' : ' ';
        } else {
            char byte = *rest.at++;
            *out++ = (char)(byte == '\r' && !has_newlines ? '\n' : byte);
        }
    }
    return (size_t)(out - text);
}

static int read_failure(const struct lines *lines, struct error *err)
{
    int code = Z_OK;
    gzerror(lines->file, &code);
    if (code == Z_ERRNO)
        return error_system(err, -errno, "cannot read %s", lines->title);
    if (code == Z_BUF_ERROR)
        return error_set(err, -EBADMSG, "%s is truncated: its gzip data ends early", lines->title);
    if (code != Z_OK)
        return error_set(err, -EBADMSG, "%s is damaged: its gzip data is corrupt", lines->title);
    return 0;
}

/* Appends a block to the unfinished line. */
static int refill(struct lines *lines, struct error *err)
{
    size_t length = span_len(span_head(lines->last, sizeof lines->kept));
    memmove(lines->kept, lines->last.at, length);
    lines->last = (struct span){lines->kept, lines->kept + length};

    length = span_len(lines->unread);
    memmove(lines->buffer, lines->unread.at, length);
    lines->unread = (struct span){lines->buffer, lines->buffer + length};

    int got = gzread(lines->file, lines->buffer + length, BLOCK_SIZE);
    if (got <= 0) {
        lines->ended = true;
        return read_failure(lines, err);
    }
    length += (size_t)got;

    if (!lines->started) {
        lines->started = true;
        struct span start = {lines->buffer, lines->buffer + length};
        int rc = refuse_binary(lines, span_head(start, SAMPLE_SIZE), err);
        if (rc < 0)
            return rc;
    }
    lines->unread.end = lines->buffer + lines_normalize(lines->buffer, length);
    return 0;
}

int lines_next(struct lines *lines, struct span *line, struct error *err)
{
    for (;;) {
        struct span *unread = &lines->unread;
        const char *newline = memchr(unread->at, '\n', span_len(*unread));

        if (newline || span_len(*unread) > LINE_LENGTH_MAX ||
            (lines->ended && !span_empty(*unread))) {
            bool dropped = lines->cut && !lines->whole;
            struct span whole = {unread->at, newline ? newline : unread->end};
            unread->at = newline ? newline + 1 : unread->end;
            lines->cut = !newline;
            lines->unterminated = !newline && lines->ended;
            if (dropped)
                continue;
            *line = lines->whole ? whole : span_head(whole, LINE_LENGTH_MAX);
            span_take(line, "\xef\xbb\xbf");
            if (!span_empty(*line) && (!is_blank(*line->at) || !span_empty(span_trim(*line))))
                lines->last = *line;
            return 1;
        }
        if (lines->ended)
            return 0;
        int rc = refill(lines, err);
        if (rc < 0)
            return rc;
    }
}
