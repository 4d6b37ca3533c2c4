/* SPDX-License-Identifier: Apache-2.0 */
/* job_reader: the three readings of a node's jobs that can hang: its processes, a mount, and the
 * GPUs' users. Each is taken by a child with a deadline, and none starts while another is stuck.
 * These block until that deadline, so the agent calls them on a thread. */
#pragma once

#include "base/child.h"
#include "config/settings.h"
#include "model/sample.h"

enum {
    JOB_READER_MOUNTS_MAX = 8, /* probed at once */
    JOB_READER_STUCK_CHILDREN_MAX = 64,
};

/* Set `settings`, and zero the rest. */
struct job_reader {
    const struct settings *settings;
    struct child sampler, gpus;
    struct child_guard stuck_sampler, stuck_gpus, stuck_probes[JOB_READER_STUCK_CHILDREN_MAX];
};

/* Each result is valid until job_reader_release(), which must be called before the next reading of
 * the same kind. */
int job_reader_sample(struct job_reader *reader, const char *node, int64_t window_ms,
                      const struct sample **out, struct error *err);
int job_reader_gpu_use(struct job_reader *reader, const struct gpu_use **out, struct error *err);
void job_reader_release(struct job_reader *reader);

/* Of the sample's mounts that are `wanted`, sets `hangs` for those that do not answer. */
void job_reader_probe_mounts(struct job_reader *reader, const struct sample *sample,
                             const bool wanted[SAMPLE_MOUNTS_MAX], bool hangs[SAMPLE_MOUNTS_MAX]);

/* Call it first in main(). In such a child it does not return. */
void job_reader_serve_if_child(int argc, char **argv);
