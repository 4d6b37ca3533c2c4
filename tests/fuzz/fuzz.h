/* SPDX-License-Identifier: Apache-2.0 */
/* fuzz: helpers for the fuzz targets. A target passes one input to our own parsers, in this
 * process, and asserts what must be true for any input. libFuzzer calls it in tools/fuzz, and
 * replay.c in the tests. No input is ever run, or used as a path or an address. */
#pragma once

#include <assert.h>
#include <jansson.h>

#include "base/text.h"
#include "config/run_config.h"
#include "engine/node_set.h"
#include "judge/state.h"

#define FUZZ_NOW_MS INT64_C(1790000000000)

/* Each target defines this. The input ends at the end of its heap block. */
void fuzz(struct span input);

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* These run the target on the input, unchanged or with a few seeded edits. If the target fails,
 * they print the input. */
void fuzz_exactly(struct span input);
void fuzz_mutated(struct span input, uint64_t *seed);

/* Returns an empty folder that belongs to this process. */
const char *fuzz_folder(void);

/* Returns the default settings, for a node n1 whose root is that folder. */
const struct run_config *fuzz_config(void);

/* Returns the path of an in-memory file that holds `text` until the next call. */
const char *fuzz_file(struct span text);

/* These copy the text into a block with only `slack` extra bytes, or a terminator, so that the
 * sanitizers detect a read past the end. The caller frees the result. */
char *fuzz_copy(struct span text, size_t slack);
char *fuzz_string(struct span text);

/* Runs profile lint only if the text names a metric, because lint is slow to start. */
void fuzz_lint(const char *name, struct span text);

/* Collects what is printed to `out`. */
struct capture {
    FILE *out;
    char *text;
    size_t length;
};

FILE *capture_begin(struct capture *capture);
struct span capture_text(struct capture *capture);
void capture_clear(struct capture *capture);

void assert_json(struct span text);

/* Asserts that the text has no control character except newlines. */
void assert_printable(struct span text);

/* Asserts that the report renders in every format, and that a checkpoint restores each node. */
void assert_node_set_valid(struct node_set *node_set);
void assert_state_valid(const struct node_state *state);
