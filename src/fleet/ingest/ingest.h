/* SPDX-License-Identifier: Apache-2.0 */
/* ingest: the one thread that writes. All the requests that are waiting share a transaction, and so
 * one wait for the disk. In between it counts new metrics and drops what is old. */
#pragma once

#include "fleet/fleet.h"

/* Brings the tables up to date. A simulation and a real cluster never share them. */
int ingest_prepare(const struct fleet *fleet, bool simulated, struct error *err);

/* A thread's work, until fleet->writes is closed. */
void *ingest_run(void *fleet);

/* From another thread: stores JSON lines, and waits for that. Bad lines are passed over. */
int ingest_submit(struct fleet *fleet, struct span lines, struct error *err);

/* The same for a list of events. */
int ingest_submit_events(struct fleet *fleet, const json_t *events, struct error *err);
