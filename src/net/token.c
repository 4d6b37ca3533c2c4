/* SPDX-License-Identifier: Apache-2.0 */
#include "net/token.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"

enum {
    TOKEN_FILE_MAX = 4096
};

int token_read(const char *path, char **out, struct error *err)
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
