/* SPDX-License-Identifier: Apache-2.0 */
#include "show/assets.h"

#include "base/mem.h"

static const struct asset assets[] = {
#include <assets.inc> /* written by web/embed.cmake */
};

const struct asset *asset_find(struct span path)
{
    if (span_equals(path, "/"))
        path = span_of("/index.html");
    for (size_t i = 0; i < ARRAY_LEN(assets); i++)
        if (span_equals(path, assets[i].path))
            return &assets[i];
    return NULL;
}
