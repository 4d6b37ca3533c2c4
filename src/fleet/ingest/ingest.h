/* SPDX-License-Identifier: Apache-2.0 */
/* ingest: the only thread that writes to the database. All waiting requests share one transaction,
 * and so one disk sync. It also counts stored events for new metrics, and drops expired data. */
#pragma once

#include "fleet/fleet.h"

/* Creates or upgrades the tables. Fails if demo data and real data would share a database. */
int ingest_prepare(const struct fleet *fleet, bool simulated, struct error *err);

/* The writer thread. It returns when fleet->writes is closed. */
void *ingest_run(void *fleet);

/* For other threads: stores JSON lines, and waits until that is done. Bad lines are skipped. */
int ingest_submit(struct fleet *fleet, struct span lines, struct error *err);

/* The same for a list of events. */
int ingest_submit_events(struct fleet *fleet, const json_t *events, struct error *err);
