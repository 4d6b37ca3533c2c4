/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_replay: the command that tests settings on histories and saved logs. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/text.h"
#include "cmdline/command.h"
#include "replay/replay.h"
#include "show/json.h"
#include "show/table.h"

enum {
    PROGRESS_EVERY_MS = 100,
    ROWS_SHOWN = 40,
    NAMES_SHOWN = 5,
};

/* A row of a table. If there are too many rows, those with the highest weight are shown. */
struct ranked {
    double weight;
    size_t position;
    json_t *cells;
};

struct ranking {
    struct ranked *items;
    size_t count;
};

static double real(const json_t *object, const char *key)
{
    return json_number_value(json_path_at(object, key));
}

static void add_row(struct ranking *ranking, double weight, json_t *cells)
{
    ranking->items = xgrow(ranking->items, ranking->count, sizeof *ranking->items);
    ranking->items[ranking->count] = (struct ranked){weight, ranking->count, cells};
    ranking->count++;
}

static int compare_weights(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* Frees `ranking` and `headings`. */
static void show_ranking(const char *title, json_t *headings, struct ranking ranking)
{
    json_auto_t *rows = json_pack("[o]", headings);
    if (!ranking.count)
        return;
    qsort(ranking.items, ranking.count, sizeof *ranking.items, compare_weights);
    for (size_t i = 0; i < ranking.count; i++) {
        if (i < ROWS_SHOWN)
            json_array_append(rows, ranking.items[i].cells);
        json_decref(ranking.items[i].cells);
    }
    printf("\n  %s\n", title);
    show_table(stdout, rows, "    ");
    if (ranking.count > ROWS_SHOWN)
        printf("    and %zu more; --json has them all\n", ranking.count - ROWS_SHOWN);
    free(ranking.items);
}

static json_t *why_cell(const json_t *interval)
{
    const json_t *causes = json_path_at(interval, "causes"), *first = json_array_get(causes, 0);
    char more[32] = "";
    if (json_array_size(causes) > 1)
        text_format(more, sizeof more, " (and %zu more)", json_array_size(causes) - 1);
    return json_sprintf("%s %s: %s%s", json_path_text(first, "rule"),
                        json_path_text(first, "subject"), json_path_text(first, "summary"), more);
}

static void show_intervals(const json_t *nodes, const char *key, const char *title,
                           const char *cost, const char *cost_title)
{
    struct ranking ranking = {0};
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i), *intervals = json_path_at(node, key);
        for (size_t j = 0; j < json_array_size(intervals); j++) {
            const json_t *interval = json_array_get(intervals, j);
            const char *from = json_path_text(interval, "from"),
                       *until = json_path_text(interval, "until");
            add_row(&ranking, real(interval, cost),
                    json_pack("[sssoo]", json_path_text(node, "name"), *from ? from : "undated",
                              *until ? until : "the end",
                              json_sprintf("%.2f", real(interval, cost)), why_cell(interval)));
        }
    }
    show_ranking(title, json_pack("[sssss]", "NODE", "FROM", "UNTIL", cost_title, "WHY"), ranking);
}

static void show_missing(const json_t *missing, size_t all)
{
    const json_t *names = json_path_at(missing, "nodes");
    size_t count = json_array_size(names);
    fputs("    ", stdout);
    if (count == all && count > 1) {
        fputs("all nodes", stdout);
    } else {
        for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
            printf("%s%s", i ? ", " : "", json_path_string(json_array_get(names, i)));
        if (count > NAMES_SHOWN)
            printf(" and %zu more", count - NAMES_SHOWN);
    }
    printf(": %s\n", json_path_text(missing, "detail"));
}

static void show_policy(const json_t *policy)
{
    const json_t *nodes = json_path_at(policy, "nodes"), *notes = json_path_at(policy, "lacks");
    size_t taken = (size_t)json_path_integer(policy, "nodes_out"),
           removals = (size_t)json_path_integer(policy, "removals");
    printf("\n%s takes out ", json_path_text(policy, "config"));
    if (taken)
        printf("%zu node%s, in %zu removal%s that cost%s %.2f GPU-hours.\n", taken, plural(taken),
               removals, plural(removals), removals == 1 ? "s" : "", real(policy, "gpu_hours"));
    else
        fputs("no node.\n", stdout);

    show_intervals(nodes, "removals", "Taken out", "gpu_hours", "GPU-HOURS");
    show_intervals(nodes, "held_back", "Held back by the budget", "hours", "HOURS");
    if (json_array_size(notes))
        fputs("\n  What the record lacks\n", stdout);
    for (size_t i = 0; i < json_array_size(notes); i++)
        show_missing(json_array_get(notes, i), json_array_size(nodes));
}

static json_t *cost_cell(const json_t *node)
{
    size_t removals = json_array_size(json_path_at(node, "removals"));
    return removals ? json_sprintf("%.2f in %zu removal%s", real(node, "gpu_hours"), removals,
                                   plural(removals))
                    : json_string("in service");
}

static void show_difference(const json_t *new, const json_t *old)
{
    struct ranking ranking = {0};
    for (size_t i = 0; i < json_array_size(json_path_at(new, "nodes")); i++) {
        const json_t *now = json_array_get(json_path_at(new, "nodes"), i);
        const json_t *was = json_array_get(json_path_at(old, "nodes"), i);
        double more = real(now, "gpu_hours") - real(was, "gpu_hours");
        if (!json_equal(json_path_at(now, "removals"), json_path_at(was, "removals")))
            add_row(&ranking, fabs(more),
                    json_pack("[sooo]", json_path_text(now, "name"), cost_cell(now), cost_cell(was),
                              json_sprintf("%+.2f", more)));
    }

    double more = real(new, "gpu_hours") - real(old, "gpu_hours");
    if (ranking.count)
        printf("\nThe new policy costs %.2f GPU-hours %s than the old.\n", fabs(more),
               more < 0 ? "less" : "more");
    else
        fputs("\nBoth policies take out the same nodes at the same times.\n", stdout);
    show_ranking("Where they differ, in GPU-hours",
                 json_pack("[ssss]", "NODE", "NEW", "OLD", "CHANGE"), ranking);
}

/* All text in `report` must be printable. */
static void show_replay(const json_t *report)
{
    const json_t *policies = json_path_at(report, "policies");
    size_t count = json_array_size(json_path_at(json_array_get(policies, 0), "nodes"));
    printf("Replayed %zu node%s", count, plural(count));
    if (*json_path_text(report, "from"))
        printf(", from %s to %s", json_path_text(report, "from"), json_path_text(report, "until"));
    fputs(".\n", stdout);

    for (size_t i = 0; i < json_array_size(policies); i++)
        show_policy(json_array_get(policies, i));
    if (json_array_size(policies) > 1)
        show_difference(json_array_get(policies, 0), json_array_get(policies, 1));
}

static void erase_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

static void show_progress(const char *activity, double share)
{
    static const char *shown;
    static int64_t shown_ms;
    if ((activity == shown && clock_uptime_ms() - shown_ms < PROGRESS_EVERY_MS) ||
        !isatty(STDERR_FILENO))
        return;
    shown = activity;
    shown_ms = clock_uptime_ms();
    erase_progress();
    fputs(activity, stderr);
    if (share >= 0)
        fprintf(stderr, ": %d%%", (int)(share * 100));
}

static void erase_and_print_error(const struct error *err)
{
    erase_progress();
    print_failure(err);
}

static bool is_standard_input(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

static void print_settings_warning(const struct plan *plan)
{
    size_t position = 0;
    const struct variant *variant = map_next(&plan->variants, &position);
    if (variant && variant->config.warning.text[0])
        print_failure(&variant->config.warning);
}

static int run_replay(const struct call *call)
{
    const struct options *options = call->options;
    const char *against = options->values[OPTION_AGAINST];
    size_t piped = (size_t)is_standard_input(options->config) + is_standard_input(against);
    for (size_t i = 0; i < call->count; i++)
        piped += is_standard_input(call->operands[i]);
    if (!call->count)
        return fail_with(options, "replay needs a history, a state directory or a saved log");
    if (piped > 1)
        return fail_with(options, "standard input can be read only once");

    struct plan plans[2] = {{options->config}, {against}};
    struct replay_request request = {plans,       against ? 2 : 1,       call->operands,
                                     call->count, erase_and_print_error, show_progress};
    json_auto_t *report = NULL;
    struct error err;
    int rc = run_config_read(&plans[0].base, options->config, options->assignments,
                             options->assignment_count, &err);
    if (rc == 0 && against)
        rc = run_config_read(&plans[1].base, against, NULL, 0, &err);
    if (rc == 0)
        rc = replay_run(&request, &report, &err);
    erase_progress();
    print_settings_warning(&plans[0]);
    for (size_t i = 0; i < ARRAY_LEN(plans); i++)
        plan_clear(&plans[i]);
    if (rc < 0)
        return fail(options, &err);

    if (options->json)
        show_json(stdout, json_incref(report));
    else
        show_replay(report);
    return EXIT_OK;
}

const struct command replay_command = {
    .name = "replay",
    .operands = "SOURCE...",
    .group = GROUP_SETUP,
    .summary = "try new settings on a node's history or on saved logs",
    .help = "Shows what the settings in --config would have done in the past: which nodes\n"
            "they take out of service, when, why, and at what cost. It changes nothing. A\n"
            "SOURCE is a node's history.db, its state directory, or any log that sickbay scan\n"
            "reads. --set does not change the settings in --against.\n\n"
            "Exit status: 0, or 3 for bad usage, settings or input.",
    .examples = {"sickbay replay --config mine.yaml kern.log",
                 "sudo sickbay replay --config mine.yaml --against old.yaml /var/lib/sickbay"},
    .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_AGAINST) | CONFIG_OPTIONS,
    .operands_max = SIZE_MAX,
    .loads_config = true,
    .run = run_replay,
};
