/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/kube.h"

#include <ctype.h>
#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/random.h"
#include "base/text.h"
#include "k8s/kubeconfig.h"

enum {
    REQUEST_MS = 10000,
    WATCH_MARGIN_MS = 30000,
    RESPONSE_MAX = 32 * 1024 * 1024,
    PAGE_ITEMS = 250,
    PAGES_MAX = 1000,
    BACK_OFF_FIRST_MS = 250,
    BACK_OFF_MAX_MS = 15000,
    RETRY_AFTER_MAX_MS = 120000,
    NAME_MAX_LENGTH = 253,
};

struct kube {
    char *path;
    const atomic_bool *stop;
    struct kubeconfig config;
    struct https *https; /* NULL until the config is loaded */
};

struct exchange {
    const char *method, *path, *accept, *content_type;
    const json_t *body;
    int64_t timeout_ms;
    struct kube_reader lines; /* if set, gets each line of a 2xx response on arrival */

    struct evbuffer *received;
    bool too_long;
};

struct kube *kube_new(const char *kubeconfig, const atomic_bool *stop)
{
    struct kube *kube = xcalloc(1, sizeof *kube);
    kube->path = kubeconfig ? xstrdup(kubeconfig) : NULL;
    kube->stop = stop;
    return kube;
}

static void disconnect(struct kube *kube)
{
    https_close(&kube->https);
    kubeconfig_clear(&kube->config);
}

void kube_free(struct kube **kube)
{
    if (!*kube)
        return;
    disconnect(*kube);
    free((*kube)->path);
    free(STEAL(*kube));
}

void kube_reply_clear(struct kube_reply *reply)
{
    json_decref(reply->body);
    *reply = (struct kube_reply){0};
}

static bool is_success(int status)
{
    return status >= 200 && status < 300;
}

static bool receive(void *context, int status, struct span bytes)
{
    struct exchange *exchange = context;
    evbuffer_add(exchange->received, bytes.at, span_len(bytes));
    exchange->too_long = evbuffer_get_length(exchange->received) > RESPONSE_MAX;

    bool has_lines = exchange->lines.read && is_success(status) && span_find(bytes, "\n");
    for (char *line;
         has_lines && (line = evbuffer_readln(exchange->received, NULL, EVBUFFER_EOL_LF));) {
        json_auto_t *item = json_loads(line, 0, NULL);
        free(line);
        if (item && !exchange->lines.read(exchange->lines.context, item))
            return false;
    }
    return !exchange->too_long;
}

/* Returns the HTTP status, or a negative errno. */
static int send_request(struct kube *kube, struct exchange *exchange, struct error *err)
{
    AUTO_FREE char *authorization = NULL;
    int rc = kube->https ? 0 : kubeconfig_load(&kube->config, kube->path, err);
    if (rc == 0 && !kube->https)
        rc = https_open(&kube->config.peer, kube->stop, &kube->https, err);
    if (rc == 0)
        rc = kubeconfig_authorization(&kube->config, &authorization, err);
    if (rc < 0)
        return rc;

    AUTO_FREE char *url = xasprintf("%s%s", kube->config.server, exchange->path);
    AUTO_FREE char *body = exchange->body ? xcheck(json_dumps(exchange->body, JSON_COMPACT)) : NULL;
    AUTO_FREE char *accept =
        xasprintf("Accept: %s%sapplication/json", exchange->accept ? exchange->accept : "",
                  exchange->accept ? ", " : "");
    AUTO_FREE char *type = xasprintf("Content-Type: %s", body ? exchange->content_type : "");
    const char *const headers[] = {accept, type, authorization, NULL};

    struct https_request request = {exchange->method,     url,     headers, body,
                                    exchange->timeout_ms, receive, exchange};
    rc = https_perform(kube->https, &request, err);
    if (exchange->too_long)
        rc = error_set(err, -EFBIG, "its answer is over %d MiB", RESPONSE_MAX >> 20);
    if (rc < 0)
        error_prefix(err, "%s", kube->config.server);
    return rc == -ECANCELED ? 200 : rc; /* the reader ended the request */
}

static void perform_once(struct kube *kube, struct exchange exchange, struct kube_reply *reply)
{
    kube_reply_clear(reply);
    exchange.received = xcheck(evbuffer_new());
    int rc = send_request(kube, &exchange, &reply->err);
    size_t length = evbuffer_get_length(exchange.received);
    if (rc > 0) {
        reply->status = rc;
        reply->retry_after_ms = MIN(https_retry_after_ms(kube->https), RETRY_AFTER_MAX_MS);
        reply->body = json_loadb((char *)evbuffer_pullup(exchange.received, -1), length, 0, NULL);
        reply->ok = is_success(rc) && (exchange.lines.read || json_is_object(reply->body));
    }
    if (rc > 0 && !reply->ok)
        error_write(&reply->err, "%s %.*s got HTTP %d: %s", exchange.method,
                    (int)strcspn(exchange.path, "?"), exchange.path, rc,
                    reply->body ? json_path_text(reply->body, "message")
                                : "not an API server's answer");
    evbuffer_free(exchange.received);
    if (rc <= 0 || rc == KUBE_UNAUTHORIZED)
        disconnect(kube);
}

static bool perform(struct kube *kube, struct exchange exchange, struct kube_reply *reply)
{
    bool old_credentials = kube->https != NULL;
    if (!exchange.timeout_ms)
        exchange.timeout_ms = REQUEST_MS;
    perform_once(kube, exchange, reply);
    if (reply->status == KUBE_UNAUTHORIZED && old_credentials)
        perform_once(kube, exchange, reply);
    return reply->ok;
}

bool kube_get(struct kube *kube, const char *path, struct kube_reply *reply)
{
    return perform(kube, (struct exchange){"GET", path}, reply);
}

bool kube_post(struct kube *kube, const char *path, const json_t *object, struct kube_reply *reply)
{
    return perform(kube, (struct exchange){"POST", path, NULL, "application/json", object}, reply);
}

/* A merge patch replaces lists. A strategic patch merges the conditions by their type. */
bool kube_patch_node(struct kube *kube, const char *node_path, const json_t *patch,
                     struct kube_reply *reply)
{
    bool of_status = json_path_at(patch, "status") != NULL;
    AUTO_FREE char *path = xasprintf("%s%s", node_path, of_status ? "/status" : "");
    const char *type =
        of_status ? "application/strategic-merge-patch+json" : "application/merge-patch+json";
    return perform(kube, (struct exchange){"PATCH", path, NULL, type, patch}, reply);
}

bool kube_list(struct kube *kube, const char *path, const char *accept, bool cached,
               struct kube_reader reader, struct kube_reply *reply)
{
    AUTO_FREE char *position = xstrdup(cached ? "&resourceVersion=0" : "");
    for (int page = 0; page < PAGES_MAX; page++) {
        AUTO_FREE char *query =
            xasprintf("%s%climit=%d%s", path, strchr(path, '?') ? '&' : '?', PAGE_ITEMS, position);
        if (!perform(kube, (struct exchange){"GET", query, accept}, reply))
            return false;

        bool is_table = json_path_equals(reply->body, "kind", "Table");
        const json_t *items = json_object_get(reply->body, is_table ? "rows" : "items");
        if (!items)
            break;
        for (size_t i = 0; i < json_array_size(items); i++)
            if (!reader.read(reader.context, json_array_get(items, i)))
                return true;

        AUTO_FREE char *token = https_escape(json_path_text(reply->body, "metadata", "continue"));
        if (!*token)
            return true;
        free(position);
        position = xasprintf("&continue=%s", token);
    }
    error_write(&reply->err, "GET %s gave no list, or one of over %d pages", path, PAGES_MAX);
    return reply->ok = false;
}

bool kube_watch(struct kube *kube, const char *path, int seconds, struct kube_reader reader,
                struct kube_reply *reply)
{
    AUTO_FREE char *query =
        xasprintf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", path, seconds);
    struct exchange exchange = {"GET", query, .timeout_ms = seconds * SECOND_MS + WATCH_MARGIN_MS,
                                .lines = reader};
    return perform(kube, exchange, reply);
}

int64_t kube_back_off_ms(unsigned failures, const struct kube_reply *reply)
{
    return random_back_off_ms(failures, BACK_OFF_FIRST_MS, BACK_OFF_MAX_MS, reply->retry_after_ms);
}

bool kube_is_name(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-");
    return isalnum((unsigned char)*text) && !text[length] && length <= NAME_MAX_LENGTH;
}

void kube_name_node(char *out, size_t size, const char *host)
{
    text_copy(out, size, span_of(host));
    for (; *out; out++)
        *out = (char)tolower((unsigned char)*out);
}
