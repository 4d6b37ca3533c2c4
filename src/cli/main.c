/* SPDX-License-Identifier: Apache-2.0 */
/* main: finds the command and runs it. */
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>

#include "base/text.h"
#include "cmdline/command.h"
#include "jobs/job_reader.h"
#include "read/gpu/probe_child.h"
#include "read/host/host_reader.h"

static const struct command *const commands[] = {
    &check_command,  &status_command,  &scan_command,    &explain_command, &history_command,
    &xid_command,    &gpus_command,    &bundle_command,  &clear_command,   &silence_command,
    &pause_command,  &resume_command,  &accept_command,  &jobs_command,    &doctor_command,
    &stalls_command, &config_command,  &rules_command,   &drill_command,   &replay_command,
    &slurm_command,  &release_command, &profile_command, &events_command,
};

static const char *const group_titles[GROUP_END] = {
    [GROUP_CHECK] = "Find out whether a node can run jobs",
    [GROUP_DIAGNOSE] = "Find out what went wrong",
    [GROUP_MAINTAIN] = "Maintain a node and return it to service",
    [GROUP_JOBS] = "Deal with stuck Slurm jobs",
    [GROUP_SETUP] = "Set up sickbay and test it",
    [GROUP_CONNECT] = "Work with Slurm, Kubernetes and monitoring",
};

/* The manual is found from the program's own path, so that any install prefix works. Returns NULL
 * if it is not installed. The caller owns the result. */
static char *find_manual(void)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *folder = xasprintf("%s/../share/doc/sickbay/docs", dirname(program));
    return realpath(folder, NULL);
}

static void print_overview(FILE *out)
{
    fputs("Usage: sickbay COMMAND [OPTION...]\n\n"
          "sickbay finds broken nodes in GPU and HPC clusters, and keeps jobs off them.\n"
          "To begin, run \"sudo sickbay check\" on a node. It needs no settings.\n\n",
          out);
    for (enum command_group group = GROUP_CHECK; group < GROUP_END; group++) {
        fprintf(out, "%s:\n", group_titles[group]);
        for (size_t i = 0; i < ARRAY_LEN(commands); i++)
            if (commands[i]->group == group)
                fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    }
    AUTO_FREE char *manual = find_manual();
    const char *folder = manual ? manual : "docs";
    fprintf(out,
            "\n\"sickbay COMMAND --help\" shows a command's options and examples.\n"
            "To set up Slurm, read %s/start-slurm.md\n"
            "To set up Kubernetes, read %s/start-kubernetes.md\n",
            folder, folder);
}

static void print_help(const struct command *command)
{
    printf("Usage: sickbay %s [OPTION...]%s%s\n\n%s\n\nExamples:\n", command->name,
           command->operands ? " " : "", command->operands ? command->operands : "", command->help);
    for (size_t i = 0; i < ARRAY_LEN(command->examples) && command->examples[i]; i++)
        printf("  %s\n", command->examples[i]);
    options_print_help(stdout, command->options | OPTION_BIT(OPTION_HELP));
}

static const struct command *nearest_command(const char *name)
{
    const struct command *nearest = commands[0];
    for (size_t i = 1; i < ARRAY_LEN(commands); i++)
        if (text_distance(name, commands[i]->name) < text_distance(name, nearest->name))
            nearest = commands[i];
    return nearest;
}

static int dispatch(const struct command *command, const struct options *options, char **operands,
                    size_t count)
{
    AUTO(run_config_clear) struct run_config config = {0};
    struct error err;
    if (count > command->operands_max)
        return fail_with(options, "%s does not take \"%.80s\"; see sickbay %s --help",
                         command->name, operands[command->operands_max], command->name);
    if (options_restrict(options, command->options, command->name, &err) < 0 ||
        (!command->loads_config && load_config(&config, options->config, options, &err) < 0))
        return fail(options, &err);
    return command->run(
        &(struct call){command, options, operands, count, command->loads_config ? NULL : &config});
}

static int run(const struct options *options)
{
    if (option_given(options, OPTION_VERSION)) {
        options_print_version("sickbay");
        return EXIT_OK;
    }

    char **operands = options->operands;
    size_t count = options->operand_count;
    bool wants_help = option_given(options, OPTION_HELP);
    if (count && strcmp(operands[0], "help") == 0) {
        wants_help = true;
        operands++;
        count--;
    }
    if (!count) {
        print_overview(wants_help ? stdout : stderr);
        return wants_help ? EXIT_OK : fail_with(options, "name a command");
    }

    const struct command *command = nearest_command(operands[0]);
    if (strcmp(command->name, operands[0]) != 0)
        return fail_with(options,
                         "unknown command \"%.80s\"; the nearest is %s (see sickbay --help)",
                         operands[0], command->name);
    if (wants_help) {
        print_help(command);
        return EXIT_OK;
    }

    return dispatch(command, options, operands + 1, count - 1);
}

int main(int argc, char **argv)
{
    probe_serve_if_child(argc, argv);
    job_reader_serve_if_child(argc, argv);
    host_reader_serve_if_child(argc, argv);
    text_init();

    /* slurm.conf names a program with no arguments. */
    const char *hook = argc == 1 ? slurm_implied_hook(program_invocation_short_name) : NULL;
    char *as_hook[] = {argv[0], (char *)slurm_command.name, (char *)hook, NULL};
    if (hook) {
        argv = as_hook;
        argc = 3;
    }

    AUTO(options_clear) struct options options = {0};
    struct error err;
    int code = options_parse(&options, argc, argv, &err) < 0 ? fail(&options, &err) : run(&options);
    if (fflush(stdout) != 0 || ferror(stdout))
        code = fail_with(&options, "cannot write the output: %s", strerror(errno));
    return code != EXIT_UNHEALTHY && slurm_is_hook(&options) ? EXIT_OK : code;
}
