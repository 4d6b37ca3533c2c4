/* SPDX-License-Identifier: Apache-2.0 */
/* Gives the kernel log's fuzz target input that mutation rarely makes: runs of lines that differ
 * only in their digits. These are the lines that log_skip skips. */
#include "unit.h"

#include "../fuzz/fuzz.h"

enum {
    ROUNDS = 2000,
    TEXT_SIZE = 4096,
};

static void append_with_digits(char *text, const char *part, uint64_t *seed)
{
    for (; *part; part++)
        text_append(text, TEXT_SIZE, "%c", *part == '#' ? "00149"[draw(seed, 5)] : *part);
}

UNIT(test_skipping_changes_nothing)
{
    // clang-format off
    static const char *const prefixes[] = {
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

    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        const char *chosen[3];
        for (size_t i = 0; i < ARRAY_LEN(chosen); i++)
            chosen[i] = prefixes[draw(&seed, ARRAY_LEN(prefixes))];
        char text[TEXT_SIZE] = "";
        for (int line = 0; line < 30; line++) {
            append_with_digits(text, chosen[draw(&seed, ARRAY_LEN(chosen))], &seed);
            append_with_digits(text, messages[draw(&seed, ARRAY_LEN(messages))], &seed);
            append_with_digits(text, "\n", &seed);
        }
        fuzz_mutated(span_of(text), &seed);
    }
}

UNIT_MAIN(cmocka_unit_test(test_skipping_changes_nothing))
