/* SPDX-License-Identifier: Apache-2.0 */
/* run_config: the settings and the policy of one run, from the file, --set and the environment. */
#pragma once

#include "config/policy.h"
#include "model/observation.h"

struct site {
    struct settings settings;
    struct policy policy;
    char node[NODE_NAME_SIZE]; /* printable */
    bool has_config;           /* a file was named, in place of the default one */
    struct error warning;      /* about something that was skipped; may be empty */
};

/* Reads `path`, or if that is NULL the default file should there be one. Fails as
 * settings_read_file() does. Clear *site whatever the result. */
int site_load(struct site *site, const char *path, char *const *assignments, size_t count,
              struct error *err);
void site_clear(struct site *site);

/* The two halves of site_load(): the settings as they are written; and what they come to for their
 * node, with its groups. */
int site_read(struct site *site, const char *path, char *const *assignments, size_t count,
              struct error *err);
int site_complete(struct site *site, struct error *err);

static inline const char *site_text(const struct site *site, enum setting_id id)
{
    return settings_text(&site->settings, id);
}

static inline bool site_flag(const struct site *site, enum setting_id id)
{
    return settings_flag(&site->settings, id);
}
