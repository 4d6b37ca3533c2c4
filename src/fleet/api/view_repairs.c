/* SPDX-License-Identifier: Apache-2.0 */
/* view_repairs: the machines and GPUs that fail again and again. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/json_path.h"
#include "base/text.h"
#include "fleet/api/nodes.h"
#include "fleet/api/routes.h"
#include "fleet/ingest/faults.h"

enum {
    OFFENDERS_LISTED = 200,
    CAUSES_LISTED = 8,
};

struct offender {
    char *key;
    const struct node_row *node; /* where it last failed */
    const struct node_row *walked;
    struct downtime downtime; /* in the machine that is being walked */
    json_int_t outages, machines;
    double gpu_hours;
    int64_t last_ms;
    int remedy;
    char *causes[CAUSES_LISTED];
    char *uuid, *pci; /* of a GPU */
    bool has_serial;
};

static void note_cause(struct offender *offender, const char *cause)
{
    for (size_t i = 0; i < CAUSES_LISTED; i++) {
        if (!offender->causes[i])
            offender->causes[i] = xstrdup(cause);
        if (strcmp(offender->causes[i], cause) == 0)
            return;
    }
}

/* A GPU is charged with all the GPUs of the node that it took out. */
static struct offender *charge(struct map *offenders, const char *key, const struct node_row *node,
                               const struct fault_walk *walk)
{
    struct offender *offender = map_get(offenders, span_of(key));
    if (!offender) {
        offender = xcalloc(1, sizeof *offender);
        offender->key = xstrdup(key);
        map_add(offenders, offender->key, offender);
    }
    if (offender->walked != node) {
        offender->walked = node;
        offender->downtime = (struct downtime){0};
        offender->machines++;
    }
    if (walk->start_ms >= offender->last_ms) {
        offender->last_ms = walk->start_ms;
        offender->node = node;
    }
    struct loss loss = downtime_add(&offender->downtime, walk);
    offender->outages += loss.is_new_outage;
    offender->gpu_hours += loss.hours * (double)node->gpus;
    offender->remedy = MAX(offender->remedy, text_index(remedy_names, walk->remedy));
    note_cause(offender, walk->cause);
    return offender;
}

static void charge_gpu(struct map *gpus, const struct node_row *node, const struct fault_walk *walk)
{
    struct offender *gpu = charge(gpus, *walk->serial ? walk->serial : walk->uuid, node, walk);
    if (gpu->last_ms != walk->start_ms)
        return;
    free(gpu->uuid);
    free(gpu->pci);
    gpu->uuid = xstrdup(walk->uuid);
    gpu->pci = xstrdup(walk->subject + strlen("gpu/"));
    gpu->has_serial = *walk->serial;
}

static int compare_offenders(const void *left, const void *right)
{
    const struct offender *a = *(struct offender *const *)left,
                          *b = *(struct offender *const *)right;
    if (a->outages != b->outages)
        return a->outages < b->outages ? 1 : -1;
    if (a->gpu_hours != b->gpu_hours)
        return a->gpu_hours < b->gpu_hours ? 1 : -1;
    return strcmp(a->key, b->key);
}

static json_t *offender_json(const struct offender *offender)
{
    json_t *item = node_json(offender->node), *causes = json_array();
    for (size_t i = 0; i < CAUSES_LISTED && offender->causes[i]; i++)
        json_array_append_new(causes, json_string(offender->causes[i]));
    // clang-format off
    json_object_update_new(item, json_pack("{sb sI sf so so ss}",
        "gone", offender->node->gone,
        "outages", offender->outages,
        "gpu_hours", offender->gpu_hours,
        "last", time_or_null(offender->last_ms),
        "causes", causes,
        "remedy", remedy_names[offender->remedy]));
    if (offender->pci)
        json_object_update_new(item, json_pack("{ss? so ss sI}",
            "serial", offender->has_serial ? offender->key : NULL,
            "uuid", text_or_null(offender->uuid),
            "pci", offender->pci,
            "machines", offender->machines));
    // clang-format on
    return item;
}

static json_t *rank(const struct map *offenders, uint64_t least)
{
    AUTO_FREE struct offender **ranking = xcalloc(offenders->count + 1, sizeof(struct offender *));
    for (size_t i = 0, position = 0; i < offenders->count; i++)
        ranking[i] = map_next(offenders, &position);
    qsort(ranking, offenders->count, sizeof(struct offender *), compare_offenders);

    json_t *list = json_array();
    for (size_t i = 0; i < MIN(offenders->count, OFFENDERS_LISTED); i++)
        if ((uint64_t)ranking[i]->outages >= least)
            json_array_append_new(list, offender_json(ranking[i]));
    return list;
}

static void offenders_clear(struct map *offenders)
{
    struct offender *offender;
    for (size_t position = 0; (offender = map_next(offenders, &position)); free(offender)) {
        for (size_t i = 0; i < CAUSES_LISTED; i++)
            free(offender->causes[i]);
        free(offender->key);
        free(offender->uuid);
        free(offender->pci);
    }
    map_clear(offenders);
}

int view_repairs(const struct query *query, FILE *out, struct error *err)
{
    uint64_t least = 2;
    const char *typed = json_path_text(query->parameters, "min");
    if (*typed && !span_to_number(span_of(typed), &least))
        return error_set(err, -EINVAL, "min: \"%.40s\" is not a number", typed);

    AUTO(nodes_clear) struct nodes nodes = nodes_load(query);
    AUTO(offenders_clear) struct map machines = {0}, gpus = {0};
    const struct node_row *node = NULL;
    for (struct fault_walk walk = faults_walk(query); faults_next(&walk);) {
        if (walk.is_new_machine)
            node = nodes_find(&nodes, walk.cluster.text, walk.machine.text);
        if (node)
            charge(&machines, node->key, node, &walk);
        if (node && (*walk.serial || *walk.uuid))
            charge_gpu(&gpus, node, &walk);
    }
    query_answer(query,
                 json_pack("{so so}", "nodes", rank(&machines, least), "gpus", rank(&gpus, least)),
                 out);
    return 0;
}
