/* SPDX-License-Identifier: Apache-2.0 */
/* When the controller is asked for a job again. This file replaces base/program.c at link time, and
 * answers for squeue. test_load.py counts the requests of a real Slurm. */
#include "unit.h"

#include <errno.h>

#include "base/json_path.h"
#include "base/program.h"
#include "slurm/node_jobs.h"

/* Every job has this state and node. Without a state, the controller does not answer. */
static const char *job_state, *job_node;
static size_t requests;

int program_run(const struct program *program, char **out, struct error *err)
{
    if (strcmp(json_path_string(json_array_get(program->words, 0)), "/squeue") != 0) {
        *out = xstrdup("n1\n"); /* from scontrol show aliases */
        return 0;
    }
    requests++;
    if (!job_state)
        return error_set(err, -ETIMEDOUT, "no answer");

    const char *id = strchr(json_path_string(json_array_get(program->words, 2)), '=') + 1;
    struct span format = span_of(json_path_string(json_array_get(program->environment, 0)));
    char row[1024] = "";
    for (span_take_through(&format, "="); !span_empty(format);) {
        struct span cell = span_take_field(&format, ','), name = span_take_field(&cell, ':');
        span_take(&cell, "0");
        text_append(row, sizeof row, "%s%.*s",
                    span_equals(name, "JobID")      ? id
                    : span_equals(name, "State")    ? job_state
                    : span_equals(name, "NodeList") ? job_node
                                                    : "",
                    SPAN_ARGS(cell));
    }
    *out = xstrdup(row);
    return 0;
}

/* Returns how many jobs were listed, or a negative errno. */
static int list(const char *node, const struct local_jobs *local, json_t **answers)
{
    AUTO(slurm_clear) struct slurm slurm = {xstrdup(""), json_array()};
    AUTO(job_list_clear) struct job_list job_list = {0};
    requests = 0;
    return node_jobs_list(&slurm, node, local, answers, &job_list, &(struct error){""})
               ?: (int)job_list.count;
}

UNIT(an_answer_is_used_again_only_if_it_cannot_matter_or_change)
{
    static const struct {
        const char *why, *state, *node;
        struct local_job then;
        size_t requests;
        int listed;
    } cases[] = {
        {"it still works", "RUNNING", "n1", {"12", 7, 100, true, true}, 0, 1},
        {"it stopped working", "RUNNING", "n1", {"12", 7, 100, true, false}, 1, 1},
        {"it was requeued", "RUNNING", "n1", {"12", 8, 100, true, true}, 1, 1},
        {"its step's pid was reused", "RUNNING", "n1", {"12", 7, 101, true, true}, 1, 1},
        {"it works with no step", "RUNNING", "n1", {"12", 7, 100, false, true}, 1, 1},
        {"it was resumed", "SUSPENDED", "n1", {"12", 7, 100, true, true}, 1, 1},
        {"it runs elsewhere", "RUNNING", "n10", {"12", 7, 100, true, true}, 1, 0},
        {"an orphan", "FAILED", "n1", {"12", 7, 100, false, true}, 0, 1},
        {"a new orphan", "FAILED", "n1", {"12", 8, 101, false, true}, 1, 1},
        {"an old step may hide a new run", "FAILED", "n1", {"12", 7, 100, true, true}, 1, 1},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        json_auto_t *answers = NULL;
        struct local_job job = {"12", 7, 100, true, true};
        job_state = cases[i].state;
        job_node = cases[i].node;
        list("n1", &(struct local_jobs){&job, 1}, &answers);
        job = cases[i].then;
        int listed = list("n1", &(struct local_jobs){&job, 1}, &answers);
        if (requests != cases[i].requests || listed != cases[i].listed)
            fail_msg("%s: %zu requests, %d listed", cases[i].why, requests, listed);
    }
}

UNIT(many_jobs_are_all_listed_and_those_with_no_step_in_turns)
{
    AUTO(local_jobs_clear) struct local_jobs local = {0};
    json_auto_t *answers = NULL;
    for (int i = 1; i <= 600; i++) {
        AUTO_FREE char *id = xasprintf("%d", i);
        struct local_job *job = local_jobs_get(&local, id);
        job->has_step = job->is_working = i > 300;
    }
    job_state = NULL;
    assert_int_equal(list("n1", &local, &answers), -ETIMEDOUT);
    assert_int_equal(requests, 1);

    job_state = "COMPLETED";
    job_node = "n1";
    assert_int_equal(list("n1", &local, &answers), 300 + STEPLESS_JOBS_ASKED_MAX);
    job_state = "RUNNING";
    assert_int_equal(list("n1", &local, &answers), 600);
    assert_int_equal(list("host-of-n1", &local, &answers), 600);
    assert_int_equal(requests, 300 - STEPLESS_JOBS_ASKED_MAX);

    AUTO(local_jobs_clear) struct local_jobs earlier = {0};
    node_jobs_add_earlier(answers, &earlier);
    assert_int_equal(earlier.count, 600 - STEPLESS_JOBS_ASKED_MAX);
    assert_int_equal(list("n1", &(struct local_jobs){0}, &answers), 0);
    assert_int_equal(requests + json_object_size(answers), 0);
}

UNIT_MAIN(cmocka_unit_test(an_answer_is_used_again_only_if_it_cannot_matter_or_change),
          cmocka_unit_test(many_jobs_are_all_listed_and_those_with_no_step_in_turns))
