/* SPDX-License-Identifier: Apache-2.0 */
#include "base/random.h"

#include <stdatomic.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/mem.h"

uint64_t random_number(void)
{
    /* Early in a boot getrandom() may fail, and we must not block. The clocks are then used. */
    static atomic_uint calls;
    uint64_t number = ((uint64_t)clock_wall_ms() << 22 ^ (uint64_t)clock_boot_ms() << 44) + ++calls;
    number *= UINT64_C(0x9e3779b97f4a7c15);
    ssize_t unused UNUSED = getrandom(&number, sizeof number, GRND_NONBLOCK);
    return number;
}

int64_t random_back_off_ms(unsigned failures, int64_t first_ms, int64_t most_ms, int64_t asked_ms)
{
    int64_t half_ms = MIN(first_ms << MIN(failures, 16), most_ms) / 2;
    return MAX(half_ms, asked_ms) + (int64_t)(random_number() % (uint64_t)half_ms);
}
