/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/host/baseline.h"

#include <sys/param.h>

#include "base/text.h"

struct norm_name norm_name(const char *kind, const char *of)
{
    struct norm_name name;
    text_join_briefly(name.text, sizeof name.text, kind, " ", of);
    return name;
}

struct norm *norm_find(const struct fold *fold, struct norm_name name)
{
    for (size_t i = 0; i < fold->state->norm_count; i++)
        if (strcmp(fold->state->norms[i].name, name.text) == 0)
            return &fold->state->norms[i];
    return NULL;
}

void norm_set(const struct fold *fold, struct norm_name name, uint64_t value)
{
    struct norm *norm = norm_find(fold, name);
    if (!norm && fold->state->watch.on && !fold->observation->drill)
        norm = node_state_add_norm(fold->state);
    if (!norm)
        return;
    memcpy(norm->name, name.text, sizeof norm->name);
    norm->value = value;
    norm->boot = fold->state->boot;
}

uint64_t norm_raise(const struct fold *fold, struct norm_name name, uint64_t value)
{
    const struct norm *norm = norm_find(fold, name);
    value = norm ? MAX(norm->value, value) : value;
    norm_set(fold, name, value);
    return value;
}

void norm_forget(const struct fold *fold, struct norm_name name)
{
    struct norm *norm = norm_find(fold, name);
    if (norm)
        *norm = fold->state->norms[--fold->state->norm_count];
}

const char *norm_of(const struct norm *norm, const char *kind)
{
    struct span rest = span_of(norm->name);
    return span_take(&rest, kind) && span_take(&rest, " ") ? rest.at : NULL;
}
