/* SPDX-License-Identifier: Apache-2.0 */
/* show_totals: the panels of a tally for a terminal, each metric with its total and a sparkline. */
#pragma once

#include <stdio.h>

#include "events/tally.h"

void show_totals(FILE *out, const struct tally *tally);
