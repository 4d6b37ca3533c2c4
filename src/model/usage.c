/* SPDX-License-Identifier: Apache-2.0 */
#include "model/usage.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/codec.h"
#include "base/json_path.h"
#include "base/text.h"

bool holding_equal(const struct holding *a, const struct holding *b)
{
    return pci_address_equal(&a->pci, &b->pci) && strcmp(a->owner, b->owner) == 0;
}

bool holdings_have(const struct holdings *holdings, const struct holding *holding)
{
    for (size_t i = 0; i < holdings->count; i++)
        if (holding_equal(&holdings->items[i], holding))
            return true;
    return false;
}

struct holding *holdings_add(struct holdings *holdings, const struct pci_address *pci,
                             const char *owner, const char *alias)
{
    struct holding holding = {*pci};
    text_clean(holding.owner, sizeof holding.owner, span_of(owner));
    text_clean(holding.alias, sizeof holding.alias, span_of(alias));
    if (holdings->count == HOLDINGS_MAX || holdings_have(holdings, &holding))
        return NULL;
    holdings->items = xgrow(holdings->items, holdings->count, sizeof holding);
    holdings->items[holdings->count] = holding;
    return &holdings->items[holdings->count++];
}

void holdings_clear(struct holdings *holdings)
{
    free(holdings->items);
    *holdings = (struct holdings){0};
}

void usage_add_error(struct usage *usage, struct usage_error error)
{
    size_t at = 0;
    while (at < usage->error_count && usage->errors[at].code != error.code)
        at++;
    if (at < usage->error_count)
        usage->errors[at].is_fault |= error.is_fault;
    else if (at < USAGE_ERRORS_MAX)
        usage->errors[usage->error_count++] = error;
}

void usage_add_rule(struct usage *usage, const char *rule)
{
    size_t at = 0;
    while (at < USAGE_RULES_MAX && usage->rules[at][0] && strcmp(usage->rules[at], rule) != 0)
        at++;
    if (at < USAGE_RULES_MAX)
        text_copy(usage->rules[at], RULE_NAME_SIZE, span_of(rule));
}

void usage_add(struct usage *usage, const struct usage *more)
{
    usage->from_ms = MIN(usage->from_ms, more->from_ms);
    usage->to_ms = MAX(usage->to_ms, more->to_ms);
    for (size_t i = 0; i < SUM_COUNT; i++)
        usage->sums[i] += more->sums[i];
    for (size_t i = 0; i < more->error_count; i++)
        usage_add_error(usage, more->errors[i]);
    for (size_t i = 0; i < USAGE_RULES_MAX; i++)
        usage_add_rule(usage, more->rules[i]);
}

double usage_mean(const struct usage *usage, enum usage_sum amount)
{
    return usage->sums[amount + 1] > 0 ? usage->sums[amount] / usage->sums[amount + 1] : NAN;
}

static void code_error(const struct codec *codec, struct usage_error *error)
{
    CODE_NUMBER("code", error->code, UINT32_MAX);
    CODE_FLAG("fault", error->is_fault);
}

static void code_usage(const struct codec *codec, struct usage *usage)
{
    static const char *const names[SUM_COUNT] = {
        "watched_s",      "power_s", "power_known_s", "heat_s",      "heat_known_s",  "slowed_s",
        "slowed_known_s", "mhz_s",   "busy_s",        "link_errors", "links_known_s",
    };
    CODE_TEXT("pci", usage->holding.pci.text);
    CODE_TEXT("uuid", usage->uuid);
    CODE_NUMBER("vendor", usage->vendor, GPU_VENDOR_COUNT - 1);
    CODE_NUMBER("from_ms", usage->from_ms, INT64_MAX);
    CODE_NUMBER("to_ms", usage->to_ms, INT64_MAX);
    for (size_t i = 0; i < SUM_COUNT; i++)
        usage->sums[i] = codec_real(codec, names[i], usage->sums[i]);
    usage->error_count = codec_count(codec, "xids", usage->error_count, USAGE_ERRORS_MAX);
    for (size_t i = 0; i < usage->error_count; i++) {
        struct codec item = codec_item(codec, "xids", i);
        code_error(&item, &usage->errors[i]);
    }
    for (size_t i = 0; i < USAGE_RULES_MAX && (codec->loading || usage->rules[i][0]); i++) {
        struct codec finding = codec_item(codec, "findings", i);
        codec_text(&finding, "rule", usage->rules[i], RULE_NAME_SIZE);
    }
}

static json_t *find_record(const json_t *records, const struct holding *holding)
{
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        if (json_path_equals(record, "subject", holding->owner) &&
            json_path_integer(record, "uid") == holding->uid)
            return record;
    }
    return NULL;
}

void usage_record(json_t *records, const struct usage *usage)
{
    const struct holding *holding = &usage->holding;
    json_t *record = find_record(records, holding);
    if (!record) {
        record = json_pack("{ss ss sI s[]}", "subject", holding->owner, "target",
                           holding->alias[0] ? holding->alias : holding->owner, "uid",
                           (json_int_t)holding->uid, "gpus");
        json_array_append_new(records, record);
    }
    struct codec codec = {json_object(), false, &(const char *){NULL}};
    struct usage copy = *usage;
    code_usage(&codec, &copy);
    json_array_append_new(json_object_get(record, "gpus"), codec.object);
}

bool usage_read(const json_t *record, size_t index, struct usage *out)
{
    struct codec codec = {json_array_get(json_path_at(record, "gpus"), index), true,
                          &(const char *){NULL}};
    *out = (struct usage){0};
    text_clean(out->holding.owner, OWNER_SIZE, span_of(json_path_text(record, "subject")));
    text_clean(out->holding.alias, OWNER_SIZE, span_of(json_path_text(record, "target")));
    code_usage(&codec, out);
    return codec.object != NULL;
}
