/* SPDX-License-Identifier: Apache-2.0 */
/* manifest: finds Prometheus rules and counters lists in YAML, with their line numbers. It looks
 * only at key names, so it works on a rule file, a PrometheusRule, a ConfigMap, Helm values, and
 * files with several documents. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum excerpt_kind {
    EXCERPT_ALERT,
    EXCERPT_RECORD,
    EXCERPT_COUNTERS,
};

struct excerpt {
    enum excerpt_kind kind;
    char *name, *text; /* a rule's name (may be NULL) and its expression; or the counters list */
    size_t line;       /* where the text begins */
    bool keeps_lines;  /* each line of the text is one line of the file */
};

struct manifest {
    struct excerpt *excerpts;
    size_t count;
    size_t line; /* where the error is, after a failure */
};

/* Fills a zeroed manifest, which must be cleared even after a failure. */
int manifest_read(struct manifest *manifest, struct span text, struct error *err);
void manifest_clear(struct manifest *manifest);
