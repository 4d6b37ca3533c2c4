/* SPDX-License-Identifier: Apache-2.0 */
/* fields: describes a GPU metric. Each vendor has one table of these. Collection, coverage,
 * exporter files, dashboards and the reference page all come from it. */
#pragma once

#include "catalog/gpu/models.h"
#include "catalog/rules.h"
#include "model/telemetry.h"

/* The ids that our code uses. The history stores them. No exporter has ids from FIELD_FIRST_OWN
 * on. */
enum field_id {
    FIELD_PARTITION_MODE = 67,
    FIELD_SM_CLOCK = 100,
    FIELD_MEM_CLOCK = 101,
    FIELD_CLOCK_EVENTS = 112,
    FIELD_MAX_SM_CLOCK = 113,
    FIELD_GPU_TEMP = 150,
    FIELD_TEMP_MARGIN = 153,
    FIELD_POWER_USAGE = 155,
    FIELD_POWER_LIMIT = 164,
    FIELD_FABRIC_STATUS = 170,
    FIELD_PCIE_REPLAYS = 202,
    FIELD_GPU_UTIL = 203,
    FIELD_MEM_COPY_UTIL = 204,
    FIELD_ENC_UTIL = 206,
    FIELD_DEC_UTIL = 207,
    FIELD_LAST_ERROR = 230,
    FIELD_PCIE_MAX_GEN = 235,
    FIELD_PCIE_MAX_WIDTH = 236,
    FIELD_PCIE_GEN = 237,
    FIELD_PCIE_WIDTH = 238,
    FIELD_POWER_VIOLATION = 240,
    FIELD_THERMAL_VIOLATION = 241,
    FIELD_FB_FREE = 251,
    FIELD_FB_USED = 252,
    FIELD_FB_RESERVED = 253,
    FIELD_ECC_MODE = 300,
    FIELD_ECC_UNCORRECTED = 311,
    FIELD_SRAM_EXCEEDED = 346,
    FIELD_RETIRED_SBE = 390,
    FIELD_RETIRED_DBE = 391,
    FIELD_RETIRED_PENDING = 392,
    FIELD_REMAPPED_UNCORRECTABLE = 393,
    FIELD_REMAPPED_CORRECTABLE = 394,
    FIELD_REMAP_FAILED = 395,
    FIELD_REMAP_PENDING = 396,
    FIELD_UNREPAIRABLE = 1507,
    FIELD_RECOVERY_ACTION = 1523,

    FIELD_FIRST_OWN = 60000,
    FIELD_LINKS_UP = FIELD_FIRST_OWN,
};

/* The bits of FIELD_CLOCK_EVENTS. */
enum {
    CLOCKS_IDLE = 0x1,
    CLOCKS_POWER_CAP = 0x4,
    CLOCKS_HW_SLOWDOWN = 0x8,
    CLOCKS_SW_THERMAL = 0x20,
    CLOCKS_HW_THERMAL = 0x40,
    CLOCKS_POWER_BRAKE = 0x80,
};

enum field_kind {
    KIND_GAUGE,
    KIND_COUNTER,
    KIND_BITMASK, /* declared as a gauge */
    KIND_LABEL,
};

enum {
    FIELD_REQUIRED = 1 << 0, /* on a GPU that has it, its absence is a coverage gap */
    FIELD_NEEDS_LINKS = 1 << 1,
    FIELD_NEEDS_ECC = 1 << 2,       /* turned on */
    FIELD_NOT_PARTITIONED = 1 << 3, /* it is not known to work on a partitioned GPU */
    FIELD_PER_INSTANCE = 1 << 4,    /* an exporter gives each partition's, not the GPU's */
    FIELD_PER_LINK = 1 << 5,        /* it has a part for each link that the GPU has */
    FIELD_SHOWN = 1 << 6,           /* the probe reads it in any profile, for sickbay gpus */
    FIELD_MISTYPED = 1 << 7,        /* the vendor's own file declares it with the wrong type */
    FIELD_SPORADIC = 1 << 8,        /* an exporter may omit it until there is an error */
    FIELD_LINK_ERRORS = 1 << 9,     /* it counts faults of the GPU's links */
};

/* How the probe gets a field. */
enum field_way {
    WAY_NONE,
    WAY_CALL,         /* a function of its own */
    WAY_FIELD,        /* the driver's field `number` */
    WAY_LINK_SUM,     /* that field, plus the part's number, added up over the links */
    WAY_LINK_WORST,   /* the worst of that packed error rate over the links */
    WAY_LINK_COUNTER, /* each link's error counter `number` */
    WAY_TRAFFIC,      /* the growth of the links' throughput counters */
    WAY_PROFILING,    /* performance metric `number` */
    WAY_JUDGE,        /* from the error codes that the agent has seen */
};

/* One field, or a family of fields. A part's number replaces the "#" in the family's names. */
struct field {
    const uint16_t *ids; /* by part */
    size_t parts;
    const char *name;
    const char *new_name; /* in newer exporters; may be NULL */
    enum field_kind kind;
    const char *unit, *help;
    struct {
        enum field_way way;
        unsigned number;
    } driver;
    unsigned flags;

    enum profile profile;
    unsigned retention_days; /* suggested */
    unsigned first, last;    /* the generations that have it; 0 for no bound */
    unsigned since;          /* the first exporter that knows `name`; 0 for all that we know */
    const char *old_name;    /* in older exporters; may be NULL */
    unsigned by_link_label;  /* the same counts as the family that starts at this id */
};

/* A field that is not a family has only part 0. */
struct field_part {
    const struct field *field; /* NULL for none */
    unsigned part;
};

struct field_name {
    char text[80];
};

extern const char *const field_kind_names[];

struct field_part field_by_id(unsigned id);

/* Takes any of a field's names, in its own letter case. */
struct field_part field_by_name(struct span name);

/* Finds a family by a name that has "*" in place of the part's number. Returns NULL if none has
 * it. */
const struct field *field_family_by_name(struct span name);

/* Puts `part` into one of a field's names. */
struct field_name field_spell(const char *name, unsigned part);

/* Whether that model has the field. With no model, whether every GPU does. */
bool field_fits(const struct field *field, const struct gpu_model *model);

/* How many of its parts that model has. */
size_t field_parts_on(const struct field *field, const struct gpu_model *model);

/* Turns a packed error rate into a number. Any other value is returned unchanged. */
double field_unpack(const struct field *field, double value);

static inline unsigned field_id(struct field_part it)
{
    return it.field->ids[it.part];
}

static inline struct field_name field_name(struct field_part it)
{
    return field_spell(it.field->name, it.part);
}

static inline bool field_is_exported(const struct field *field)
{
    return field->ids[0] < FIELD_FIRST_OWN;
}

/* Its type in an exporter's file and in a scrape. */
static inline const char *field_type(const struct field *field)
{
    return field_kind_names[field->kind == KIND_BITMASK ? KIND_GAUGE : field->kind];
}

enum field_test {
    TEST_ABOVE,      /* the value is above `limit` */
    TEST_BELOW,      /* or below it */
    TEST_EQUALS,     /* or equal to it */
    TEST_BITS,       /* it has any of the bits of `limit` */
    TEST_RATE,       /* over the window, it grows by more than `limit` a second */
    TEST_ERROR_CODE, /* it is an error code, which the vendor's judge classifies */
};

/* A metric changes a status only through such a rule. The judge applies it whatever the metric's
 * source, and it is also written out as a Prometheus rule. */
struct field_rule {
    const struct rule *rule;
    unsigned field;
    enum field_test test;
    double limit;
    int64_t window_ms; /* a rate's window; for other tests, how long they must hold */

    unsigned plus_field; /* whose value is added first; or 0 */
    bool every_part;     /* test each part of the field's family separately */
    bool per_pcie_speed; /* the limit is for each GT/s of the model's link */
    bool probed;         /* the active probe reads it too */
    bool must_last;      /* a single reading raises nothing, not even a degraded finding */
};

/* Returns NaN if it depends on the model, and that is NULL. */
double field_rule_limit(const struct field_rule *row, const struct gpu_model *model);

bool field_rule_reads(const struct field_rule *row, unsigned id);
