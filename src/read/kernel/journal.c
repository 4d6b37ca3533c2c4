/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/journal.h"

#include <stdlib.h>

#include "base/mem.h"

/* The journal writes a field that is not printable as an array of bytes. */
static struct span field(json_t *entry, const char *key)
{
    json_t *value = json_object_get(entry, key);
    if (json_is_array(value)) {
        size_t length = json_array_size(value);
        AUTO_FREE char *bytes = xcalloc(length + 1, 1);
        for (size_t i = 0; i < length; i++)
            bytes[i] = (char)json_integer_value(json_array_get(value, i));
        value = json_stringn_nocheck(bytes, length);
        json_object_set_new(entry, key, value);
    }
    const char *text = json_string_value(value);
    return text ? (struct span){text, text + json_string_length(value)} : span_of("");
}

json_t *journal_parse(struct span text, struct log_line *out)
{
    json_auto_t *entry = json_loadb(text.at, span_len(text), JSON_ALLOW_NUL, NULL);
    struct span transport = field(entry, "_TRANSPORT");
    if (span_empty(transport))
        return NULL;

    /* What root writes to /dev/kmsg has the kernel's transport, but another facility. */
    struct span facility = field(entry, "SYSLOG_FACILITY");
    bool is_kernel =
        span_equals(transport, "kernel") && (span_empty(facility) || span_equals(facility, "0"));
    *out = (struct log_line){
        .kind = is_kernel ? LINE_KERNEL : LINE_USER,
        .message = field(entry, "MESSAGE"),
        .host = field(entry, "_HOSTNAME"),
        .uptime_ms = UPTIME_UNKNOWN,
        .count = 1,
    };

    uint64_t us = 0;
    if (span_to_number(field(entry, "__REALTIME_TIMESTAMP"), &us))
        out->wall_ms = (int64_t)(us / 1000);
    out->boot_id = span_hash(field(entry, "_BOOT_ID"));
    return STEAL(entry);
}

bool journal_kernel_time(json_t *entry, uint64_t *out_us)
{
    return span_to_number(field(entry, "_SOURCE_MONOTONIC_TIMESTAMP"), out_us);
}
