/* SPDX-License-Identifier: Apache-2.0 */
/* random: numbers for ids and jitter. They are not for secrets. */
#pragma once

#include <stdint.h>

/* Never waits. Any thread may call it. */
uint64_t random_number(void);

/* How long to wait after `failures` failures in a row. The wait doubles from `first_ms` up to
 * `most_ms`. Up to half of it is random, because a whole cluster loses its server at the same
 * moment. If the server asked for a longer wait, `asked_ms`, the random part is added to that. */
int64_t random_back_off_ms(unsigned failures, int64_t first_ms, int64_t most_ms, int64_t asked_ms);
