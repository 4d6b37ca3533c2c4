/* SPDX-License-Identifier: Apache-2.0 */
/* main: sickbayd's command line. */
#include <errno.h>
#include <signal.h>

#include "agent/agent.h"
#include "base/text.h"
#include "jobs/job_reader.h"
#include "read/gpu/probe_child.h"
#include "read/host/host_reader.h"

#define AGENT_OPTIONS                                                               \
    (OPTION_BIT(OPTION_CONFIG) | OPTION_BIT(OPTION_SET) | OPTION_BIT(OPTION_HELP) | \
     OPTION_BIT(OPTION_VERSION))

static int run(const struct options *options, struct error *err)
{
    if (option_given(options, OPTION_VERSION)) {
        options_print_version("sickbayd");
        return 0;
    }
    if (option_given(options, OPTION_HELP)) {
        puts("Usage: sickbayd [OPTION...]\n\n"
             "sickbayd is the agent that runs on each node. It watches the kernel log, the\n"
             "GPUs and the rest of the node, and keeps a history. If the settings turn on\n"
             "Slurm or Kubernetes, it also takes a broken node out of service there, and\n"
             "returns it once it has recovered.\n\n"
             "It runs in the foreground and logs to standard error. SIGHUP reloads the\n"
             "settings. To see its report, run sickbay status.");
        options_print_help(stdout, AGENT_OPTIONS);
        return 0;
    }
    if (options->operand_count)
        return error_set(err, -EINVAL, "it takes no command; try sickbay %.40s",
                         options->operands[0]);

    /* A closed connection or a file size limit must fail the write, and not kill the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, SIG_IGN); /* until the loop handles it */
    int rc = options_restrict(options, AGENT_OPTIONS, "it", err);
    return rc < 0 ? rc : agent_run(options, err);
}

int main(int argc, char **argv)
{
    probe_serve_if_child(argc, argv);
    job_reader_serve_if_child(argc, argv);
    host_reader_serve_if_child(argc, argv);
    text_init();

    AUTO(options_clear) struct options options = {0};
    struct error err;
    if (options_parse(&options, argc, argv, &err) == 0 && run(&options, &err) == 0)
        return 0;
    fprintf(stderr, "sickbayd: %s\n", error_printable(&err).text);
    return 3;
}
