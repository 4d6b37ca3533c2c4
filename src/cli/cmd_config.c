/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_config: the commands that check and show the settings. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cmdline/command.h"
#include "engine/local_run.h"
#include "events/metric_set.h"
#include "nhc/import.h"
#include "show/json.h"
#include "show/settings.h"

static void print_valid(const char *path)
{
    char title[512];
    text_clean(title, sizeof title, span_of(path ? file_title(path) : SETTINGS_PATH));
    if (path || access(SETTINGS_PATH, F_OK) == 0)
        printf("%s: valid\n", title);
    else
        printf("valid: there is no %s, so the defaults apply\n", title);
}

/* The settings that it prints do not show the node's faults, so those go to standard error. */
static int run_learn(const struct call *call)
{
    AUTO(run_config_clear) struct run_config config = {0};
    struct error err;
    if (call->count > 1 || call->options->json)
        return fail_with(call->options, "config learn takes no file, and writes YAML");
    if (load_config(&config, call->options->config, call->options, &err) < 0)
        return fail(call->options, &err);

    AUTO(local_run_end) struct local_run local = {0};
    local_run_check_unsaved(&local, &config, INSPECT_HARDWARE | INSPECT_EVERYTHING);
    show_inventory(stdout, config.node, &local.inspection->snapshot, local.inspection->host.items);

    struct report report = monitor_report(local.monitor);
    if (report.status != STATUS_HEALTHY) {
        fputs("sickbay: learn from a good node; this one is not healthy:\n", stderr);
        show_report(stderr, &report, FORMAT_TEXT);
    }
    return report.status == STATUS_UNHEALTHY ? EXIT_UNHEALTHY : EXIT_OK;
}

static int run_import(const struct call *call)
{
    const struct options *options = call->options;
    if (call->count != 2 || options->json || options->config || options->assignment_count)
        return fail_with(options,
                         "config import-nhc takes one file and no options, and writes YAML");

    const char *path = call->operands[1];
    AUTO_FREE char *text = NULL, *yaml = NULL;
    AUTO(nhc_import_clear) struct nhc_import import = {0};
    size_t length = 0;
    struct error err;
    if (file_read(path, NHC_FILE_MAX, &text, &length, &err) < 0)
        return fail(options, &err);
    if (nhc_import((struct span){text, text + length}, &import, &err) < 0)
        return fail_with(options, "%s: %s", file_title(path), err.text);

    FILE *draft = xcheck(open_memstream(&yaml, &length));
    show_nhc_settings(draft, &import);
    fclose(draft);
    if (length > NHC_FILE_MAX)
        return fail_with(options, "%s: its settings would pass the limit of %d KiB",
                         file_title(path), NHC_FILE_MAX / 1024);
    fputs(yaml, stdout);
    show_nhc_notes(stderr, &import, "");
    return EXIT_OK;
}

static int config(const struct call *call)
{
    const struct options *options = call->options;
    char **operands = call->operands;
    size_t count = call->count;
    if (count && strcmp(operands[0], "learn") == 0)
        return run_learn(call);
    if (count && strcmp(operands[0], "import-nhc") == 0)
        return run_import(call);
    bool checking = count && strcmp(operands[0], "check") == 0;
    if (!checking && !(count && strcmp(operands[0], "show") == 0))
        return fail_with(
            options, "config needs check, show, learn or import-nhc; see sickbay config --help");
    if (count == 2 && options->config)
        return fail_with(options, "config %s takes one file", operands[0]);

    const char *path = count == 2 ? operands[1] : options->config;
    AUTO(run_config_clear) struct run_config config = {0};
    struct error err;
    int rc = load_config(&config, path, options, &err);
    if (rc == 0)
        rc = metric_set_check(&config.settings, &err);
    if (rc < 0 && !(checking && rc == -EINVAL))
        return fail(options, &err);

    if (rc < 0)
        print_failure(&err);
    if (checking && options->json)
        show_json(stdout, json_pack("{sb ss?}", "valid", rc == 0, "error",
                                    rc < 0 ? error_printable(&err).text : NULL));
    else if (checking && rc == 0)
        print_valid(path);
    else if (!checking && options->json)
        show_json(stdout, settings_json(&config.settings));
    else if (!checking)
        show_settings(stdout, &config.settings);
    return rc < 0 ? EXIT_INVALID : EXIT_OK;
}

const struct command config_command = {
    .name = "config",
    .operands = "ACTION [FILE]",
    .group = GROUP_SETUP,
    .summary = "check, show or generate settings, or import them from NHC",
    .help = "Works with the settings. sickbay needs none to start.\n\n"
            "  check [FILE]      say whether the settings are valid\n"
            "  show [FILE]       print the settings in use, as YAML that can be read again\n"
            "  learn             print settings that expect the hardware this node has\n"
            "  import-nhc FILE   translate an nhc.conf of LBNL NHC into settings\n\n"
            "Exit status of check: 0 valid, 1 invalid, 3 bad usage or an unreadable file. Of\n"
            "import-nhc: 0 even if some lines are not translated, 3 if the file has no\n"
            "checks.",
    .examples = {"sickbay config check mine.yaml", "sudo sickbay config learn > learned.yaml",
                 "sickbay config import-nhc nhc.conf > imported.yaml"},
    .options = OPTION_BIT(OPTION_JSON) | CONFIG_OPTIONS,
    .operands_max = 2,
    .loads_config = true,
    .run = config,
};
