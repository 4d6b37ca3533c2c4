/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_release: the command that removes sickbay's marks and conditions from Kubernetes nodes. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "cmdline/command.h"
#include "k8s/conditions.h"
#include "k8s/events.h"
#include "k8s/names.h"
#include "k8s/node_marks.h"
#include "show/json.h"

#define TIMEOUT_MS (10 * SECOND_MS)
#define RELEASE_PROXY_WARNING                                                            \
    "still points at sickbay's proxy, and offers no GPUs without its agent; remove its " \
    "KUBELET_SOCKET"

enum {
    RECHECK_S = 2, /* a running agent restores its marks much sooner */
    TRIES = 5,
};

struct release {
    struct kube *kube;
    const json_t *only; /* a list of names; all nodes if it is empty */
    bool dry_run;
    int64_t timeout_ms;

    /* Lists of names. Each item of `failed` is "name: error". */
    json_t *released, *restored, *failed, *still_proxied;
};

static bool has_name(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    return false;
}

static json_t *next_patch(const json_t *node)
{
    return node_marks_patch(&(struct node_marks){0}, node)
               ?: conditions_patch(NULL, node, false, 0);
}

/* Removes the marks and conditions. Returns true if that worked, or the Node no longer exists. */
static bool clean_node(struct kube *kube, const char *path, json_t *listed,
                       struct kube_reply *reply)
{
    json_auto_t *node = json_incref(listed);

    for (unsigned tries = 0; tries < TRIES; tries++) {
        json_auto_t *patch = next_patch(node);
        if (!patch)
            return true;
        if (kube_patch_node(kube, path, patch, reply) && json_path_at(patch, "status"))
            return true;
        if (reply->status == KUBE_CONFLICT)
            kube_get(kube, path, reply);

        if (reply->ok) {
            json_decref(node);
            node = json_incref(reply->body);
        } else if (kube_reply_is_transient(reply)) {
            usleep((useconds_t)kube_back_off_ms(tries, reply) * 1000);
        } else {
            return reply->status == KUBE_NOT_FOUND;
        }
    }
    if (reply->ok)
        error_write(&reply->err, "the Node keeps changing");
    return false;
}

struct node_names {
    struct release *release;
    json_t *seen, *marked; /* names */
};

/* Only collects names. Patching here could delay the next page until its token has expired. */
static bool add_node(void *context, json_t *node)
{
    const struct node_names *found = context;
    const char *name = json_path_text(node, "metadata", "name");
    if (!kube_is_name(name) ||
        (json_array_size(found->release->only) && !has_name(found->release->only, name)))
        return true;

    json_auto_t *patch = next_patch(node);
    json_array_append_new(found->seen, json_string(name));
    if (patch)
        json_array_append_new(found->marked, json_string(name));
    return true;
}

static void release_node(struct release *release, const char *name, json_t *done)
{
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    AUTO_FREE char *path = xasprintf(KUBE_NODES "/%s", name);
    json_auto_t *node =
        release->dry_run || !kube_get(release->kube, path, &reply) ? NULL : json_incref(reply.body);

    if (release->dry_run ||
        (node ? clean_node(release->kube, path, node, &reply) : reply.status == KUBE_NOT_FOUND))
        json_object_set_new(done, name, json_true());
    else
        json_array_append_new(release->failed,
                              json_sprintf("%s: %s", name, error_printable(&reply.err).text));
}

/* Lists the nodes and releases the marked ones. Returns how many it released. */
static int release_pass(struct release *release, json_t *done, struct error *err)
{
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    json_auto_t *seen = json_array();
    json_auto_t *marked = json_array();
    struct node_names found = {release, seen, marked};
    if (!kube_list(release->kube, KUBE_NODES, NULL, false, (struct kube_reader){add_node, &found},
                   &reply))
        return error_set(err, -EIO, "%s", reply.err.text);
    for (size_t i = 0; i < json_array_size(release->only); i++) {
        const char *name = json_string_value(json_array_get(release->only, i));
        if (!has_name(seen, name))
            return error_set(err, -ENOENT, "there is no Node named %s", name);
    }

    json_array_clear(release->restored);
    json_array_clear(release->failed);
    for (size_t i = 0; i < json_array_size(marked); i++) {
        json_t *name = json_array_get(marked, i);
        if (json_object_get(done, json_string_value(name)))
            json_array_append(release->restored, name);
        release_node(release, json_string_value(name), done);
    }
    return (int)(json_array_size(marked) - json_array_size(release->failed));
}

/* Repeats until a pass finds no marks, or the timeout ends. Fails only if the nodes cannot be
 * listed, or a named node does not exist. */
static int release_nodes(struct release *release, struct error *err)
{
    int64_t deadline_ms = clock_uptime_ms() + release->timeout_ms;
    json_auto_t *done = json_object();
    release->released = json_array();
    release->restored = json_array();
    release->failed = json_array();

    int count = release_pass(release, done, err);
    for (bool first = true;
         count > 0 && !release->dry_run && (first || clock_uptime_ms() < deadline_ms);
         first = false) {
        sleep(RECHECK_S);
        count = release_pass(release, done, err);
    }

    const char *name;
    const json_t *value;
    json_object_foreach (done, name, value)
        if (!has_name(release->restored, name))
            json_array_append_new(release->released, json_string(name));
    return count < 0 ? count : 0;
}

static bool add_if_proxied(void *context, json_t *set)
{
    const json_t *containers = json_path_at(set, "spec", "template", "spec", "containers");
    AUTO_FREE char *text = json_dumps(containers, JSON_COMPACT);
    const json_t *metadata = json_path_at(set, "metadata");
    if (text && strstr(text, PROXY_REGISTRATION) &&
        kube_is_name(json_path_text(metadata, "namespace")) &&
        kube_is_name(json_path_text(metadata, "name")))
        json_array_append(context, (json_t *)metadata);
    return true;
}

/* Finds the DaemonSets that point at the proxy, and puts a warning Event on each. */
static int release_find_proxied(struct release *release, struct error *err)
{
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    json_auto_t *sets = json_array();
    release->still_proxied = json_array();
    if (!kube_list(release->kube, "/apis/apps/v1/daemonsets", NULL, false,
                   (struct kube_reader){add_if_proxied, sets}, &reply))
        return error_set(err, -EIO, "cannot tell whether a device plugin points at the proxy: %s",
                         reply.err.text);

    for (size_t i = 0; i < json_array_size(sets); i++) {
        const json_t *set = json_array_get(sets, i);
        struct k8s_event event = {.api_version = "apps/v1",
                                  .kind = "DaemonSet",
                                  .name = json_path_text(set, "name"),
                                  .name_space = json_path_text(set, "namespace"),
                                  .uid = json_path_text(set, "uid"),
                                  .reason = "ProxyRemoved",
                                  .message = "This " RELEASE_PROXY_WARNING,
                                  .warning = true,
                                  .identity = random_number()};
        json_auto_t *body = k8s_event_json(&event, NULL, clock_wall_ms());
        json_array_append_new(release->still_proxied,
                              json_sprintf("%s/%s", event.name_space, event.name));
        if (!release->dry_run)
            k8s_event_post(release->kube, body, &reply); /* the caller prints the warning anyway */
    }
    return 0;
}

static void release_clear(struct release *release)
{
    kube_free(&release->kube);
    json_decref(release->released);
    json_decref(release->restored);
    json_decref(release->failed);
    json_decref(release->still_proxied);
}

/* Outside a pod, it looks where kubectl does. Returns NULL to use the pod's service account. */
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
                              run_config_flag(call->config, SETTING_DRY_RUN), TIMEOUT_MS};
    struct error err;

    for (size_t i = 0; i < call->count; i++) {
        if (!kube_is_name(call->operands[i]))
            return fail_with(call->options, "\"%.80s\" cannot be a Node's name", call->operands[i]);
        json_array_append_new(only, json_string(call->operands[i]));
    }
    if (option_duration(call->options, OPTION_FOR, &release.timeout_ms, &err) < 0 ||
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
