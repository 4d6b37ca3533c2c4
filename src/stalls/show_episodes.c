/* SPDX-License-Identifier: Apache-2.0 */
#include "stalls/show_episodes.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "stalls/csv.h"

static void write_text(FILE *out, const char *text, char after)
{
    struct span whole = span_of(text);
    /* Quote ";" (some spreadsheets split there), outer blanks (trimmed) and "#" (a comment). */
    bool quoted =
        *text == '#' || strpbrk(text, ",;\"") || span_len(span_trim(whole)) != span_len(whole);

    if (quoted)
        putc('"', out);
    if (csv_cell_needs_guard(whole))
        putc('\'', out);
    for (const char *at = text; *at; at++) {
        if (*at == '"')
            putc('"', out);
        putc(*at, out);
    }
    if (quoted)
        putc('"', out);
    putc(after, out);
}

void show_episode_header(FILE *out)
{
    fputs("node,filesystem,start,end,cluster,campaign,jobs_hit,outcome\n", out);
}

void show_episode(FILE *out, const struct episode *episode)
{
    write_text(out, episode->node, ',');
    write_text(out, episode->filesystem, ',');
    fprintf(out, "%s,%s,", clock_format(episode->start_ms).text,
            episode->end_ms == TIME_UNKNOWN ? "" : clock_format(episode->end_ms).text);
    write_text(out, episode->cluster, ',');
    write_text(out, episode->campaign, ',');
    fprintf(out, "%" PRIu32 ",", episode->jobs_hit);
    write_text(out, episode->outcome, '\n');
}

json_t *episode_json(const struct episode *episode)
{
    // clang-format off
    return xcheck(json_pack("{ss ss ss ss ss? ss ss sI ss}",
        "rule", "filesystem.stall",
        "node", episode->node,
        "filesystem", episode->filesystem,
        "start", clock_format(episode->start_ms).text,
        "end", episode->end_ms == TIME_UNKNOWN ? NULL : clock_format(episode->end_ms).text,
        "cluster", episode->cluster,
        "campaign", episode->campaign,
        "jobs_hit", (json_int_t)episode->jobs_hit,
        "outcome", episode->outcome));
    // clang-format on
}
