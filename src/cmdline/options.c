/* SPDX-License-Identifier: Apache-2.0 */
#include "cmdline/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/gpu/vendor.h"
#include "config/settings.h"

enum {
    GETOPT_OPERAND = 1,
    GETOPT_FIRST_OPTION = 256,
};

static const struct {
    const char *name, *argument, *help;
    const char *command; /* if set, this command uses this row, not another of the same name */
} rows[OPTION_COUNT] = {
    [OPTION_JSON] = {"json", NULL, "print JSON instead of text"},
    [OPTION_FORMAT] = {"format", "NAME", "text, json, nagios or npd (node-problem-detector)"},
    [OPTION_FILE_FORMAT] = {"format", "NAME", "csv (the default), configmap, helm or prometheus",
                            "profile"},
    [OPTION_GPU] = {"gpu", "MODEL", "the GPU model, such as h100 (default: any model)"},
    [OPTION_GPUS] = {"gpus", "N", "count the time series for this many GPUs"},
    [OPTION_EXPORTER] = {"exporter", "RELEASE", "the release of dcgm-exporter (default: AKS's)"},
    [OPTION_BESIDE_AKS] = {"beside-aks", NULL, "leave out the fields that AKS's exporter has"},
    [OPTION_PROFILE] = {"profile", "NAME", "also check that the file fits this profile"},
    [OPTION_PLUGIN_ENV] = {"device-plugin-env", NULL,
                           "print the policy as NVIDIA device plugin variables"},
    [OPTION_WATCH] = {"watch", NULL, "keep running, and print the report on each change"},
    [OPTION_FOR] = {"for", "TIME", "how long, such as 30m or 2h"},
    [OPTION_TIMEOUT] = {"timeout", "TIME", "limit for the steps, and for the return (default 30s)"},
    [OPTION_FORCE] = {"force", NULL, "drain even a Slurm CLOUD node, which may destroy it"},
    [OPTION_REASON] = {"reason", "TEXT", "a note to save in the history"},
    [OPTION_SINCE] = {"since", "TIME", "only events of the last TIME, such as 2h or 7d"},
    [OPTION_LIMIT] = {"limit", "N", "only the latest N events"},
    [OPTION_WINDOW] = {"window", "TIME", "how long to watch (default 2s)"},
    [OPTION_OFFLINE] = {"offline", NULL, "do not contact the Slurm controller"},
    [OPTION_MATCH] = {"match", "PATTERN", "the names of the jobs to watch, such as 'sim-*'"},
    [OPTION_FILTER] = {"match", "PATTERN", "print the events that match a CloudWatch filter",
                       "events"},
    [OPTION_VIA] = {"via", "WAY", "reach the nodes with srun (the default) or ssh"},
    [OPTION_EPISODES] = {"episodes", "FILE", "append each stall to FILE, for sickbay stalls"},
    [OPTION_DRAIN] = {"drain", NULL, "drain each bad_client in Slurm, up to budget.nodes"},
    [OPTION_JOB] = {"job", "ID", "show the GPUs of this Slurm job"},
    [OPTION_POD] = {"pod", "NAME", "show the GPUs of this pod: NAME or NAMESPACE/NAME"},
    [OPTION_FROM] = {"from", "TIME", "only events from TIME on, such as 2026-03-11T09:00:00Z"},
    [OPTION_TO] = {"to", "TIME", "only events before TIME"},
    [OPTION_HTML] = {"html", "FILE", "write a dashboard as one page that needs no server"},
    [OPTION_RENDER] = {"render", "FORM", "cloudformation: print a template for CloudWatch"},
    [OPTION_LISTEN] = {"listen", "HOST:PORT", "the address to listen on (default 127.0.0.1:9743)"},
    [OPTION_DB] = {"db", "FILE|URL", "the database: an SQLite file, or postgresql://..."},
    [OPTION_TOKEN_FILE] = {"token-file", "FILE", "a token that allows sending events and reading"},
    [OPTION_READ_TOKEN_FILE] = {"read-token-file", "FILE", "a token that allows only reading"},
    [OPTION_TLS_CERT] = {"tls-cert", "FILE", "serve HTTPS with this PEM certificate chain"},
    [OPTION_TLS_KEY] = {"tls-key", "FILE", "the private key of that certificate"},
    [OPTION_FOLLOW] = {"follow", "FILE", "read events from this growing log; may be repeated"},
    [OPTION_SLURM] = {"slurm", NULL, "also get the nodes' states from the Slurm controller"},
    [OPTION_RETENTION] = {"retention", "TIME", "how long to keep events, such as 90d"},
    [OPTION_DEMO] = {"demo", NULL, "show a simulated cluster"},
    [OPTION_CONFIG] = {"config", "FILE", "read settings from FILE, not " SETTINGS_PATH},
    [OPTION_AGAINST] = {"against", "FILE", "compare with the settings in FILE"},
    [OPTION_SET] = {"set", "KEY=VALUE", "change one setting; may be repeated"},
    [OPTION_HELP] = {"help", NULL, "show this help"},
    [OPTION_VERSION] = {"version", NULL, "show the version of sickbay and of its Xid Catalog"},
    [OPTION_NODES] = {"nodes", "N", "the number of nodes, with those that never stalled"},
    [OPTION_BUSY] = {"busy", "FILE", "a CSV of node,hours: how long each node ran jobs"},
    [OPTION_EXPORT] = {"export", NULL, "print the stalls as CSV"},
};

static int choose_format(struct options *options, const char *name, struct error *err)
{
    int format = text_index(report_format_names, name);
    if (format < 0 || format == FORMAT_COLOUR)
        return error_set(err, -EINVAL, "--format %.40s: choose text, json, nagios or npd", name);
    options->format = format;
    options->json = format == FORMAT_JSON;
    options->plugin = report_format_plugin(format);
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
        return error_set(err, -EINVAL, "unknown option %.80s; see --help", typed);

    enum option_id id = code == 'h' ? OPTION_HELP : code - GETOPT_FIRST_OPTION;
    if (id == OPTION_CONFIG && options->config)
        return error_set(err, -EINVAL, "--config is given twice; only one file is read");
    options->given |= OPTION_BIT(id);
    options->values[id] = optarg;
    if (id == OPTION_CONFIG)
        options->config = optarg;
    if (id == OPTION_SET)
        append(&options->assignments, &options->assignment_count, optarg);
    if (id == OPTION_FOLLOW)
        append(&options->followed, &options->followed_count, optarg);
    return id == OPTION_FORMAT ? choose_format(options, optarg, err) : 0;
}

/* The option that `name` means for that command. */
static enum option_id find_option(const char *name, const char *command)
{
    enum option_id found = OPTION_COUNT;
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (strcmp(rows[id].name, name) != 0)
            continue;
        if (rows[id].command ? strcmp(rows[id].command, command) == 0 : found == OPTION_COUNT)
            found = id;
    }
    return found;
}

/* Fills `known` for getopt_long(), and resets its position. */
static void begin_parsing(struct option *known, const char *command)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        known[id] = (struct option){rows[id].name, rows[id].argument != NULL, NULL,
                                    GETOPT_FIRST_OPTION + (int)find_option(rows[id].name, command)};
    optind = 0;
}

/* The first operand, which options may precede; or "". */
static const char *find_command(int argc, char **argv)
{
    struct option known[OPTION_COUNT + 1] = {0};
    begin_parsing(known, "");
    for (int code; (code = getopt_long(argc, argv, "-:h", known, NULL)) != -1;)
        if (code == GETOPT_OPERAND)
            return optarg;
    return optind < argc ? argv[optind] : "";
}

int options_parse(struct options *options, int argc, char **argv, struct error *err)
{
    struct option known[OPTION_COUNT + 1] = {0};
    begin_parsing(known, find_command(argc, argv));

    int rc = 0;
    for (int at = 1, code; (code = getopt_long(argc, argv, "-:h", known, NULL)) != -1;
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
    if (options->json)
        options->format = FORMAT_JSON;
    return rc;
}

int options_restrict(const struct options *options, uint64_t allowed, const char *command,
                     struct error *err)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (option_given(options, id) && !(allowed & OPTION_BIT(id)))
            return error_set(err, -EINVAL, "%s does not take --%s", command, rows[id].name);
    return 0;
}

int option_duration(const struct options *options, enum option_id id, int64_t *out_ms,
                    struct error *err)
{
    const char *typed = options->values[id];
    if (typed && !duration_parse(typed, out_ms))
        return error_set(err, -EINVAL, "--%s: \"%.40s\" is not a time such as 30s, 2h or 7d",
                         rows[id].name, typed);
    return 0;
}

void options_print_version(const char *program)
{
    printf("%s %s", program, SICKBAY_VERSION);
    FOR_EACH_GPU_VENDOR (vendor)
        if (vendor->catalog_name)
            printf(", with %s %s", vendor->catalog_name, vendor->catalog_version);
    putchar('\n');
}

void options_print_help(FILE *out, uint64_t allowed)
{
    fputs("\nOptions:\n", out);
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        char usage[32];
        text_format(usage, sizeof usage, "--%s %s", rows[id].name,
                    rows[id].argument ? rows[id].argument : "");
        if (allowed & OPTION_BIT(id))
            fprintf(out, "  %-23s %s\n", usage, rows[id].help);
    }
}

void options_clear(struct options *options)
{
    free(options->assignments);
    free(options->followed);
    free(options->operands);
    *options = (struct options){0};
}
