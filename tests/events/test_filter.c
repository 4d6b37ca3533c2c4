/* SPDX-License-Identifier: Apache-2.0 */
/* Tests filter patterns: what matches, which patterns are errors, and the column of each error. */
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "events/filter.h"

static bool matches(const char *pattern, const json_t *event)
{
    AUTO(filter_free) struct filter *filter = NULL;
    struct error err;
    if (filter_compile(pattern, &filter, &err) < 0)
        fail_msg("%s: %s", pattern, err.text);
    return filter_matches(filter, event);
}

UNIT(every_row_of_the_cases_file_passes)
{
    FILE *file = fopen("cases/events/filter-cases.jsonl", "r");
    assert_non_null(file);
    size_t rows = 0;
    for (json_t *row; (row = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(row)) {
        rows++;
        if (matches(json_path_text(row, "pattern"), json_path_at(row, "event")) !=
            json_is_true(json_path_at(row, "match")))
            fail_msg("row %zu: %s", rows, json_path_text(row, "pattern"));
    }
    fclose(file);
    assert_int_equal(rows, 96);
}

UNIT(cases_that_cloudwatch_does_not_define_follow_the_manual)
{
    static const struct {
        const char *why, *pattern, *event;
        bool want;
    } cases[] = {
        {"the empty pattern", " ", "{}", true},
        {"only an object is an event", "{ $.a NOT EXISTS }", "[]", false},
        {"a number against digits", "{ $.a > 2 && $.a = 3.0 }", "{\"a\": \"3\"}", true},
        {"digits against a number", "{ $.a = \"3\" }", "{\"a\": 3}", true},
        {"quoted digits against a string", "{ $.a = \"7\" }", "{\"a\": \"007\"}", false},
        {"hexadecimal is text", "{ $.a > 2 }", "{\"a\": \"0x10\"}", false},
        {"a fraction equals itself", "{ $.a = 0.1 }", "{\"a\": 0.1}", true},
        {"integers past 2^53", "{ $.a = 9007199254740993 }", "{\"a\": 9007199254740992}", false},
        {"null is not different", "{ $.a != x }", "{\"a\": null}", false},
        {"true is not text", "{ $.a = true }", "{\"a\": true}", false},
        {"any element may differ", "{ $.a[*] != 1 }", "{\"a\": [1, 2]}", true},
        {"a wildcard against a number", "{ $.a = 4* }", "{\"a\": 404}", true},
        {"a regex against a number", "{ $.a = %^0\\.1$% }", "{\"a\": 0.1}", true},
        {"an inner star is itself", "{ $.a = a*c }", "{\"a\": \"abc\"}", false},
        {"a suffix longer than the text", "{ $.a = *abc }", "{\"a\": \"bc\"}", false},
        {"escapes", "{ $.a = \"\\\"\\\\\" }", "{\"a\": \"\\\"\\\\\"}", true},
        {"no lower bound", "{ $.a = %^ba{,2}$% }", "{\"a\": \"baa\"}", true},
        {"a regex that must not match", "{ $.a != %b c% }", "{\"a\": \"ab cd\"}", false},
        {"any field of an array", "{ $.a.* = 1 }", "{\"a\": [1]}", false},
        {"nothing under any field", "{ $.*.b NOT EXISTS }", "{\"a\": {\"c\": 1}}", true},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        json_auto_t *event = json_loads(cases[i].event, 0, NULL);
        assert_non_null(event);
        if (matches(cases[i].pattern, event) != cases[i].want)
            fail_msg("%s", cases[i].why);
    }
}

static void expect_refusal(const char *pattern, const char *want)
{
    struct filter *filter = NULL;
    struct error err = {""};
    if (filter_compile(pattern, &filter, &err) != -EINVAL || !span_starts(span_of(err.text), want))
        fail_msg("%s: got \"%s\", want \"%s\"", pattern, err.text, want);
}

UNIT(an_error_gives_its_column)
{
    static const char *const cases[][2] = {
        {"ERROR -retry", "column 1: expected a JSON pattern"},
        {"{ }", "column 3: expected a selector"},
        {"{ $.a == 1 }", "column 8: expected a number"},
        {"{ $.a = 'x' }", "column 9: expected a number"},
        {"{ $.a is null }", "column 7: expected = !="},
        {"{ $.a ISNULL }", "column 7: expected = !="},
        {"{ $.a IS NOT NULL }", "column 7: expected = !="},
        {"{ $.a > \"1\" }", "column 9: only a number"},
        {"{ $.a > 1. }", "column 9: only a number"},
        {"{ $.a = x:y }", "column 10: text with this character"},
        {"{ $.a = \"x }", "column 9: this quotation mark"},
        {"{ $.a = \"\xc3\xa9\" & }", "column 13: expected &&, || or }"},
        {"{ ($.a = 1 }", "column 12: expected &&, || or )"},
        {"{ $.a = 1", "column 10: expected &&, || or }, but it ends"},
        {"{ $.a = 1 } x", "column 13: expected nothing"},
        {"{ $.a[x] = 1 }", "column 7: expected an index"},
        {"{ $.['a = 1 }", "column 5: this ['"},
        {"{ $.*.a[*] = 1 }", "column 9: a selector may have only one"},
        {"{ $.*=1 || $.*=2 || $.*=3 || $.*=4 }", "column 32: a pattern may have only 3"},
        {"{ $.a=%a% || $.a=%b% || $.a=%c% }", "column 29: a pattern may have only 2"},
        {"{ $.a = %a(b)% }", "column 11: a regex may have no parentheses"},
        {"{ $.a = %a\\b% }", "column 11: a regex's escapes"},
        {"{ $.a = %a!% }", "column 11: a regex needs this character"},
        {"{ $.a = %[a% }", "column 9: bad regular expression"},
        {"{ $.a = %a }", "column 9: this % is not closed"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        expect_refusal(cases[i][0], cases[i][1]);
}

UNIT(a_pattern_may_be_as_long_as_the_limit)
{
    json_auto_t *event = json_pack("{si}", "a", 1);
    AUTO_FREE char *longest = xasprintf("%-*s", FILTER_LENGTH_MAX, "{ $.a = 1 }");
    AUTO_FREE char *longer = xasprintf("%s ", longest);
    assert_true(matches(longest, event));
    expect_refusal(longer, "column 1025: a pattern may have only 1024");
}

/* Writes a random expression, with few parentheses, and returns its expected value. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool write_expression(char *out, size_t size, uint64_t *seed, int depth)
{
    bool any = false, all = true;
    for (uint32_t left = draw(seed, 4);; left--) {
        bool value = draw(seed, 2);
        if (depth && !draw(seed, 3)) {
            text_append(out, size, "(");
            value = write_expression(out, size, seed, depth - 1);
            text_append(out, size, ")");
        } else {
            text_append(out, size, "$.a=%d", value);
        }
        all &= value;
        if (!left)
            return any || all;
        bool either = draw(seed, 2);
        text_append(out, size, either ? "||" : "&&");
        any |= either && all;
        all |= either;
    }
}

UNIT(and_binds_tighter_than_or_at_any_depth)
{
    json_auto_t *event = json_pack("{si}", "a", 1);
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        char pattern[FILTER_LENGTH_MAX] = "{";
        bool want = write_expression(pattern, sizeof pattern, &seed, 2);
        text_append(pattern, sizeof pattern, "}");
        if (matches(pattern, event) != want)
            fail_msg("%s", pattern);
    }
}

/* Replaces a few bytes of a valid pattern with pieces of syntax. The caller owns the result. */
static char *mutate(uint64_t *seed)
{
    static const char *const pieces[] = {"",  "(",  ")",  "\"", "\\",   "%",  "*",    "[*]",
                                         "[", "['", "$.", "{,", "\\x4", "&&", "\xff", "1e999"};
    char *text = xstrdup("{ ($.a[0].['b'] = \"*x\\\"\" || $.*.c != %^[a-z]{,2}\\x41%) && "
                         "$.d <= -1.5e3 || $.e IS NULL || $.a[*] NOT EXISTS }");
    for (uint32_t edits = 1 + draw(seed, 3); edits--;) {
        size_t length = strlen(text), at = draw(seed, length + 1);
        size_t cut = draw(seed, 8) ? at + draw(seed, 3) : length;
        AUTO_FREE char *old = text;
        text = xasprintf("%.*s%s%s", (int)at, old, pieces[draw(seed, ARRAY_LEN(pieces))],
                         old + (cut < length ? cut : length));
    }
    return text;
}

UNIT(a_mutated_pattern_runs_or_fails_at_a_valid_column)
{
    json_auto_t *event = json_loads("{\"a\": [{\"b\": \"x\"}], \"d\": {\"c\": 4}}", 0, NULL);
    uint64_t seed = 2;
    size_t refused = 0, matched = 0;
    for (int i = 0; i < 20000; i++) {
        AUTO_FREE char *text = mutate(&seed);
        AUTO(filter_free) struct filter *filter = NULL;
        struct error err;
        if (filter_compile(text, &filter, &err) == 0) {
            matched += filter_matches(filter, event);
            continue;
        }
        struct span rest = span_of(err.text);
        uint64_t column = 0;
        if (!span_take(&rest, "column ") || !span_take_number(&rest, &column) || !column ||
            column > strlen(text) + 1)
            fail_msg("%s: %s", text, err.text);
        refused++;
    }
    assert_in_range(refused, 500, 20000 - 500);
    assert_true(matched > 0);
}

UNIT_MAIN(cmocka_unit_test(every_row_of_the_cases_file_passes),
          cmocka_unit_test(cases_that_cloudwatch_does_not_define_follow_the_manual),
          cmocka_unit_test(an_error_gives_its_column),
          cmocka_unit_test(a_pattern_may_be_as_long_as_the_limit),
          cmocka_unit_test(and_binds_tighter_than_or_at_any_depth),
          cmocka_unit_test(a_mutated_pattern_runs_or_fails_at_a_valid_column))
