/* SPDX-License-Identifier: Apache-2.0 */
#include "net/https.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"

#define LIBRARY "libcurl.so.4"

/* X(our name, libcurl's) */
#define CURL_FUNCTIONS(X)             \
    X(begin, curl_global_init)        \
    X(open, curl_easy_init)           \
    X(close, curl_easy_cleanup)       \
    X(set, curl_easy_setopt)          \
    X(get, curl_easy_getinfo)         \
    X(perform, curl_easy_perform)     \
    X(describe, curl_easy_strerror)   \
    X(list_append, curl_slist_append) \
    X(list_free, curl_slist_free_all)

enum {
    CONNECT_MS = 5000,
    /* A peer that has vanished is noticed in about two minutes, even on a silent watch. */
    KEEPALIVE_IDLE_S = 30,
    KEEPALIVE_INTERVAL_S = 10,
};

/* There is one libcurl in a process. */
static struct {
#define CURL_MEMBER(ours, theirs)                                  \
    __typeof__(theirs) *ours; /* NOLINT: a name, not an expression \
                               */
    CURL_FUNCTIONS(CURL_MEMBER)
    struct error error;
} curl;

struct https {
    CURL *handle;
    struct curl_slist *connect_to;
    const atomic_bool *stop;
    const struct https_request *request; /* the current one */
    char cause[CURL_ERROR_SIZE];
};

static void load_library(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    bool whole = library != NULL;
#define CURL_LOAD(ours, theirs) whole = whole && (curl.ours = dlsym(library, #theirs));
    CURL_FUNCTIONS(CURL_LOAD)
    if (!whole)
        error_write(&curl.error, "cannot load libcurl; install it and restart: %s", dlerror());
    else if (curl.begin(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        error_write(&curl.error, "libcurl cannot start");
}

static int status_of(const struct https *client)
{
    long status = 0;
    curl.get(client->handle, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t on_bytes(const char *bytes, size_t one UNUSED, size_t count, void *argument)
{
    const struct https *client = argument;
    const struct https_request *request = client->request;
    struct span span = {bytes, bytes + count};
    return request->receive(request->context, status_of(client), span) ? count : 0;
}

static int on_progress(void *argument, curl_off_t a UNUSED, curl_off_t b UNUSED,
                       curl_off_t c UNUSED, curl_off_t d UNUSED)
{
    const struct https *client = argument;
    return client->stop && *client->stop;
}

static void set_peer(struct https *client, const struct https_peer *peer)
{
    CURL *handle = client->handle;
    if (peer->ca_file) {
        curl.set(handle, CURLOPT_CAINFO, peer->ca_file);
        curl.set(handle, CURLOPT_CAPATH, NULL);
    }
    if (peer->connect_to)
        client->connect_to = xcheck(curl.list_append(NULL, peer->connect_to));
    curl.set(handle, CURLOPT_CONNECT_TO, client->connect_to);
    curl.set(handle, CURLOPT_SSLCERT, peer->certificate_file);
    curl.set(handle, CURLOPT_SSLKEY, peer->key_file);
    curl.set(handle, CURLOPT_PROXY, peer->proxy);
}

int https_open(const struct https_peer *peer, const atomic_bool *stop, struct https **out,
               struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    if (curl.error.text[0])
        return error_set(err, -ENOSYS, "%s", curl.error.text);

    struct https *client = xcalloc(1, sizeof *client);
    CURL *handle = client->handle = xcheck(curl.open());
    client->stop = stop;
    set_peer(client, peer);
    curl.set(handle, CURLOPT_NOSIGNAL, 1L);
    curl.set(handle, CURLOPT_USERAGENT, "sickbay/" SICKBAY_VERSION);
    /* With HTTP/2, a request that times out leaves its dead connection for the next. */
    curl.set(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl.set(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl.set(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl.set(handle, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_S);
    curl.set(handle, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_INTERVAL_S);
    curl.set(handle, CURLOPT_ERRORBUFFER, client->cause);
    curl.set(handle, CURLOPT_WRITEFUNCTION, on_bytes);
    curl.set(handle, CURLOPT_WRITEDATA, client);
    curl.set(handle, CURLOPT_NOPROGRESS, 0L);
    curl.set(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl.set(handle, CURLOPT_XFERINFODATA, client);
    *out = client;
    return 0;
}

void https_close(struct https **client)
{
    if (!*client)
        return;
    curl.close((*client)->handle);
    curl.list_free((*client)->connect_to);
    free(STEAL(*client));
}

int https_perform(struct https *client, const struct https_request *request, struct error *err)
{
    CURL *handle = client->handle;
    struct curl_slist *headers = xcheck(curl.list_append(NULL, "Expect:"));
    for (const char *const *header = request->headers; *header; header++)
        headers = xcheck(curl.list_append(headers, *header));

    client->request = request;
    client->cause[0] = '\0';
    curl.set(handle, CURLOPT_URL, request->url);
    curl.set(handle, CURLOPT_HTTPHEADER, headers);
    curl.set(handle, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    curl.set(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body)
        curl.set(handle, CURLOPT_POSTFIELDS, request->body);
    else
        curl.set(handle, CURLOPT_HTTPGET, 1L);
    CURLcode code = curl.perform(handle);
    curl.list_free(headers);

    if (code == CURLE_OK)
        return status_of(client);
    /* libcurl's messages for these two include the elapsed milliseconds, so each repeat would be
     * logged as a new error. */
    bool plain = code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT;
    return error_set(err, code == CURLE_WRITE_ERROR ? -ECANCELED : -EIO, "%s",
                     client->cause[0] && !plain ? client->cause : curl.describe(code));
}

int64_t https_retry_after_ms(const struct https *client)
{
    curl_off_t seconds = 0;
    curl.get(client->handle, CURLINFO_RETRY_AFTER, &seconds);
    return seconds > 0 && seconds < INT32_MAX ? seconds * SECOND_MS : 0;
}

char *https_escape(const char *text)
{
    char *escaped = xcalloc(strlen(text) + 1, strlen("%XX"));
    for (char *at = escaped; *text; text++) {
        bool plain = is_letter(*text) || is_digit(*text) || strchr("-.", *text);
        at += sprintf(at, plain ? "%c" : "%%%02X", (unsigned char)*text);
    }
    return escaped;
}
