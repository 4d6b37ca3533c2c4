/* SPDX-License-Identifier: Apache-2.0 */
#include "read/kernel/hosts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"

struct host *hosts_get(struct hosts *hosts, struct span name)
{
    struct host *host = map_get(&hosts->by_name, name);
    if (host)
        return host;

    char printable[NODE_NAME_SIZE];
    text_clean(printable, sizeof printable, name);
    host = map_get(&hosts->by_name, span_of(printable));
    if (host || hosts->by_name.count == HOSTS_MAX)
        return host;

    host = xcalloc(1, sizeof *host);
    host->name = xstrdup(printable);
    host->name_span = span_of(host->name);
    host->boots.boot = BOOT_FIRST;
    map_add(&hosts->by_name, host->name, host);
    return host;
}

size_t hosts_end_file(struct hosts *hosts, uint32_t first, int64_t end_ms, const char *problem,
                      struct observer observer)
{
    uint64_t before = hosts->kernel_lines;
    size_t position = 0, count = 0;
    hosts->kernel_lines = 0;
    for (const struct host *host; (host = map_next(&hosts->by_name, &position));)
        hosts->kernel_lines += host->kernel_lines;

    position = 0;
    for (struct host *host; (host = map_next(&hosts->by_name, &position));) {
        if (host->segment < first)
            continue;
        count++;
        host->in_kernel_log |= hosts->kernel_lines > before;
        if (problem && !host->problem)
            host->problem = xstrdup(problem);
        if (end_ms == TIME_UNKNOWN)
            continue;
        struct observation tick = {OBSERVED_TICK, host->name, host->boots.boot, .time_ms = end_ms};
        host->boots.ended_ms = end_ms;
        observer.observe(observer.context, &tick);
    }
    return count;
}

void hosts_report_coverage(const struct hosts *hosts, struct observer observer)
{
    size_t position = 0;
    for (const struct host *host; (host = map_next(&hosts->by_name, &position));) {
        const char *problem = host->problem;
        if (!problem && !host->in_kernel_log)
            problem = "its log has no kernel lines; use dmesg, kern.log or journalctl -k";
        char detail[128];
        text_format(detail, sizeof detail, "%" PRIu64 " kernel line%s%s%s", host->kernel_lines,
                    plural(host->kernel_lines), host->partial ? "; older ones are lost" : "",
                    host->has_bug_report ? "; the report's nvidia-smi output is not judged" : "");
        struct observation coverage = {
            .kind = OBSERVED_COVERAGE,
            .node = host->name,
            .boot = host->boots.boot,
            .source = SOURCE_KERNEL_LOG,
            .text = span_of(problem ? problem : detail),
            .coverage = {problem ? COVERAGE_BLIND : COVERAGE_OK, host->partial},
        };
        observer.observe(observer.context, &coverage);
    }
}

void hosts_clear(struct hosts *hosts)
{
    size_t position = 0;
    for (struct host *host; (host = map_next(&hosts->by_name, &position));) {
        free(host->name);
        free(host->problem);
        free(host->last);
        free(host);
    }
    map_clear(&hosts->by_name);
}
