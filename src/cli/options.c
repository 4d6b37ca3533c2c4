/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#include "base/text.h"
#include "config/settings.h"

enum {
    GETOPT_OPERAND = 1,
    GETOPT_FIRST_OPTION = 256,
};

static const struct {
    const char *name, *argument, *help;
} rows[OPTION_COUNT] = {
    [OPTION_JSON] = {"json", NULL, "write JSON"},
    [OPTION_FORMAT] = {"format", "NAME",
                       "text, json, nagios or npd; the last two set the exit code"},
    [OPTION_PLUGIN_ENV] = {"device-plugin-env", NULL,
                           "print the variables that give NVIDIA's device plugin this policy"},
    [OPTION_CONFIG] = {"config", "FILE", "read settings from FILE, not " SETTINGS_PATH},
    [OPTION_SET] = {"set", "KEY=VALUE", "change one setting; may be repeated"},
    [OPTION_HELP] = {"help", NULL, "show this help"},
    [OPTION_VERSION] = {"version", NULL, "show the version, and that of the Xid Catalog"},
};

static int choose_format(struct options *options, const char *name, struct error *err)
{
    static const char *const names[] = {"text", "json", "nagios", "npd", NULL};
    static const struct plugin_format *const plugins[] = {NULL, NULL, &nagios_format, &npd_format};

    int index = text_index(names, name);
    if (index < 0)
        return error_set(err, -EINVAL, "--format %.40s: choose text, json, nagios or npd", name);
    options->json = strcmp(names[index], "json") == 0;
    options->plugin = plugins[index];
    return 0;
}

static void append(char ***list, size_t *count, char *item)
{
    *list = xgrow(*list, *count, sizeof item);
    (*list)[(*count)++] = item;
}

static int take_option(struct options *options, int code, const char *typed, struct error *err)
{
    if (code == GETOPT_OPERAND) {
        append(&options->operands, &options->operand_count, optarg);
        return 0;
    }
    if (code == ':')
        return error_set(err, -EINVAL, "%.80s needs a value", typed);
    if (code == '?')
        return error_set(err, -EINVAL, "unknown option %.80s; see sickbay --help", typed);

    enum option_id id = code == 'h' ? OPTION_HELP : code - GETOPT_FIRST_OPTION;
    if (id == OPTION_CONFIG && options->config)
        return error_set(err, -EINVAL, "--config is given twice; only one file is read");
    options->given |= OPTION_BIT(id);
    if (id == OPTION_CONFIG)
        options->config = optarg;
    if (id == OPTION_SET)
        append(&options->assignments, &options->assignment_count, optarg);
    return id == OPTION_FORMAT ? choose_format(options, optarg, err) : 0;
}

int options_parse(struct options *options, int argc, char **argv, struct error *err)
{
    struct option known[OPTION_COUNT + 1] = {0};
    for (int id = 0; id < OPTION_COUNT; id++)
        known[id] = (struct option){rows[id].name, rows[id].argument != NULL, NULL,
                                    GETOPT_FIRST_OPTION + id};

    int rc = 0;
    for (int at = optind, code; (code = getopt_long(argc, argv, "-:h", known, NULL)) != -1;
         at = optind) {
        struct error later;
        if (take_option(options, code, argv[at], rc < 0 ? &later : err) < 0)
            rc = -EINVAL;
    }
    for (int i = optind; i < argc; i++)
        append(&options->operands, &options->operand_count, argv[i]);

    if (rc == 0 && option_given(options, OPTION_JSON) && option_given(options, OPTION_FORMAT) &&
        !options->json)
        return error_set(err, -EINVAL, "--json and --format ask for different outputs");
    options->json |= option_given(options, OPTION_JSON);
    return rc;
}

int options_restrict(const struct options *options, unsigned allowed, const char *command,
                     struct error *err)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (option_given(options, id) && !(allowed & OPTION_BIT(id)))
            return error_set(err, -EINVAL, "%s does not take --%s", command, rows[id].name);
    return 0;
}

void options_print_help(FILE *out, unsigned allowed)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        char usage[32];
        text_format(usage, sizeof usage, "--%s %s", rows[id].name,
                    rows[id].argument ? rows[id].argument : "");
        if (allowed & OPTION_BIT(id))
            fprintf(out, "  %-21s%s\n", usage, rows[id].help);
    }
}

void options_clear(struct options *options)
{
    free(options->assignments);
    free(options->operands);
    *options = (struct options){0};
}
