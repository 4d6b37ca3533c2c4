/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_release: the command that takes our marks off Kubernetes nodes. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmdline/command.h"
#include "k8s/release.h"
#include "show/json.h"

#define PATIENCE_MS (10 * SECOND_MS)

/* Outside a pod, it is where kubectl would look. Returns NULL for the pod's service account. */
static char *find_kubeconfig(const struct run_config *config)
{
    const char *chosen = run_config_text(config, SETTING_KUBERNETES_KUBECONFIG);
    const char *variable = getenv("KUBECONFIG"), *home = getenv("HOME");
    if (chosen || (variable && *variable))
        return xstrdup(chosen ? chosen : variable);
    return getenv("KUBERNETES_SERVICE_HOST") || !home ? NULL : xasprintf("%s/.kube/config", home);
}

static void print_each(FILE *out, const json_t *list, const char *before, const char *after)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        fprintf(out, "%s%s%s\n", before, json_string_value(json_array_get(list, i)), after);
}

static void print_outcome(const struct release *release, bool json)
{
    size_t count = json_array_size(release->released);
    if (json) {
        show_json(stdout, json_pack("{sb sO sO sO sO}", "dry_run", release->dry_run, "released",
                                    release->released, "restored", release->restored, "failed",
                                    release->failed, "still_proxied", release->still_proxied));
    } else {
        print_each(stdout, release->released, "", "");
        printf("%s %zu node%s\n", release->dry_run ? "would release" : "released", count,
               plural(count));
    }
    fflush(stdout);
    print_each(stderr, release->failed, "sickbay: ", "");
    print_each(stderr, release->restored, "sickbay: ", " is marked again; stop its agent first");
    print_each(stderr, release->still_proxied, "sickbay: warning: the DaemonSet ",
               " " RELEASE_PROXY_WARNING);
}

static int run_release(const struct call *call)
{
    AUTO_FREE char *kubeconfig = find_kubeconfig(call->config);
    json_auto_t *only = json_array();
    AUTO(release_clear)
    struct release release = {kube_new(kubeconfig, NULL), only,
                              run_config_flag(call->config, SETTING_DRY_RUN), PATIENCE_MS};
    struct error err;

    for (size_t i = 0; i < call->count; i++) {
        if (!kube_is_name(call->operands[i]))
            return fail_with(call->options, "\"%.80s\" cannot be a Node's name", call->operands[i]);
        json_array_append_new(only, json_string(call->operands[i]));
    }
    if (option_duration(call->options, OPTION_FOR, &release.patience_ms, &err) < 0 ||
        release_nodes(&release, &err) < 0)
        return fail(call->options, &err);
    if (release_find_proxied(&release, &err) < 0)
        print_failure(&err);

    print_outcome(&release, call->options->json);
    return json_array_size(release.failed) || json_array_size(release.restored) ? EXIT_INCOMPLETE
                                                                                : EXIT_OK;
}

const struct command release_command = {
    .name = "release",
    .operands = "[NODE...]",
    .group = GROUP_CONNECT,
    .summary = "remove sickbay's taints and labels from Kubernetes nodes",
    .help = "Removes the taints, cordons, labels and conditions that sickbay has set, from\n"
            "the named nodes or from all nodes. Use it when you uninstall sickbay. An agent\n"
            "that still runs sets them again, so this command keeps trying for 10 seconds, or\n"
            "for the time in --for. With --set dry_run=true it only lists them.\n\n"
            "It connects with the first of: the setting kubernetes.kubeconfig, $KUBECONFIG,\n"
            "the pod's service account, ~/.kube/config.\n\n"
            "Exit status: 1 if any of them is left on a node.",
    .examples = {"sickbay release --set dry_run=true", "sickbay release gpu-node-7"},
    .options = CONFIG_OPTIONS | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_FOR),
    .operands_max = SIZE_MAX,
    .run = run_release,
};
