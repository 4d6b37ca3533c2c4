/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/retention.h"
#include "model/pci.h"

UNIT(test_text_clean)
{
    static const struct {
        const char *why, *text;
        size_t size;
        const char *want;
    } cases[] = {
        {"UTF-8 stays", "né 9月", 32, "né 9月"},
        {"an escape", "a\033[2J", 32, "a\\x1b[2J"},
        {"a C1 control", "\xc2\x9b", 32, "\\xc2\\x9b"},
        {"an overlong form", "\xc0\xaf", 32, "\\xc0\\xaf"},
        {"a surrogate", "\xed\xa0\x80", 32, "\\xed\\xa0\\x80"},
        {"past Unicode", "\xf4\x90\x80\x80", 32, "\\xf4\\x90\\x80\\x80"},
        {"a cut character", "a\xe6\x9c", 32, "a\\xe6\\x9c"},
        {"an exact fit", "abcdefg", 8, "abcdefg"},
        {"cut between characters", "abc月月", 8, "abc..."},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        char got[32];
        text_clean(got, cases[i].size, span_of(cases[i].text));
        if (strcmp(got, cases[i].want) != 0)
            fail_msg("%s: got %s", cases[i].why, got);
    }
}

UNIT(test_duration_parse)
{
    static const struct {
        const char *text;
        int64_t want_ms; /* -1 if refused */
    } cases[] = {
        {"0", 0},  {"500ms", 500}, {"1h30m", 5400000}, {"7d", 604800000},
        {"5", -1}, {"", -1},       {"-1s", -1},        {"999999999999999999d", -1},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int64_t got_ms = -1;
        duration_parse(cases[i].text, &got_ms);
        assert_int_equal(got_ms, cases[i].want_ms);
    }
    assert_string_equal(duration_format(5400000).text, "90m");
}

UNIT(test_pci_address)
{
    static const char *const cases[][2] = {
        {"0000:3b:00", "0000:3b:00.0"},
        {"00000009:3B:00.1", "0009:3b:00.1"},
        {"10000:01:00.0", "10000:01:00.0"},
        {"0000:100:00", ""},
        {"3b:00.0", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct span text = span_of(cases[i][0]);
        struct pci_address got = {""};
        pci_address_take(&text, &got);
        assert_string_equal(got.text, cases[i][1]);
    }
}

UNIT(test_map_keeps_its_keys_as_it_grows)
{
    static char keys[1000][8];
    struct map map = {0};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        text_format(keys[i], sizeof keys[i], "n%zu", i);
        assert_null(map_get(&map, span_of(keys[i])));
        map_add(&map, keys[i], keys[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        assert_ptr_equal(map_get(&map, span_of(keys[i])), keys[i]);
    map_clear(&map);
}

UNIT(test_retention_counts_no_time_that_the_clock_skipped)
{
    static const struct {
        const char *why;
        int64_t wall_days, boot_days, cutoff_days;
    } steps[] = {
        {"at first the clock is trusted", 1000, 1, 910},
        {"time passes", 1010, 11, 920},
        {"a jump ahead", 1110, 11, 920},
        {"time passes on the new date", 1120, 21, 930},
        {"the clock is corrected", 1020, 21, 930},
        {"a reboot into a far future", 9000, 0, 930},
        {"the earlier rows are nearly old enough", 9089, 89, 1019},
        {"and now they are, so the clock is trusted", 9091, 91, 9001},
        {"a jump back drops no more", 10, 91, -80},
    };
    struct retention retention = {0};
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        if (retention_cutoff_ms(&retention, 90 * DAY_MS, steps[i].wall_days * DAY_MS,
                                steps[i].boot_days * DAY_MS) != steps[i].cutoff_days * DAY_MS)
            fail_msg("%s", steps[i].why);
}

UNIT_MAIN(cmocka_unit_test(test_retention_counts_no_time_that_the_clock_skipped),
          cmocka_unit_test(test_text_clean), cmocka_unit_test(test_duration_parse),
          cmocka_unit_test(test_pci_address), cmocka_unit_test(test_map_keeps_its_keys_as_it_grows))
