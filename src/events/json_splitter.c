/* SPDX-License-Identifier: Apache-2.0 */
#include "events/json_splitter.h"

#include <stdlib.h>

#include "base/mem.h"

enum {
    WRAPPER_HEAD_MAX = 4096, /* the list must begin within this many bytes of the outer object */
    WRAPPED_DEPTH = 2,       /* the depth inside that list */
};

static struct span buffered_text(const struct splitter *splitter)
{
    const char *buffer =
        splitter->buffer ? splitter->buffer : ""; /* a list can end before any object */
    return (struct span){buffer, buffer + splitter->length};
}

static void emit_object(struct splitter *splitter, const char *problem)
{
    splitter->take(splitter->context,
                   &(struct split){splitter->line, buffered_text(splitter),
                                   splitter->list_depth > 0,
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

bool splitter_can_start(struct span text)
{
    bool list = span_take(&text, "[");
    if (!list && !span_take(&text, "{"))
        return false;
    span_skip_blanks(&text);
    return span_empty(text) || (*text.at && strchr(list ? "{]" : "\"}", *text.at));
}

static bool is_in_object(const struct splitter *splitter)
{
    return splitter->length > 0;
}

void splitter_begin_line(struct splitter *splitter, struct span start)
{
    const char *valid_starts = is_in_object(splitter) ? " \t\r\"}]," : " \t\r\"}],{";
    if (splitter_is_busy(splitter) && !strchr(valid_starts, span_peek(start, 0)))
        abandon_object(splitter);
}

static void append_byte(struct splitter *splitter, char byte)
{
    if (!splitter->buffer)
        splitter->buffer = xcalloc(SPLITTER_OBJECT_MAX, 1);
    if (splitter->length < SPLITTER_OBJECT_MAX)
        splitter->buffer[splitter->length++] = byte;
    else
        splitter->overlong = true;
}

void splitter_end_line(struct splitter *splitter)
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

void splitter_feed(struct splitter *splitter, struct span *text, size_t line)
{
    if (!is_in_object(splitter))
        splitter->line = line;
    while (!span_empty(*text)) {
        take_byte(splitter, *text->at++, line);
        if (!splitter_is_busy(splitter))
            return;
    }
}

void splitter_finish(struct splitter *splitter)
{
    if (splitter_is_busy(splitter))
        abandon_object(splitter);
    free(STEAL(splitter->buffer));
}
