/* SPDX-License-Identifier: Apache-2.0 */
#include "model/host_items.h"

#include <stdlib.h>

#include "base/codec.h"
#include "base/mem.h"

bool part_is_fixed_device(const struct part *link, const char *type)
{
    return !part_is(link, VALUE_HOP) && !part_is(link, VALUE_TRANSIENT) &&
           strcmp(link->type, type) == 0;
}

const struct part *parts_find(const struct parts *parts, enum part_kind kind, const char *name)
{
    for (size_t i = 0; i < parts->count; i++)
        if (parts->items[i].kind == kind && strcmp(parts->items[i].name, name) == 0)
            return &parts->items[i];
    return NULL;
}

struct part *parts_add(struct parts *parts, const struct part *part)
{
    parts->items = xgrow(parts->items, parts->count, sizeof *part);
    return memcpy(&parts->items[parts->count++], part, sizeof *part);
}

struct parts parts_copy(const struct parts *parts)
{
    struct parts copy = {""};
    memcpy(copy.trouble, parts->trouble, sizeof copy.trouble);
    for (size_t i = 0; i < parts->count; i++)
        parts_add(&copy, &parts->items[i]);
    return copy;
}

uint64_t parts_print(const struct parts *parts)
{
    uint64_t print = span_hash(span_of(parts->trouble));
    for (size_t i = 0; i < parts->count; i++) {
        const struct part *part = &parts->items[i];
        const char *texts[] = {part->name, part->type, part->place,
                               part->kind == PART_COMMAND ? "" : part->detail};
        print = (print * 31 + part->known) * 31 + part->state;
        for (size_t j = 0; j < ARRAY_LEN(texts); j++)
            print = print * 31 + span_hash(span_of(texts[j]));
        for (size_t j = 0; j < VALUE_FIRST_VOLATILE; j++)
            print = print * UINT64_C(0x100000001b3) + part->values[j];
    }
    return print;
}

static void code_part(const struct codec *codec, struct part *part)
{
    static const char *const kinds[] = {"link",  "port", "machine", "memory",  "nvme",    "sensor",
                                        "mount", "file", "process", "command", "counter", NULL};
    static const char *const states[] = {"stuck", "queued", "failed", "absent",
                                         "idle",  "read",   NULL};
    static const char *const names[VALUE_COUNT] = {
        "ids",
        "hop",
        "lanes",
        "max_lanes",
        "fatal",
        "corrected",
        "transient",
        "bound",
        "slowed",
        "first_bus",
        "last_bus",
        "up",
        "disabled",
        "bonded",
        "mbps",
        "downs",
        "errors",
        "sockets",
        "cores",
        "threads",
        "smt_off",
        "virtual",
        "memory",
        "swap",
        "size",
        "inodes",
        "listed",
        "remote",
        "read_only",
        "meant_read_only",
        "source_matches",
        "code",
        "unmatched",
        "free",
        "used",
        "free_inodes",
        "free_swap",
        "load1",
        "load5",
        "load15",
        "daily",
    };
    CODE_NAME("kind", part->kind, kinds);
    CODE_NAME("state", part->state, states);
    CODE_TEXT("name", part->name);
    CODE_TEXT("type", part->type);
    CODE_TEXT("place", part->place);
    CODE_TEXT("detail", part->detail);
    for (enum part_value value = 0; value < VALUE_COUNT; value++) {
        struct reading reading = part_get(part, value);
        reading_code(codec, names[value], &reading);
        part_put(part, value, reading);
    }
}

void parts_code(const struct codec *codec, struct parts *parts)
{
    CODE_TEXT("trouble", parts->trouble);
    size_t count = codec_count(codec, "parts", parts->count, PARTS_MAX);
    for (size_t i = 0; i < count; i++) {
        struct codec inner = codec_item(codec, "parts", i);
        struct part part = codec->loading ? (struct part){0} : parts->items[i];
        code_part(&inner, &part);
        if (codec->loading)
            parts_add(parts, &part);
    }
}

void parts_clear(struct parts *parts)
{
    free(parts->items);
    *parts = (struct parts){""};
}
