/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/nvidia/dcgm_releases.h"

#include "base/text.h"

static bool take_version(struct span *text, unsigned *out)
{
    struct span rest = *text;
    unsigned version = 0;
    for (int i = 0; i < 3; i++) {
        uint64_t number = 0;
        if ((i && !span_take(&rest, ".")) || !span_take_number(&rest, &number) || number > 99)
            return false;
        version = version * 100 + (unsigned)number;
    }
    *text = rest;
    *out = version;
    return true;
}

bool dcgm_release_parse(const char *text, unsigned *out)
{
    struct span rest = span_of(text);
    unsigned release = 0;
    span_take(&rest, "v");
    if (!take_version(&rest, &release))
        return false;
    /* In a tag, DCGM's version comes first. The image's variant may follow the exporter's
     * version. */
    if (span_take(&rest, "-") && !take_version(&rest, &release))
        return false;
    if (!span_empty(rest) && !span_starts(rest, "-"))
        return false;
    *out = release;
    return true;
}

struct release_text dcgm_release_format(unsigned release)
{
    struct release_text out;
    text_format(out.text, sizeof out.text, "%u.%u.%u", release / 10000, release / 100 % 100,
                release % 100);
    return out;
}

const char *const *dcgm_release_types(unsigned release)
{
    static const char *const before[] = {"gauge", "counter", "label", "histogram", "summary", NULL};
    static const char *const after[] = {"gauge", "counter", "label", "untyped", NULL};
    return release < RELEASE_OF_NEW_TYPES ? before : after;
}
