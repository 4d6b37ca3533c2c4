/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/show_replay.h"

#include <math.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "show/table.h"

enum {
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
static void show_ranking(FILE *out, const char *title, json_t *headings, struct ranking ranking)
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
    fprintf(out, "\n  %s\n", title);
    show_table(out, rows, "    ");
    if (ranking.count > ROWS_SHOWN)
        fprintf(out, "    and %zu more; --json has them all\n", ranking.count - ROWS_SHOWN);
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

static void show_intervals(FILE *out, const json_t *nodes, const char *key, const char *title,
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
    show_ranking(out, title, json_pack("[sssss]", "NODE", "FROM", "UNTIL", cost_title, "WHY"),
                 ranking);
}

static void show_missing(FILE *out, const json_t *missing, size_t all)
{
    const json_t *names = json_path_at(missing, "nodes");
    size_t count = json_array_size(names);
    fputs("    ", out);
    if (count == all && count > 1) {
        fputs("all nodes", out);
    } else {
        for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
            fprintf(out, "%s%s", i ? ", " : "", json_path_string(json_array_get(names, i)));
        if (count > NAMES_SHOWN)
            fprintf(out, " and %zu more", count - NAMES_SHOWN);
    }
    fprintf(out, ": %s\n", json_path_text(missing, "detail"));
}

static void show_policy(FILE *out, const json_t *policy)
{
    const json_t *nodes = json_path_at(policy, "nodes"), *notes = json_path_at(policy, "lacks");
    size_t taken = (size_t)json_path_integer(policy, "nodes_out"),
           removals = (size_t)json_path_integer(policy, "removals");
    fprintf(out, "\n%s takes out ", json_path_text(policy, "config"));
    if (taken)
        fprintf(out, "%zu node%s, in %zu removal%s that cost%s %.2f GPU-hours.\n", taken,
                plural(taken), removals, plural(removals), removals == 1 ? "s" : "",
                real(policy, "gpu_hours"));
    else
        fputs("no node.\n", out);

    show_intervals(out, nodes, "removals", "Taken out", "gpu_hours", "GPU-HOURS");
    show_intervals(out, nodes, "held_back", "Held back by the budget", "hours", "HOURS");
    if (json_array_size(notes))
        fputs("\n  What the record lacks\n", out);
    for (size_t i = 0; i < json_array_size(notes); i++)
        show_missing(out, json_array_get(notes, i), json_array_size(nodes));
}

static json_t *cost_cell(const json_t *node)
{
    size_t removals = json_array_size(json_path_at(node, "removals"));
    return removals ? json_sprintf("%.2f in %zu removal%s", real(node, "gpu_hours"), removals,
                                   plural(removals))
                    : json_string("in service");
}

static void show_difference(FILE *out, const json_t *new, const json_t *old)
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
        fprintf(out, "\nThe new policy costs %.2f GPU-hours %s than the old.\n", fabs(more),
                more < 0 ? "less" : "more");
    else
        fputs("\nBoth policies take out the same nodes at the same times.\n", out);
    show_ranking(out, "Where they differ, in GPU-hours",
                 json_pack("[ssss]", "NODE", "NEW", "OLD", "CHANGE"), ranking);
}

void show_replay(FILE *out, const json_t *report)
{
    const json_t *policies = json_path_at(report, "policies");
    size_t count = json_array_size(json_path_at(json_array_get(policies, 0), "nodes"));
    fprintf(out, "Replayed %zu node%s", count, plural(count));
    if (*json_path_text(report, "from"))
        fprintf(out, ", from %s to %s", json_path_text(report, "from"),
                json_path_text(report, "until"));
    fputs(".\n", out);

    for (size_t i = 0; i < json_array_size(policies); i++)
        show_policy(out, json_array_get(policies, i));
    if (json_array_size(policies) > 1)
        show_difference(out, json_array_get(policies, 0), json_array_get(policies, 1));
}
