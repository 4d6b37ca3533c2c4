/* SPDX-License-Identifier: Apache-2.0 */
/* replay: replaces libFuzzer in the ordinary build. It runs a target on each file, and then on a
 * number of mutated copies, which are the same on every run. Example: fuzz_csv 100 FILE... */
#include <stdlib.h>

#include "base/file.h"
#include "fuzz.h"

enum {
    SEED_MAX = 64 * 1024
};

int main(int argc, char **argv)
{
    LLVMFuzzerInitialize(&argc, &argv);
    uint64_t rounds = 0;
    if (argc < 3 || !span_to_number(span_of(argv[1]), &rounds)) {
        fprintf(stderr, "usage: %s MUTANTS FILE...\n", argv[0]);
        return EXIT_FAILURE;
    }

    for (int i = 2; i < argc; i++) {
        AUTO_FREE char *text = NULL;
        size_t length = 0;
        struct error err;
        fprintf(stderr, "%s\n", argv[i]);
        if (file_read(argv[i], SEED_MAX, &text, &length, &err) < 0) {
            fprintf(stderr, "%s\n", err.text);
            return EXIT_FAILURE;
        }
        struct span input = {text, text + length};
        uint64_t seed = span_hash(input);
        fuzz_exactly(input);
        for (uint64_t round = 0; round < rounds; round++)
            fuzz_mutated(input, &seed);
    }
    return EXIT_SUCCESS;
}
