/* SPDX-License-Identifier: Apache-2.0 */
#include "base/clock.h"

#include <inttypes.h>
#include <time.h>

#include "base/text.h"

/* Largest first. The parser goes from the end, so that it tries "ms" before "m". */
static const struct {
    const char *name;
    int64_t ms;
} units[] = {{"d", DAY_MS}, {"h", HOUR_MS}, {"m", MINUTE_MS}, {"s", SECOND_MS}, {"ms", 1}};

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_uptime_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

int64_t clock_boot_ms(void)
{
    return read_ms(CLOCK_BOOTTIME);
}

const struct clock system_clock = {clock_wall_ms, clock_uptime_ms, clock_boot_ms};

struct time_text clock_format(int64_t wall_ms)
{
    struct time_text result = {""};
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return result;
}

static int64_t take_unit(struct span *rest)
{
    for (size_t i = ARRAY_LEN(units); i-- > 0;)
        if (span_take(rest, units[i].name))
            return units[i].ms;
    return 0;
}

bool duration_parse(const char *text, int64_t *out_ms)
{
    struct span rest = span_of(strcmp(text, "0") == 0 ? "0s" : text);
    int64_t total = 0;

    do {
        uint64_t number = 0;
        if (!span_take_number(&rest, &number))
            return false;
        span_skip_blanks(&rest);
        int64_t unit = take_unit(&rest), part = 0;
        if (!unit || __builtin_mul_overflow(number, unit, &part) ||
            __builtin_add_overflow(total, part, &total))
            return false;
    } while (!span_empty(rest));

    *out_ms = total;
    return true;
}

struct time_text duration_format(int64_t ms)
{
    struct time_text result = {"0s"};
    size_t i = 0;
    while (ms % units[i].ms)
        i++;
    if (ms)
        text_format(result.text, sizeof result.text, "%" PRId64 "%s", ms / units[i].ms,
                    units[i].name);
    return result;
}
