/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "base/match.h"
#include "config/range.h"

static void host_lists(void **state)
{
    static const struct {
        const char *why, *pattern, *name;
        bool want;
    } cases[] = {
        {"the end of a range", "n[1-2,5]", "n2", true},
        {"an item after a range", "n[1-2,5]", "n5", true},
        {"between them", "n[1-2,5]", "n3", false},
        {"a longer number", "n[1-2,5]", "n15", false},
        {"padding is kept", "n[001-128]", "n007", true},
        {"padding is required", "n[001-128]", "n7", false},
        {"padding is refused", "n[1-128]", "n007", false},
        {"a number longer than the padding", "n[08-120]", "n100", true},
        {"digits after the brackets", "n[1-3]0", "n20", true},
        {"a domain is ignored", "n[1-3]", "n2.example.org", true},
        {"a domain is matched", "n*.example.org", "n2.example.org", true},
        {"a huge range is not expanded", "n[0-999999999]", "n999999998", true},
        {"an exception comes first", "!n2,n*", "n2", false},
        {"many stars", "*a*a*a*a*a*a*a*a*a*a*a*a*b", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
         false},
    };
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (!match_hosts_is_valid(cases[i].pattern) ||
            match_host(cases[i].pattern, cases[i].name) != cases[i].want)
            fail_msg("%s", cases[i].why);

    static const char *const bad[] = {"", "n[", "n[]", "n[2-1]", "n[a]", "n1,,n2", "n1]", "/(/"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        if (match_hosts_is_valid(bad[i]))
            fail_msg("\"%s\" was accepted", bad[i]);
}

static void ranges(void **state)
{
    static const struct {
        const char *text;
        double within, outside; /* 100% is 200 */
    } cases[] = {
        {"4", 4, 3},          {"2..4", 4, 5},         {"2..", 2, 1},         {"..4", 0, 4.5},
        {"1.5K", 1536, 1535}, {"1kb", 1024, 1023},    {"1 KiB", 1024, 1000}, {"..95%", 190, 191},
        {"10%..1K", 20, 19},  {"0.5..1.5", 1.5, 0.4},
    };
    struct range range;
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (!range_parse(cases[i].text, &range) || !range_has(range, cases[i].within, 200) ||
            range_has(range, cases[i].outside, 200))
            fail_msg("%s", cases[i].text);

    static const char *const bad[] = {"", "..", "-1", "4..2", "1X", "1..2..3", "nan", "1,5G"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        if (range_parse(bad[i], &range))
            fail_msg("\"%s\" was accepted", bad[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(host_lists), cmocka_unit_test(ranges)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
