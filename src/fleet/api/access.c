/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/api/access.h"

#include <arpa/inet.h>
#include <errno.h>

#include "base/text.h"
#include "net/fleet.h"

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
int access_check(const struct access *access, const struct caller *caller, bool writes,
                 struct error *err)
{
    if (token_matches(&access->write_token, caller->bearer))
        return 0;
    if (token_matches(&access->read_token, caller->bearer ?: caller->password) ||
        token_matches(&access->write_token, caller->password))
        return writes ? error_set(err, -EPERM, "this credential may only read") : 0;

    const struct digest *required = writes ? &access->write_token : &access->read_token;
    if (required->text[0] || !access->is_local || (caller->bearer && access->write_token.text[0]))
        return error_set(err, -EACCES, "this needs a valid token");
    if (!is_local_host(caller->host) || (writes && caller->origin))
        return error_set(err, -EPERM, "with no token, only this machine's own programs are served");
    return 0;
}
