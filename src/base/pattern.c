/* SPDX-License-Identifier: Apache-2.0 */
#include "base/pattern.h"

#include <errno.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    STEP_LIMIT = 100000,
    HEAP_LIMIT_KIB = 1024,
};

struct pattern {
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *match;
    const char *text;
};

static int compile(const char *expression, uint32_t flags, struct pattern **out, struct error *err)
{
    int problem = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                                     flags | PCRE2_NEVER_UTF, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(problem, reason, sizeof reason);
        return error_set(err, -EINVAL, "bad regular expression at character %zu: %s", offset,
                         (const char *)reason);
    }
    /* SELinux may deny executable memory to the JIT. pcre2_match() then interprets the pattern. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);

    struct pattern *pattern = xcalloc(1, sizeof *pattern);
    pattern->code = code;
    pattern->match = xcheck(pcre2_match_data_create_from_pattern(code, NULL));
    pattern->limits = xcheck(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(pattern->limits, STEP_LIMIT);
    pcre2_set_heap_limit(pattern->limits, HEAP_LIMIT_KIB);
    *out = pattern;
    return 0;
}

int pattern_compile(const char *expression, struct pattern **out, struct error *err)
{
    return compile(expression, PCRE2_ANCHORED, out, err);
}

int pattern_compile_search(const char *expression, struct pattern **out, struct error *err)
{
    return compile(expression, 0, out, err);
}

int pattern_match(struct pattern *pattern, struct span text)
{
    pattern->text = text.at;
    int rc = pcre2_match(pattern->code, (PCRE2_SPTR)text.at, span_len(text), 0, 0, pattern->match,
                         pattern->limits);
    if (rc == PCRE2_ERROR_NOMATCH)
        return 0;
    return rc < 0 ? -E2BIG : 1;
}

bool pattern_is_partial_match(struct pattern *pattern, struct span text)
{
    return pcre2_match(pattern->code, (PCRE2_SPTR)text.at, span_len(text), 0, PCRE2_PARTIAL_SOFT,
                       pattern->match, pattern->limits) == PCRE2_ERROR_PARTIAL;
}

struct span pattern_group(const struct pattern *pattern, const char *name)
{
    int number = pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR)name);
    if (number < 0)
        return span_of("");
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(pattern->match) + 2 * (size_t)number;
    if (bounds[0] == PCRE2_UNSET)
        return span_of("");
    return (struct span){pattern->text + bounds[0], pattern->text + bounds[1]};
}

void pattern_free(struct pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_match_data_free(pattern->match);
    pcre2_match_context_free(pattern->limits);
    pcre2_code_free(pattern->code);
    free(pattern);
}
