/* SPDX-License-Identifier: Apache-2.0 */
/* exporter_plan: a profile, fitted to a GPU model and an exporter. It settles which fields go into
 * the exporter's file, how many series come out, and which rules have what they need. */
#pragma once

#include "catalog/nvidia/dcgm_releases.h"
#include "catalog/nvidia/field_rules.h"

struct recipe {
    enum profile profile;
    const struct gpu_model *model; /* NULL for a mixed cluster, which gets every model's fields */
    unsigned release;
    bool beside_aks; /* AKS's exporter supplies the baseline, and ours the rest */
};

/* Why no exporter supplies a field. Of two, the first is the nearer to being put right. */
enum lack {
    LACK_NONE,
    LACK_UNLISTED, /* in a file that somebody wrote */
    LACK_ROOM,
    LACK_PROFILE,
    LACK_RELEASE,
    LACK_AGENT_ONLY,
    LACK_MODEL,
};

extern const char *const lack_names[];

struct phrase {
    char text[200];
};

/* Whether a rule can work; if it has several rows, by the one that fares best. */
struct outlook {
    const struct field_rule *row;
    enum lack lack;
    const struct field *lacking;
};

enum lack recipe_lacks(const struct recipe *recipe, const struct field *field);

/* Gives "DCGM_FI_DEV_ROW_REMAP_PENDING is outside the profile baseline", and the like. */
struct phrase recipe_explain(const struct recipe *recipe, const struct field *field,
                             enum lack lack);

/* Gives "baseline for h100 and dcgm-exporter 4.8.2". */
struct phrase recipe_title(const struct recipe *recipe);

/* Whether the field comes from AKS's exporter, and so is not in our file. */
bool recipe_leaves_to_aks(const struct recipe *recipe, const struct field *field);

/* How many of the field's parts the model has, whoever supplies them; in a mixed cluster, all. */
size_t recipe_model_parts(const struct recipe *recipe, const struct field *field);

/* How many of the field's parts the exporter's file lists. */
size_t recipe_parts(const struct recipe *recipe, const struct field *field);

/* The field's name in that release, with the "#" of a family. */
const char *recipe_name(const struct recipe *recipe, const struct field *field);

/* The lines of the exporter's file. */
size_t recipe_field_count(const struct recipe *recipe);

/* For one GPU without MIG or owners; in a mixed cluster, for the model that has most. */
size_t recipe_series(const struct recipe *recipe);
size_t recipe_agent_series(const struct recipe *recipe);

/* Whether the agent, reading NVML, serves the field. */
bool recipe_agent_serves(const struct recipe *recipe, const struct field *field);

/* `listed_at` is NULL, or says by field id on which line of a file each is, 0 for none. */
struct outlook recipe_row_outlook(const struct recipe *recipe, const struct field_rule *row,
                                  const size_t *listed_at);

/* The row is NULL for a rule that reads no field. */
struct outlook recipe_outlook(const struct recipe *recipe, const struct rule *rule,
                              const size_t *listed_at);
