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
    const char *status = json_path_string(json_array_get(json_path_at(row, "cells"), 1));
    count->pool += !span_starts(span_of(status), "NotReady");
    return true;
}

static bool count_mark(void *context, json_t *node)
{
    struct count *count = context;
    if (json_path_equals(json_path_at(node, "metadata"), "name", count->self))
        return true;

    const char *label;
    const json_t *value;
    char rule[RULE_NAME_SIZE];
    json_object_foreach (json_path_at(node, "metadata", "labels"), label, value)
        if (label_names_place(label, rule))
            json_path_count_up(count->by_rule, rule);
    return ++count->marked != count->enough;
}

/* The pool may come from the server's cache. The marks may not: the budget rests on them. */
static void count_marks(struct kube_request *request)
{
    const json_t *brief = request->brief;
    json_auto_t *by_rule = json_object();
    struct count count = {json_path_text(brief, "self"), .by_rule = by_rule,
                          .enough = json_integer_value(json_path_at(brief, "enough"))};
    AUTO_FREE char *pool =
        xasprintf(KUBE_NODES "?labelSelector=" LABEL_POOL "%%3D%s", json_path_text(brief, "pool"));
    AUTO_FREE char *rows = xasprintf("%s&includeObject=None", pool);
    AUTO_FREE char *marks =
        xasprintf("%s," LABEL_MARK "%%3D%s", pool, json_path_text(brief, "marks"));

    if (json_is_true(json_path_at(brief, "count_pool")) &&
        !kube_list(request->kube, rows, KUBE_AS_TABLE, true,
                   (struct kube_reader){count_row, &count}, &request->reply))
        return;
    if (json_path_at(brief, "marks") &&
        !kube_list(request->kube, marks, KUBE_AS_METADATA, false,
                   (struct kube_reader){count_mark, &count}, &request->reply))
        return;
    json_decref(request->reply.body);
    request->reply.body =
        json_pack("{sI sI sO}", "pool", count.pool, "marked", count.marked, "by_rule", by_rule);
}

void mark_count_send(struct kube_worker *worker, const char *pool, const char *self,
                     struct mark_count_query query)
{
    const char *marks = query.marks ? certainty_name(query.marks == MARKS_CERTAIN) : NULL;
    kube_worker_send(worker, count_marks,
                     json_pack("{ss ss sb ss* sI}", "pool", pool, "self", self, "count_pool",
                               query.pool, "marks", marks, "enough", (json_int_t)query.enough));
}

struct mark_count mark_count_read(const struct kube_request *request)
{
    const json_t *body = request->reply.body;
    return (struct mark_count){(size_t)json_integer_value(json_path_at(body, "pool")),
                               (size_t)json_integer_value(json_path_at(body, "marked")),
                               json_path_at(body, "by_rule")};
}
