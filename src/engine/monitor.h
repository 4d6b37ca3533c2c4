/* SPDX-License-Identifier: Apache-2.0 */
/* monitor: the state of one live node. It adds the time to each observation, gives it to the judge,
 * records it, and collects the events that result. The agent keeps one for as long as it runs, and
 * a check keeps one for a moment. The monitor does not read or write the history's file. */
#pragma once

#include "base/clock.h"
#include "config/run_config.h"
#include "engine/error_dedup.h"
#include "engine/saved_state.h"
#include "judge/budget/removal.h"
#include "judge/judge.h"
#include "read/host/host_reader.h"

struct monitor;

/* The caller owns the monitor. The monitor borrows `config`. */
struct monitor *monitor_new(const struct run_config *config);
void monitor_free(struct monitor **pointer); /* accepts a pointer to NULL */

/* The monitor, and the code that works on it, read this clock. It is system_clock unless set. */
void monitor_set_clock(struct monitor *monitor, const struct clock *clock);
const struct clock *monitor_clock(const struct monitor *monitor);

/* The default is WATCHER_AGENT. Set it before monitor_watch(). */
void monitor_set_watcher(struct monitor *monitor, enum watcher watcher);

/* Takes over the state in `saved`, unless the monitor's own is later. Call monitor_watch() next. */
void monitor_restore(struct monitor *monitor, struct saved_state *saved);

/* Starts to watch the node, or switches to new settings. Detects a reboot or a move to other
 * hardware, and opens the kernel log. */
void monitor_watch(struct monitor *monitor, const struct run_config *config);

/* Reading the state. Do not keep these pointers: a reload or a restore replaces what they point to.
 */

const struct run_config *monitor_config(const struct monitor *monitor);
const struct node_state *monitor_state(const struct monitor *monitor);
const char *monitor_boot_id(const struct monitor *monitor);

/* Only for a copy of the agent's state that is never saved. Everything else sends observations. */
struct node_state *monitor_edit_state(struct monitor *monitor);

/* Increases whenever the report may have changed. */
uint64_t monitor_version(const struct monitor *monitor);

/* The reports borrow from the monitor until its next observation. */
void monitor_node_report(const struct monitor *monitor, struct node_report *out);
struct report monitor_report(const struct monitor *monitor);

/* The kernel log. */

/* The reader, which feeds this monitor; NULL before monitor_watch(). */
struct follower *monitor_log(const struct monitor *monitor);
struct follow_counts monitor_log_counts(const struct monitor *monitor);

/* For WATCHER_ONE_CHECK: reads all of the log, in any form that scan takes. */
void monitor_read_whole_log(struct monitor *monitor);

/* `observer` gets each observation from the kernel log just before the judge does. */
void monitor_set_log_observer(struct monitor *monitor, struct observer observer);

/* Observations. */

/* Fills in the observation's node, boot and times, and gives it to the judge. */
void monitor_observe(struct monitor *monitor, struct observation seen);

/* Reports a source's coverage, if it has changed. */
void monitor_cover(struct monitor *monitor, enum source source, enum coverage_state state,
                   const char *detail);

/* Reports the history's coverage; `error` may be NULL. A history that exists but is `unread` may
 * hold a finding, so the node is then at best unknown. */
void monitor_cover_history(struct monitor *monitor, const struct error *error, bool unread);

/* If the probe must not use the driver now, reports it as blind and returns true. */
bool monitor_note_pause(struct monitor *monitor);

void monitor_snapshot(struct monitor *monitor, const struct gpu_snapshot *snapshot);
void monitor_measure(struct monitor *monitor, const struct telemetry *telemetry,
                     const struct telemetry *probed);
void monitor_inspect(struct monitor *monitor, const struct host_reading *reading);

/* An error from the driver's events. It is judged only if the kernel log does not show it too
 * within COPY_WAIT_MS. */
void monitor_note_gpu_error(struct monitor *monitor, const struct gpu_error_seen *error);

/* Reports one mark that the scheduler has for this node. */
void monitor_adopt(struct monitor *monitor, struct span mark);
void monitor_note_driver_work(struct monitor *monitor, enum driver_work work);

/* The pods on bad GPUs, which reports list. */

/* Maps each bad GPU's subject to a list of pods; NULL if not known. The setter takes it over. */
void monitor_set_pods(struct monitor *monitor, json_t *pods);
json_t *monitor_pods(const struct monitor *monitor);

/* Lists the pods on any of these bad GPUs, or returns NULL if not known. The caller owns it. */
json_t *monitor_pods_on(const struct monitor *monitor, gpu_set gpus);

/* Why a repair waits, as the reports show it. It is not saved. */
struct repair_wait {
    struct error message; /* printable; empty if the repair does not wait */
    bool is_obstacle;     /* and not only work that has yet to end */
};

void monitor_set_repair_wait(struct monitor *monitor, struct repair_wait wait);

/* Returns NULL unless a repair waits. */
const struct repair_wait *monitor_repair_wait(const struct monitor *monitor);

/* Events. */

/* Makes an event of this node, which the caller owns. Takes over `detail`. */
json_t *monitor_make_event(const struct monitor *monitor, const char *type, enum status level,
                           const char *message, json_t *detail);

/* Makes an event, and queues it for the next monitor_settle(). */
void monitor_announce(struct monitor *monitor, const char *type, enum status level,
                      const char *message, json_t *detail);

/* The report as an event, with the worst findings and no history. The caller owns it. */
json_t *monitor_heartbeat(const struct monitor *monitor, int64_t interval_ms);

/* The detail that links an event to a finding. The caller owns it. */
json_t *monitor_name_fault(const struct fault_key *key);

/* Whether an event or a change of a finding is waiting for monitor_settle(). */
bool monitor_needs_settling(const struct monitor *monitor);

/* Gives the judge the current time. Returns the events since the last call, which the caller owns.
 * A finding that starts and ends between two calls makes no event, so read the whole log first. */
json_t *monitor_settle(struct monitor *monitor);

/* Saving. */

struct unsaved_counts {
    size_t events, observations;
};

struct unsaved_counts monitor_count_unsaved(const struct monitor *monitor);

/* Returns all that is unsaved. If it cannot be written, give it back. */
struct store_batch monitor_take_batch(struct monitor *monitor);
void monitor_give_back(struct monitor *monitor, const struct store_batch *batch);

/* Writes the state and the unsaved events to the unsaved copy. `being_written` has the events of a
 * batch whose write has not ended, or is NULL. */
int monitor_copy_unsaved(struct monitor *monitor, json_t *being_written, struct error *err);

/* What slurm/drainer.c remembers of the node's drain. The monitor only saves and restores the
 * object, so that it survives a run that has no drainer. */
json_t *monitor_drain_record(struct monitor *monitor);

/* The same for jobs/saved_jobs.c. */
json_t *monitor_saved_jobs(struct monitor *monitor);

/* The lock file that keeps this node's probes from running together. The caller owns it. */
char *monitor_probe_lock(const struct run_config *config);
