/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/checkpoint.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"

enum {
    CHECKPOINT_VERSION = 1
};

/* One description of each struct serves both directions. Enums are saved by name, so their
 * order may change. */
struct codec {
    json_t *object;
    bool loading;
    const char **damaged; /* the first key that could not be loaded */
};

static void note_damage(const struct codec *codec, const char *key)
{
    if (!*codec->damaged)
        *codec->damaged = key;
}

static int64_t code_number(const struct codec *codec, const char *key, int64_t value, int64_t max)
{
    if (!codec->loading) {
        json_object_set_new(codec->object, key, json_integer(value));
        return value;
    }
    const json_t *saved = json_object_get(codec->object, key);
    value = json_integer_value(saved);
    if (json_is_integer(saved) && value >= 0 && value <= max)
        return value;
    note_damage(codec, key);
    return 0;
}

static void code_text(const struct codec *codec, const char *key, char *text, size_t size)
{
    const char *saved = json_string_value(json_object_get(codec->object, key));
    if (!codec->loading)
        json_object_set_new(codec->object, key, json_string(text));
    else if (saved)
        text_clean(text, size, span_of(saved));
    else
        note_damage(codec, key);
}

/* NULL is saved as empty text. */
static void code_owned_text(const struct codec *codec, const char *key, char **text)
{
    char buffer[EVIDENCE_SIZE];
    text_copy(buffer, sizeof buffer, span_of(*text ? *text : ""));
    code_text(codec, key, buffer, sizeof buffer);
    if (codec->loading && buffer[0])
        *text = xstrdup(buffer);
}

static int code_name(const struct codec *codec, const char *key, int value,
                     const char *const *names)
{
    char name[32];
    text_copy(name, sizeof name, span_of(names[value]));
    code_text(codec, key, name, sizeof name);
    value = text_index(names, name);
    if (value < 0)
        note_damage(codec, key);
    return value < 0 ? 0 : value;
}

#define NUMBER(key, field, max) \
    ((field) = (__typeof__(field))code_number(codec, key, (int64_t)(field), max))
#define NAME(key, field, names) ((field) = code_name(codec, key, (int)(field), names))
#define TEXT(key, field) code_text(codec, key, field, sizeof(field))

/* Returns a codec for the item at `index` of the list under `key`; saving creates both. */
static struct codec item(const struct codec *codec, const char *key, size_t index)
{
    if (!codec->loading) {
        if (index == 0)
            json_object_set_new(codec->object, key, json_array());
        json_array_append_new(json_object_get(codec->object, key), json_object());
    }
    struct codec inner = *codec;
    inner.object = json_array_get(json_object_get(codec->object, key), index);
    return inner;
}

static void code_key(const struct codec *codec, struct fault_key *key)
{
    TEXT("subject", key->subject);
    TEXT("rule", key->rule);
    NUMBER("code", key->code, UINT32_MAX);
    NUMBER("drill", key->drill, 1);
}

static void code_fault(const struct codec *codec, struct fault *fault)
{
    static const char *const endings[] = {"boot",  "driver-load", "gpu-reset", "recovery",
                                          "probe", "quiet",       NULL};
    const char *outcomes[OUTCOME_COUNT + 1] = {NULL};
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        outcomes[i] = xid_outcomes[i].name;

    NAME("status", fault->verdict.status, status_names);
    NAME("remedy", fault->verdict.remedy, remedy_names);
    NUMBER("certain", fault->verdict.certain, 1);
    NAME("outcome", fault->verdict.outcome, outcomes);
    NAME("state", fault->state, finding_state_names);
    NAME("ending", fault->ending, endings);
    NUMBER("boot", fault->boot, UINT32_MAX);
    NUMBER("from_event", fault->from_event, 1);
    NUMBER("survey", fault->survey, UINT32_MAX);
    NUMBER("count", fault->count, INT64_MAX);
    NUMBER("first_ms", fault->first_ms, INT64_MAX);
    NUMBER("last_ms", fault->last_ms, INT64_MAX);
    NUMBER("telling", fault->telling, UINT32_MAX);
    NUMBER("told_ms", fault->told_ms, INT64_MAX);
    NUMBER("streak", fault->streak, INT64_MAX);
    NUMBER("retellable", fault->retellable, INT64_MAX);
    NUMBER("seen_count", fault->seen_count, FAULT_SEEN_MAX);

    for (size_t i = 0; i < fault->seen_count; i++) {
        struct codec seen = item(codec, "seen", i);
        fault->seen[i] = (uint32_t)code_number(&seen, "value", fault->seen[i], UINT32_MAX);
    }
    for (size_t i = 0; i < EVIDENCE_LINES; i++) {
        struct codec line = item(codec, "evidence", i);
        code_owned_text(&line, "line", &fault->evidence[i]);
    }
}

static void code_gpu(const struct codec *codec, struct gpu_state *gpu)
{
    static const char *const sights[] = {"logged", "answered", "silent", NULL};
    TEXT("pci", gpu->pci.text);
    TEXT("uuid", gpu->uuid);
    NAME("sight", gpu->sight, sights);
}

static void code_source(const struct codec *codec, struct source_state *source)
{
    NAME("state", source->state, coverage_state_names);
    NUMBER("partial", source->partial, 1);
    code_owned_text(codec, "detail", &source->detail);
}

static void code_node(const struct codec *codec, struct node_state *state)
{
    NUMBER("boot", state->boot, UINT32_MAX);
    NUMBER("surveys", state->surveys, UINT32_MAX);
    NUMBER("left_out", state->left_out, INT64_MAX);
    NUMBER("saturated", state->saturated, 1);

    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        struct codec source = *codec;
        if (!codec->loading)
            json_object_set_new(codec->object, source_names[i], json_object());
        source.object = json_object_get(codec->object, source_names[i]);
        if (source.object) /* a later release may have more sources */
            code_source(&source, &state->sources[i]);
    }
}

json_t *checkpoint_save(const struct node_state *state)
{
    const char *damaged = NULL;
    struct codec codec = {json_pack("{si ss}", "version", CHECKPOINT_VERSION, "name", state->name),
                          false, &damaged};

    /* Copies, because the descriptions assign even while saving. */
    struct node_state node = *state;
    code_node(&codec, &node);
    for (size_t i = 0; i < state->gpu_count; i++) {
        struct codec inner = item(&codec, "gpus", i);
        struct gpu_state gpu = state->gpus[i];
        code_gpu(&inner, &gpu);
    }
    for (size_t i = 0; i < state->fault_count; i++) {
        struct codec inner = item(&codec, "faults", i);
        struct fault fault = *state->faults[i];
        code_key(&inner, &fault.key);
        code_fault(&inner, &fault);
    }
    return codec.object;
}

static void load_lists(const struct codec *codec, struct node_state *state)
{
    for (size_t i = 0; i < json_array_size(json_object_get(codec->object, "gpus")); i++) {
        struct codec inner = item(codec, "gpus", i);
        struct gpu_state saved = {0};
        code_gpu(&inner, &saved);
        struct gpu_state *gpu = node_state_gpu(state, saved.pci.text);
        if (gpu)
            *gpu = saved;
        else
            note_damage(codec, "gpus");
    }
    for (size_t i = 0; i < json_array_size(json_object_get(codec->object, "faults")); i++) {
        struct codec inner = item(codec, "faults", i);
        struct fault_key key = {0};
        code_key(&inner, &key);
        struct fault *fault =
            node_state_find(state, &key) ? NULL : node_state_add(state, &key, false);
        if (fault)
            code_fault(&inner, fault);
        else
            note_damage(codec, "faults");
    }
}

int checkpoint_load(const json_t *checkpoint, struct node_state **out, struct error *err)
{
    const char *damaged = NULL;
    struct codec codec = {(json_t *)checkpoint, true, &damaged};

    if (code_number(&codec, "version", 0, INT64_MAX) != CHECKPOINT_VERSION)
        return error_set(err, -EINVAL, "not a checkpoint of version %d", CHECKPOINT_VERSION);

    char name[NODE_NAME_SIZE] = "";
    code_text(&codec, "name", name, sizeof name);
    struct node_state *state = node_state_new(name);
    code_node(&codec, state);
    load_lists(&codec, state);
    if (damaged) {
        node_state_free(state);
        return error_set(err, -EINVAL, "the checkpoint's \"%s\" is damaged", damaged);
    }
    *out = state;
    return 0;
}
