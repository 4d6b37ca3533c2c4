/* SPDX-License-Identifier: Apache-2.0 */
/* exporter_plan: a profile, fitted to a GPU model and an exporter. It settles which fields go into
 * the exporter's file, how many series come out, and which rules have what they need. */
#pragma once

#include "catalog/nvidia/dcgm_releases.h"
#include "catalog/nvidia/field_rules.h"

struct exporter_plan {
    enum profile profile;
    const struct gpu_model *model; /* NULL for a mixed cluster, which gets every model's fields */
    unsigned release;
    bool beside_aks; /* AKS's exporter supplies the baseline, and ours the rest */
};

/* Why no exporter supplies a field. Of two, the first is the nearer to being put right. */
enum missing {
    MISSING_NONE,
    MISSING_UNLISTED, /* in a file that somebody wrote */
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

/* Whether a rule can work; if it has several rows, by the one that fares best. */
struct rule_support {
    const struct field_rule *row;
    enum missing missing;
    const struct field *missing_field;
};

enum missing exporter_plan_missing(const struct exporter_plan *plan, const struct field *field);

/* Gives "DCGM_FI_DEV_ROW_REMAP_PENDING is outside the profile baseline", and the like. */
struct phrase exporter_plan_explain(const struct exporter_plan *plan, const struct field *field,
                                    enum missing missing);

/* Gives "baseline for h100 and dcgm-exporter 4.8.2". */
struct phrase exporter_plan_title(const struct exporter_plan *plan);

/* Whether the field comes from AKS's exporter, and so is not in our file. */
bool exporter_plan_is_from_aks(const struct exporter_plan *plan, const struct field *field);

/* How many of the field's parts the model has, whoever supplies them; in a mixed cluster, all. */
size_t exporter_plan_model_parts(const struct exporter_plan *plan, const struct field *field);

/* How many of the field's parts the exporter's file lists. */
size_t exporter_plan_parts(const struct exporter_plan *plan, const struct field *field);

/* The field's name in that release, with the "#" of a family. */
const char *exporter_plan_name(const struct exporter_plan *plan, const struct field *field);

/* The lines of the exporter's file. */
size_t exporter_plan_field_count(const struct exporter_plan *plan);

/* For one GPU without MIG or owners; in a mixed cluster, for the model that has most. */
size_t exporter_plan_series(const struct exporter_plan *plan);
size_t exporter_plan_agent_series(const struct exporter_plan *plan);

/* Whether the agent, reading NVML, serves the field. */
bool exporter_plan_agent_serves(const struct exporter_plan *plan, const struct field *field);

/* `listed_at` is NULL, or says by field id on which line of a file each is, 0 for none. */
struct rule_support exporter_plan_row_support(const struct exporter_plan *plan,
                                              const struct field_rule *row,
                                              const size_t *listed_at);

/* The row is NULL for a rule that reads no field. */
struct rule_support exporter_plan_support(const struct exporter_plan *plan, const struct rule *rule,
                                          const size_t *listed_at);
