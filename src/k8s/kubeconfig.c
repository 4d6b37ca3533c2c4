/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/kubeconfig.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_path.h"
#include "base/program.h"
#include "base/text.h"
#include "config/yaml.h"

enum {
    FILE_SIZE_MAX = 8 * 1024 * 1024,
    TOKEN_SIZE_MAX = 64 * 1024,
    PLUGIN_TIMEOUT_MS = 30000,
};

static int load_in_cluster(struct kubeconfig *config, struct error *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !*host)
        return error_set(err, -ENOENT, "this is not a pod, and kubernetes.kubeconfig is not set");
    bool ipv6 = strchr(host, ':') != NULL;
    config->server = xasprintf("https://%s%s%s:%s", ipv6 ? "[" : "", host, ipv6 ? "]" : "",
                               port && *port ? port : "443");
    config->peer.ca_file = xstrdup(SERVICE_ACCOUNT_DIR "/ca.crt");
    config->token_file = xstrdup(SERVICE_ACCOUNT_DIR "/token");
    return 0;
}

/* A relative file name in a kubeconfig is relative to its folder. Returns NULL for an empty
 * name. */
static char *resolve_path(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    if (!*name)
        return NULL;
    return xasprintf("%.*s%s", slash && *name != '/' ? (int)(slash + 1 - path) : 0, path, name);
}

/* Puts the PEM text in a memfd, and returns its path. libcurl before 7.77 reads certificates only
 * from files, and a key must not be written to disk. */
static int make_memory_file(struct kubeconfig *config, const char *pem, char **out,
                            struct error *err)
{
    int fd = memfd_create("sickbay-pem", MFD_CLOEXEC);
    if (fd >= 0)
        config->memory_files[config->memory_file_count++] = fd;
    if (fd < 0 || write(fd, pem, strlen(pem)) < 0)
        return error_system(err, -errno, "cannot store a certificate in memory");
    *out = xasprintf("/proc/self/fd/%d", fd);
    return 0;
}

/* Returns NULL if it is not base64. */
static char *decode_base64(const char *text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    AUTO_FREE char *decoded = xcalloc(strlen(text) + 1, 1);
    size_t length = 0;
    for (unsigned pending = 0, bits = 0; *(text += strspn(text, "= \r\n")); text++) {
        const char *digit = strchr(digits, *text);
        if (!digit)
            return NULL;
        pending = pending << 6 | (unsigned)(digit - digits);
        if ((bits += 6) >= 8)
            decoded[length++] = (char)(pending >> (bits -= 8));
    }
    return STEAL(decoded);
}

/* Returns the path of a PEM file in *out. The entry has the contents in "KEY-data", or a file name
 * in "KEY". */
static int read_pem(struct kubeconfig *config, const char *path, const json_t *entry,
                    const char *key, char **out, struct error *err)
{
    AUTO_FREE char *inline_key = xasprintf("%s-data", key);
    AUTO_FREE char *pem = decode_base64(json_path_text(entry, inline_key));
    if (!pem)
        return error_set(err, -EINVAL, "%s is not base64", inline_key);
    if (*pem)
        return make_memory_file(config, pem, out, err);
    *out = resolve_path(path, json_path_text(entry, key));
    return *out && access(*out, R_OK) < 0 ? error_system(err, -errno, "cannot read %s", *out) : 0;
}

/* Takes "host" or "[host]" from the front of what follows a URL's scheme. */
static struct span take_host(struct span *rest)
{
    const char *close = span_peek(*rest, 0) == '[' ? span_find(*rest, "]") : NULL;
    struct span host = {rest->at, close ? close + 1 : rest->at + strcspn(rest->at, ":/")};
    rest->at = host.end;
    return host;
}

static bool is_loopback(struct span host)
{
    char text[64];
    struct in_addr address;
    text_copy(text, sizeof text, host);
    return span_equals(host, "localhost") || span_equals(host, "[::1]") ||
           (inet_pton(AF_INET, text, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static int read_server(struct kubeconfig *config, const json_t *cluster, struct error *err)
{
    const char *server = json_path_text(cluster, "server"),
               *name = json_path_text(cluster, "tls-server-name");
    struct span rest = span_of(server);
    bool plain = span_take(&rest, "http://");
    span_take(&rest, "https://");
    struct span host = take_host(&rest);
    while (!span_empty(rest) && rest.end[-1] == '/')
        rest.end--;

    if (span_empty(host) || span_find(rest, "@"))
        return error_set(err, -EINVAL, "\"%.200s\" is not a server's URL", server);
    if (plain && !is_loopback(host))
        return error_set(err, -EINVAL, "%.200s is not https, and is not on this machine", server);
    if (strcasecmp(json_path_text(cluster, "insecure-skip-tls-verify"), "true") == 0)
        return error_set(err, -EINVAL,
                         "insecure-skip-tls-verify is refused; give the certificate-authority");

    if (*name && !plain) {
        config->peer.connect_to = xasprintf("::%.*s:", SPAN_ARGS(host));
        host = span_of(name);
    }
    config->server =
        xasprintf("%s://%.*s%.*s", plain ? "http" : "https", SPAN_ARGS(host), SPAN_ARGS(rest));
    if (*json_path_text(cluster, "proxy-url"))
        config->peer.proxy = xstrdup(json_path_text(cluster, "proxy-url"));
    return 0;
}

static json_t *plugin_environment(const json_t *plugin)
{
    json_t *list = json_array();
    const json_t *configured = json_path_at(plugin, "env");
    json_auto_t *info =
        json_pack("{ss ss s{sb}}", "apiVersion", json_path_text(plugin, "apiVersion"), "kind",
                  "ExecCredential", "spec", "interactive", false);
    AUTO_FREE char *info_text = xcheck(json_dumps(info, JSON_COMPACT));

    json_array_append_new(list, json_sprintf("KUBERNETES_EXEC_INFO=%s", info_text));
    for (size_t i = 0; i < json_array_size(configured); i++)
        json_array_append_new(
            list, json_sprintf("%s=%s", json_path_text(json_array_get(configured, i), "name"),
                               json_path_text(json_array_get(configured, i), "value")));
    for (char **inherited = environ; *inherited; inherited++) {
        AUTO_FREE char *name = xcheck(strndup(*inherited, strcspn(*inherited, "=")));
        if (!json_path_find(configured, "name", name))
            json_array_append_new(list, json_string_nocheck(*inherited));
    }
    return list;
}

/* Runs an exec credential plugin, which managed clusters use. When the credentials expire, the 401
 * makes the client run it again. */
static int run_plugin(struct kubeconfig *config, const char *path, const json_t *plugin,
                      struct error *err)
{
    const char *name = json_path_text(plugin, "command");
    AUTO_FREE char *program = strchr(name, '/') ? resolve_path(path, name) : xstrdup(name);
    json_auto_t *words = json_pack("[o]", json_string_nocheck(program));
    json_auto_t *variables = plugin_environment(plugin);
    json_array_extend(words, json_path_at(plugin, "args"));

    AUTO_FREE char *output = NULL;
    int rc =
        program_run(&(struct program){words, variables, PLUGIN_TIMEOUT_MS, true}, &output, err);
    if (rc < 0)
        return rc;

    json_auto_t *answer = json_loads(output, 0, NULL);
    const char *token = json_path_text(answer, "status", "token");
    const char *certificate = json_path_text(answer, "status", "clientCertificateData");
    if (*token)
        config->token = xstrdup(token);
    if (!*certificate)
        return *token ? 0 : error_set(err, -EINVAL, "%s gave no credentials", program);
    rc = make_memory_file(config, certificate, &config->peer.certificate_file, err);
    return rc < 0 ? rc
                  : make_memory_file(config, json_path_text(answer, "status", "clientKeyData"),
                                     &config->peer.key_file, err);
}

static int read_user(struct kubeconfig *config, const char *path, const json_t *user,
                     struct error *err)
{
    /* Ignoring one of these would make requests as a different user. */
    static const char *const unsupported[] = {"auth-provider", "username", "as"};
    for (size_t i = 0; i < ARRAY_LEN(unsupported); i++)
        if (json_path_at(user, unsupported[i]))
            return error_set(err, -EINVAL,
                             "a user's \"%s\" is not supported; use a token, a client certificate "
                             "or exec",
                             unsupported[i]);
    if (json_path_at(user, "exec"))
        return run_plugin(config, path, json_path_at(user, "exec"), err);

    config->token_file = resolve_path(path, json_path_text(user, "tokenFile"));
    if (*json_path_text(user, "token"))
        config->token = xstrdup(json_path_text(user, "token"));
    int rc =
        read_pem(config, path, user, "client-certificate", &config->peer.certificate_file, err);
    return rc < 0 ? rc : read_pem(config, path, user, "client-key", &config->peer.key_file, err);
}

/* A `kind` such as "user" is listed under "users", as {"name": ..., "user": ...}. */
static int find_entry(const json_t *file, const char *kind, const char *name, const json_t **out,
                      struct error *err)
{
    AUTO_FREE char *list = xasprintf("%ss", kind);
    const json_t *entry = json_path_find(json_path_at(file, list), "name", name);
    *out = json_path_at(entry, kind);
    return entry ? 0 : error_set(err, -EINVAL, "there is no %s named \"%.100s\"", kind, name);
}

static int read_context(struct kubeconfig *config, const char *path, const json_t *file,
                        struct error *err)
{
    const json_t *context = NULL, *cluster = NULL, *user = NULL;
    if (!*json_path_text(file, "current-context"))
        return error_set(err, -EINVAL, "it has no current-context");
    if (find_entry(file, "context", json_path_text(file, "current-context"), &context, err) < 0 ||
        find_entry(file, "cluster", json_path_text(context, "cluster"), &cluster, err) < 0 ||
        (*json_path_text(context, "user") &&
         find_entry(file, "user", json_path_text(context, "user"), &user, err) < 0) ||
        read_server(config, cluster, err) < 0)
        return -EINVAL;
    int rc = read_pem(config, path, cluster, "certificate-authority", &config->peer.ca_file, err);
    return rc < 0 ? rc : read_user(config, path, user, err);
}

int kubeconfig_load(struct kubeconfig *config, const char *path, struct error *err)
{
    if (!path)
        return load_in_cluster(config, err);

    AUTO_FREE char *text = NULL;
    json_auto_t *file = NULL;
    size_t length = 0;
    int rc = file_read(path, FILE_SIZE_MAX, &text, &length, err);
    if (rc == 0)
        rc = yaml_read_tree(path, (struct span){text, text + length}, &file, err);
    if (rc == 0 && (rc = read_context(config, path, file, err)) < 0)
        error_prefix(err, "%s", path);
    return rc;
}

void kubeconfig_clear(struct kubeconfig *config)
{
    const struct https_peer *peer = &config->peer;
    char *const owned[] = {config->server, config->token,          config->token_file,
                           peer->ca_file,  peer->certificate_file, peer->key_file,
                           peer->proxy,    peer->connect_to};
    for (size_t i = 0; i < ARRAY_LEN(owned); i++)
        free(owned[i]);
    for (size_t i = 0; i < config->memory_file_count; i++)
        close(config->memory_files[i]);
    *config = (struct kubeconfig){0};
}

int kubeconfig_authorization(const struct kubeconfig *config, char **out, struct error *err)
{
    AUTO_FREE char *read = NULL;
    size_t length = 0;
    int rc =
        config->token_file ? file_read(config->token_file, TOKEN_SIZE_MAX, &read, &length, err) : 0;
    if (rc < 0)
        return rc;

    const char *token = read ? read : config->token;
    struct span rest = span_of(token ? token : "");
    struct span word = span_trim(span_take_field(&rest, '\n'));
    if (rest.at[strspn(rest.at, " \t\r\n")] || span_find(word, "\r"))
        return error_set(err, -EINVAL, "the token has more than one line");
    *out = span_empty(word) ? NULL : xasprintf("Authorization: Bearer %.*s", SPAN_ARGS(word));
    return 0;
}
