/* SPDX-License-Identifier: Apache-2.0 */
/* repair: the phases and results of a repair, as used in the state, in marks and in the history. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    ATTEMPTS_MAX = 2
};

enum repair_phase {
    PHASE_NONE,
    PHASE_WAITING,  /* for work to end, or for a repair slot */
    PHASE_CLAIMING, /* from here to PHASE_REBOOTING, the node holds a slot */
    PHASE_EVICTING,
    PHASE_RESETTING, /* this and the next count as attempts; the next is stronger */
    PHASE_REBOOTING,
    PHASE_PROVING, /* runs the proof command, and needs no slot */
};

/* The result of a phase's step. */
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
    enum repair_phase phase;   /* the phase that starts or continues */
    enum repair_result result; /* of the phase that ends */
    enum proof proof;
    uint64_t gpus; /* to reset: bit i is the node's GPU i */
};

static inline bool phase_holds_slot(enum repair_phase phase)
{
    return phase >= PHASE_CLAIMING && phase <= PHASE_REBOOTING;
}

static inline bool phase_is_attempt(enum repair_phase phase)
{
    return phase == PHASE_RESETTING || phase == PHASE_REBOOTING;
}

/* Whether the phase runs a command. The command must never run twice. */
static inline bool phase_is_step(enum repair_phase phase)
{
    return phase >= PHASE_RESETTING;
}
