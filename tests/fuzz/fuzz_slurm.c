/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes the parsers of sinfo, squeue and scontrol output, and of the marks in a drain reason. A
 * tab in the input ends a cell. This file replaces base/program.c at link time, so no program can
 * be run. */
#include "fuzz.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/program.h"
#include "base/random.h"
#include "fleet/feed/feed.h"
#include "fleet/ingest/ingest.h"
#include "model/mark.h"
#include "slurm/drain.h"
#include "slurm/reason.h"

#define FENCE "|0000000000000000|"

static struct span printed;

uint64_t random_number(void)
{
    return 0;
}

int program_run(const struct program *program UNUSED, char **out, struct error *err UNUSED)
{
    AUTO(capture_clear) struct capture text = {0};
    capture_begin(&text);
    for (struct span rest = printed; !span_empty(rest);) {
        struct span cell = span_take_field(&rest, '\t');
        fprintf(text.out, "%.*s%s", SPAN_ARGS(cell), cell.end < rest.end ? FENCE : "");
    }
    *out = fuzz_string(capture_text(&text));
    return 0;
}

/* These three replace the functions that store the fleet's events. */

json_t *feed_event(const struct run_config *config UNUSED, const char *scheduler UNUSED, json_t *id,
                   int64_t time_ms UNUSED, const char *type UNUSED, const char *message,
                   json_t *detail)
{
    assert(id && detail);
    assert_printable(span_of(message));
    return json_pack("[oo]", id, detail);
}

int ingest_submit_events(struct fleet *fleet UNUSED, const json_t *events, struct error *err UNUSED)
{
    assert(json_is_array(events));
    return 0;
}

int feed_report_gone(struct fleet *fleet UNUSED, const char *scheduler UNUSED,
                     const json_t *present, const char *reason UNUSED, struct error *err UNUSED)
{
    assert(json_is_object(present));
    return 0;
}

static void read_jobs(struct slurm *slurm)
{
    AUTO(job_list_clear) struct job_list job_list = {0};
    slurm_job_list(slurm, "--me", &job_list, &(struct error){""});
    for (size_t i = 0; i < job_list.count; i++) {
        json_auto_t *nodes = json_object();
        assert_printable(span_of(job_list.entries[i].name));
        assert(llabs(job_list.entries[i].age_ms) / SECOND_MS <= UINT32_MAX);
        slurm_expand(slurm, job_list.entries[i].nodes, nodes, &(struct error){""});
    }
}

/* An agent writes adopted marks again, so a parsed mark must survive formatting. */
static void read_marks(const char *reason)
{
    AUTO_FREE char *lines = reason_marks(reason);
    struct mark mark, again;
    for (struct span rest = span_of(lines); !span_empty(rest);) {
        if (!mark_parse(span_take_field(&rest, '\n'), &mark))
            continue;
        struct mark_text line = mark_format(&mark);
        bool parsed = mark_parse(span_of(line.text), &again);
        assert(parsed && again.certain == mark.certain && strcmp(again.rule, mark.rule) == 0);
    }
}

static void read_nodes(struct slurm *slurm)
{
    struct drain_view view;
    if (drain_read(slurm, "n1", &view, &(struct error){""}) < 0)
        return;
    assert_printable(span_of(view.reason));
    read_marks(view.reason);

    struct mark_count mark_count = {0};
    int rc = drain_count_marks(slurm, "n1", false, &mark_count, &(struct error){""});
    assert(rc == 0 && mark_count.marked <= mark_count.pool);
    json_decref(mark_count.by_rule);
}

void fuzz(struct span input)
{
    static struct feed controller;
    static struct slurm slurm;
    if (!controller.poll) {
        controller = slurm_feed(fuzz_config(), false);
        slurm = (struct slurm){xstrdup(fuzz_folder()), json_array()};
    }
    printed = input;
    read_jobs(&slurm);
    read_nodes(&slurm);
    struct error err = {""};
    int rc = controller.poll(controller.state, &(struct fleet){0}, &err);
    assert(rc == 0 || err.text[0]);
}
