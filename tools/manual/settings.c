/* SPDX-License-Identifier: Apache-2.0 */
/* settings: describes each setting, and prints the example file from those descriptions. */
#include <stdio.h>

#include "base/text.h"
#include "config/value.h"
#include "manual.h"

enum {
    COMMENT_WIDTH = 92
};

/* "[the budget](repair.md#the-budget)" becomes "the budget (repair.md#the-budget)". */
static void unwrap_links(char *text)
{
    for (char *close; (close = strstr(text, "]("));) {
        char *open = memrchr(text, '[', (size_t)(close - text));
        *close = ' ';
        if (open)
            memmove(open, open + 1, strlen(open));
    }
}

char *setting_describe(const struct setting *setting)
{
    char accepts[512];
    value_describe(setting, accepts, sizeof accepts);
    char *text = xasprintf("%s Value: %s.", setting->help, accepts);
    unwrap_links(text);
    return text;
}

static void print_comment(struct span text)
{
    while (!span_empty(text)) {
        struct span line = span_head(text, COMMENT_WIDTH);
        if (line.end < text.end)
            line.end = memrchr(line.at, ' ', span_len(line)) ?: line.end;
        printf("# %.*s\n", SPAN_ARGS(line));
        text = span_trim((struct span){line.end, text.end});
    }
}

void example_print_settings(char **programs UNUSED)
{
    for (const struct setting *setting = settings_table; setting->key; setting++) {
        AUTO_FREE char *description = setting_describe(setting);
        json_auto_t *value = value_default(setting);
        AUTO_FREE char *yaml = xcheck(json_dumps(value, JSON_ENCODE_ANY)); /* JSON is YAML */
        putchar('\n');
        print_comment(span_of(description));
        printf("#%s: %s\n", setting->key, yaml);
    }
}
