/* SPDX-License-Identifier: Apache-2.0 */
/* mutator: makes seeded changes to an input, for builds without libFuzzer. */
#include <signal.h>
#include <unistd.h>

#include "../support/unit.h"
#include "fuzz.h"

enum {
    EDITS_MAX = 12,
    RUN_MAX = 24,
};

static struct span current_input;

static void show_input(int number UNUSED)
{
    ssize_t unused UNUSED =
        write(STDERR_FILENO, current_input.at, (size_t)(current_input.end - current_input.at));
}

static size_t mutate(char *text, size_t length, uint64_t *seed)
{
    static const char bytes[] = "\n\n  ::,,.;[]{}()<>\"'#-+&*0199\xff\033";
    for (uint32_t edits = draw(seed, EDITS_MAX); edits > 0 && length > 1; edits--) {
        size_t at = draw(seed, length), run = draw(seed, 1 + (length - at) % RUN_MAX);
        if (draw(seed, 3)) {
            text[at] = bytes[draw(seed, sizeof bytes)];
        } else if (draw(seed, 2)) {
            memmove(text + at, text + at + run, length - at - run);
            length -= run;
        } else {
            memmove(text + at + run, text + at, length - at);
            length += run;
        }
    }
    return length;
}

void fuzz_exactly(struct span input)
{
    AUTO_FREE char *copy = fuzz_copy(input, 0);
    current_input = input;
    signal(SIGABRT, show_input);
    fuzz((struct span){copy, copy + span_len(input)});
    signal(SIGABRT, SIG_DFL);
}

void fuzz_mutated(struct span input, uint64_t *seed)
{
    AUTO_FREE char *text = fuzz_copy(input, EDITS_MAX * RUN_MAX);
    fuzz_exactly((struct span){text, text + mutate(text, span_len(input), seed)});
}
