/* SPDX-License-Identifier: Apache-2.0 */
/* rdma_counters: an RDMA port's counts of lost links and of errors. */
#pragma once

#include "read/host/host_source.h"

/* Reads those under the port's `directory`, unless they have refused a read in this boot. */
void rdma_counters_read(const struct host_source *source, const char *directory,
                        struct host_item *port);
