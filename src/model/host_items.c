/* SPDX-License-Identifier: Apache-2.0 */
#include "model/host_items.h"

#include <stdlib.h>

#include "base/codec.h"
#include "base/mem.h"

bool host_item_is_fixed_device(const struct host_item *link, const char *type)
{
    return !host_item_is(link, VALUE_HOP) && !host_item_is(link, VALUE_TRANSIENT) &&
           strcmp(link->type, type) == 0;
}

const struct host_item *host_items_find(const struct host_items *items, enum host_item_kind kind,
                                        const char *name)
{
    for (size_t i = 0; i < items->count; i++)
        if (items->items[i].kind == kind && strcmp(items->items[i].name, name) == 0)
            return &items->items[i];
    return NULL;
}

struct host_item *host_items_add(struct host_items *items, const struct host_item *item)
{
    items->items = xgrow(items->items, items->count, sizeof *item);
    return memcpy(&items->items[items->count++], item, sizeof *item);
}

struct host_items host_items_copy(const struct host_items *items)
{
    struct host_items copy = {""};
    memcpy(copy.error, items->error, sizeof copy.error);
    for (size_t i = 0; i < items->count; i++)
        host_items_add(&copy, &items->items[i]);
    return copy;
}

uint64_t host_items_hash(const struct host_items *items)
{
    uint64_t hash = span_hash(span_of(items->error));
    for (size_t i = 0; i < items->count; i++) {
        const struct host_item *item = &items->items[i];
        const char *texts[] = {item->name, item->type, item->place,
                               item->kind == ITEM_COMMAND ? "" : item->detail};
        hash = (hash * 31 + item->known) * 31 + item->state;
        for (size_t j = 0; j < ARRAY_LEN(texts); j++)
            hash = hash * 31 + span_hash(span_of(texts[j]));
        for (size_t j = 0; j < VALUE_FIRST_VOLATILE; j++)
            hash = hash * UINT64_C(0x100000001b3) + item->values[j];
    }
    return hash;
}

static void code_item(const struct codec *codec, struct host_item *item)
{
    static const char *const kinds[] = {"link",  "port", "machine", "memory",  "nvme",    "sensor",
                                        "mount", "file", "process", "command", "counter", NULL};
    static const char *const states[] = {"stuck", "queued", "failed", "absent",
                                         "idle",  "read",   NULL};
    // clang-format off
    static const char *const names[VALUE_COUNT] = {
        "ids", "hop", "lanes", "max_lanes", "fatal", "corrected", "transient", "bound", "slowed",
        "first_bus", "last_bus",
        "up", "disabled", "bonded", "mbps", "downs", "errors",
        "sockets", "cores", "threads", "smt_off", "virtual", "memory", "swap", "size", "inodes",
        "listed", "remote", "read_only", "meant_read_only", "source_matches", "code", "unmatched",
        "free", "used", "free_inodes", "free_swap", "load1", "load5", "load15", "daily",
    };
    // clang-format on
    CODE_NAME("kind", item->kind, kinds);
    CODE_NAME("state", item->state, states);
    CODE_TEXT("name", item->name);
    CODE_TEXT("type", item->type);
    CODE_TEXT("place", item->place);
    CODE_TEXT("detail", item->detail);
    for (enum host_item_value value = 0; value < VALUE_COUNT; value++) {
        struct reading reading = host_item_get(item, value);
        reading_code(codec, names[value], &reading);
        host_item_put(item, value, reading);
    }
}

void host_items_code(const struct codec *codec, struct host_items *items)
{
    CODE_TEXT("trouble", items->error);
    size_t count = codec_count(codec, "parts", items->count, HOST_ITEMS_MAX);
    for (size_t i = 0; i < count; i++) {
        struct codec inner = codec_item(codec, "parts", i);
        struct host_item item = codec->loading ? (struct host_item){0} : items->items[i];
        code_item(&inner, &item);
        if (codec->loading)
            host_items_add(items, &item);
    }
}

void host_items_clear(struct host_items *items)
{
    free(items->items);
    *items = (struct host_items){""};
}
