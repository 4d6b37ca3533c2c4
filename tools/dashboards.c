/* SPDX-License-Identifier: Apache-2.0 */
/* dashboards: generates the Grafana dashboards from the field table. Every query takes the maximum
 * of a GPU's series, because MIG instances, pods and jobs repeat them. */
#include "base/text.h"
#include "catalog/nvidia/fields.h"
#include "grafana.h"
#include "reference.h"

#define BY_GPU "max by (gpu, UUID) "
#define BY_OWNER "max by (gpu, UUID, namespace, pod, hpc_job) "
#define GPU "GPU {{gpu}}"
#define GPU_AND_OWNER GPU " {{namespace}} {{pod}} {{hpc_job}}"

struct query {
    char text[512];
};

/* Selects the chosen node's series. `head` is a selector without its last matcher, and `tail`
 * follows the selector. The exporter's "Hostname" label is "hostname" from 4.8.3 on. */
static struct query on_node(const char *head, const char *tail)
{
    struct query query;
    text_format(query.text, sizeof query.text,
                "%sHostname=~\"$node\"}%s or %shostname=~\"$node\"}%s", head, tail, head, tail);
    return query;
}

/* Also matches the field's DCGM 3 name, if that is different. */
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

static void add_level(struct dashboard *dashboard, unsigned id)
{
    const struct field *field = field_by_id(id).field;
    grafana_panel(dashboard, PANEL_GRAPH, field->help, field->unit, field->name);
    grafana_query(dashboard, GPU, BY_GPU "(%s)", level_of(field).text);
}

static void add_rate(struct dashboard *dashboard, const struct field *field)
{
    AUTO_FREE char *title = xasprintf("%s, per minute", field->help);
    grafana_panel(dashboard, PANEL_GRAPH, title, field->unit, field->name);
    grafana_query(dashboard, GPU, "60 * " BY_GPU "(%s)", rate_of(field).text);
}

static void add_table(struct dashboard *dashboard, const char *title, const char *description,
                      const char *query)
{
    grafana_panel(dashboard, PANEL_TABLE, title, "", description);
    grafana_query(dashboard, "", "%s", query);
}

static void add_cluster(struct dashboard *dashboard)
{
    grafana_row(dashboard, "Cluster status, from the agents");
    grafana_panel(dashboard, PANEL_GRAPH, "Nodes by status", "nodes", "Unknown is never healthy.");
    grafana_query(dashboard, "{{status}}", "sum by (status) (sickbay_node_status)");
    grafana_panel(dashboard, PANEL_GRAPH, "GPUs by status", "GPUs", "Unknown is never healthy.");
    grafana_query(dashboard, "{{status}}", "sum by (status) (sickbay_gpu_status)");
    add_table(dashboard, "Findings", "sickbay status, on the node, gives the evidence.",
              "group by (node, subject, rule, code, status, state, remedy) "
              "(sickbay_finding{rule!=\"gpu.coverage\"})");
    add_table(dashboard, "Coverage gaps",
              "GPUs that lack a required field, and sources that are blind.",
              "group by (node, subject, rule) (sickbay_finding{rule=\"gpu.coverage\"}) or "
              "group by (node, source, state) (sickbay_source_state{state=\"blind\"} == 1)");
}

static void add_coverage(struct dashboard *dashboard)
{
    grafana_row(dashboard, "Coverage of $node");
    grafana_panel(dashboard, PANEL_GRAPH, "The agent's reading of GPU metrics", "",
                  "1 for its state. An exporter that cannot be reached is not a hardware fault.");
    grafana_query(dashboard, "{{state}}",
                  "max by (state) (sickbay_source_state{source=\"gpu_metrics\", node=~\"$node\"})");

    grafana_panel(dashboard, PANEL_GRAPH, "GPUs that report each required field", "GPUs",
                  "A field that the model or the profile lacks is not a gap.");
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (field->flags & FIELD_REQUIRED)
            grafana_query(dashboard, field->name, "count(" BY_GPU "(%s)) or vector(0)",
                          level_of(field).text);
}

void print_health_dashboard(void)
{
    struct dashboard dashboard = grafana_begin();
    add_cluster(&dashboard);
    add_coverage(&dashboard);

    grafana_row(&dashboard, "What the rules read on $node");
    for (const struct field_rule *row = nvidia_field_rules; row->rule; row++) {
        if (row->test == TEST_RATE)
            add_rate(&dashboard, field_by_id(row->field).field);
        else
            add_level(&dashboard, row->field);
        if (row->plus_field)
            add_level(&dashboard, row->plus_field);
    }
    grafana_finish(&dashboard, "sickbay-health", "sickbay: health and coverage");
}

/* Copies the link's number from the metric name to a label, because rate() drops names. */
static void add_links(struct dashboard *dashboard, const struct field *field)
{
    int stem = (int)strcspn(field->name, "#");
    AUTO_FREE char *head = xasprintf("{__name__=~\"%.*s[0-9]+\", ", stem, field->name);
    AUTO_FREE char *links =
        xasprintf("max by (gpu, UUID, link) (label_replace(%s, \"link\", \"$1\", "
                  "\"__name__\", \".*_L([0-9]+)\"))",
                  on_node(head, "").text);
    bool counts = field->kind == KIND_COUNTER;
    AUTO_FREE char *title = xasprintf("%s%s", field->help, counts ? ", per minute" : "");
    grafana_panel(dashboard, PANEL_GRAPH, title, field->unit, field->name);
    if (counts)
        grafana_query(dashboard, GPU " link {{link}}", "60 * rate((%s)[$__rate_interval:15s])",
                      links);
    else
        grafana_query(dashboard, GPU " link {{link}}", "%s", links);
}

static void add_link_totals(struct dashboard *dashboard, const char *title, bool of_blackwell)
{
    grafana_row(dashboard, title);
    for (const struct field *field = nvidia_fields; field->name; field++)
        if ((field->flags & FIELD_NEEDS_LINKS) && field->kind == KIND_COUNTER &&
            field->parts == 1 && field->profile != PROFILE_NONE &&
            (field->first >= GENERATION_BLACKWELL) == of_blackwell)
            add_rate(dashboard, field);
}

void print_nvlink_dashboard(void)
{
    struct dashboard dashboard = grafana_begin();
    grafana_row(&dashboard, "The links of $node");
    for (const struct field *field = nvidia_fields; field->name; field++)
        if ((field->flags & FIELD_NEEDS_LINKS) && field->profile < PROFILE_DEEP_DIAGNOSTICS)
            add_level(&dashboard, field->ids[0]);

    grafana_row(&dashboard, "Each link (deep-diagnostics; errors up to Hopper)");
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (field->flags & FIELD_PER_LINK)
            add_links(&dashboard, field);

    add_link_totals(&dashboard, "All links, up to Hopper (deep-diagnostics)", false);
    add_link_totals(&dashboard, "All links, from Blackwell (deep-diagnostics)", true);
    grafana_finish(&dashboard, "sickbay-nvlink", "sickbay: NVLink");
}

static void add_owned_level(struct dashboard *dashboard, unsigned id)
{
    const struct field *field = field_by_id(id).field;
    grafana_panel(dashboard, PANEL_GRAPH, field->help, field->unit, field->name);
    grafana_query(dashboard, GPU_AND_OWNER, BY_OWNER "(%s)", level_of(field).text);
}

static void add_clock_events(struct dashboard *dashboard)
{
    static const struct {
        unsigned bit;
        const char *title;
    } reasons[] = {
        {CLOCKS_POWER_CAP, "At the power cap, which is normal under load"},
        {CLOCKS_SW_THERMAL, "Slowed by the driver due to heat"},
        {CLOCKS_HW_SLOWDOWN, "Slowed by the hardware"},
        {CLOCKS_HW_THERMAL, "Slowed by the hardware due to heat"},
        {CLOCKS_POWER_BRAKE, "Slowed by the power brake"},
    };
    const struct field *field = field_by_id(FIELD_CLOCK_EVENTS).field;
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++) {
        grafana_panel(dashboard, PANEL_GRAPH, reasons[i].title, "0 or 1", field->name);
        grafana_query(dashboard, GPU_AND_OWNER, "floor(" BY_OWNER "(%s) / %u) %% 2",
                      level_of(field).text, reasons[i].bit);
    }
}

void print_throttling_dashboard(void)
{
    static const unsigned workload[] = {FIELD_GPU_UTIL,    FIELD_SM_CLOCK, FIELD_POWER_USAGE,
                                        FIELD_POWER_LIMIT, FIELD_GPU_TEMP, FIELD_TEMP_MARGIN};
    struct dashboard dashboard = grafana_begin();
    grafana_row(&dashboard, "Work on $node, by pod or job");
    for (size_t i = 0; i < ARRAY_LEN(workload); i++)
        add_owned_level(&dashboard, workload[i]);

    grafana_row(&dashboard, "Share of the time throttled (deep-diagnostics)");
    for (const struct field *field = nvidia_fields; field->name; field++) {
        if (field->profile == PROFILE_NONE || strcmp(field->unit, "ns") != 0)
            continue;
        grafana_panel(&dashboard, PANEL_GRAPH, field->help, "ratio", field->name);
        grafana_query(&dashboard, GPU_AND_OWNER, BY_OWNER "(%s) / 1e9", rate_of(field).text);
    }

    grafana_row(&dashboard, "Why the clocks are reduced (extended-health)");
    add_clock_events(&dashboard);
    grafana_finish(&dashboard, "sickbay-throttling", "sickbay: throttling and workloads");
}
