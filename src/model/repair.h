/* SPDX-License-Identifier: Apache-2.0 */
/* repair: the words for mending a node, which its state, its marks and its record share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    ATTEMPTS_MAX = 2
};

enum repair_phase {
    PHASE_NONE,
    PHASE_WAITING,  /* for work to end, or for a turn */
    PHASE_CLAIMING, /* from this one, the node holds a turn */
    PHASE_EVICTING,
    PHASE_RESETTING, /* this and the next are attempts, in rising order */
    PHASE_REBOOTING,
    PHASE_PROVING, /* which needs no turn */
};

/* Of the step that a phase stands for. */
enum repair_result {
    RESULT_NONE,
    RESULT_DONE,
    RESULT_FAILED,
    RESULT_NOT_TAKEN,
};

enum proof {
    PROOF_NONE,
    PROOF_NEEDED,
    PROOF_FAILED,
    PROOF_PASSED,
};

extern const char *const repair_phase_names[], *const repair_result_names[], *const proof_names[];

struct repair_seen {
    enum repair_phase phase;   /* that begins, or goes on */
    enum repair_result result; /* of the one that ends */
    enum proof proof;
    uint64_t gpus; /* to be reset: bit i stands for the node's GPU i */
};

static inline bool phase_holds_slot(enum repair_phase phase)
{
    return phase >= PHASE_CLAIMING && phase <= PHASE_REBOOTING;
}

static inline bool phase_is_attempt(enum repair_phase phase)
{
    return phase == PHASE_RESETTING || phase == PHASE_REBOOTING;
}

/* Whether it runs a command, which must never be run twice. */
static inline bool phase_is_step(enum repair_phase phase)
{
    return phase >= PHASE_RESETTING;
}
