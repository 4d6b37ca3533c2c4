/* SPDX-License-Identifier: Apache-2.0 */
/* undo: takes a drill off the scheduler, in place of an agent that has gone. It blocks. */
#pragma once

#include "drill/observer.h"

/* Goes by what the witness last read. A node that is marked for anything real stays out. */
int drill_undo(struct drill_observer *observer, struct error *err);
