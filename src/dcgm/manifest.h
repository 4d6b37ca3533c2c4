/* SPDX-License-Identifier: Apache-2.0 */
/* manifest: finds Prometheus rules and exporters' counters lists in YAML, with their lines. It goes
 * by keys alone, so a rule file, a PrometheusRule, a ConfigMap and Helm values all serve, and so do
 * several documents in one file. */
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
    char *name, *text; /* a rule's name, which may be NULL, and its expression; or the list */
    size_t line;       /* where the text begins */
    bool keeps_lines;  /* the lines of the text are lines of the file */
};

struct manifest {
    struct excerpt *excerpts;
    size_t count;
    size_t line; /* of a failure */
};

/* Fills a zeroed manifest, which must be cleared even after a failure. */
int manifest_read(struct manifest *manifest, struct span text, struct error *err);
void manifest_clear(struct manifest *manifest);
