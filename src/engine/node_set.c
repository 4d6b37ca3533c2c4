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
    struct ward *ward = context;
    struct node_state *state = map_get(&ward->nodes, span_of(observation->node));
    if (!state) {
        state = node_state_new(observation->node);
        map_add(&ward->nodes, state->name, state);
    }
    judge_fold(state, ward->policy, observation, NULL);
}

struct observer ward_observer(struct ward *ward)
{
    return (struct observer){observe, ward};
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
    const struct ward *ward = context;
    node_report_make(ward->ranking[index].state, ward->policy, out);
}

struct report ward_report(struct ward *ward, int64_t now_ms)
{
    struct report report = {.time_ms = now_ms, .get_node = get_node, .context = ward};
    free(ward->ranking);
    ward->ranking = xcalloc(ward->nodes.count, sizeof *ward->ranking);

    size_t position = 0;
    for (const struct node_state *state; (state = map_next(&ward->nodes, &position));) {
        enum status status = node_status(state);
        ward->ranking[report.node_count++] = (struct ranked_node){status, state};
        report.nodes_by_status[status]++;
        report.status = status_worst(report.status, status);
    }
    qsort(ward->ranking, report.node_count, sizeof *ward->ranking, compare_nodes);
    return report;
}

void ward_clear(struct ward *ward)
{
    size_t position = 0;
    for (struct node_state *state; (state = map_next(&ward->nodes, &position));)
        node_state_free(state);
    map_clear(&ward->nodes);
    free(STEAL(ward->ranking));
}
