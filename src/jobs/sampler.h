/* SPDX-License-Identifier: Apache-2.0 */
/* sampler: in a child, reads every process twice and leaves the difference in a sample. */
#pragma once

#include "model/sample.h"

/* Whatever fails is in sample->error. */
void sampler_take(const char *root, int64_t window_ms, struct sample *sample);

/* This can block while a process holds its memory lock, so it is a separate step. */
void sampler_add_environments(const char *root, const char *node, struct sample *sample);
