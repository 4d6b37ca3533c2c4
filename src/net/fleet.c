/* SPDX-License-Identifier: Apache-2.0 */
#include "net/fleet.h"

#include <errno.h>
#include <stdio.h>

#include "base/file.h"

enum {
    TOKEN_FILE_MAX = 4096,
    TIMEOUT_MS = 15000,
    ANSWER_MAX = 16 * 1024 * 1024,
};

int fleet_read_token(const char *path, char **out, struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    int rc = file_read(path, TOKEN_FILE_MAX, &text, &length, err);
    if (rc < 0)
        return rc;

    const char *start = text + strspn(text, " \t\r\n"), *end = start;
    while (*end > ' ' && *end <= '~')
        end++;
    if (end == start || end + strspn(end, " \t\r\n") != text + length)
        return error_set(err, -EINVAL, "%s must hold a token: one word of ASCII", path);
    *out = xasprintf("%.*s", (int)(end - start), start);
    return 0;
}

static bool keep_answer(void *stream, int status UNUSED, struct span bytes)
{
    fwrite(bytes.at, 1, span_len(bytes), stream);
    return ftell(stream) <= ANSWER_MAX;
}

/* The token is read each time, so it can be changed. No connection is kept: a server would have to
 * hold one for each node. */
static int perform(const struct settings *settings, struct fleet_call call, FILE *answer,
                   struct error *err)
{
    const char *token_file = settings_text(settings, SETTING_FLEET_TOKEN_FILE);
    const char *base = settings_text(settings, SETTING_FLEET_URL);
    struct https_peer peer = {(char *)settings_text(settings, SETTING_FLEET_CA_FILE)};
    AUTO_FREE char *token = NULL;
    AUTO(https_close) struct https *client = NULL;
    int rc = token_file ? fleet_read_token(token_file, &token, err) : 0;
    if (rc < 0 || (rc = https_open(&peer, call.stop, &client, err)) < 0)
        return rc;

    AUTO_FREE char *url =
        xasprintf("%s%sapi/v1/%s", base, base[strlen(base) - 1] == '/' ? "" : "/", call.route);
    AUTO_FREE char *credential = token ? xasprintf("Authorization: Bearer %s", token) : NULL;
    const char *const headers[] = {"Content-Type: application/x-ndjson", "Connection: close",
                                   credential, NULL};
    return https_perform(client,
                         &(struct https_request){call.lines ? "POST" : "GET", url, headers,
                                                 call.lines, TIMEOUT_MS, keep_answer, answer},
                         err);
}

int fleet_ask(const struct settings *settings, struct fleet_call call, json_t **out,
              struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *answer = xcheck(open_memstream(&text, &length));
    int status = perform(settings, call, answer, err);
    fclose(answer);
    if (status < 0)
        return status;
    if (status / 100 != 2)
        return error_set(err, -EIO, "the server answered %d%s", status,
                         status == 401 || status == 403 ? "; check fleet.token_file" : "");
    if (out && !(*out = json_loadb(text, length, 0, NULL)))
        return error_set(err, -EPROTO, "the server's answer is not JSON");
    return 0;
}
