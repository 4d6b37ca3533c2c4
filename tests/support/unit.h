/* SPDX-License-Identifier: Apache-2.0 */
/* What every unit test needs: cmocka, and a seeded random number generator. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"

#define UNIT(name) static void name(void **state UNUSED)
#define UNIT_MAIN(...)                                        \
    int main(void)                                            \
    {                                                         \
        const struct CMUnitTest tests[] = {__VA_ARGS__};      \
        text_init();                                          \
        return cmocka_run_group_tests(tests, NULL, NULL) > 0; \
    }

/* Returns a number below `bound`, the same on every machine. */
static inline uint32_t draw(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*seed >> 33) % bound);
}
