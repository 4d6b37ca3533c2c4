/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/gpu/fields.h"

#include <math.h>

#include "base/text.h"
#include "catalog/gpu/vendor.h"

const char *const field_kind_names[] = {"gauge", "counter", "bitmask", "label", NULL};

struct field_part field_by_id(unsigned id)
{
    FOR_EACH_FIELD (field)
        for (unsigned part = 0; part < field->parts; part++)
            if (field->ids[part] == id)
                return (struct field_part){field, part};
    return (struct field_part){NULL};
}

/* Whether `text` matches `name`, where "#" matches any text. *middle gets that text. */
static bool matches_name(const char *name, struct span text, struct span *middle)
{
    if (!name)
        return false;
    const char *mark = strchrnul(name, '#'), *tail = *mark ? mark + 1 : mark;
    size_t head_length = (size_t)(mark - name), tail_length = strlen(tail);
    if (*mark ? span_len(text) <= head_length + tail_length : span_len(text) != head_length)
        return false;
    *middle = (struct span){text.at + head_length, text.end - tail_length};
    return memcmp(text.at, name, head_length) == 0 && memcmp(middle->end, tail, tail_length) == 0;
}

static bool has_name(const struct field *field, struct span text, struct span *middle)
{
    return matches_name(field->name, text, middle) || matches_name(field->new_name, text, middle) ||
           matches_name(field->old_name, text, middle);
}

struct field_part field_by_name(struct span name)
{
    FOR_EACH_FIELD (field) {
        struct span middle;
        uint64_t part = 0;
        if (!has_name(field, name, &middle))
            continue;
        if (field->parts == 1 || (span_to_number(middle, &part) && part < field->parts &&
                                  (span_len(middle) == 1 || *middle.at != '0')))
            return (struct field_part){field, (unsigned)part};
    }
    return (struct field_part){NULL};
}

const struct field *field_family_by_name(struct span name)
{
    struct span middle;
    FOR_EACH_FIELD (field)
        if (has_name(field, name, &middle) && span_equals(middle, "*"))
            return field;
    return NULL;
}

struct field_name field_spell(const char *name, unsigned part)
{
    struct field_name result;
    const char *mark = strchrnul(name, '#');
    text_copy(result.text, sizeof result.text, (struct span){name, mark});
    if (*mark)
        text_append(result.text, sizeof result.text, "%u%s", part, mark + 1);
    return result;
}

bool field_fits(const struct field *field, const struct gpu_model *model)
{
    if (!model)
        return !field->first && !field->last &&
               !(field->flags & (FIELD_NEEDS_LINKS | FIELD_NEEDS_ECC));
    return model->generation >= field->first &&
           (!field->last || model->generation <= field->last) &&
           (model->links || !(field->flags & FIELD_NEEDS_LINKS));
}

size_t field_parts_on(const struct field *field, const struct gpu_model *model)
{
    if (!field_fits(field, model))
        return 0;
    return model && (field->flags & FIELD_PER_LINK) ? model->links : field->parts;
}

double field_unpack(const struct field *field, double value)
{
    if (field->driver.way != WAY_LINK_WORST || isnan(value))
        return value;
    uint64_t packed = metric_count(value);
    return (double)(packed >> 8 & 0xf) * pow(10, -(double)(packed & 0xff));
}

double field_rule_limit(const struct field_rule *row, const struct gpu_model *model)
{
    static const double gigatransfers[] = {NAN, 2.5, 5, 8, 16, 32, 64};
    if (!row->per_pcie_speed)
        return row->limit;
    return model ? ceil(row->limit * gigatransfers[model->pcie_generation] * 60) / 60 : NAN;
}

bool field_rule_reads(const struct field_rule *row, unsigned id)
{
    return id == row->field || id == row->plus_field ||
           (row->every_part && field_by_id(id).field == field_by_id(row->field).field);
}
