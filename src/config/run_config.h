/* SPDX-License-Identifier: Apache-2.0 */
/* run_config: the settings and the policy of one run, from the file, --set and the environment. */
#pragma once

#include "config/policy.h"
#include "model/observation.h"

struct run_config {
    struct settings settings;
    struct policy policy;
    char node[NODE_NAME_SIZE]; /* printable */
    bool has_config;           /* a file was named, in place of the default one */
    struct error warning;      /* about something that was skipped; may be empty */
};

/* Reads `path`, or if that is NULL the default file should there be one. Fails as
 * settings_read_file() does. Clear *site whatever the result. */
int run_config_load(struct run_config *config, const char *path, char *const *assignments,
                    size_t count, struct error *err);
void run_config_clear(struct run_config *config);

/* The two halves of run_config_load(): the settings as they are written; and what they come to for
 * their node, with its groups. */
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
