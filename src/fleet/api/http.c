/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/api/http.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "fleet/api/query.h"
#include "fleet/ingest/entry.h"
#include "net/fleet.h"
#include "show/assets.h"

enum {
    MIB = 1024 * 1024,
    BODY_MAX = 16 * MIB,
    BUFFERED_MAX = 48 * MIB, /* for all request bodies together; the same for all answers */
    CONNECTIONS_MAX = 2048,
    READS_WAITING_MAX = 64,
    IDLE_S = 15,
    BURST_US = 5 * 1000 * 1000,
    BACKLOG_MAX_US = 2 * BURST_US,
    THREADS = 2,
};

struct http {
    struct fleet *fleet;
    struct http_setup setup;
    struct MHD_Daemon *daemon;
    char *certificate, *key;
    atomic_size_t buffered[2]; /* bytes: [0] in answers, [1] in request bodies */

    pthread_mutex_t lock; /* protects the fields below */
    bool refuses_all;
    int64_t busy_until_us; /* when the lines so far would be done at the allowed rate */
};

struct exchange {
    struct request request;
    struct http *http;
    struct MHD_Connection *connection;
    const struct asset *asset;
    bool writes, was_queued;
    size_t received, buffered;
};

static unsigned status_of(int rc)
{
    static const struct {
        int rc;
        unsigned status;
    } rows[] = {
        {0, 200},       {-EINVAL, 400},  {-EACCES, 401}, {-EPERM, 403},
        {-ENOENT, 404}, {-ENOTSUP, 405}, {-EFBIG, 413},  {-EAGAIN, 429},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        if (rows[i].rc == rc)
            return rows[i].status;
    return MHD_HTTP_SERVICE_UNAVAILABLE;
}

/* `bytes` is not copied, and must stay valid until the exchange ends. */
static enum MHD_Result send_bytes(struct exchange *exchange, const char *type, const char *bytes,
                                  size_t length)
{
    unsigned status = status_of(exchange->request.rc);
    bool is_temporary = status == MHD_HTTP_TOO_MANY_REQUESTS || status >= 500;
    const char *challenge = exchange->writes ? "Bearer" : "Basic realm=\"sickbay\"";
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Content-Security-Policy", ASSET_POLICY},
        {"X-Content-Type-Options", "nosniff"},
        {"Cache-Control", "no-store"},
        {"Retry-After", is_temporary ? "1" : NULL},
        {"WWW-Authenticate", status == MHD_HTTP_UNAUTHORIZED ? challenge : NULL},
        {"Allow", status != MHD_HTTP_METHOD_NOT_ALLOWED ? NULL
                  : exchange->writes                    ? "POST"
                                                        : "GET, HEAD"},
    };
    struct MHD_Response *response =
        xcheck(MHD_create_response_from_buffer(length, (void *)bytes, MHD_RESPMEM_PERSISTENT));
    for (size_t i = 0; i < ARRAY_LEN(headers); i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    exchange->http->fleet->refusals += is_temporary;
    enum MHD_Result result = MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const struct asset *asset = exchange->asset;
    if (request->rc == 0 && asset)
        return send_bytes(exchange, asset->content_type, asset->bytes, asset->length);
    if (!request->answer) {
        json_auto_t *error = json_pack("{ss}", "error", error_printable(&request->err).text);
        request->answer = xcheck(json_dumps(error, 0));
        request->answer_length = strlen(request->answer);
    }
    bool is_error = request->rc < 0 || !request->route;
    return send_bytes(exchange, is_error ? JSON_CONTENT_TYPE : request->route->content_type,
                      request->answer, request->answer_length);
}

static const char *header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

static bool token_matches(const struct digest *token, const char *given)
{
    struct digest digest = digest_of(given ?: "");
    return token->text[0] && digest_equals(token, &digest);
}

/* Stops DNS rebinding: a web site can point its name at 127.0.0.1 to read through a browser. */
static bool is_local_host(const char *host)
{
    char name[64];
    struct span rest = span_of(host ?: "localhost");
    text_copy(name, sizeof name, span_take_field(&rest, ':'));
    return name[0] == '[' || strcasecmp(name, "localhost") == 0 ||
           inet_pton(AF_INET, name, &(struct in_addr){0}) == 1;
}

/* A password only allows reading, because a browser also sends it with another site's form. */
static int check_access(struct exchange *exchange)
{
    const struct access *access = &exchange->http->setup.access;
    struct error *err = &exchange->request.err;
    bool writes = exchange->writes;
    const char *credential = header(exchange, "Authorization") ?: "";
    bool is_bearer = strncasecmp(credential, "Bearer ", strlen("Bearer ")) == 0;
    const char *bearer = is_bearer ? credential + strlen("Bearer ") : NULL;
    if (token_matches(&access->write_token, bearer))
        return 0;

    char *password = NULL;
    MHD_free(MHD_basic_auth_get_username_password(exchange->connection, &password));
    bool may_read = token_matches(&access->read_token, bearer ?: password) ||
                    token_matches(&access->write_token, password);
    MHD_free(password);
    if (may_read)
        return writes ? error_set(err, -EPERM, "this credential may only read") : 0;

    const struct digest *required = writes ? &access->write_token : &access->read_token;
    if (required->text[0] || !access->is_local || (bearer && access->write_token.text[0]))
        return error_set(err, -EACCES, "this needs a valid token");
    if (!is_local_host(header(exchange, "Host")) || (writes && header(exchange, "Origin")))
        return error_set(err, -EPERM, "with no token, only this machine's own programs are served");
    return 0;
}

/* A request is allowed while the backlog is at most BURST_US. Its lines are added afterwards, so a
 * large request delays the next ones. The backlog is capped, because it also delays heartbeats. */
static bool rate_limit_allows(struct http *http, int64_t lines)
{
    int64_t now_us = clock_uptime_ms() * 1000;
    int64_t cost_us = lines * 1000000 / http->setup.lines_per_second;
    pthread_mutex_lock(&http->lock);
    bool allowed = http->busy_until_us - now_us <= BURST_US;
    int64_t due_us = MAX(http->busy_until_us, now_us) + cost_us;
    if (allowed)
        http->busy_until_us = MIN(due_us, now_us + BACKLOG_MAX_US);
    pthread_mutex_unlock(&http->lock);
    return allowed;
}

static int check_load(struct exchange *exchange, size_t body_length, int64_t lines)
{
    struct http *http = exchange->http;
    struct error *err = &exchange->request.err;
    if (body_length > BODY_MAX)
        return error_set(err, -EFBIG, "a body may have %d MiB at most", BODY_MAX / MIB);
    if (http->buffered[exchange->writes] > BUFFERED_MAX)
        return error_set(err, -EAGAIN, "too much data is being transferred at once");
    if (exchange->writes && !rate_limit_allows(http, lines))
        return error_set(err, -EAGAIN, "the limit of %lld lines a second is exceeded",
                         (long long)http->setup.lines_per_second);
    return 0;
}

static int check_request(struct exchange *exchange, const char *path, const char *method)
{
    static const struct asset healthz = {"/healthz", "text/plain", "ok\n", 3};
    struct request *request = &exchange->request;
    bool is_probe = strcmp(path, healthz.path) == 0;
    request->route = route_find(path);
    exchange->writes = request->route && !request->route->view;
    exchange->asset = is_probe ? &healthz : asset_find(span_of(path));

    int rc = is_probe ? 0 : check_access(exchange);
    if (rc < 0)
        return rc;
    if (!request->route && !exchange->asset)
        return error_set(&request->err, -ENOENT, "there is nothing at %.200s", path);
    if (exchange->writes ? strcmp(method, "POST") != 0
                         : strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return error_set(&request->err, -ENOTSUP, "%.200s does not take %.20s", path, method);
    size_t body_length = strtoull(header(exchange, "Content-Length") ?: "0", NULL, 10);
    return request->route ? check_load(exchange, body_length, 0) : 0;
}

static void set_buffered(struct exchange *exchange, size_t bytes)
{
    exchange->http->buffered[exchange->writes] += bytes - exchange->buffered;
    exchange->buffered = bytes;
}

static void receive(struct exchange *exchange, const char *bytes, size_t length)
{
    struct request *request = &exchange->request;
    exchange->received += length;
    if (request->rc < 0 || !exchange->writes)
        return;
    request->rc = check_load(exchange, exchange->received, 0);
    set_buffered(exchange, request->rc < 0 ? 0 : exchange->received);
    if (request->rc < 0) {
        free(STEAL(request->body));
        return;
    }
    request->body = xcheck(realloc(request->body, exchange->received + 1));
    memcpy(request->body + request->body_length, bytes, length);
    request->body[request->body_length = exchange->received] = '\0';
}

static int64_t count_lines(const struct request *request)
{
    int64_t lines = 0;
    for (struct span rest = {request->body, request->body + request->body_length};
         !span_empty(rest); span_take_field(&rest, '\n'))
        lines++;
    return lines;
}

static enum MHD_Result add_parameter(void *parameters, enum MHD_ValueKind kind UNUSED,
                                     const char *name, const char *value)
{
    json_object_set_new(parameters, name, json_string(label_of(value ?: "").text));
    return MHD_YES;
}

static void on_finished(struct request *request)
{
    struct exchange *exchange = request->context;
    free(STEAL(request->body));
    set_buffered(exchange, exchange->writes || !request->answer ? 0 : request->answer_length);
    MHD_resume_connection(exchange->connection);
}

/* Holds the lock, because libmicrohttpd must not be stopped while a connection is suspended. */
static bool enqueue(struct exchange *exchange)
{
    struct http *http = exchange->http;
    struct request *request = &exchange->request;
    request->parameters = json_object();
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, add_parameter,
                              request->parameters);
    pthread_mutex_lock(&http->lock);
    bool is_queued = exchange->was_queued = !http->refuses_all;
    if (is_queued) {
        MHD_suspend_connection(exchange->connection);
        queue_put(exchange->writes ? &http->fleet->writes : &http->fleet->reads, request,
                  exchange->writes ? CONNECTIONS_MAX : READS_WAITING_MAX);
    } else {
        request->rc = error_set(&request->err, -ESHUTDOWN, "this server is stopping");
    }
    pthread_mutex_unlock(&http->lock);
    return is_queued;
}

/* Called for the headers, for each piece of the body, at its end, and when the answer is ready. A
 * refused body is read and discarded: many clients read no reply until they have sent it all. */
static enum MHD_Result on_request(void *http, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version UNUSED, const char *bytes,
                                  size_t *length, void **state)
{
    struct exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = xcalloc(1, sizeof *exchange);
        *exchange =
            (struct exchange){{.finish = on_finished, .context = exchange}, http, connection};
        exchange->request.rc = check_request(exchange, path, method);
        return exchange->request.rc < 0 && header(exchange, "Expect") ? respond(exchange) : MHD_YES;
    }
    if (*length) {
        receive(exchange, bytes, *length);
        *length = 0;
        return exchange->received <= 4 * (size_t)BODY_MAX ? MHD_YES : MHD_NO;
    }

    struct request *request = &exchange->request;
    if (!exchange->was_queued && request->rc == 0 && request->route &&
        (request->rc = check_load(exchange, 0, count_lines(request))) == 0 && enqueue(exchange))
        return MHD_YES;
    return respond(exchange);
}

static void on_completed(void *context UNUSED, struct MHD_Connection *connection UNUSED,
                         void **state, enum MHD_RequestTerminationCode why UNUSED)
{
    AUTO_FREE struct exchange *exchange = STEAL(*state);
    if (!exchange)
        return;
    set_buffered(exchange, 0);
    request_clear(&exchange->request);
}

static int load_token(const char *path, struct digest *out, struct error *err)
{
    AUTO_FREE char *token = NULL;
    int rc = path ? fleet_read_token(path, &token, err) : 0;
    if (token)
        *out = digest_of(token);
    return rc;
}

static bool is_loopback(int listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    getsockname(listener, &address.any, &(socklen_t){sizeof address});
    if (address.any.sa_family == AF_INET)
        return ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return address.any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
}

int access_load(struct access *access, const char *write_file, const char *read_file, int listener,
                struct error *err)
{
    *access = (struct access){.is_local = is_loopback(listener)};
    if (!write_file && !access->is_local)
        return error_set(err, -EINVAL, "listening beyond loopback needs --token-file");
    if (!write_file && read_file)
        return error_set(err, -EINVAL, "--read-token-file needs --token-file");
    int rc = load_token(write_file, &access->write_token, err)
                 ?: load_token(read_file, &access->read_token, err);
    if (rc == 0 && read_file && digest_equals(&access->write_token, &access->read_token))
        return error_set(err, -EINVAL, "the read-only token must differ from the write token");
    return rc;
}

int http_start(struct fleet *fleet, const struct http_setup *setup, struct http **out,
               struct error *err)
{
    AUTO(http_free) struct http *http = xcalloc(1, sizeof *http);
    *http = (struct http){fleet, *setup, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool is_secure = setup->certificate_file;
    int rc = 0;
    if (is_secure)
        rc = file_read(setup->certificate_file, MIB, &http->certificate, &(size_t){0}, err)
                 ?: file_read(setup->key_file, MIB, &http->key, &(size_t){0}, err);
    if (rc < 0)
        return rc;

    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, setup->listener},
        {MHD_OPTION_THREAD_POOL_SIZE, THREADS},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_S},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed},
        {is_secure ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, http->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, http->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END},
    };
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;
    http->daemon = MHD_start_daemon(flags | (is_secure ? MHD_USE_TLS : 0), 0, NULL, NULL,
                                    on_request, http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!http->daemon && is_secure)
        return error_set(err, -EINVAL, "%s and %s are not a certificate and its key, as PEM",
                         setup->certificate_file, setup->key_file);
    if (!http->daemon)
        return error_set(err, -EIO, "libmicrohttpd cannot start");
    *out = STEAL(http);
    return 0;
}

void http_refuse_all(struct http *http)
{
    pthread_mutex_lock(&http->lock);
    http->refuses_all = true;
    pthread_mutex_unlock(&http->lock);
}

void http_free(struct http **pointer)
{
    AUTO_FREE struct http *http = STEAL(*pointer);
    if (!http)
        return;
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    free(http->certificate);
    free(http->key);
}
