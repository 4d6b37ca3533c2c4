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
#include "judge/checkpoint.h"
#include "read/lines.h"
#include "read/skim.h"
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

static char *exact_copy(struct span text, size_t slack)
{
    return memcpy(xcalloc(span_len(text) + slack + span_empty(text), 1), text.at, span_len(text));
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

/* Reads every line in full, unless given a skim. */
static void read_text(struct span text, struct matcher *matcher, struct skim *skim,
                      struct ward *ward)
{
    struct log_context context = {ward_observer(ward), matcher};
    struct transcript transcript = {&context, "log", .calendar.now_ms = 20000 * DAY_MS};
    transcript_begin(&transcript);

    while (!span_empty(text)) {
        struct span line = span_take_field(&text, '\n');
        AUTO_FREE char *copy = exact_copy(line, skim ? LINE_SLACK : 0);
        line = (struct span){copy, copy + span_len(line)};
        if (skim && !span_empty(text))
            skim_add(skim, &transcript, line);
        else
            transcript_add(&transcript, line, span_empty(text));
    }
    hosts_report_coverage(&context.hosts, context.observer);
    hosts_clear(&context.hosts);
}

static void fuzz_log(struct span sample, struct matcher *matcher, const struct policy *policy,
                     uint64_t *seed)
{
    char text[TEXT_SIZE];
    text_copy(text, sizeof text, sample);
    struct span mutated = {text, text + mutate(text, strlen(text), seed)};

    AUTO(ward_clear) struct ward full = {policy};
    AUTO(ward_clear) struct ward skimmed = {policy};
    read_text(mutated, matcher, NULL, &full);
    read_text(mutated, matcher, &(struct skim){0}, &skimmed);
    assert_report_is_json(&full);

    assert_int_equal(full.nodes.count, skimmed.nodes.count);
    size_t position = 0;
    for (const struct node_state *node; (node = map_next(&full.nodes, &position));) {
        const struct node_state *twin = map_get(&skimmed.nodes, span_of(node->name));
        json_auto_t *left = checkpoint_save(node), *right = twin ? checkpoint_save(twin) : NULL;
        if (!json_equal(left, right))
            fail_msg("skimming changes the result of:\n%.*s", SPAN_ARGS(mutated));
    }
}

static void append_with_digits(char *text, const char *part, uint64_t *seed)
{
    for (; *part; part++)
        text_append(text, TEXT_SIZE, "%c", *part == '#' ? "00149"[draw(seed, 5)] : *part);
}

UNIT(test_skimming_changes_nothing)
{
    // clang-format off
    static const char *const wrappers[] = {
        "[  #0#.00000#] ", "[  #0#.00000#] n# kernel: ", "#,51,#0000000,-;", "<#>[  #0#.000000] ",
        "<#>", "<#>Apr 17 06:2#:03 n# kernel: ", "Apr 17 06:2#:03 ", "Apr 17 06:2#:03 kernel: ",
        "Apr 17 06:2#:03 n# kernel: ", "Apr 17 06:2#:03 n# kernel: [  #0#.000000] ",
        "Apr 17 06:2#:03 n# app[#]: ", "Apr 17 06:2#:03 n# last ", "[Apr17 06:2#] ",
        "[  +0.00000#] ", "2026-04-17T06:2#:03,000000+00:00 ", "n#: [  #0#.000000] ",
        "               ", "",
    };
    static const char *const messages[] = {
        "eth#: link up", "eth#: link up", "eth#: link up", "NVRM: nothing", "Linux version 6.#",
        "NVRM: Xid (PCI:0000:0#:00): #9, x", "nfs: server s# not responding", "nfs: server s# OK",
        "message repeated # times: [ nfs: server s not responding]", "-- Reboot --",
        "NVRM: The NVIDIA GPU 0000:0#:00.0", "NVRM: fallen off the bus and is not responding",
        "pcieport 0000:00:0#.0: DPC: containment event", "[  T29#] NVRM: Xid (PCI:0:0:0): 48",
    };
    // clang-format on
    struct policy policy = {.unclassified = STATUS_UNHEALTHY};
    struct matcher *matcher = matcher_new(&policy);

    for (uint64_t round = 0; round < 5 * ROUNDS; round++) {
        uint64_t seed = round;
        const char *chosen[3];
        for (size_t i = 0; i < ARRAY_LEN(chosen); i++)
            chosen[i] = wrappers[draw(&seed, ARRAY_LEN(wrappers))];
        char text[TEXT_SIZE] = "";
        for (int line = 0; line < 30; line++) {
            append_with_digits(text, chosen[draw(&seed, ARRAY_LEN(chosen))], &seed);
            append_with_digits(text, messages[draw(&seed, ARRAY_LEN(messages))], &seed);
            append_with_digits(text, "\n", &seed);
        }
        fuzz_log(span_of(text), matcher, &policy, &seed);
    }
    matcher_free(matcher);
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

UNIT_MAIN(cmocka_unit_test(test_skimming_changes_nothing),
          cmocka_unit_test(test_any_log_gives_valid_json),
          cmocka_unit_test(test_any_settings_are_read_or_refused_with_a_cause))
