/* SPDX-License-Identifier: Apache-2.0 */
/* state: all that the judge remembers of one node. It is bounded and holds no pointer into a
 * policy or an observation, so a checkpoint can save it whole. Its text is printable UTF-8. */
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
    bool unconfirmed;          /* the fault must last to count, and has not been seen to */
};

/* Why a fault is on probation, or history. */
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
    ENDING_UNSEEN, /* before the finding was adopted */
    ENDING_READING,
    ENDING_WITHDRAWN,
};

extern const char *const ending_names[];

/* What its source's latest reading made of a fault. */
enum last_result {
    LAST_UNREAD,
    LAST_PASSED,
    LAST_RAISED,
};

/* Sightings with one key are one finding. A drill never merges with the real thing. */
struct fault_key {
    char subject[SUBJECT_SIZE];
    char rule[RULE_NAME_SIZE];
    uint32_t code;
    bool drill;
};

/* What a finding is made from. */
struct fault {
    struct fault_key key;
    struct verdict verdict;
    struct verdict untuned; /* what it would be, if the site has changed its rule */
    bool is_tuned;
    enum finding_state state; /* never FINDING_SILENCED: its life goes on beneath a silence */
    enum ending ending;
    uint32_t boot;
    bool from_event; /* so a clean probe does not disprove it */
    bool from_log, from_probe;
    bool cause_remains;  /* by the log or by sysfs, so it does not expire */
    bool only_from_mark; /* only the node's mark has told of it */
    uint32_t snapshot;   /* the last one that found it */
    enum source read_by; /* whose readings hold it, if not the probe's; else the kernel log */
    enum last_result last_result;

    uint64_t count;
    uint64_t earlier_count; /* of those, the ones that a kernel counter no longer has */
    int64_t first_ms, last_ms;
    char *evidence[EVIDENCE_LINES];

    /* Of the latest telling: its last time, its sightings since the fault became active, and
     * how many of those counted before it could still be told again. */
    uint32_t segment;
    int64_t segment_last_ms;
    uint64_t streak, repeatable;
    int64_t logged_uptime_ms; /* of its last line, or 0. It is for saved logs, and is not stored. */

    uint32_t seen[FAULT_SEEN_MAX]; /* the latest processes or links that it involved */
    uint32_t seen_count;

    /* On a watched node. */
    bool established;   /* it has lasted to a tick, and so has been reported */
    bool was_unhealthy; /* it has done so while unhealthy, at some time */
    enum approval approval;
    bool in_repair; /* it was fresh while a repair was under way, and so does not go stale */
    bool silenced;
    bool counting; /* the time since the last tick has been clean so far */
    int64_t clean_ms;
    int64_t began_age_ms, seen_age_ms;
};

enum gpu_presence {
    GPU_LOGGED,   /* only a log names it */
    GPU_ANSWERED, /* the last probe read all that it has */
    GPU_SILENT,   /* it should be there, and the last probe did not get through */
};

struct gpu_state {
    struct pci_address pci;
    char uuid[GPU_UUID_SIZE];
    char serial[GPU_SERIAL_SIZE]; /* as last read from the GPU with that UUID */
    enum gpu_presence presence;
    bool in_inventory;                /* it is in the inventory */
    struct gpu_partitions partitions; /* as they were last seen */
    bool to_reset;                    /* by the repair that is under way */
    bool was_reset;                   /* or that was tried, since the node was taken out */

    /* Which of its readings were raised at read_age_ms, and which of those can no longer be
     * taken. When they are seen to fall, what they asked for has been done. */
    unsigned raised, unread;
    int64_t read_age_ms;

    struct reading exported_error; /* what an exporter last gave as its latest */
    struct reading busy; /* by the last metrics; unknown while it has all its PCIe lanes */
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
    int64_t since_age_ms; /* that it has been so; for a counter, its last reading */
    int64_t window_ms;
    uint64_t value, before_zero;
    uint64_t growth[TREND_STEPS];
    bool touched; /* by the reading in hand */
    bool missed;  /* by the last */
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

/* The timers of a node that is judged again and again, by an agent or by checks that remember. */
struct watch {
    bool on;
    enum watcher watcher; /* not saved: each run begins with OBSERVED_WATCH */
    int64_t age_ms;       /* since it was first watched; the other times are on this scale */
    int64_t uptime_ms;    /* the boot clock at that age */
    int64_t tick_age_ms, tick_wall_ms;
    int64_t booting_until_ms; /* kept even for a node that is not watched */
    int64_t grace_until_ms, paused_until_ms;
    int64_t drill_until_ms, drill_until_wall_ms;

    bool removed;
    bool
        just_cleared; /* a person has just cleared it: if it stays clear, its record starts again */
    int64_t relapse_until_ms;
    uint32_t relapses;
    uint32_t gpus_by_mark; /* an adopted mark says that the node had more than we have seen */
    enum driver_work driver_work;
    bool dry_run; /* the places in the budget are only on paper */

    struct silence *silences;
    size_t silence_count;
};

struct attempt {
    enum repair_phase step; /* none in an empty place */
    int64_t time_s, expires_age_ms;
    bool failed; /* it is not known to have been carried out */
    char cause[EVIDENCE_SIZE];
};

/* Its times are the node's age. */
struct repair {
    enum repair_phase phase;
    int64_t since_age_ms, waiting_age_ms;
    enum repair_phase tried; /* the highest step since the node was taken out */
    int64_t tried_age_ms;
    int64_t blind_age_ms; /* when we last stopped looking; an earlier reading may be out of date */
    enum proof proof;
    bool has_runner;                       /* an agent has reported since the last OBSERVED_WATCH */
    bool history_is_volatile;              /* by that report, a reboot erases it */
    struct attempt attempts[ATTEMPTS_MAX]; /* the latest first */
};

struct device_count {
    struct device_count_seen seen;
    bool is_over;       /* or else under, while it is wrong */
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

    struct gpu_state *gpus; /* by address */
    size_t gpu_count;

    struct fault **faults; /* by key, so one subject's are together */
    size_t fault_count;
    uint64_t left_out; /* sightings for which there was no room */
    bool saturated;    /* every place holds an active, unhealthy fault */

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
                                     enum rule_id rule); /* its one real finding */
struct gpu_state *node_state_find_gpu(const struct node_state *state, const char *pci);
struct gpu_state *fault_gpu(const struct node_state *state, const struct fault *fault);

/* Adds a fault that is not there yet, as history. When the state is full, a `grave` one makes
 * room by dropping those that take nothing out of service; otherwise this returns NULL. */
struct fault *node_state_add(struct node_state *state, const struct fault_key *key,
                             bool is_unhealthy);

void node_state_remove(struct node_state *state, struct fault *fault);

/* Replaces any silence of the same target. Does nothing past SILENCES_MAX. */
void watch_add_silence(struct watch *watch, const struct silence *silence);

/* Returns NULL past TRENDS_MAX. */
struct trend *node_state_add_trend(struct node_state *state, struct trend trend);

/* The result is zeroed; or NULL past BASELINES_MAX. */
struct baseline *node_state_add_baseline(struct node_state *state);

struct subject {
    char text[SUBJECT_SIZE];
};

struct subject gpu_subject(const struct gpu_state *gpu);

/* Finds or adds a GPU. Returns NULL past GPUS_MAX. */
struct gpu_state *node_state_gpu(struct node_state *state, const char *pci);

/* Another UUID is another GPU, so the serial number is forgotten. */
void gpu_set_uuid(struct gpu_state *gpu, const char *uuid);

/* An empty `detail` is none. */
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

/* Whether it takes something out of service, or would but for a silence. */
static inline bool fault_is_unhealthy(const struct fault *fault)
{
    return fault->state != FINDING_HISTORY && fault->verdict.status == STATUS_UNHEALTHY;
}

/* An event that calls for a new part is not repeated, so neither a reboot nor quiet disproves it.
 */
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
