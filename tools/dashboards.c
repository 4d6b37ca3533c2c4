/* SPDX-License-Identifier: Apache-2.0 */
/* dashboards: Grafana's views of the field table. Every query takes the greatest of a GPU's series,
 * because MIG instances, pods and jobs repeat them. */
#include "base/text.h"
#include "catalog/nvidia/field_rules.h"
#include "grafana.h"
#include "reference.h"

#define BY_GPU "max by (gpu, UUID) "
#define BY_OWNER "max by (gpu, UUID, namespace, pod, hpc_job) "
#define GPU "GPU {{gpu}}"
#define GPU_AND_OWNER GPU " {{namespace}} {{pod}} {{hpc_job}}"

struct query {
    char text[512];
};

/* The chosen node's series. `head` is a selector up to its last matcher, and `tail` follows it.
 * Exporters changed the case of the label for the host in 4.8.3. */
static struct query on_node(const char *head, const char *tail)
{
    struct query query;
    text_format(query.text, sizeof query.text,
                "%sHostname=~\"$node\"}%s or %shostname=~\"$node\"}%s", head, tail, head, tail);
    return query;
}

/* Under either name, if DCGM 3 had another. */
static struct query level_of(const struct field *field)
{
    AUTO_FREE char *head = field->old_name
                               ? xasprintf("{__name__=~\"%s|%s\", ", field->name, field->old_name)
                               : xasprintf("%s{", field->name);
    return on_node(head, "");
}

static struct query rate_of(const struct field *field)
{
    AUTO_FREE char *head = xasprintf("rate(%s{", field->name);
    return on_node(head, "[$__rate_interval])");
}

static void add_level(struct board *board, unsigned id)
{
    const struct field *field = field_by_id(id).field;
    board_panel(board, PANEL_GRAPH, field->help, field->unit, field->name);
    board_query(board, GPU, BY_GPU "(%s)", level_of(field).text);
}

static void add_rate(struct board *board, const struct field *field)
{
    AUTO_FREE char *title = xasprintf("%s, a minute", field->help);
    board_panel(board, PANEL_GRAPH, title, field->unit, field->name);
    board_query(board, GPU, "60 * " BY_GPU "(%s)", rate_of(field).text);
}

static void add_table(struct board *board, const char *title, const char *description,
                      const char *query)
{
    board_panel(board, PANEL_TABLE, title, "", description);
    board_query(board, "", "%s", query);
}

static void add_cluster(struct board *board)
{
    board_row(board, "The cluster, as the agents see it");
    board_panel(board, PANEL_GRAPH, "Nodes by status", "nodes", "Unknown is never healthy.");
    board_query(board, "{{status}}", "sum by (status) (sickbay_node_status)");
    board_panel(board, PANEL_GRAPH, "GPUs by status", "GPUs", "Unknown is never healthy.");
    board_query(board, "{{status}}", "sum by (status) (sickbay_gpu_status)");
    add_table(board, "Findings", "sickbay status, on the node, gives the evidence.",
              "group by (node, subject, rule, code, status, state, remedy) "
              "(sickbay_finding{rule!=\"gpu.coverage\"})");
    add_table(board, "Coverage gaps",
              "GPUs that lack a required field, and sources that are blind.",
              "group by (node, subject, rule) (sickbay_finding{rule=\"gpu.coverage\"}) or "
              "group by (node, source, state) (sickbay_source_state{state=\"blind\"} == 1)");
}

static void add_coverage(struct board *board)
{
    board_row(board, "Coverage of $node");
    board_panel(board, PANEL_GRAPH, "The agent's reading of GPU metrics", "",
                "1 for its state. An exporter that cannot be reached is no hardware fault.");
    board_query(board, "{{state}}",
                "max by (state) (sickbay_source_state{source=\"gpu_metrics\", node=~\"$node\"})");

    board_panel(board, PANEL_GRAPH, "GPUs that report each required field", "GPUs",
                "A field that the model or the profile lacks is no gap.");
    for (const struct field *field = fields; field->name; field++)
        if (field->flags & FIELD_REQUIRED)
            board_query(board, field->name, "count(" BY_GPU "(%s)) or vector(0)",
                        level_of(field).text);
}

void print_health_dashboard(void)
{
    struct board board = board_begin();
    add_cluster(&board);
    add_coverage(&board);

    board_row(&board, "What the rules read on $node");
    for (const struct field_rule *row = field_rules; row->rule; row++) {
        if (row->test == TEST_RATE)
            add_rate(&board, field_by_id(row->field).field);
        else
            add_level(&board, row->field);
        if (row->plus_field)
            add_level(&board, row->plus_field);
    }
    board_finish(&board, "sickbay-health", "sickbay: health and coverage");
}

/* The link's number moves from the name to a label, since rate() drops names. */
static void add_links(struct board *board, const struct field *field)
{
    int stem = (int)strcspn(field->name, "#");
    AUTO_FREE char *head = xasprintf("{__name__=~\"%.*s[0-9]+\", ", stem, field->name);
    AUTO_FREE char *links =
        xasprintf("max by (gpu, UUID, link) (label_replace(%s, \"link\", \"$1\", "
                  "\"__name__\", \".*_L([0-9]+)\"))",
                  on_node(head, "").text);
    bool counts = field->kind == KIND_COUNTER;
    AUTO_FREE char *title = xasprintf("%s%s", field->help, counts ? ", a minute" : "");
    board_panel(board, PANEL_GRAPH, title, field->unit, field->name);
    if (counts)
        board_query(board, GPU " link {{link}}", "60 * rate((%s)[$__rate_interval:15s])", links);
    else
        board_query(board, GPU " link {{link}}", "%s", links);
}

static void add_link_totals(struct board *board, const char *title, bool of_blackwell)
{
    board_row(board, title);
    for (const struct field *field = fields; field->name; field++)
        if ((field->flags & FIELD_NEEDS_NVLINK) && field->kind == KIND_COUNTER &&
            field->parts == 1 && field->profile != PROFILE_NONE &&
            (field->first >= GENERATION_BLACKWELL) == of_blackwell)
            add_rate(board, field);
}

void print_nvlink_dashboard(void)
{
    struct board board = board_begin();
    board_row(&board, "The links of $node");
    for (const struct field *field = fields; field->name; field++)
        if ((field->flags & FIELD_NEEDS_NVLINK) && field->profile < PROFILE_DEEP_DIAGNOSTICS)
            add_level(&board, field->ids[0]);

    board_row(&board, "Each link (deep-diagnostics; errors up to Hopper)");
    for (const struct field *field = fields; field->name; field++)
        if (field->flags & FIELD_PER_LINK)
            add_links(&board, field);

    add_link_totals(&board, "All links, up to Hopper (deep-diagnostics)", false);
    add_link_totals(&board, "All links, from Blackwell (deep-diagnostics)", true);
    board_finish(&board, "sickbay-nvlink", "sickbay: NVLink");
}

static void add_owned_level(struct board *board, unsigned id)
{
    const struct field *field = field_by_id(id).field;
    board_panel(board, PANEL_GRAPH, field->help, field->unit, field->name);
    board_query(board, GPU_AND_OWNER, BY_OWNER "(%s)", level_of(field).text);
}

static void add_clock_events(struct board *board)
{
    static const struct {
        unsigned bit;
        const char *title;
    } reasons[] = {
        {CLOCKS_POWER_CAP, "At the power cap, which is normal under load"},
        {CLOCKS_SW_THERMAL, "Slowed by the driver for heat"},
        {CLOCKS_HW_SLOWDOWN, "Slowed by the hardware"},
        {CLOCKS_HW_THERMAL, "Slowed by the hardware for heat"},
        {CLOCKS_POWER_BRAKE, "Under the power brake"},
    };
    const struct field *field = field_by_id(FIELD_CLOCK_EVENTS).field;
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++) {
        board_panel(board, PANEL_GRAPH, reasons[i].title, "0 or 1", field->name);
        board_query(board, GPU_AND_OWNER, "floor(" BY_OWNER "(%s) / %u) %% 2", level_of(field).text,
                    reasons[i].bit);
    }
}

void print_throttling_dashboard(void)
{
    static const unsigned workload[] = {FIELD_GPU_UTIL,    FIELD_SM_CLOCK, FIELD_POWER_USAGE,
                                        FIELD_POWER_LIMIT, FIELD_GPU_TEMP, FIELD_TEMP_MARGIN};
    struct board board = board_begin();
    board_row(&board, "Work on $node, by pod or job");
    for (size_t i = 0; i < ARRAY_LEN(workload); i++)
        add_owned_level(&board, workload[i]);

    board_row(&board, "Share of the time throttled (deep-diagnostics)");
    for (const struct field *field = fields; field->name; field++) {
        if (field->profile == PROFILE_NONE || strcmp(field->unit, "ns") != 0)
            continue;
        board_panel(&board, PANEL_GRAPH, field->help, "ratio", field->name);
        board_query(&board, GPU_AND_OWNER, BY_OWNER "(%s) / 1e9", rate_of(field).text);
    }

    board_row(&board, "Why the clocks are held down (extended-health)");
    add_clock_events(&board);
    board_finish(&board, "sickbay-throttling", "sickbay: throttling and workloads");
}
