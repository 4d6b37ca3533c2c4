/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes scan's reader of kernel logs. The result must be the same with and without log_skip. */
#include "fuzz.h"

#include "judge/checkpoint.h"
#include "read/file/lines.h"
#include "read/kernel/log_skip.h"

/* Parses every line if `skip` is NULL. */
static void read_lines(struct span text, struct log_skip *skip, struct node_set *node_set)
{
    static struct matcher *matcher;
    matcher = matcher ? matcher : matcher_new(node_set->policy);
    struct log_context context = {node_set_observer(node_set), matcher};
    struct log_parser parser = {&context, "log", .calendar.now_ms = FUZZ_NOW_MS};
    log_parser_begin(&parser);

    while (!span_empty(text)) {
        struct span line = span_take_field(&text, '\n');
        AUTO_FREE char *copy = fuzz_copy(line, skip ? LINE_SLACK : 0);
        line = (struct span){copy, copy + span_len(line)};
        if (skip && !span_empty(text))
            log_skip_add(skip, &parser, line);
        else
            log_parser_add(&parser, line, span_empty(text));
    }
    hosts_report_coverage(&context.hosts, context.observer);
    hosts_clear(&context.hosts);
}

static void assert_same(const struct node_set *node_set, const struct node_set *other)
{
    assert(node_set->nodes.count == other->nodes.count);
    size_t position = 0;
    for (const struct node_state *node; (node = map_next(&node_set->nodes, &position));) {
        const struct node_state *same = map_get(&other->nodes, span_of(node->name));
        assert(same);
        json_auto_t *left = checkpoint_save(node), *right = checkpoint_save(same);
        assert(json_equal(left, right));
    }
}

void fuzz(struct span input)
{
    AUTO_FREE char *text = fuzz_copy(input, 0);
    struct span cleaned = {text, text + lines_normalize(text, span_len(input))};

    AUTO(node_set_clear) struct node_set full = {&fuzz_config()->policy};
    AUTO(node_set_clear) struct node_set skipped = {full.policy};
    read_lines(cleaned, NULL, &full);
    read_lines(cleaned, &(struct log_skip){0}, &skipped);
    assert_same(&full, &skipped);
    if (full.nodes.count) /* scan rejects a file with no nodes */
        assert_node_set_valid(&full);
}
