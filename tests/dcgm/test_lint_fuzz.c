/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded fuzzing of the parsers that profile lint uses. Each input has a heap block of its own, so
 * the sanitizers see a read past its end. */
#include "unit.h"

#include "dcgm/counters_file.h"
#include "dcgm/manifest.h"
#include "dcgm/promql.h"

enum {
    ROUNDS = 20000,
};

static void assert_within(struct span part, struct span whole)
{
    assert_true(whole.at <= part.at && part.at <= part.end && part.end <= whole.end);
}

static void on_use(void *whole, const struct metric_use *use)
{
    assert_false(span_empty(use->name));
    assert_within(use->name, *(struct span *)whole);
}

static void read_every_way(struct span text)
{
    struct error err;
    struct counters_reader reader = {text, 1};
    size_t line = 0;
    for (struct counter_record record; counters_file_next(&reader, &record); line = record.line) {
        assert_true(record.line > line);
        for (size_t i = 0; i < record.cell_count && i < COUNTER_CELLS; i++)
            assert_within(record.cells[i], text);
    }

    promql_scan(text, on_use, &text, &err);

    AUTO(manifest_clear) struct manifest manifest = {0};
    manifest_read(&manifest, text, &err);
    for (size_t i = 0; i < manifest.count; i++)
        assert_non_null(manifest.excerpts[i].text);
}

UNIT(test_readers_stay_within_their_input)
{
    static const char *const pieces[] = {
        "\n",   "\n",     "\r",      " ",      ",",         "\"",   "'",  "\\",        "#",   "(",
        ")",    "{",      "}",       "[",      "]",         "|",    "- ", "? ",        "&a ", "*a",
        "\xff", "expr: ", "alert: ", "data: ", "metrics: ", "rate", "by", "__name__=", "X",
    };
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        char text[256] = "";
        for (uint32_t count = 1 + draw(&seed, 16); count > 0; count--)
            text_append(text, sizeof text, "%s", pieces[draw(&seed, ARRAY_LEN(pieces))]);
        size_t length = strlen(text);
        AUTO_FREE char *exact = memcpy(xcalloc(length, 1), text, length);
        read_every_way((struct span){exact, exact + length});
    }
}

UNIT_MAIN(cmocka_unit_test(test_readers_stay_within_their_input))
