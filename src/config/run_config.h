/* SPDX-License-Identifier: Apache-2.0 */
/* run_config: loads the settings and policy of one run from the file, --set and the environment. */
#pragma once

#include "config/policy.h"
#include "model/observation.h"

struct run_config {
    struct settings settings;
    struct policy policy;
    char node[NODE_NAME_SIZE]; /* printable */
    bool has_config;           /* a file was given instead of the default one */
    struct error warning;      /* about something that was skipped; may be empty */
};

/* Reads `path`. If it is NULL, reads the default file if that exists. Fails like
 * settings_read_file(). Clear *config even after a failure. */
int run_config_load(struct run_config *config, const char *path, char *const *assignments,
                    size_t count, struct error *err);
void run_config_clear(struct run_config *config);

/* The two steps of run_config_load(). The first reads the settings. The second applies the node's
 * groups, checks the result and builds the policy. */
int run_config_read(struct run_config *config, const char *path, char *const *assignments,
                    size_t count, struct error *err);
int run_config_complete(struct run_config *config, struct error *err);

static inline const char *run_config_text(const struct run_config *config, enum setting_id id)
{
    return settings_text(&config->settings, id);
}

static inline bool run_config_flag(const struct run_config *config, enum setting_id id)
{
    return settings_flag(&config->settings, id);
}
