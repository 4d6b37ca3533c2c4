/* SPDX-License-Identifier: Apache-2.0 */
/* config: the commands that check and show the settings. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "show/json.h"
#include "show/settings.h"

static void print_valid(const struct settings *settings, const char *path)
{
    char title[512];
    text_clean(title, sizeof title, span_of(path ? file_title(path) : SETTINGS_PATH));
    if (path || access(SETTINGS_PATH, F_OK) == 0)
        printf("%s: valid\n", title);
    else
        printf("valid: there is no %s, so the defaults apply\n", title);

    for (const struct setting *setting = settings_table; setting->key; setting++)
        if (setting_reserved(setting) && settings_origin(settings, setting))
            printf("  %s is reserved, and has no effect in this version\n", setting->key);
}

static int run_config(const struct call *call)
{
    const struct options *options = call->options;
    char **operands = call->operands;
    size_t count = call->count;
    bool checking = count && strcmp(operands[0], "check") == 0;
    if (!checking && !(count && strcmp(operands[0], "show") == 0))
        return fail_with(options, "config needs check or show; see sickbay config --help");
    if (count == 2 && options->config)
        return fail_with(options, "config %s takes one file", operands[0]);

    const char *path = count == 2 ? operands[1] : options->config;
    AUTO(site_clear) struct site site = {0};
    struct error err;
    int rc = load_site(&site, path, options, &err);
    if (rc < 0 && !(checking && rc == -EINVAL))
        return fail(options, &err);

    if (rc < 0)
        complain(&err);
    if (checking && options->json)
        show_json(stdout, json_pack("{sb ss?}", "valid", rc == 0, "error",
                                    rc < 0 ? error_printable(&err).text : NULL));
    else if (checking && rc == 0)
        print_valid(&site.settings, path);
    else if (!checking && options->json)
        show_json(stdout, settings_json(&site.settings));
    else if (!checking)
        show_settings(stdout, &site.settings);
    return rc < 0 ? EXIT_INVALID : EXIT_OK;
}

const struct command config_command = {
    .name = "config",
    .operands = "check|show [FILE]",
    .summary = "check the settings, or show those in force",
    .help = "No settings are needed. show prints every key as YAML that can be saved and read "
            "again.\n\n"
            "Exit of check: 0 valid, 1 invalid, 3 bad usage or an unreadable file.",
    .options = OPTION_BIT(OPTION_JSON) | SITE_OPTIONS,
    .operands_max = 2,
    .loads_site = true,
    .run = run_config,
};
