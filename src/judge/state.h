/* SPDX-License-Identifier: Apache-2.0 */
/* state: everything that the judge keeps about one node. It has a bounded size and no pointers into
 * a policy or an observation, so a checkpoint can save it. All text is printable UTF-8. */
#pragma once

#include "catalog/gpu/vendor.h"
#include "catalog/rules.h"
#include "model/report.h"

enum {
    FAULTS_MAX = 4096,
    EVIDENCE_SIZE = 320,
    FAULT_SEEN_MAX = 8,
    SILENCES_MAX = 64,
    TRENDS_MAX = 16384,
    TREND_STEPS = 6,
    BASELINES_MAX = 4096,
    BASELINE_NAME_SIZE = 96,
};

struct verdict {
    enum status status;
    enum remedy remedy;
    bool certain;
    unsigned outcome;          /* an index into the vendor's outcomes; 0 for none */
    enum gpu_vendor_id vendor; /* of the outcome */
    bool unconfirmed;          /* the fault counts only if it lasts, which is not known yet */
};

/* Why a fault is on probation, or has ended. */
enum ending {
    ENDING_BOOT,
    ENDING_DRIVER_LOAD,
    ENDING_GPU_RESET,
    ENDING_RECOVERY,
    ENDING_PROBE,
    ENDING_QUIET,
    ENDING_SETTINGS,
    ENDING_CLEARED,
    ENDING_DRIVER_WORK,
    ENDING_UNSEEN, /* it ended before its mark was imported */
    ENDING_READING,
    ENDING_WITHDRAWN,
};

extern const char *const ending_names[];

/* The result for a fault in the latest reading of its source. */
enum last_result {
    LAST_UNREAD,
    LAST_PASSED,
    LAST_RAISED,
};

/* Events with the same key make one finding. A drill never merges with a real fault. */
struct fault_key {
    char subject[SUBJECT_SIZE];
    char rule[RULE_NAME_SIZE];
    uint32_t code;
    bool drill;
};

/* The stored form of a finding. */
struct fault {
    struct fault_key key;
    struct verdict verdict;
    struct verdict untuned; /* the verdict before the site's changes; set if is_tuned */
    bool is_tuned;
    enum finding_state state; /* never FINDING_SILENCED; see `silenced` */
    enum ending ending;
    uint32_t boot;
    bool from_event; /* if set, a clean probe does not end it */
    bool from_log, from_probe;
    bool cause_remains;  /* according to the log or sysfs; it then does not expire */
    bool only_from_mark; /* no source has reported it, only the node's mark */
    uint32_t snapshot;   /* the number of the last GPU snapshot that showed it */
    enum source read_by; /* the source whose readings raise it; 0 for the log or the probe */
    enum last_result last_result;

    uint64_t count;
    uint64_t earlier_count; /* those of `count` that the kernel's counter no longer includes */
    int64_t first_ms, last_ms;
    char *evidence[EVIDENCE_LINES];

    /* For the latest log segment: its number and the time of its last event. `streak` counts events
     * since the fault became active. `repeatable` is how many events of earlier segments this
     * segment could still repeat. */
    uint32_t segment;
    int64_t segment_last_ms;
    uint64_t streak, repeatable;
    int64_t logged_uptime_ms; /* of its last line, or 0. Only for saved logs; not stored */

    uint32_t seen[FAULT_SEEN_MAX]; /* the latest processes or links that it involved */
    uint32_t seen_count;

    /* On a watched node. */
    bool established;   /* it has lasted until a tick, and so has been reported */
    bool was_unhealthy; /* it has been unhealthy at some tick */
    enum approval approval;
    bool in_repair; /* it was recent during a repair, so it does not become stale */
    bool silenced;
    bool counting; /* the time since the last tick has been clean so far */
    int64_t clean_ms;
    int64_t began_age_ms, seen_age_ms;
};

enum gpu_presence {
    GPU_LOGGED,   /* only a log names it */
    GPU_ANSWERED, /* the last probe read it completely */
    GPU_SILENT,   /* it is expected, but the last probe could not read it */
};

struct gpu_state {
    struct pci_address pci;
    char uuid[GPU_UUID_SIZE];
    char serial[GPU_SERIAL_SIZE]; /* as last read from the GPU with that UUID */
    struct reading device_number; /* as last read in this boot */
    enum gpu_presence presence;
    bool in_inventory;
    struct gpu_partitions partitions; /* as they were last seen */
    bool to_reset;                    /* by the repair in progress */
    bool was_reset;                   /* a reset was tried since the node was taken out */

    /* Bitmasks: which of its readings were above zero at read_age_ms, and which of those can no
     * longer be read. When they return to zero, the GPU has been reset. */
    unsigned raised, unread;
    int64_t read_age_ms;

    struct reading exported_error; /* the exporter's latest error code */
    struct reading busy; /* from the last metrics; unknown while it has all its PCIe lanes */
};

struct source_state {
    enum coverage_state state;
    bool partial;
    char *detail;
    int64_t read_uptime_ms;
};

struct trend {
    uint64_t name;
    enum source source;
    int64_t since_age_ms; /* when the condition began; for a counter, its last reading */
    int64_t window_ms;
    uint64_t value, before_zero;
    uint64_t growth[TREND_STEPS];
    bool touched; /* by the current reading */
    bool missed;  /* by the previous reading */
};

struct baseline {
    char name[BASELINE_NAME_SIZE];
    uint64_t value;
    uint32_t boot; /* in which it was last seen */
};

struct silence {
    char target[FINDING_ID_SIZE];
    int64_t until_age_ms;
};

/* The timers of a watched node: one that an agent, or checks with saved state, judge repeatedly. */
struct watch {
    bool on;
    enum watcher watcher; /* not saved: each run begins with OBSERVED_WATCH */
    int64_t age_ms;       /* since it was first watched; the other times are ages too */
    int64_t uptime_ms;    /* the boot clock at that age */
    int64_t tick_age_ms, tick_wall_ms;
    int64_t booting_until_ms; /* kept even for a node that is not watched */
    int64_t grace_until_ms, paused_until_ms;
    int64_t drill_until_ms, drill_until_wall_ms;

    bool removed;
    bool just_cleared; /* by an operator; if the node stays healthy, its relapses are reset */
    int64_t relapse_until_ms;
    uint32_t relapses;
    uint32_t gpus_by_mark; /* a mark's GPU count, if it is higher than we have seen */
    enum driver_work driver_work;
    bool dry_run; /* the budget's approvals are only simulated */

    struct silence *silences;
    size_t silence_count;
};

static inline bool watch_is_saved(const struct watch *watch)
{
    return watch->on && watch->watcher != WATCHER_ONE_CHECK;
}

struct attempt {
    enum repair_phase step; /* PHASE_NONE in an unused entry */
    int64_t time_s, expires_age_ms;
    bool failed; /* it is not known to have been carried out */
    char cause[EVIDENCE_SIZE];
};

/* Its times are values of watch.age_ms. */
struct repair {
    enum repair_phase phase;
    int64_t since_age_ms, waiting_age_ms;
    enum repair_phase tried; /* the highest step since the node was taken out */
    int64_t tried_age_ms;
    int64_t blind_age_ms; /* the last gap in monitoring; earlier readings may be out of date */
    enum proof proof;
    bool has_runner;          /* an agent has reported since the last OBSERVED_WATCH */
    bool history_is_volatile; /* according to that agent, a reboot erases the history */
    struct attempt attempts[ATTEMPTS_MAX]; /* the latest first */
};

struct device_count {
    struct device_count_seen seen;
    bool is_over;       /* too high rather than too low, while it is wrong */
    int64_t due_age_ms; /* when a wrong count becomes a finding; 0 while it is right */
};

struct node_state {
    char *name;
    uint32_t boot;
    uint32_t snapshots;
    struct watch watch;
    struct repair repair;
    struct device_count device_count;
    struct source_state sources[SOURCE_COUNT];

    struct gpu_state *gpus; /* sorted by address */
    size_t gpu_count;

    struct fault **faults; /* sorted by key, so a subject's faults are adjacent */
    size_t fault_count;
    uint64_t left_out; /* events dropped because `faults` was full */
    bool saturated;    /* `faults` is full, and all of them are unhealthy */

    struct trend *trends;
    size_t trend_count;
    struct baseline *baselines;
    size_t baseline_count;
};

struct node_state *node_state_new(const char *name);
void node_state_free(struct node_state *state); /* accepts NULL */

/* A GPU's subject is "gpu/" and its address, or just "gpu" when that is not known. */
struct fault_key fault_key_make(const char *rule, const char *subject, uint32_t code);
struct fault_key fault_key_at(enum rule_id rule, const struct pci_address *pci, uint32_t code);

int fault_key_compare(const struct fault_key *a, const struct fault_key *b);

/* Returns the address of the GPU that a key is about, or NULL. */
const char *fault_key_gpu(const struct fault_key *key);

/* Whether a key is about a GPU, the GPUs, or their driver. */
bool fault_is_about_gpus(const struct fault_key *key);
bool fault_is_about_driver(const struct fault_key *key);

struct finding_id {
    char text[FINDING_ID_SIZE];
};

struct finding_id fault_key_id(const struct fault_key *key);

/* Whether `target` is the key's id, its rule, its rule and code, or its subject. */
bool fault_key_matches(const struct fault_key *key, const char *target);

/* Returns NULL if there is none. */
struct fault *node_state_find(const struct node_state *state, const struct fault_key *key);
struct fault *node_state_find_finding(const struct node_state *state,
                                      const struct finding *finding);
struct fault *node_state_find_active(const struct node_state *state,
                                     enum rule_id rule); /* for a rule with one finding */
struct gpu_state *node_state_find_gpu(const struct node_state *state, const char *pci);
struct gpu_state *fault_gpu(const struct node_state *state, const struct fault *fault);

/* Adds a new fault in FINDING_HISTORY. If the state is full, an unhealthy fault makes room by
 * dropping all faults that are not unhealthy. Returns NULL if there is no room. */
struct fault *node_state_add(struct node_state *state, const struct fault_key *key,
                             bool is_unhealthy);

void node_state_remove(struct node_state *state, struct fault *fault);

/* Replaces any silence of the same target. Drops a new silence if there are SILENCES_MAX. */
void watch_add_silence(struct watch *watch, const struct silence *silence);

/* Returns NULL if there are already TRENDS_MAX. */
struct trend *node_state_add_trend(struct node_state *state, struct trend trend);

/* Returns a zeroed baseline; or NULL if there are already BASELINES_MAX. */
struct baseline *node_state_add_baseline(struct node_state *state);

struct subject {
    char text[SUBJECT_SIZE];
};

struct subject gpu_subject(const struct gpu_state *gpu);

/* Finds or adds a GPU. Returns NULL if there is no room. */
struct gpu_state *node_state_gpu(struct node_state *state, const char *pci);

/* A different UUID means a different GPU, so this then clears the serial number. */
void gpu_set_uuid(struct gpu_state *gpu, const char *uuid);

/* `detail` may be empty. */
void node_state_set_coverage(struct node_state *state, enum source source,
                             enum coverage_state coverage, struct span detail);

/* Keeps the first few distinct lines. */
void fault_add_evidence(struct fault *fault, struct span line);
void fault_clear_evidence(struct fault *fault);

/* The boot clock at the last tick. */
static inline int64_t watch_tick_uptime_ms(const struct watch *watch)
{
    return watch->uptime_ms - (watch->age_ms - watch->tick_age_ms);
}

static inline enum finding_state fault_shown_state(const struct fault *fault)
{
    return fault->silenced && fault->state != FINDING_HISTORY ? FINDING_SILENCED : fault->state;
}

/* The status that a fault gives its node. */
static inline enum status fault_status(const struct fault *fault)
{
    return finding_state_sets_status(fault_shown_state(fault)) ? fault->verdict.status
                                                               : STATUS_HEALTHY;
}

static inline bool fault_is_of(const struct fault *fault, enum rule_id rule)
{
    return strcmp(fault->key.rule, rules[rule].name) == 0;
}

/* Whether it takes something out of service, or would if it were not silenced. */
static inline bool fault_is_unhealthy(const struct fault *fault)
{
    return fault->state != FINDING_HISTORY && fault->verdict.status == STATUS_UNHEALTHY;
}

/* A fault that needs a new part is logged only once, so neither a reboot nor time ends it. */
static inline bool fault_awaits_new_part(const struct fault *fault)
{
    return fault->state == FINDING_ACTIVE && fault->from_event && fault_is_unhealthy(fault) &&
           fault->verdict.remedy == REMEDY_REPLACE;
}

static inline bool fault_is_real_and_unhealthy(const struct fault *fault)
{
    return fault_is_unhealthy(fault) && !fault->key.drill;
}

/* Whether it takes something out only if the budget allows. */
static inline bool fault_needs_approval(const struct fault *fault)
{
    return fault_status(fault) == STATUS_UNHEALTHY && !fault->verdict.certain;
}

/* Whether the fault takes something out now. */
static inline bool fault_acts(const struct fault *fault)
{
    return fault_status(fault) == STATUS_UNHEALTHY &&
           (fault->verdict.certain || approval_allows(fault->approval));
}
