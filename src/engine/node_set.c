/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/node_set.h"

#include <stdlib.h>

#include "judge/findings.h"
#include "judge/judge.h"

struct ranked_node {
    enum status status;
    const struct node_state *state;
};

static void observe(void *context, const struct observation *observation)
{
    struct node_set *node_set = context;
    struct node_state *state = map_get(&node_set->nodes, span_of(observation->node));
    if (!state) {
        state = node_state_new(observation->node);
        map_add(&node_set->nodes, state->name, state);
    }
    judge_apply(state, node_set->policy, observation, NULL);
}

struct observer node_set_observer(struct node_set *node_set)
{
    return (struct observer){observe, node_set};
}

static int compare_nodes(const void *left, const void *right)
{
    const struct ranked_node *a = left, *b = right;
    if (a->status != b->status)
        return (int)b->status - (int)a->status;
    return strverscmp(a->state->name, b->state->name);
}

static void get_node(const void *context, size_t index, struct node_report *out)
{
    const struct node_set *node_set = context;
    node_report_make(node_set->ranking[index].state, node_set->policy, out);
}

struct report node_set_report(struct node_set *node_set, int64_t now_ms)
{
    struct report report = {.time_ms = now_ms, .get_node = get_node, .context = node_set};
    free(node_set->ranking);
    node_set->ranking = xcalloc(node_set->nodes.count, sizeof *node_set->ranking);

    size_t position = 0;
    for (const struct node_state *state; (state = map_next(&node_set->nodes, &position));) {
        enum status status = node_status(state);
        node_set->ranking[report.node_count++] = (struct ranked_node){status, state};
        report.nodes_by_status[status]++;
        report.status = status_worst(report.status, status);
    }
    qsort(node_set->ranking, report.node_count, sizeof *node_set->ranking, compare_nodes);
    return report;
}

void node_set_clear(struct node_set *node_set)
{
    size_t position = 0;
    for (struct node_state *state; (state = map_next(&node_set->nodes, &position));)
        node_state_free(state);
    map_clear(&node_set->nodes);
    free(STEAL(node_set->ranking));
}
