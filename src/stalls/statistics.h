/* SPDX-License-Identifier: Apache-2.0 */
/* statistics: computes the tail of the binomial distribution. */
#pragma once

#include <stddef.h>

/* The exact chance of `least` or more hits in `trials` trials, each a hit with chance `each`. */
double chance_of_at_least(size_t least, size_t trials, double each);
