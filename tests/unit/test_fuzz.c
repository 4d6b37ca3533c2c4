/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded fuzzing of the parsers of outside bytes. Each input has a heap block of its own, so the
 * sanitizers see a read past its end. */
#include "unit.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "config/yaml.h"
#include "engine/ward.h"
#include "read/transcript.h"
#include "show/json.h"

enum {
    ROUNDS = 400,
    TEXT_SIZE = 4096,
};

static size_t mutate(char *text, size_t length, uint64_t *seed)
{
    static const char bytes[] = "\n\n  ::,,.;[]{}()<>\"'#-+&*0199\xff\033";
    for (uint32_t edits = draw(seed, 12); edits > 0 && length > 1; edits--) {
        size_t at = draw(seed, length), run = draw(seed, 1 + (length - at) % 24);
        if (draw(seed, 3)) {
            text[at] = bytes[draw(seed, sizeof bytes)];
        } else if (draw(seed, 2) || length + run > TEXT_SIZE) {
            memmove(text + at, text + at + run, length - at - run);
            length -= run;
        } else {
            memmove(text + at + run, text + at, length - at);
            length += run;
        }
    }
    return length;
}

static char *exact_copy(struct span text)
{
    return memcpy(xcheck(malloc(span_len(text) + span_empty(text))), text.at, span_len(text));
}

static void assert_report_is_json(struct ward *ward)
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    struct report report = ward_report(ward, DAY_MS);
    show_report_json(out, &report);
    fclose(out);
    json_auto_t *parsed = json_loadb(text, length, 0, NULL);
    assert_non_null(parsed);
}

static void fuzz_log(struct span sample, struct matcher *matcher, const struct policy *policy,
                     uint64_t *seed)
{
    char text[TEXT_SIZE];
    text_copy(text, sizeof text, sample);
    struct span rest = {text, text + mutate(text, strlen(text), seed)};

    AUTO(ward_clear) struct ward ward = {policy};
    struct log_context context = {ward_observer(&ward), matcher};
    struct transcript transcript = {&context, "log", .calendar.now_ms = 20000 * DAY_MS};
    transcript_begin(&transcript);
    while (!span_empty(rest)) {
        struct span line = span_take_field(&rest, '\n');
        AUTO_FREE char *copy = exact_copy(line);
        transcript_add(&transcript, (struct span){copy, copy + span_len(line)}, span_empty(rest));
    }
    hosts_clear(&context.hosts);
    assert_report_is_json(&ward);
}

UNIT(test_any_log_gives_valid_json)
{
    struct policy policy = {.unclassified = STATUS_UNHEALTHY};
    struct matcher *matcher = matcher_new(&policy);
    uint64_t seed = 1;
    glob_t cases;
    assert_int_equal(glob("cases/kernel-log/*.log", 0, NULL, &cases), 0);

    for (size_t i = 0; i < cases.gl_pathc; i++) {
        AUTO_FREE char *text = NULL;
        size_t length = 0;
        struct error err;
        assert_int_equal(file_read(cases.gl_pathv[i], TEXT_SIZE, &text, &length, &err), 0);
        for (int round = 0; round < ROUNDS; round++)
            fuzz_log((struct span){text, text + length}, matcher, &policy, &seed);
    }
    globfree(&cases);
    matcher_free(matcher);
}

UNIT(test_any_settings_are_read_or_refused_with_a_cause)
{
    static const char sample[] = "node: n1\ngpu:\n  expect: 8\n  timeout: 1m30s\n"
                                 "xid: {ignore: [48, 94], reclassify: {63: RESET_GPU}}\n"
                                 "listen: '[::1]:9742'\nbudget: {nodes: 10%}\n"
                                 "patterns:\n  - name: a\n    match: (?<subject>b+)\n";
    uint64_t seed = 1;
    for (int round = 0; round < 10 * ROUNDS; round++) {
        char text[TEXT_SIZE];
        memcpy(text, sample, sizeof sample);
        struct span mutated = {text, text + mutate(text, strlen(sample), &seed)};

        json_auto_t *found = NULL;
        struct error err = {""};
        int rc = yaml_read_settings("file", mutated, &found, &err);
        assert_true(rc == 0 ? found != NULL : rc == -EINVAL && strncmp(err.text, "file:", 5) == 0);
    }
}

UNIT_MAIN(cmocka_unit_test(test_any_log_gives_valid_json),
          cmocka_unit_test(test_any_settings_are_read_or_refused_with_a_cause))
