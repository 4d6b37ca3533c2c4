/* SPDX-License-Identifier: Apache-2.0 */
/* backend: the third table of a GPU back end: how to read its driver, its files and its text. */
#pragma once

#include <jansson.h>

#include "catalog/gpu/vendor.h"
#include "model/sample.h"
#include "read/gpu/probe_shm.h"

struct host_source;

/* Where to look for the driver's library: its name, and the settings root and gpu.driver_root. */
struct library_search {
    const char *name, *root, *driver_root;
};

/* The parts of a vendor's bug report. */
enum section {
    SECTION_NONE,         /* not a bug report */
    SECTION_OTHER,        /* the output of some other command */
    SECTION_QUOTED_FILE,  /* such as the installer's log, which has old kernel messages */
    SECTION_LOG_FILE,     /* lines of /var/log, from any boot */
    SECTION_THIS_BOOT,    /* dmesg, or journalctl -b -0 */
    SECTION_EARLIER_BOOT, /* journalctl -b -1 and -2 */
};

enum series_label {
    LABEL_UUID,
    LABEL_PCI,
    LABEL_INDEX,
    LABEL_MODEL,
    LABEL_HOST,
    LABEL_TARGET,   /* what Prometheus scraped */
    LABEL_INSTANCE, /* a partition */
    LABEL_LINK,
    LABEL_COUNT,
};

/* One line of an exporter's page. */
struct series {
    struct span name, labels[LABEL_COUNT];
    double value; /* NaN if it is blank */
};

struct gpu_reader {
    /* These call the driver, which can hang, so they run only in a child. */

    /* Loads the library the first time, and returns how many GPUs the driver lists. The caller
     * finishes the series. */
    unsigned (*list_gpus)(struct probe_series *series, const struct library_search *library);
    /* Reads one GPU's health and links. If the series has never finished, the GPU is new. The
     * caller finishes the series. */
    void (*read_gpu)(struct probe_series *series, unsigned index,
                     const struct probe_request *request);
    /* Reads the metrics of a GPU that read_gpu() has just read without a failure. */
    void (*measure_gpu)(unsigned index, const struct measure_request *request,
                        struct metrics_slot *slot);
    /* Subscribes to the driver's events. Returns false if the driver does not support them. */
    bool (*listen)(struct probe_series *series);
    /* Waits for an event of the `count` GPUs, and gives its GPU's index, or GPUS_MAX. Returns false
     * if none came. Only one thread may call it. */
    bool (*await_event)(unsigned count, struct probe_notice *out, unsigned *out_index);
    /* Lists the processes that hold GPU memory. Any error is written to use->error. */
    void (*read_users)(const struct library_search *library, struct gpu_use *use);

    /* These read files. */

    /* Fills in what /dev and /sys/module under `root` add to a snapshot. */
    void (*read_driver_files)(int root, struct gpu_snapshot *snapshot);
    /* Finds the number of a GPU's device file. Fails with -ETIMEDOUT if the driver is stuck. */
    int (*find_device_number)(const char *root, const char *pci, uint64_t *out);
    /* Whether the node must run the vendor's switch_service. Without `is_thorough` it is quick, and
     * returns true if it cannot decide. */
    bool (*needs_switch_service)(const struct host_source *source, bool is_thorough);
    /* Finds from a Node's labels what the vendor's Kubernetes operator is doing to the driver. */
    enum driver_work (*find_driver_work)(const json_t *labels, const char *root);

    /* These only parse text. */

    /* Returns 1 for a kernel message with an error code, and fills in out's kind, count and
     * details. Returns -EBADMSG if its code cannot be read, and 0 for any other message. */
    int (*parse_error)(struct span message, struct observation *out);
    /* Whether `message` starts like such a line, and ends before its code is complete. */
    bool (*error_is_cut)(struct span message);
    /* Whether such a line is quoted anywhere in `text`. */
    bool (*error_is_quoted)(struct span text);
    /* Whether a message that starts with the vendor's log_tag can have several lines. */
    bool (*message_has_parts)(struct span message);
    /* Whether `line` is a heading of a bug report. If so, it sets *section. */
    bool (*parse_report_heading)(struct span line, enum section *section);
    /* Returns the report's own host name, if `line` has it; otherwise an empty span. */
    struct span (*parse_report_host)(struct span line);
    /* Parses a line that starts with the vendor's series_prefix. */
    bool (*parse_series)(struct span line, struct series *out);
};

#define GPU_BACKEND(id, vendor, judge, reader) extern const struct gpu_reader reader;
#include "model/gpu_backends.def"
#undef GPU_BACKEND

extern const struct gpu_reader *const gpu_readers[GPU_VENDOR_COUNT];
