/* SPDX-License-Identifier: Apache-2.0 */
/* vendor: the first table of a GPU back end: its names, ids and catalogs. Nothing here does I/O. */
#pragma once

#include "catalog/gpu/fields.h"
#include "catalog/rules.h"

enum {
    ERROR_OUTCOMES_MAX = 64
};

/* What an error code means for the node, once the rest of its line has been decoded. */
struct error_outcome {
    const char *name;
    enum status status;
    enum remedy remedy;
    bool certain;
    const char *remark; /* added to the summary; may be NULL */
    const char *next_step;
};

enum driver_code_meaning {
    MEANS_SUCCESS,
    MEANS_NO_FEATURE, /* this GPU or driver does not have it */
    MEANS_NO_ACCESS,  /* the call was not allowed, or could not be made */
    MEANS_RETRY,      /* a fault only if it persists */
    MEANS_FAULT,
};

/* A return code of the driver's library. */
struct driver_code {
    int code;
    const char *name;
    enum driver_code_meaning meaning;
    enum rule_id rule; /* for a retry or a fault */
    bool lists_none;   /* when the driver starts, it means that there are no GPUs */
};

struct pci_class_type {
    uint32_t class;   /* without the programming interface */
    const char *type; /* as device_type() gives it */
};

/* A pointer is never NULL unless its comment says so. A list ends with NULL or a row of zeros. */
struct gpu_vendor {
    enum gpu_vendor_id id;

    /* Words for messages. */
    const char *name, *library_name, *error_name, *link_name;
    const char *catalog_name, *catalog_version;         /* of its error codes; may be NULL */
    const char *reset_command;                          /* an example for repair.reset_command */
    const char *slow_start_cause, *slow_start_question; /* for a driver that starts late */

    /* Its devices, files and processes. */
    uint32_t pci_id;
    const struct pci_class_type *pci_classes;
    const char *driver;               /* in sysfs; the names of its other drivers start with this */
    const char *device_file;          /* each GPU's, without the number at its end */
    const char *version_file;         /* under the root */
    const char *const *watchers;      /* services that open GPUs only to monitor them */
    const char *switch_service;       /* that a node with switches must run; may be NULL */
    enum rule_id switch_service_rule; /* raised if it does not run */
    const char *const *wait_symbols;  /* prefixes of its driver's kernel functions */

    /* Its lines in the kernel log. */
    const char *log_tag;              /* the prefix of most of these lines */
    const char *const *error_starts;  /* of those that have an error code */
    const char *const *public_starts; /* of evidence that names a process only after "pid" */

    /* Its error codes. */
    const struct rule *error_rule, *switch_rule; /* whose findings have a code; may be NULL */
    uint32_t contained_code;                     /* a memory error that harmed only one job; or 0 */
    uint32_t unknown_code;                /* what a driver's event gives when it has no code */
    const struct error_outcome *outcomes; /* the first means no outcome */
    size_t outcome_count;
    char *(*describe_error)(const struct rule *rule, uint32_t code); /* the caller frees it */
    const struct driver_code *(*find_driver_code)(int code);         /* never NULL */

    /* Its models and metrics. */
    const struct gpu_model *models;
    const char *const *generations; /* oldest first, after an entry for "any" */
    bool (*is_virtual)(const char *product);
    const struct field *fields;
    const struct field_rule *field_rules;
    const char *series_prefix; /* of every name in its exporter's page */

    /* Its names in Kubernetes. */
    const char *const *resources;     /* as for fnmatch() */
    const char *plugin_label;         /* "true" runs its device plugin on a node */
    const struct reason_row *reasons; /* tried before the common ones */
};

#define GPU_BACKEND(id, vendor, ...) extern const struct gpu_vendor vendor;
#include "model/gpu_backends.def"
#undef GPU_BACKEND

extern const struct gpu_vendor *const gpu_vendors[GPU_VENDOR_COUNT + 1]; /* by id; ends with NULL */

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare
#define FOR_EACH_GPU_VENDOR(vendor) \
    for (const struct gpu_vendor *const *place = gpu_vendors, *vendor; (vendor = *place); place++)
#define FOR_EACH_FIELD(it)      \
    FOR_EACH_GPU_VENDOR (owner) \
        for (const struct field *it = owner->fields; it->name; it++)
#define FOR_EACH_FIELD_RULE(row) \
    FOR_EACH_GPU_VENDOR (owner)  \
        for (const struct field_rule *row = owner->field_rules; row->rule; row++)
// NOLINTEND(bugprone-macro-parentheses)

/* These return NULL if there is none. A rule has a vendor only if its findings have codes. */
const struct gpu_vendor *gpu_vendor_of_rule(const char *rule);
const struct gpu_vendor *gpu_vendor_of_switch_service(const char *name);
const struct gpu_vendor *gpu_vendor_of_pci_id(uint32_t pci_id);
const struct gpu_vendor *gpu_vendor_of_log_tag(struct span message);
