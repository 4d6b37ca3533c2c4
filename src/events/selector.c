/* SPDX-License-Identifier: Apache-2.0 */
#include "events/selector.h"

#include <stdlib.h>

struct selector_step {
    enum {
        STEP_KEY,
        STEP_INDEX,
        STEP_ANY_KEY,
        STEP_ANY_INDEX,
    } kind;
    char *key;
    uint64_t index;
};

static int parse_key(struct selector_step *step, struct cursor *cursor)
{
    struct span *rest = &cursor->rest, key = *rest;
    if (span_take(rest, "*")) {
        step->kind = STEP_ANY_KEY;
        return 0;
    }
    if (span_take(rest, "['")) {
        if (!span_take_through(rest, "']"))
            return cursor_fail(cursor, key.at, "this [' has no closing ']");
        key = (struct span){key.at + 2, rest->at - 2};
    } else if (span_empty(key = cursor_take_word(cursor, "-_"))) {
        return cursor_expected(cursor, "a name, * or ['name']");
    }
    step->key = xasprintf("%.*s", SPAN_ARGS(key));
    return 0;
}

static int parse_index(struct selector_step *step, struct cursor *cursor)
{
    step->kind = span_take(&cursor->rest, "*") ? STEP_ANY_INDEX : STEP_INDEX;
    if (step->kind == STEP_INDEX && !span_take_number(&cursor->rest, &step->index))
        return cursor_expected(cursor, "an index or *");
    return span_take(&cursor->rest, "]") ? 0 : cursor_expected(cursor, "]");
}

int selector_parse(struct selector *selector, struct cursor *cursor)
{
    cursor_skip_space(cursor);
    if (!span_starts(cursor->rest, "$."))
        return cursor_expected(cursor, "a selector such as $.event-type");
    cursor->rest.at++;

    while (span_take(&cursor->rest, ".") || span_take(&cursor->rest, "[")) {
        const char *at = cursor->rest.at;
        selector->steps = xgrow(selector->steps, selector->count, sizeof *selector->steps);
        struct selector_step *step = &selector->steps[selector->count++];
        *step = (struct selector_step){STEP_KEY};

        int rc = at[-1] == '.' ? parse_key(step, cursor) : parse_index(step, cursor);
        if (rc < 0)
            return rc;
        if (step->kind != STEP_ANY_KEY && step->kind != STEP_ANY_INDEX)
            continue;
        if (selector->wildcard)
            return cursor_fail(cursor, at, "a selector may have only one wildcard");
        selector->wildcard = at;
    }
    return 0;
}

void selector_clear(struct selector *selector)
{
    for (size_t i = 0; i < selector->count; i++)
        free(selector->steps[i].key);
    free(selector->steps);
    *selector = (struct selector){0};
}

/* Follows the steps from index *at, up to a wildcard or the end. */
static json_t *descend(const struct selector *selector, size_t *at, json_t *value)
{
    for (; value && *at < selector->count; ++*at) {
        const struct selector_step *step = &selector->steps[*at];
        if (step->kind == STEP_KEY)
            value = json_object_get(value, step->key);
        else if (step->kind == STEP_INDEX)
            value = json_array_get(value, step->index);
        else
            break;
    }
    return value;
}

struct search {
    const struct selector *selector;
    bool (*accept)(const void *context, const json_t *value);
    const void *context;
};

static const json_t *find_from(const struct search *search, size_t at, json_t *value)
{
    value = descend(search->selector, &at, value);
    return value && (!search->accept || search->accept(search->context, value)) ? value : NULL;
}

const json_t *selector_find(const struct selector *selector, const json_t *event,
                            bool (*accept)(const void *context, const json_t *value),
                            const void *context)
{
    const struct search search = {selector, accept, context};
    size_t at = 0;
    json_t *parent = descend(selector, &at, (json_t *)event);
    if (!parent || at == selector->count)
        return find_from(&search, at, parent);

    const json_t *found = NULL;
    if (selector->steps[at].kind == STEP_ANY_INDEX)
        for (size_t i = 0; !found && i < json_array_size(parent); i++)
            found = find_from(&search, at + 1, json_array_get(parent, i));
    else
        for (void *it = json_object_iter(parent); !found && it;
             it = json_object_iter_next(parent, it))
            found = find_from(&search, at + 1, json_object_iter_value(it));
    return found;
}
