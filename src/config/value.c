/* SPDX-License-Identifier: Apache-2.0 */
#include "config/value.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/match.h"
#include "base/pattern.h"
#include "base/text.h"
#include "config/range.h"
#include "model/host_items.h"
#include "model/observation.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-_"

void value_describe(const struct setting *setting, char *out, size_t size)
{
    static const char *const descriptions[] = {
        [TYPE_TEXT] = "text",
        [TYPE_NAME] = "a name made of a-z, 0-9, - and _",
        [TYPE_KUBERNETES_KEY] = "a Kubernetes key, such as example.com/name",
        [TYPE_BOOLEAN] = "true or false",
        [TYPE_NUMBER] = "a whole number",
        [TYPE_REAL] = "a number",
        [TYPE_RATE] = "a rate such as 100/s, 5/m or 20/h",
        [TYPE_DURATION] = "a duration with its unit",
        [TYPE_CHOICE] = "one of",
        [TYPE_SHARE] = "a number or a percentage",
        [TYPE_ADDRESS] = "host:port",
        [TYPE_URL] = "an http or https URL",
        [TYPE_REGEX] = "a regular expression",
        [TYPE_PATH] = "an absolute path",
        [TYPE_PCI] = "a PCI address",
        [TYPE_RANGE] = "a minimum, or a range such as 2..4, 250G.. or ..95%",
        [TYPE_HOSTS] = "host lists and globs such as gpu[01-08],a*, or a /regular expression/",
        [TYPE_MATCH] = "a glob or a /regular expression/",
        [TYPE_MATCH_LIST] = "a list of globs and /regular expressions/",
        [TYPE_CHOICE_LIST] = "a list of any of",
        [TYPE_GROUPS] = "a list of entries, each with nodes and any other settings",
        [TYPE_GLOB_LIST] = "a list of patterns such as sim-*",
        [TYPE_CODE_LIST] = "a list of Xid codes, or all",
        [TYPE_CODE_ACTIONS] = "a map from Xid codes to actions",
        [TYPE_RECORDS] = "a list of entries with the keys",
    };

    text_format(out, size, "%s", descriptions[setting->type]);
    if (setting->type == TYPE_NUMBER)
        text_append(out, size, " from %" PRId64 " to %" PRId64, setting->min, setting->max);
    else if (setting->type == TYPE_DURATION)
        text_append(out, size, ", from %s to %s", duration_format(setting->min).text,
                    duration_format(setting->max).text);
    else if (setting->max)
        text_append(out, size, ", of up to %" PRId64 " bytes", setting->max);
    for (size_t i = 0; setting->choices && setting->choices[i]; i++)
        text_append(out, size, "%s %s", i ? "," : "", setting->choices[i]);
    for (size_t i = 0; setting->fields && setting->fields[i].key; i++)
        text_append(out, size, "%s %s", i ? "," : "", setting->fields[i].key);
}

/* Each of these returns NULL if the text is not valid for its type. */

static json_t *parse_text(const struct setting *setting, const char *text)
{
    char printable[VALUE_TEXT_MAX + 1];
    text_clean(printable, sizeof printable, span_of(text));
    bool too_long = setting->max && (int64_t)strlen(text) > setting->max;
    return *text && !too_long && strcmp(printable, text) == 0 ? json_string(text) : NULL;
}

static json_t *parse_kubernetes_key(const char *text)
{
    static const char form[] =
        "/^((?=[^/]{1,253}/)(?<part>[a-z0-9]([-a-z0-9]*[a-z0-9])?)(\\.(?&part))*/)?"
        "[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?\\z/";
    return match_text(form, text) ? json_string(text) : NULL;
}

static json_t *parse_boolean(const char *text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
    int index = text_index(words, text);
    return index < 0 ? NULL : json_boolean(index % 2);
}

static json_t *parse_number(const struct setting *setting, const char *text)
{
    uint64_t number = 0;
    if (!span_to_number(span_of(text), &number))
        return NULL;
    int64_t value = (int64_t)number;
    return value >= setting->min && value <= setting->max ? json_integer(value) : NULL;
}

static bool take_real(const char **text, double *out)
{
    char *end = NULL;
    *out = strtod(*text, &end);
    bool taken = end > *text && isfinite(*out);
    *text = end;
    return taken;
}

static bool is_real(const char *text)
{
    return take_real(&text, &(double){0}) && !*text;
}

bool rate_parse(const char *text, double *out_per_second)
{
    static const char *const units[] = {"/s", "/m", "/min", "/h", "/d", "%", NULL};
    static const double seconds[] = {1, 60, 60, 3600, 86400, 100 / 1e9};
    double amount = 0;
    int unit = take_real(&text, &amount) ? text_index(units, text + strspn(text, " ")) : -1;
    if (unit >= 0)
        *out_per_second = amount / seconds[unit];
    return unit >= 0 && amount >= 0;
}

static json_t *parse_duration(const struct setting *setting, const char *text)
{
    int64_t ms = 0;
    if (!duration_parse(text, &ms) || ms < setting->min || ms > setting->max)
        return NULL;
    return json_string(duration_format(ms).text);
}

static json_t *parse_choice(const struct setting *setting, const char *text)
{
    int index = text_index(setting->choices, text);
    return index < 0 ? NULL : json_string(setting->choices[index]);
}

static json_t *parse_share(const char *text)
{
    struct span rest = span_of(text);
    uint64_t number = 0;
    if (!span_take_number(&rest, &number))
        return NULL;
    if (span_empty(rest))
        return json_integer((json_int_t)number);
    return span_equals(rest, "%") && number <= 100 ? json_string(text) : NULL;
}

static json_t *parse_address(const struct setting *setting, const char *text)
{
    const char *colon = strrchr(text, ':');
    uint64_t port = 0;
    bool valid = colon && span_to_number(span_of(colon + 1), &port) && port <= UINT16_MAX;
    return valid ? parse_text(setting, text) : NULL;
}

static json_t *parse_url(const struct setting *setting, const char *text)
{
    struct span rest = span_of(text);
    bool valid = (span_take(&rest, "http://") || span_take(&rest, "https://")) && !span_empty(rest);
    return valid ? parse_text(setting, text) : NULL;
}

/* Removes doubled and trailing slashes, so that the path can match the mount table. */
static json_t *parse_path(const struct setting *setting, const char *text)
{
    char path[VALUE_TEXT_MAX + 1], *end = path;
    for (; *text; text++)
        if (*text != '/' || (text[1] != '/' && (text[1] || end == path)))
            *end++ = *text;
    *end = '\0';
    return *path == '/' && strlen(path) < ITEM_NAME_SIZE ? parse_text(setting, path) : NULL;
}

static json_t *parse_pci(const char *text)
{
    struct span rest = span_of(text);
    struct pci_address pci;
    return pci_address_take(&rest, &pci) && span_empty(rest) ? json_string(pci.text) : NULL;
}

/* A pattern may contain commas, so the text is not split. */
static json_t *parse_list(const struct setting *setting, const char *text)
{
    json_auto_t *list = json_array();
    for (struct span rest = span_of(text); !span_empty(rest);) {
        char item[VALUE_TEXT_MAX + 1];
        text_copy(item, sizeof item, span_trim(span_take_field(&rest, ',')));
        if (*item && json_array_append_new(
                         list, (setting->choices ? parse_choice : parse_text)(setting, item)) < 0)
            return NULL;
    }
    return STEAL(list);
}

static json_t *parse_simple(const struct setting *setting, const char *text)
{
    switch (setting->type) {
    case TYPE_TEXT:
    case TYPE_REGEX:
        return parse_text(setting, text);
    case TYPE_NAME:
        return text[strspn(text, NAME_BYTES)] ? NULL : parse_text(setting, text);
    case TYPE_KUBERNETES_KEY:
        return parse_kubernetes_key(text);
    case TYPE_BOOLEAN:
        return parse_boolean(text);
    case TYPE_NUMBER:
        return parse_number(setting, text);
    case TYPE_REAL:
        return is_real(text) ? json_string(text) : NULL;
    case TYPE_RATE:
        return rate_parse(text, &(double){0}) ? json_string(text) : NULL;
    case TYPE_DURATION:
        return parse_duration(setting, text);
    case TYPE_CHOICE:
        return parse_choice(setting, text);
    case TYPE_SHARE:
        return parse_share(text);
    case TYPE_ADDRESS:
        return parse_address(setting, text);
    case TYPE_URL:
        return parse_url(setting, text);
    case TYPE_CODE_ACTIONS:
        return *text ? NULL : json_object();
    case TYPE_PATH:
        return parse_path(setting, text);
    case TYPE_PCI:
        return parse_pci(text);
    case TYPE_RANGE:
        return range_parse(text, &(struct range){0}) ? json_string(text) : NULL;
    case TYPE_HOSTS:
        return match_hosts_is_valid(text) ? parse_text(setting, text) : NULL;
    case TYPE_MATCH:
        return match_is_valid(text) && strlen(text) < ITEM_NAME_SIZE ? parse_text(setting, text)
                                                                     : NULL;
    case TYPE_MATCH_LIST: /* a pattern may contain commas, so the text is not split */
        return match_is_valid(text) ? json_pack("[o]", parse_text(setting, text)) : NULL;
    case TYPE_CHOICE_LIST:
    case TYPE_GLOB_LIST:
        return parse_list(setting, text);
    case TYPE_GROUPS:
    case TYPE_CODE_LIST:
    case TYPE_RECORDS:
        return *text ? NULL : json_array();
    }
    return NULL;
}

int value_parse_code(struct span text, uint32_t *out, struct error *err)
{
    uint64_t code = 0;
    if (!span_to_number(text, &code) || code < 1 || code > ERROR_CODE_MAX)
        return error_set(err, -EINVAL, "\"%.*s\" is not an Xid code (1 to %d)",
                         SPAN_ARGS(span_head(text, 60)), ERROR_CODE_MAX);
    *out = (uint32_t)code;
    return 0;
}

static int parse_code_list(const char *text, json_t **out, struct error *err)
{
    json_auto_t *list = json_array();
    while (*(text += strspn(text, ",; \t\n"))) {
        struct span item = {text, text + strcspn(text, ",; \t\n")};
        uint32_t code = 0;
        if (span_len(item) == 3 && strncasecmp(item.at, "all", 3) == 0)
            json_array_append_new(list, json_string("all"));
        else if (value_parse_code(item, &code, err) == 0)
            json_array_append_new(list, json_integer(code));
        else
            return -EINVAL;
        text = item.end;
    }
    *out = STEAL(list);
    return 0;
}

int value_parse(const struct setting *setting, const char *text, json_t **out, struct error *err)
{
    if (strlen(text) > VALUE_TEXT_MAX)
        return error_set(err, -EINVAL, "longer than the limit of %d bytes", VALUE_TEXT_MAX);
    if (setting->type == TYPE_CODE_LIST)
        return parse_code_list(text, out, err);

    char line[VALUE_TEXT_MAX + 1]; /* a YAML block ends with a newline */
    struct span rest = span_of(text);
    text_copy(line, sizeof line, span_take_field(&rest, '\n'));
    if (rest.at[strspn(rest.at, "\n")])
        return error_set(err, -EINVAL,
                         "it must be one line; join commands with ; or put them in a script");
    text = line;

    if (setting->type == TYPE_REGEX) {
        struct pattern *pattern = NULL;
        if (pattern_compile(text, &pattern, err) < 0)
            return -EINVAL;
        pattern_free(pattern);
    }

    json_t *value = parse_simple(setting, text);
    if (!value) {
        char wanted[400];
        value_describe(setting, wanted, sizeof wanted);
        return error_set(err, -EINVAL, "\"%.60s\" is not %s", text, wanted);
    }
    *out = value;
    return 0;
}

json_t *value_default(const struct setting *setting)
{
    json_t *value = setting->fallback ? parse_simple(setting, setting->fallback) : json_null();
    assert(value);
    return value;
}
