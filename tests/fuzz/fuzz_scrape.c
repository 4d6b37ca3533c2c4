/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes the readers of dcgm-exporter scrapes: the agent's, and scan's for saved files. */
#include "fuzz.h"

#include "read/gpu/scrape.h"
#include "read/kernel/log.h"

static void read_as_served(struct span text)
{
    AUTO(scrape_clear) struct scrape scrape = {FROM_EXPORTER};
    while (!span_empty(text)) {
        struct span line = span_take_field(&text, '\n');
        AUTO_FREE char *copy = fuzz_copy(line, 0);
        scrape_add(&scrape, (struct span){copy, copy + span_len(line)}, "n1", &(struct error){""});
    }
    assert(scrape.nodes.count <= 1);
}

void fuzz(struct span input)
{
    read_as_served(input);

    AUTO(node_set_clear) struct node_set node_set = {&fuzz_config()->policy};
    struct log_reader *reader =
        log_reader_new(node_set.policy, node_set_observer(&node_set), FUZZ_NOW_MS);
    struct error err = {""};
    int rc = log_read_saved(reader, fuzz_file(input), "saved", &err);
    log_reader_finish(reader);
    assert(rc == 0 || err.text[0]);
    assert_node_set_valid(&node_set);
}
