/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/mark_count.h"

#include "base/json_path.h"
#include "k8s/names.h"
#include "k8s/node_marks.h"
#include "model/mark.h"

struct count {
    const char *self;
    json_int_t pool, marked, enough;
    json_t *by_rule;
};

/* A row is the node's name, its status as kubectl shows it, and a few words more. */
static bool count_row(void *context, json_t *row)
{
    struct count *count = context;
    const char *status = tree_string(json_array_get(tree_at(row, "cells"), 1));
    count->pool += !span_starts(span_of(status), "NotReady");
    return true;
}

static bool count_mark(void *context, json_t *node)
{
    struct count *count = context;
    if (tree_says(tree_at(node, "metadata"), "name", count->self))
        return true;

    const char *label;
    const json_t *value;
    char rule[RULE_NAME_SIZE];
    json_object_foreach (tree_at(node, "metadata", "labels"), label, value)
        if (label_names_place(label, rule))
            tree_count_up(count->by_rule, rule);
    return ++count->marked != count->enough;
}

/* The pool may come from the server's cache. The marks may not: the budget rests on them. */
static void take_census(struct errand *errand)
{
    const json_t *brief = errand->brief;
    json_auto_t *by_rule = json_object();
    struct count count = {tree_text(brief, "self"), .by_rule = by_rule,
                          .enough = json_integer_value(tree_at(brief, "enough"))};
    AUTO_FREE char *pool =
        xasprintf(KUBE_NODES "?labelSelector=" LABEL_POOL "%%3D%s", tree_text(brief, "pool"));
    AUTO_FREE char *rows = xasprintf("%s&includeObject=None", pool);
    AUTO_FREE char *marks = xasprintf("%s," LABEL_MARK "%%3D%s", pool, tree_text(brief, "marks"));

    if (json_is_true(tree_at(brief, "count_pool")) &&
        !kube_list(errand->kube, rows, KUBE_AS_TABLE, true, (struct kube_reader){count_row, &count},
                   &errand->reply))
        return;
    if (tree_at(brief, "marks") &&
        !kube_list(errand->kube, marks, KUBE_AS_METADATA, false,
                   (struct kube_reader){count_mark, &count}, &errand->reply))
        return;
    json_decref(errand->reply.body);
    errand->reply.body =
        json_pack("{sI sI sO}", "pool", count.pool, "marked", count.marked, "by_rule", by_rule);
}

void census_send(struct courier *courier, const char *pool, const char *self,
                 struct census_order order)
{
    const char *marks = order.marks ? certainty_name(order.marks == MARKS_CERTAIN) : NULL;
    courier_send(courier, take_census,
                 json_pack("{ss ss sb ss* sI}", "pool", pool, "self", self, "count_pool",
                           order.pool, "marks", marks, "enough", (json_int_t)order.enough));
}

struct census census_read(const struct errand *errand)
{
    const json_t *body = errand->reply.body;
    return (struct census){(size_t)json_integer_value(tree_at(body, "pool")),
                           (size_t)json_integer_value(tree_at(body, "marked")),
                           tree_at(body, "by_rule")};
}
