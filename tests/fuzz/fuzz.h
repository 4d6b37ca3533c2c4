/* SPDX-License-Identifier: Apache-2.0 */
/* fuzz: what the targets share. A target gives one input to our own parsers, in this process, and
 * asserts what must hold of any input. libFuzzer drives it in tools/fuzz, and replay.c in the
 * tests. No input is ever run, or used as a path or an address. */
#pragma once

#include <assert.h>
#include <jansson.h>

#include "base/text.h"
#include "config/run_config.h"
#include "engine/node_set.h"
#include "judge/state.h"

#define FUZZ_NOW_MS INT64_C(1790000000000)

/* Each target defines this. The input ends where its heap block does. */
void fuzz(struct span input);

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* Give the target an input as it is, or with a few seeded changes. One that fails is printed. */
void fuzz_exactly(struct span input);
void fuzz_mutated(struct span input, uint64_t *seed);

/* An empty folder of this process's own. */
const char *fuzz_folder(void);

/* The default settings, of a node n1 whose machine is that folder. */
const struct run_config *fuzz_site(void);

/* The path of a file in memory that holds `text` until the next call. */
const char *fuzz_file(struct span text);

/* Copies into a block with only `slack` bytes to spare, so that the sanitizers see a read past
 * them. The caller owns these. */
char *fuzz_copy(struct span text, size_t slack);
char *fuzz_string(struct span text);

/* Runs profile lint, if the text names a metric: it is slow to start. */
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

/* It has nothing that a terminal would obey. */
void assert_printable(struct span text);

/* Its report can be shown in every format, and each node's state survives a checkpoint. */
void assert_node_set_sound(struct node_set *node_set);
void assert_state_sound(const struct node_state *state);
