/* SPDX-License-Identifier: Apache-2.0 */
/* statistics: how often luck alone gives a count. */
#pragma once

#include <stddef.h>

/* The exact chance of `least` or more hits in so many trials, each a hit with chance `each`. */
double chance_of_at_least(size_t least, size_t trials, double each);
