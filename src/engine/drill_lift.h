/* SPDX-License-Identifier: Apache-2.0 */
/* drill_lift: takes a drill off the scheduler, in place of an agent that has gone. It blocks. */
#pragma once

#include "engine/drill_witness.h"

/* Goes by what the witness last read. A node that is marked for anything real stays out. */
int drill_lift(struct witness *witness, struct error *err);
