/* SPDX-License-Identifier: Apache-2.0 */
#include "nhc/line.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "config/keys.h"
#include "config/value.h"

static const char prefixes[] = "KMGTPE";

void nhc_line_clear(struct nhc_line *line)
{
    for (size_t i = 0; i < line->count; i++)
        free(line->words[i]);
    free(line->words);
    free(line->text);
    free(line->nodes);
    json_decref(line->settings);
    json_decref(line->differences);
}

void nhc_refuse(struct nhc_line *line, const char *format, ...)
{
    if (!nhc_is_refused(line))
        FORMAT_INTO(line->refusal.text, format);
}

void nhc_differ(struct nhc_line *line, const char *format, ...)
{
    struct error sentence;
    FORMAT_INTO(sentence.text, format);
    json_object_set_new(line->differences, error_printable(&sentence).text, json_true());
}

/* Refuses the line and returns NULL if the text is not a valid value. */
static json_t *parse(struct nhc_line *line, const struct setting *setting, const char *text)
{
    json_t *value = NULL;
    struct error err;
    if (value_parse(setting, text, &value, &err) < 0)
        nhc_refuse(line, "for %s, %s", setting->key, err.text);
    return value;
}

void nhc_set(struct nhc_line *line, enum setting_id id, const char *format, ...)
{
    char text[128];
    FORMAT_INTO(text, format);
    json_object_set_new(line->settings, settings_table[id].key,
                        parse(line, &settings_table[id], text));
}

struct nhc_entry nhc_entry_add(struct nhc_line *line, enum setting_id id, const char *identity)
{
    struct nhc_entry entry = {line, &settings_table[id], json_object()};
    if (!json_object_get(line->settings, entry.setting->key))
        json_object_set_new(line->settings, entry.setting->key, json_array());
    json_array_append_new(json_object_get(line->settings, entry.setting->key), entry.fields);
    nhc_entry_set(entry, entry.setting->fields[0].key, identity);
    return entry;
}

void nhc_entry_set(struct nhc_entry entry, const char *key, const char *text)
{
    if (nhc_is_refused(entry.line))
        return;
    json_auto_t *value = parse(entry.line, keys_find(entry.setting->fields, key), text);
    json_t *list = json_object_get(entry.fields, key);
    if (json_is_array(list))
        json_array_extend(list, value);
    else
        json_object_set(entry.fields, key, value);
}

int nhc_next_option(struct nhc_line *line, const char *letters)
{
    int letter = getopt((int)line->count, line->words, letters);
    if (letter == ':')
        nhc_refuse(line, "-%c needs an argument", optopt);
    else if (letter == '?')
        nhc_refuse(line, "%s has no option -%c", line->words[0], optopt);
    return nhc_is_refused(line) ? -1 : letter;
}

/* A size with no suffix is in KiB. The suffixes of a count are powers of 1000. */
struct nhc_amount nhc_amount_read(struct nhc_line *line, const char *word, enum nhc_unit unit,
                                  bool may_be_percent)
{
    struct span rest = span_of(word);
    uint64_t number = 0;
    bool has_number = span_take_number(&rest, &number);
    struct nhc_amount amount = {(double)number, may_be_percent && span_equals(rest, "%")};
    const char *prefix = *rest.at ? strchr(prefixes, toupper((unsigned char)*rest.at)) : NULL;
    if (prefix) {
        double power = (double)(prefix - prefixes);
        amount.value *= unit == NHC_KIB ? pow(1024, power) : pow(1000, power + 1);
        rest.at++;
    }
    bool is_all_read = !*rest.at || (unit == NHC_KIB && strcasecmp(rest.at, "b") == 0);
    if (!has_number || !(is_all_read || amount.is_percent) || amount.value > 0x1p53)
        nhc_refuse(line, "\"%.60s\" is not a %s that NHC reads", word,
                   unit == NHC_KIB ? "size" : "count");
    return amount;
}

uint64_t nhc_number_read(struct nhc_line *line, const char *word)
{
    uint64_t number = 0;
    if (!span_to_number(span_of(word), &number))
        nhc_refuse(line, "\"%.60s\" is not a whole number", word);
    return number;
}

struct nhc_bound nhc_bound(struct nhc_amount amount, enum nhc_unit unit)
{
    struct nhc_bound bound;
    bool is_size = unit == NHC_KIB && !amount.is_percent && amount.value > 0;
    size_t power = 0;
    for (; is_size && prefixes[power] != 'P' && fmod(amount.value, 1024) == 0; power++)
        amount.value /= 1024;
    text_format(bound.text, sizeof bound.text, "%.0f%.*s%s", amount.value, is_size,
                &prefixes[power], amount.is_percent ? "%" : "");
    return bound;
}
