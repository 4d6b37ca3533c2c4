/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/scan.h"

#include <stdlib.h>

#include "base/clock.h"
#include "read/kernel/log.h"

struct input {
    const char *path;
    const char *name; /* for a log that names no host */
    int64_t first_ms;
    size_t position;
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct input *)left)->name, ((const struct input *)right)->name);
}

static int compare_ages(const void *left, const void *right)
{
    const struct input *a = left, *b = right;
    if (a->first_ms != b->first_ms)
        return a->first_ms < b->first_ms ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* n1/dmesg and n2/dmesg are two nodes, so files with the same name are named by their paths. */
static void make_names_unique(struct input *inputs, size_t count)
{
    qsort(inputs, count, sizeof *inputs, compare_names);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_names(&inputs[first], &inputs[end]) == 0)
            end++;
        for (size_t i = first; end - first > 1 && i < end; i++)
            inputs[i].name = inputs[i].path;
    }
}

size_t scan_files(const struct policy *policy, struct observer observer, char *const *paths,
                  size_t count, void (*on_error)(const struct error *err))
{
    int64_t now_ms = clock_wall_ms();
    AUTO_FREE struct input *inputs = xcalloc(count, sizeof *inputs);

    for (size_t i = 0; i < count; i++) {
        const char *name = strcmp(paths[i], "-") == 0 ? "stdin" : basename(paths[i]);
        int64_t first_ms = count > 1 ? log_first_time(paths[i], now_ms) : TIME_UNKNOWN;
        inputs[i] = (struct input){paths[i], *name ? name : paths[i],
                                   first_ms == TIME_UNKNOWN ? INT64_MAX : first_ms, i};
    }
    make_names_unique(inputs, count);
    qsort(inputs, count, sizeof *inputs, compare_ages);

    struct log_reader *reader = log_reader_new(policy, observer, now_ms);
    size_t failures = 0;
    for (size_t i = 0; i < count; i++) {
        struct error err;
        if (log_read_saved(reader, inputs[i].path, inputs[i].name, &err) < 0) {
            on_error(&err);
            failures++;
        }
    }
    log_reader_finish(reader);
    return failures;
}
