/* SPDX-License-Identifier: Apache-2.0 */
#include "events/event_log.h"

#include <stdlib.h>

#include "base/date.h"
#include "base/file.h"
#include "base/json_path.h"
#include "base/text.h"
#include "read/file/lines.h"

#define LAST_TIME_MS INT64_C(253402300799999) /* the end of the year 9999 */

enum {
    QUOTED_MAX = 60,
    TEXT_OUTPUT_FIELDS = 4, /* before the message, in aws --output text */
    OBJECT_MAX = 1024 * 1024,
    WRAPPER_HEAD_MAX = 4096, /* the list must begin within this many bytes of the outer object */
    WRAPPED_DEPTH = 2,       /* the depth inside that list */
};

struct split {
    size_t line; /* where it began */
    struct span text;
    bool listed;         /* in an array */
    const char *problem; /* why it is incomplete, or NULL */
};

/* Finds where JSON objects begin and end, without parsing them. An object may be on one line or
 * indented. It may be alone, in an array, or in the "events" or "logEvents" of an outer object.
 * Each row of an outer "results" is an array, and is handled like an object. Only one object is
 * buffered at a time, and a truncated object does not affect the next. */
struct splitter {
    struct reader *reader; /* gets each object, through take_split() */
    char *buffer;
    size_t length, line;
    size_t depth, list_depth; /* open brackets: all, and those around the objects */
    bool in_string, escaped, overlong;
    bool indented; /* the object's first line has only the brace */
};

struct reader {
    struct event_log *log;
    const char *title;
    struct splitter splitter;
    size_t line;
    int64_t stamp_ms; /* the timestamp that came before the next object */
    bool skipping;    /* the rest of this line */
};

int64_t event_time_parse(struct span text)
{
    struct date date = {0};
    if (!date_take(&text, DATE_RFC3339, &date) || !span_empty(text))
        return TIME_UNKNOWN;
    date.has_offset |= span_empty(date.zone);
    return date_ms(&date);
}

int64_t event_time_of(const json_t *event)
{
    return event_time_parse(span_of(json_path_text(event, "datetime")));
}

static void skip_bad_line(struct reader *reader, size_t line, const char *why, struct span text)
{
    struct error err;
    struct span quoted = span_head(text, QUOTED_MAX);
    error_write(&err, "%s:%zu: skipped, because %s", reader->title, line, why);
    if (!span_empty(quoted))
        text_append(err.text, sizeof err.text, ": %.*s", SPAN_ARGS(quoted));
    reader->log->bad_lines++;
    reader->log->on_bad_line(reader->log->context, &err);
}

/* Plain text that contains an event is not counted as an event, but is reported as a bad line. */
static void skip_text(struct reader *reader, size_t line, struct span text, bool is_whole_line)
{
    if (span_find(text, "\"event-type\""))
        skip_bad_line(reader, line, "it has an event among other text", text);
    else
        reader->log->text_lines += is_whole_line;
    reader->stamp_ms = TIME_UNKNOWN;
}

/* The caller owns the result. If the text is not JSON, reports a bad line and returns NULL. */
static json_t *parse(struct reader *reader, size_t line, struct span text)
{
    json_error_t problem;
    json_t *json = json_loadb(text.at, span_len(text), JSON_ALLOW_NUL, &problem);
    if (!json) {
        AUTO_FREE char *why = xasprintf("it is not JSON (%s)", problem.text);
        skip_bad_line(reader, line, why, text);
    }
    return json;
}

static void emit_event(struct reader *reader, const json_t *json, struct span text,
                       int64_t export_ms)
{
    int64_t time_ms = event_time_of(json);
    reader->log->events++;
    reader->log->on_event(reader->log->context,
                          &(struct logged_event){json, text, time_ms ? time_ms : export_ms});
}

static int64_t export_time_ms(const json_t *record)
{
    const json_t *stamp = json_path_at(record, "timestamp");
    json_int_t ms = json_integer_value(stamp);
    return ms > 0 && ms <= LAST_TIME_MS ? ms : event_time_parse(span_of(json_path_string(stamp)));
}

static struct span message_of(const json_t *record)
{
    struct span text = span_of(json_path_text(record, "message"));
    while (!span_empty(text) && text.end[-1] == '\n')
        text.end--;
    return span_trim(text);
}

/* Whether `text` looks like the start of an object, or of a list of them. */
static bool looks_like_json(struct span text)
{
    bool list = span_take(&text, "[");
    if (!list && !span_take(&text, "{"))
        return false;
    span_skip_blanks(&text);
    return span_empty(text) || (*text.at && strchr(list ? "{]" : "\"}", *text.at));
}

/* In a CloudWatch export, each record has one line of the log as its "message". */
static bool is_export_record(const json_t *json, bool listed)
{
    return !json_path_at(json, "event-type") && json_is_string(json_path_at(json, "message")) &&
           (json_path_at(json, "ingestionTime") || (listed && json_path_at(json, "timestamp")) ||
            looks_like_json(message_of(json)));
}

static void unwrap(struct reader *reader, size_t line, const json_t *record)
{
    struct span text = message_of(record);
    if (!span_starts(text, "{") || !looks_like_json(text)) {
        skip_text(reader, line, text, true);
        return;
    }
    json_auto_t *json = parse(reader, line, text);
    if (json)
        emit_event(reader, json, text, export_time_ms(record));
}

/* A row of Logs Insights is a list of {"field", "value"} from the API, and an object from the
 * console. */
static json_t *field_of(const json_t *row, const char *name)
{
    return json_is_array(row) ? json_path_at(json_path_find(row, "field", name), "value")
                              : json_path_at(row, name);
}

static bool is_insights_row(const json_t *json)
{
    return json_is_array(json) ||
           (!json_path_at(json, "event-type") && json_path_at(json, "@message"));
}

/* The console gives a message that is JSON as an object. */
static void unwrap_row(struct reader *reader, const struct split *split, const json_t *row)
{
    json_t *message = field_of(row, "@message");
    if (!message) {
        skip_bad_line(reader, split->line, "its query did not ask for @message", split->text);
        return;
    }
    AUTO_FREE char *written = json_dumps(message, JSON_COMPACT);
    json_auto_t *record = json_pack("{ss sO*}", "message", written ?: json_path_string(message),
                                    "timestamp", field_of(row, "@timestamp"));
    unwrap(reader, split->line, record);
}

static void take_split(struct reader *reader, const struct split *split)
{
    int64_t stamp_ms = reader->stamp_ms;
    reader->stamp_ms = TIME_UNKNOWN;
    if (split->problem) {
        skip_bad_line(reader, split->line, split->problem, split->text);
        return;
    }
    json_auto_t *json = parse(reader, split->line, split->text);
    if (is_insights_row(json))
        unwrap_row(reader, split, json);
    else if (json && is_export_record(json, split->listed))
        unwrap(reader, split->line, json);
    else if (json)
        emit_event(reader, json, split->text, stamp_ms);
}

static struct span buffered_text(const struct splitter *splitter)
{
    const char *buffer =
        splitter->buffer ? splitter->buffer : ""; /* a list can end before any object */
    return (struct span){buffer, buffer + splitter->length};
}

static void emit_object(struct splitter *splitter, const char *problem)
{
    take_split(splitter->reader,
               &(struct split){splitter->line, buffered_text(splitter), splitter->list_depth > 0,
                               splitter->overlong ? "it is larger than 1 MiB" : problem});
    splitter->length = 0;
    splitter->overlong = splitter->indented = false;
}

static void abandon_object(struct splitter *splitter)
{
    emit_object(splitter, "it is cut short");
    splitter->depth = splitter->list_depth = 0;
    splitter->in_string = splitter->escaped = false;
}

/* Whether the splitter is inside an object or a list. */
static bool is_busy(const struct splitter *splitter)
{
    return splitter->depth > 0;
}

static bool is_in_object(const struct splitter *splitter)
{
    return splitter->length > 0;
}

/* Call these before and after feeding each line. They report the current object as truncated if the
 * line cannot be part of it, or if it should have ended with the line. */
static void splitter_begin_line(struct splitter *splitter, struct span start)
{
    const char *valid_starts = is_in_object(splitter) ? " \t\r\"}]," : " \t\r\"}],{";
    if (is_busy(splitter) && !strchr(valid_starts, span_peek(start, 0)))
        abandon_object(splitter);
}

static void append_byte(struct splitter *splitter, char byte)
{
    if (!splitter->buffer)
        splitter->buffer = xcalloc(OBJECT_MAX, 1);
    if (splitter->length < OBJECT_MAX)
        splitter->buffer[splitter->length++] = byte;
    else
        splitter->overlong = true;
}

static void splitter_end_line(struct splitter *splitter)
{
    if (!is_in_object(splitter))
        return;
    splitter->indented |= span_len(span_trim(buffered_text(splitter))) == 1;
    if (splitter->in_string || !splitter->indented)
        abandon_object(splitter);
    else
        append_byte(splitter, '\n');
}

/* Whether `quoted` is the last key read, and the object is not itself an event. */
static bool follows_key(const struct splitter *splitter, const char *quoted)
{
    struct span head = buffered_text(splitter);
    if (span_len(head) > WRAPPER_HEAD_MAX || span_find(head, "\"event-type\""))
        return false;
    while (head.end[-1] != '"' && span_len(head) > 1)
        head.end--;
    const char *key = span_find(head, quoted);
    return key && span_equals((struct span){key, head.end}, quoted);
}

static bool opens_events(const struct splitter *splitter)
{
    return splitter->depth == 1 &&
           (follows_key(splitter, "\"events\"") || follows_key(splitter, "\"logEvents\""));
}

/* "results" is a common key, so it counts as Logs Insights rows only if it is a list of lists. */
static bool opens_first_row(const struct splitter *splitter)
{
    struct span head = buffered_text(splitter);
    return splitter->depth == WRAPPED_DEPTH && !splitter->list_depth &&
           follows_key(splitter, "\"results\"") && span_take_through(&head, "\"results\"") &&
           span_find(head, "[");
}

static void begin_list(struct splitter *splitter, size_t depth)
{
    splitter->list_depth = depth;
    splitter->length = 0;
    splitter->indented = false;
}

static void open_bracket(struct splitter *splitter, char byte, size_t line)
{
    if (byte == '[' && is_in_object(splitter) && opens_first_row(splitter))
        begin_list(splitter, WRAPPED_DEPTH);
    if (byte == '[' && (!splitter->depth || (is_in_object(splitter) && opens_events(splitter)))) {
        begin_list(splitter, splitter->depth + 1);
    } else if (is_in_object(splitter)) {
        append_byte(splitter, byte);
    } else if (splitter->depth == splitter->list_depth &&
               (byte == '{' || splitter->depth == WRAPPED_DEPTH)) {
        splitter->line = line;
        append_byte(splitter, byte);
    }
    splitter->depth++;
}

static void close_bracket(struct splitter *splitter, char byte)
{
    splitter->depth--;
    if (is_in_object(splitter)) {
        append_byte(splitter, byte);
        if (splitter->depth == splitter->list_depth)
            emit_object(splitter, NULL);
    } else if (splitter->depth < splitter->list_depth) {
        splitter->list_depth = 0; /* so that the outer object's other lists are skipped */
    }
}

static void take_byte(struct splitter *splitter, char byte, size_t line)
{
    if (!splitter->in_string && (byte == '{' || byte == '[')) {
        open_bracket(splitter, byte, line);
    } else if (!splitter->in_string && (byte == '}' || byte == ']')) {
        close_bracket(splitter, byte);
    } else {
        splitter->in_string ^= byte == '"' && !splitter->escaped;
        splitter->escaped = splitter->in_string && byte == '\\' && !splitter->escaped;
        if (is_in_object(splitter))
            append_byte(splitter, byte);
    }
}

/* Reads to the end of the outermost object or list. If not busy, `text` must start with { or [. */
static void splitter_feed(struct splitter *splitter, struct span *text, size_t line)
{
    if (!is_in_object(splitter))
        splitter->line = line;
    while (!span_empty(*text)) {
        take_byte(splitter, *text->at++, line);
        if (!is_busy(splitter))
            return;
    }
}

/* Reports any unfinished object, and frees the buffer. */
static void splitter_finish(struct splitter *splitter)
{
    if (is_busy(splitter))
        abandon_object(splitter);
    free(STEAL(splitter->buffer));
}

/* Skips what an export puts before a message: the time and perhaps the stream name, or the first
 * columns of aws --output text. */
static void take_prefix(struct reader *reader, struct span *text)
{
    if (span_starts(*text, "EVENTS\t")) {
        for (int i = 0; i < TEXT_OUTPUT_FIELDS && !span_starts(*text, "{"); i++)
            span_take_field(text, '\t');
        return;
    }
    struct span rest = *text;
    int64_t stamp_ms = event_time_parse(span_take_field(&rest, ' '));
    if (stamp_ms == TIME_UNKNOWN)
        return;
    reader->stamp_ms = stamp_ms;
    if (!span_starts(rest, "{"))
        span_take_field(&rest, ' ');
    *text = rest;
}

static void take_piece(struct reader *reader, struct span text, bool starts_line)
{
    struct splitter *splitter = &reader->splitter;
    if (starts_line) {
        reader->line++;
        reader->skipping = false;
        splitter_begin_line(splitter, text);
        if (!is_busy(splitter))
            take_prefix(reader, &text);
    }
    for (bool first = starts_line; !reader->skipping; first = false) {
        if (!is_busy(splitter))
            span_skip_blanks(&text);
        if (span_empty(text))
            return;
        if (is_busy(splitter) || looks_like_json(text))
            splitter_feed(splitter, &text, reader->line);
        else if ((reader->skipping = !span_take(&text, ",")))
            skip_text(reader, reader->line, text, first);
    }
}

int event_log_read(struct event_log *log, const char *path, struct error *err)
{
    int fd = file_open(path, err);
    if (fd < 0)
        return fd;
    struct reader reader = {log, file_title(path), {&reader}};
    AUTO(lines_close) struct lines *lines = lines_open_whole(fd, reader.title);

    int rc;
    struct span piece;
    for (bool starts_line = true; (rc = lines_next(lines, &piece, err)) > 0;) {
        take_piece(&reader, piece, starts_line);
        starts_line = !lines_more_follows(lines);
        if (starts_line)
            splitter_end_line(&reader.splitter);
    }
    splitter_finish(&reader.splitter);
    return rc;
}
