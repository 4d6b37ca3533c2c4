/* SPDX-License-Identifier: Apache-2.0 */
/* clock: times and durations, both in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* A wall time counts from 1970. Zero stands for a time that is not known. */
#define TIME_UNKNOWN INT64_C(0)

struct time_text {
    char text[32];
};

int64_t clock_wall_ms(void);

/* Time since boot, without time in suspend. For deadlines; the kernel log also uses it. */
int64_t clock_uptime_ms(void);

/* Time since boot, with time in suspend. For the timers of findings. */
int64_t clock_boot_ms(void);

/* The three clocks above, for code that is also tested in virtual time. */
struct clock {
    int64_t (*wall_ms)(void);
    int64_t (*uptime_ms)(void);
    int64_t (*boot_ms)(void);
};

extern const struct clock system_clock;

/* Gives "2026-07-02T04:55:17Z". */
struct time_text clock_format(int64_t wall_ms);

/* Reads "500ms", "30s", "1h30m", "7d" or "0". */
bool duration_parse(const char *text, int64_t *out_ms);

/* Writes a duration in the largest unit that holds it exactly. */
struct time_text duration_format(int64_t ms);
