/* SPDX-License-Identifier: Apache-2.0 */
/* A kernel log in any wrapper, as scan reads it. Skimming its lines must change nothing. */
#include "fuzz.h"

#include "judge/checkpoint.h"
#include "read/file/lines.h"
#include "read/kernel/log_skip.h"

/* Reads every line in full, unless given a skim. */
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
        const struct node_state *twin = map_get(&other->nodes, span_of(node->name));
        assert(twin);
        json_auto_t *left = checkpoint_save(node), *right = checkpoint_save(twin);
        assert(json_equal(left, right));
    }
}

void fuzz(struct span input)
{
    AUTO_FREE char *text = fuzz_copy(input, 0);
    struct span mended = {text, text + lines_mend(text, span_len(input))};

    AUTO(node_set_clear) struct node_set full = {&fuzz_site()->policy};
    AUTO(node_set_clear) struct node_set skimmed = {full.policy};
    read_lines(mended, NULL, &full);
    read_lines(mended, &(struct log_skip){0}, &skimmed);
    assert_same(&full, &skimmed);
    if (full.nodes.count) /* or scan refuses the file */
        assert_node_set_sound(&full);
}
