/* SPDX-License-Identifier: Apache-2.0 */
/* exporter_plan: applies a profile to a GPU model and an exporter release. It decides which fields
 * go into the exporter's file, how many series result, and which rules have their fields. */
#pragma once

#include "catalog/nvidia/dcgm_releases.h"
#include "catalog/nvidia/fields.h"

struct exporter_plan {
    enum profile profile;
    const struct gpu_model *model; /* NULL for a mixed cluster, which gets every model's fields */
    unsigned release;
    bool beside_aks; /* AKS's exporter supplies the baseline, and a second exporter the rest */
};

/* Why no exporter supplies a field. The reasons that are easier to fix come first. */
enum missing {
    MISSING_NONE,
    MISSING_UNLISTED, /* not in the file that is being checked */
    MISSING_LIMIT,
    MISSING_PROFILE,
    MISSING_RELEASE,
    MISSING_AGENT_ONLY,
    MISSING_MODEL,
};

extern const char *const missing_names[];

struct phrase {
    char text[200];
};

struct series_count {
    size_t exporter, agent;
};

/* Whether one row of a rule can work. */
struct rule_support {
    const struct field_rule *row;
    enum missing missing;
    const struct field *missing_field;
};

enum missing exporter_plan_missing(const struct exporter_plan *plan, const struct field *field);

/* Returns a sentence such as "DCGM_FI_DEV_ROW_REMAP_PENDING is outside the profile baseline". */
struct phrase exporter_plan_explain(const struct exporter_plan *plan, const struct field *field,
                                    enum missing missing);

/* Returns a title such as "baseline for h100 and dcgm-exporter 4.8.2". */
struct phrase exporter_plan_title(const struct exporter_plan *plan);

/* Whether the field comes from AKS's exporter, and so is not in our file. */
bool exporter_plan_is_from_aks(const struct exporter_plan *plan, const struct field *field);

/* How many of the field's parts the model has, from any source. With no model, all of them. */
size_t exporter_plan_model_parts(const struct exporter_plan *plan, const struct field *field);

/* How many of the field's parts the exporter's file lists. */
size_t exporter_plan_parts(const struct exporter_plan *plan, const struct field *field);

/* The field's name in the plan's release. A family's name has "#" for the part number. */
const char *exporter_plan_name(const struct exporter_plan *plan, const struct field *field);

/* How many fields the exporter's file lists. */
size_t exporter_plan_field_count(const struct exporter_plan *plan);

/* The number of series for one GPU without MIG or owners. With no model, the largest of any
 * model. */
struct series_count exporter_plan_series(const struct exporter_plan *plan);

/* Whether the agent, reading NVML, serves the field. */
bool exporter_plan_agent_serves(const struct exporter_plan *plan, const struct field *field);

/* `listed_at` maps each field id to its line in a counters file, or to 0. It may be NULL. */
struct rule_support exporter_plan_support(const struct exporter_plan *plan,
                                          const struct field_rule *row, const size_t *listed_at);
