/* SPDX-License-Identifier: Apache-2.0 */
/* error: the message that goes with a negative errno. The caller that handles the error prints it,
 * once. It may quote untrusted text, so print the result of error_printable(). */
#pragma once

#include "base/mem.h"

struct error {
    char text[768];
};

void error_write(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_write_cause(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3);

/* Puts "context: " before the message already in err. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);

struct error error_printable(const struct error *err);

/* Fills err and evaluates to `code`. It is a macro so that static analysis sees that value. */
#define error_set(err, code, ...) (error_write(err, __VA_ARGS__), (code))

/* The same for a failed system call: the message ends with strerror() of `code`. */
#define error_system(err, code, ...)                \
    ({                                              \
        int cause = (code);                         \
        error_write_cause(err, cause, __VA_ARGS__); \
        cause < 0 ? cause : -1;                     \
    })
