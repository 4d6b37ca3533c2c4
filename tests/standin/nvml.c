/* SPDX-License-Identifier: Apache-2.0 */
/* A stand-in for libnvidia-ml.so.1. On every call it reads the file that NVML_STANDIN names, so a
 * test can lose, drop or hang a GPU at any moment. The first line is the driver, and each further
 * line a GPU; both are words of the form key=value:
 *
 *   version, start_ms (how long a start takes with no other client)   of the driver
 *   pci, uuid, ecc, remap_pending, remap_failed, retiring, recovery   what the GPU reads
 *   channel_repair, tpc_repair, rows_corrected, rows_uncorrected      its other repairs
 *   serial, minor                              its board's serial number, and N of /dev/nvidiaN
 *   mig, or mig0, mig1, ...                           its MIG mode, or its MIG devices' UUIDs
 *   model, with _ for a space; milliwatts, mhz, reasons, replays, ... its metrics; see below
 *   f74, or f161.3 for link 3; a value may end in :TYPE               NVML's field of that number
 *   links, links_down (a mask), e2.3 (error counter 2 of link 3)      its NVLinks
 *   s0.3                                       what nvmlDeviceGetNvLinkState alone says of link 3
 *   gpm, or g5 for one metric                                         its profiling metrics
 *   fabric (the tens are its status code), fabric_mask, fabric_summary   its fabric
 *   degraded                                   the driver has shut its links after an error
 *   user, user2, user_mib, load                                       its processes, and their work
 *   a function's name, or "live" for all that reach the device        what the call does instead:
 *       a return code; "hang" until it is removed; "crash"; or "flaky", to fail and pass in turn
 *
 * A reading that is left out is not supported, and one whose value is !CODE fails with that code.
 * The version decides which calls are missing. tests/gpu/record.c writes a real driver's answers in
 * this format.
 *
 * Each call's name is added to NVML_STANDIN.calls, if that file exists. Each line "pci type data"
 * written to the FIFO NVML_STANDIN.events is an event. If NVML_STANDIN.cost exists, its 8 bytes add
 * up the nanoseconds of CPU that the calls take.
 */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "catalog/nvidia/nvml_codes.h"
#include "read/nvidia/nvml_api.h"

#define NVML_DECLARE(name, parameters) int name parameters;
NVML_FUNCTIONS(NVML_DECLARE)

enum {
    INVALID_ARGUMENT = 2,
    INSUFFICIENT_SIZE = 7,
    TIMEOUT = 10,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = NVML_CODE_ARGUMENT_VERSION_MISMATCH,
    DEVICES_MAX = 128,
    MIG_SLOTS = 7,
};

struct nvml_device {
    char pci[32];
    unsigned long long events; /* that it is registered for */
    char uuid_key[8];          /* of a MIG device */
};

struct nvml_event_set {
    FILE *fifo;
    pthread_mutex_t lock; /* as in driver 580, a wait holds it, and a registration needs it */
};

static struct nvml_device devices[DEVICES_MAX];

struct line {
    char text[32768]; /* empty if there is no such line */
};

static const char *find_value(const struct line *line, const char *key)
{
    char word[80];
    snprintf(word, sizeof word, " %s=", key);
    const char *found = strstr(line->text, word);
    return found ? found + strlen(word) : NULL;
}

static void copy_value(const struct line *line, const char *key, char *out, size_t size)
{
    const char *value = find_value(line, key);
    snprintf(out, size, "%.*s", value ? (int)strcspn(value, " \n") : 0, value ? value : "");
}

static int open_beside(const char *suffix, int flags)
{
    char path[PATH_MAX];
    const char *state = getenv("NVML_STANDIN");
    snprintf(path, sizeof path, "%s%s", state ? state : "", suffix);
    return open(path, flags | O_CLOEXEC, 0600);
}

static _Atomic int64_t *cost_ns;

__attribute__((constructor)) static void map_cost(void)
{
    int fd = open_beside(".cost", O_RDWR);
    if (fd < 0)
        return;
    cost_ns = mmap(NULL, sizeof *cost_ns, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

static int64_t cpu_ns(void)
{
    struct timespec now = {0};
    if (cost_ns)
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void add_cost(const int64_t *began_ns)
{
    if (cost_ns)
        *cost_ns += cpu_ns() - *began_ns;
}

/* Declares a call's line of the file, and adds the call's CPU time from here on to the cost. */
#define CALL_LINE(name)                                                           \
    __attribute__((cleanup(add_cost), unused)) const int64_t began_ns = cpu_ns(); \
    struct line name

/* Finds the line of `device`; or, without one, the line numbered `wanted`. */
static bool read_line(const struct nvml_device *device, unsigned wanted, struct line *line)
{
    const char *path = getenv("NVML_STANDIN");
    FILE *file = path ? fopen(path, "re") : NULL;
    bool found = false;

    line->text[0] = ' ';
    for (unsigned i = 0; file && !found && fgets(line->text + 1, sizeof line->text - 1, file);
         i++) {
        char pci[sizeof device->pci];
        copy_value(line, "pci", pci, sizeof pci);
        found = device ? strcmp(pci, device->pci) == 0 : i == wanted;
    }
    if (file)
        fclose(file);
    if (!found)
        line->text[0] = '\0';
    return found;
}

static void log_call(const char *name, const struct nvml_device *device)
{
    int fd = open_beside(".calls", O_WRONLY | O_APPEND);
    if (fd >= 0) {
        dprintf(fd, "%d %s %s\n", getpid(), name, device ? device->pci : "-");
        close(fd);
    }
}

/* Fails, hangs or crashes if the file says so for this call. Leaves the device's line in *line. */
static int begin_call(const char *name, const struct nvml_device *device, bool live,
                      struct line *line)
{
    static _Thread_local bool has_failed;
    log_call(name, device);

    for (;; usleep(5000)) {
        if (!read_line(device, 0, line))
            return live ? GPU_IS_LOST : NVML_CODE_SUCCESS;
        const char *behavior = find_value(line, name);
        if (!behavior && live)
            behavior = find_value(line, "live");
        if (!behavior)
            return NVML_CODE_SUCCESS;
        if (strncmp(behavior, "crash", 5) == 0)
            raise(SIGKILL);
        if (strncmp(behavior, "flaky", 5) == 0)
            return (has_failed = !has_failed) ? NVML_CODE_UNKNOWN : NVML_CODE_SUCCESS;
        if (strncmp(behavior, "hang", 4) != 0)
            return (int)strtol(behavior, NULL, 10);
    }
}

static int parse_number(const char *value, unsigned long long *out)
{
    if (!value || *value == '!')
        return value ? (int)strtol(value + 1, NULL, 10) : NVML_CODE_NOT_SUPPORTED;
    *out = strtoull(value, NULL, 10);
    return NVML_CODE_SUCCESS;
}

static int read_number(const struct line *line, const char *key, unsigned *out)
{
    unsigned long long wide = *out;
    int code = parse_number(find_value(line, key), &wide);
    *out = (unsigned)wide;
    return code;
}

static unsigned long long number_or(const struct line *line, const char *key,
                                    unsigned long long fallback)
{
    parse_number(find_value(line, key), &fallback);
    return fallback;
}

static int read_either(const char *name, const struct nvml_device *device, const char *key,
                       const char *other_key, unsigned *out)
{
    CALL_LINE(line);
    int code = begin_call(name, device, true, &line);
    return code ? code : read_number(&line, find_value(&line, key) ? key : other_key, out);
}

static int read_live(const char *name, const struct nvml_device *device, const char *key,
                     unsigned *out)
{
    return read_either(name, device, key, key, out);
}

static char driver_version[32];

/* Without persistence mode, the driver starts the GPUs for its first client and stops them after
 * its last. Each client holds a shared lock. */
static void start_gpus(unsigned long long start_ms)
{
    int clients = open_beside(".clients", O_RDWR | O_CREAT);
    if (flock(clients, LOCK_EX | LOCK_NB) == 0)
        poll(NULL, 0, (int)start_ms);
    flock(clients, LOCK_SH);
}

int nvmlInit_v2(void)
{
    CALL_LINE(line);
    int code = begin_call(__func__, NULL, false, &line);
    copy_value(&line, "version", driver_version, sizeof driver_version);
    if (!driver_version[0])
        snprintf(driver_version, sizeof driver_version, "570.158.01");
    if (find_value(&line, "start_ms"))
        start_gpus(number_or(&line, "start_ms", 0));
    return code;
}

int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    CALL_LINE(line);
    snprintf(version, size, "%s", driver_version);
    return begin_call(__func__, NULL, false, &line);
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    CALL_LINE(line);
    int code = begin_call(__func__, NULL, false, &line);
    for (*count = 0; read_line(NULL, *count + 1, &line);)
        ++*count;
    return code;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_device **out)
{
    CALL_LINE(line);
    if (!read_line(NULL, index + 1, &line) || index >= DEVICES_MAX)
        return INVALID_ARGUMENT;
    copy_value(&line, "pci", devices[index].pci, sizeof devices[index].pci);
    *out = &devices[index];
    return begin_call(__func__, *out, false, &line);
}

int nvmlDeviceGetPciInfo_v2(struct nvml_device *device, struct nvml_pci_info *info)
{
    CALL_LINE(line);
    snprintf(info->short_bus_id, sizeof info->short_bus_id, "%.15s", device->pci);
    return begin_call(__func__, device, false, &line);
}

int nvmlDeviceGetUUID(struct nvml_device *device, char *uuid, unsigned size)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, false, &line);
    copy_value(&line, device->uuid_key[0] ? device->uuid_key : "uuid", uuid, size);
    return code;
}

int nvmlDeviceGetTemperature(struct nvml_device *device, unsigned sensor, unsigned *celsius)
{
    return sensor ? INVALID_ARGUMENT : read_live(__func__, device, "celsius", celsius);
}

int nvmlDeviceGetTotalEccErrors(struct nvml_device *device, unsigned kind, unsigned counter,
                                unsigned long long *count)
{
    bool wanted = kind == NVML_API_ERRORS_UNCORRECTED && counter == NVML_API_COUNTER_VOLATILE;
    unsigned value = 0;
    int code = read_live(__func__, device, "ecc", &value);
    *count = wanted ? value : 1000; /* a healthy GPU may have many of the other kinds */
    return code;
}

int nvmlDeviceGetRetiredPagesPendingStatus(struct nvml_device *device, unsigned *pending)
{
    return read_live(__func__, device, "retiring", pending);
}

int nvmlDeviceGetMemoryInfo(struct nvml_device *device, struct nvml_memory *memory)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    unsigned long long total = number_or(&line, "total_mib", 80 << 10) << 20;
    *memory = (struct nvml_memory){total, total, 0};
    return code;
}

/* Defines a call that returns the number stored under `key`. */
#define DEFINE_GETTER(name, key)                          \
    int name(struct nvml_device *device, unsigned *value) \
    {                                                     \
        return read_live(__func__, device, key, value);   \
    }
DEFINE_GETTER(nvmlDeviceGetMinorNumber, "minor")
DEFINE_GETTER(nvmlDeviceGetPowerUsage, "milliwatts")
DEFINE_GETTER(nvmlDeviceGetEnforcedPowerLimit, "cap")
DEFINE_GETTER(nvmlDeviceGetPcieReplayCounter, "replays")
DEFINE_GETTER(nvmlDeviceGetCurrPcieLinkGeneration, "gen")
DEFINE_GETTER(nvmlDeviceGetCurrPcieLinkWidth, "lanes")
DEFINE_GETTER(nvmlDeviceGetMaxPcieLinkWidth, "max_lanes")

int nvmlDeviceGetMaxPcieLinkGeneration(struct nvml_device *device, unsigned *generation)
{
    return read_either(__func__, device, "max_gen", "gen", generation);
}

int nvmlDeviceGetName(struct nvml_device *device, char *name, unsigned size)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, false, &line);
    copy_value(&line, "model", name, size);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = ' ';
    return code || *name ? code : NVML_CODE_NOT_SUPPORTED;
}

int nvmlDeviceGetClockInfo(struct nvml_device *device, unsigned clock, unsigned *mhz)
{
    return read_live(__func__, device, clock == NVML_API_CLOCK_SM ? "mhz" : "memory_mhz", mhz);
}

int nvmlDeviceGetMaxClockInfo(struct nvml_device *device, unsigned clock, unsigned *mhz)
{
    return clock == NVML_API_CLOCK_SM ? read_live(__func__, device, "max_mhz", mhz)
                                      : INVALID_ARGUMENT;
}

static int read_reasons(const char *name, struct nvml_device *device, unsigned long long *reasons)
{
    unsigned bits = 0;
    int code = read_live(name, device, "reasons", &bits);
    *reasons = bits;
    return code;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(struct nvml_device *device, unsigned long long *bits)
{
    return read_reasons(__func__, device, bits);
}

static bool has_partitions(const struct line *line)
{
    return number_or(line, "mig", find_value(line, "mig0") != NULL);
}

static bool has_link(const struct line *line, unsigned link)
{
    return link < number_or(line, "links", 0);
}

/* With MIG the driver lists no link (subdeviceCtrlCmdBusGetNvlinkStatus). NVML's source is not
 * public, so it may show them as down instead. Set links_down to simulate that. */
static int read_link_state(const struct line *line, unsigned link, unsigned *active)
{
    if (!has_link(line, link) || (has_partitions(line) && !find_value(line, "links_down")))
        return NVML_CODE_NOT_SUPPORTED;
    *active = !(number_or(line, "links_down", 0) >> link & 1) && !find_value(line, "degraded");
    return NVML_CODE_SUCCESS;
}

/* The value for that link, or else for them all; or NULL. */
static const char *find_scoped(const struct line *line, char kind, unsigned number, unsigned link)
{
    char key[32];
    snprintf(key, sizeof key, "%c%u.%u", kind, number, link);
    const char *value = find_value(line, key);
    *strchr(key, '.') = '\0';
    return value ? value : find_value(line, key);
}

int nvmlDeviceGetNvLinkState(struct nvml_device *device, unsigned link, unsigned *active)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    const char *given = find_scoped(&line, 's', 0, link);
    unsigned long long state = 0;
    if (code || !given)
        return code ? code : read_link_state(&line, link, active);
    code = parse_number(given, &state);
    *active = (unsigned)state;
    return code;
}

int nvmlDeviceGetNvLinkErrorCounter(struct nvml_device *device, unsigned link, unsigned counter,
                                    unsigned long long *count)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    if (!code && !has_link(&line, link))
        return INVALID_ARGUMENT;
    return code ? code : parse_number(find_scoped(&line, 'e', counter, link), count);
}

/* Each process takes `stride` bytes of the caller's list. */
static int list_processes(const char *name, const struct nvml_device *device, unsigned *count,
                          struct nvml_process *processes, size_t stride)
{
    CALL_LINE(line);
    int code = begin_call(name, device, true, &line);
    unsigned pids[] = {number_or(&line, "user", 0), number_or(&line, "user2", 0)}, room = *count;
    *count = !!pids[0] + !!pids[1];
    for (unsigned i = 0; i < *count && i < room; i++) {
        struct nvml_process process = {pids[i], number_or(&line, "user_mib", 0) << 20};
        memset((char *)processes + i * stride, 0, stride);
        memcpy((char *)processes + i * stride, &process, sizeof process);
    }
    return code || *count <= room ? code : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetComputeRunningProcesses_v2(struct nvml_device *device, unsigned *count,
                                            struct nvml_process *processes)
{
    return list_processes(__func__, device, count, processes, sizeof *processes);
}

#ifndef OLD_DRIVER
/* For example, 535086 for 535.86.10. */
static unsigned long driver_release(void)
{
    char *rest;
    unsigned long major = strtoul(driver_version, &rest, 10);
    return major * 1000 + strtoul(rest + (*rest != '\0'), NULL, 10);
}

int nvmlDeviceGetSerial(struct nvml_device *device, char *serial, unsigned size)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    copy_value(&line, "serial", serial, size);
    return code || serial[0] ? code : NVML_CODE_NOT_SUPPORTED;
}

int nvmlDeviceGetCurrentClocksEventReasons(struct nvml_device *device, unsigned long long *bits)
{
    return read_reasons(__func__, device, bits);
}

int nvmlDeviceGetMigMode(struct nvml_device *device, unsigned *mode, unsigned *after_reset)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    *mode = *after_reset = has_partitions(&line);
    return code;
}

int nvmlDeviceGetEncoderUtilization(struct nvml_device *device, unsigned *percent, unsigned *us)
{
    *us = 167000;
    return read_live(__func__, device, "video", percent);
}

int nvmlDeviceGetDecoderUtilization(struct nvml_device *device, unsigned *percent, unsigned *us)
{
    *us = 167000;
    return read_either(__func__, device, "decoder", "video", percent);
}

int nvmlDeviceGetMarginTemperature(struct nvml_device *device, struct nvml_margin *margin)
{
    if (margin->version != NVML_API_MARGIN_V1)
        return VERSION_MISMATCH;
    return read_live(__func__, device, "margin", (unsigned *)&margin->celsius);
}

int nvmlDeviceGetMemoryInfo_v2(struct nvml_device *device, struct nvml_memory_v2 *memory)
{
    CALL_LINE(line);
    if (memory->version != NVML_API_MEMORY_V2)
        return VERSION_MISMATCH;
    int code = begin_call(__func__, device, true, &line);
    memory->total = number_or(&line, "total_mib", 80 << 10) << 20;
    memory->reserved = number_or(&line, "reserved_mib", 1 << 10) << 20;
    memory->used = number_or(&line, "used_mib", 2 << 10) << 20;
    memory->free = memory->total - memory->reserved - memory->used;
    return code;
}

int nvmlDeviceGetSramEccErrorStatus(struct nvml_device *device, struct nvml_sram *sram)
{
    if (sram->version != NVML_API_SRAM_V1)
        return VERSION_MISMATCH;
    return read_live(__func__, device, "sram", &sram->exceeded);
}

int nvmlDeviceGetUnrepairableMemoryFlag_v1(struct nvml_device *device,
                                           struct nvml_unrepairable *out)
{
    return read_live(__func__, device, "unrepairable", &out->impossible);
}

int nvmlDeviceGetRepairStatus(struct nvml_device *device, struct nvml_repair *repair)
{
    CALL_LINE(line);
    if (repair->version != NVML_API_REPAIR_V1)
        return VERSION_MISMATCH;
    int code = begin_call(__func__, device, true, &line);
    repair->channel_pending = number_or(&line, "channel_repair", 0);
    repair->tpc_pending = number_or(&line, "tpc_repair", 0);
    bool has_any = find_value(&line, "channel_repair") || find_value(&line, "tpc_repair");
    return code || has_any ? code : NVML_CODE_NOT_SUPPORTED;
}

int nvmlDeviceGetVirtualizationMode(struct nvml_device *device, unsigned *mode)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, false, &line);
    *mode = number_or(&line, "virtualization", 0);
    return code;
}

struct nvml_sample {
    const struct nvml_device *device;
    unsigned percent, order;
};

int nvmlGpmSampleAlloc(struct nvml_sample **out)
{
    CALL_LINE(line);
    int code = begin_call(__func__, NULL, false, &line);
    if (code)
        return code;
    *out = calloc(1, sizeof **out);
    return *out ? NVML_CODE_SUCCESS : NVML_CODE_UNKNOWN;
}

int nvmlGpmSampleGet(struct nvml_device *device, struct nvml_sample *sample)
{
    static _Atomic unsigned taken;
    sample->order = ++taken;
    sample->device = device;
    return read_live(__func__, device, "gpm", &sample->percent);
}

int nvmlGpmMetricsGet(struct nvml_performance *query)
{
    if (query->version != NVML_API_PERFORMANCE_V1 || !query->earlier->order ||
        query->earlier->order >= query->later->order)
        return INVALID_ARGUMENT;
    CALL_LINE(line);
    int code = begin_call(__func__, query->later->device, false, &line);
    for (unsigned i = 0; i < query->count; i++) {
        const char *given = find_scoped(&line, 'g', query->metrics[i].id, 0);
        unsigned long long value = query->later->percent;
        query->metrics[i].code = given ? parse_number(given, &value) : NVML_CODE_SUCCESS;
        query->metrics[i].value = (double)value;
    }
    return code;
}

int nvmlEventSetCreate(struct nvml_event_set **out)
{
    static struct nvml_event_set set = {.lock = PTHREAD_MUTEX_INITIALIZER};
    CALL_LINE(line);
    int code = begin_call(__func__, NULL, false, &line);
    int fd = code ? -1 : open_beside(".events", O_RDWR);
    if (fd < 0)
        return code ? code : NVML_CODE_NOT_SUPPORTED;
    set.fifo = fdopen(fd, "r");
    setvbuf(set.fifo, NULL, _IONBF, 0);
    *out = &set;
    return NVML_CODE_SUCCESS;
}

static unsigned long long supported_events(const struct line *line)
{
    return number_or(line, "events",
                     NVML_API_EVENT_XID | NVML_API_EVENT_DOUBLE_BIT | NVML_API_EVENT_MIG_CHANGE |
                         NVML_API_EVENT_RETIREMENT | NVML_API_EVENT_RECOVERY_ACTION);
}

int nvmlDeviceGetSupportedEventTypes(struct nvml_device *device, unsigned long long *types)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, false, &line);
    *types = supported_events(&line);
    return code;
}

int nvmlDeviceRegisterEvents(struct nvml_device *device, unsigned long long types,
                             struct nvml_event_set *set)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, false, &line);
    if (code || !set || types & ~supported_events(&line))
        return code ? code : NVML_CODE_NOT_SUPPORTED;
    pthread_mutex_lock(&set->lock);
    device->events = types;
    pthread_mutex_unlock(&set->lock);
    return NVML_CODE_SUCCESS;
}

int nvmlEventSetWait_v2(struct nvml_event_set *set, struct nvml_event *event, unsigned timeout_ms)
{
    CALL_LINE(line);
    char text[128];
    int code = begin_call(__func__, NULL, false, &line);
    if (code)
        return code;
    pthread_mutex_lock(&set->lock);
    int ready = poll(&(struct pollfd){fileno(set->fifo), POLLIN}, 1, (int)timeout_ms);
    pthread_mutex_unlock(&set->lock);
    if (ready != 1 || !fgets(text, sizeof text, set->fifo))
        return TIMEOUT;

    char *rest = text;
    const char *pci = strsep(&rest, " ");
    event->type = strtoull(rest, &rest, 0);
    event->data = strtoull(rest, NULL, 0);
    for (event->device = devices; event->device < devices + DEVICES_MAX; event->device++)
        if (strcmp(event->device->pci, pci) == 0 && (event->device->events & event->type))
            return NVML_CODE_SUCCESS;
    return TIMEOUT;
}

int nvmlDeviceGetPciInfo_v3(struct nvml_device *device, struct nvml_pci_info *info)
{
    CALL_LINE(line);
    snprintf(info->bus_id, sizeof info->bus_id, "0000%.15s", device->pci);
    for (char *at = info->bus_id; *at; at++)
        if (*at >= 'a')
            *at -= 'a' - 'A';
    return begin_call(__func__, device, false, &line);
}

int nvmlDeviceGetTemperatureV(struct nvml_device *device, struct nvml_temperature *temperature)
{
    if (temperature->version != NVML_API_TEMPERATURE_V1)
        return VERSION_MISMATCH;
    return read_live(__func__, device, "celsius", (unsigned *)&temperature->celsius);
}

int nvmlDeviceGetRemappedRows(struct nvml_device *device, unsigned *corrected,
                              unsigned *uncorrected, unsigned *pending, unsigned *failed)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    *corrected = number_or(&line, "rows_corrected", 2); /* rows remapped long ago are no fault */
    *uncorrected = number_or(&line, "rows_uncorrected", 2);
    if (!code)
        code = read_number(&line, "remap_pending", pending);
    return code ? code : read_number(&line, "remap_failed", failed);
}

/* Gives the same answers as the driver's subdeviceCtrlCmdGetGpuFabricProbeInfo. */
static int read_fabric(const struct line *line, struct nvml_fabric_v3 *fabric)
{
    unsigned state = 0;
    int code = read_number(line, "fabric", &state);
    if (state && find_value(line, "degraded"))
        state = NVML_CODE_NOT_SUPPORTED * 10 + NVML_API_FABRIC_COMPLETED;
    fabric->state = (unsigned char)(state % 10);
    fabric->status = (int)state / 10;
    /* A healthy fabric has "false" in each of four fields, and "none" for a wrong configuration. */
    fabric->mask = number_or(line, "fabric_mask", state == NVML_API_FABRIC_COMPLETED ? 0x1aa : 0);
    fabric->summary = number_or(line, "fabric_summary", fabric->mask == 0x1aa);
    return code;
}

int nvmlDeviceGetGpuFabricInfo(struct nvml_device *device, struct nvml_fabric *fabric)
{
    CALL_LINE(line);
    struct nvml_fabric_v3 whole = {0};
    int code = begin_call(__func__, device, true, &line);
    code = code ? code : read_fabric(&line, &whole);
    *fabric = (struct nvml_fabric){.state = whole.state, .status = whole.status};
    return code;
}

/* The call was added in driver 550. fabric_version is the latest structure that it accepts. */
int nvmlDeviceGetGpuFabricInfoV(struct nvml_device *device, struct nvml_fabric_v3 *fabric)
{
    CALL_LINE(line);
    if (driver_release() < 550000)
        return NVML_CODE_FUNCTION_NOT_FOUND;
    int code = begin_call(__func__, device, true, &line);
    bool is_v3 =
        fabric->version == NVML_API_FABRIC_V3 && number_or(&line, "fabric_version", 3) >= 3;
    if (code || (!is_v3 && fabric->version != NVML_API_FABRIC_V2))
        return code ? code : VERSION_MISMATCH;

    struct nvml_fabric_v3 whole = {fabric->version};
    code = read_fabric(&line, &whole);
    memcpy(fabric, &whole, is_v3 ? sizeof whole : sizeof(struct nvml_fabric_v2));
    return code;
}

int nvmlDeviceGetMaxMigDeviceCount(struct nvml_device *device, unsigned *count)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    *count = number_or(&line, "places", strstr(line.text, " mig") ? MIG_SLOTS : 0);
    return code;
}

int nvmlDeviceGetMigDeviceHandleByIndex(struct nvml_device *device, unsigned index,
                                        struct nvml_device **out)
{
    static struct nvml_device children[DEVICES_MAX][MIG_SLOTS];
    CALL_LINE(line);
    int code = index < MIG_SLOTS ? begin_call(__func__, device, true, &line) : INVALID_ARGUMENT;
    if (code)
        return code;

    *out = &children[device - devices][index];
    **out = *device;
    snprintf((*out)->uuid_key, sizeof(*out)->uuid_key, "mig%u", index);
    return find_value(&line, (*out)->uuid_key) ? NVML_CODE_SUCCESS : NVML_CODE_NOT_FOUND;
}

/* The call was added in driver 510. From 535.43 to 535.86 a process has one more 8-byte member. */
int nvmlDeviceGetComputeRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                            struct nvml_process *processes)
{
    bool is_wide = driver_release() >= 535043 && driver_release() <= 535086;
    if (driver_release() < 510000)
        return NVML_CODE_FUNCTION_NOT_FOUND;
    return list_processes(__func__, device, count, processes, is_wide ? 32 : 24);
}

int nvmlDeviceGetUtilizationRates(struct nvml_device *device, struct nvml_utilization *load)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    load->memory = number_or(&line, "memory_load", 0);
    return code ? code : read_number(&line, "load", &load->gpu);
}

static void set_field(struct nvml_field *field, int type, unsigned long long value)
{
    field->type = type;
    field->value.wide = ULLONG_MAX; /* only the typed part has a meaning */
    if (type == NVML_API_VALUE_DOUBLE)
        memcpy(&field->value, &(double){(double)value}, sizeof(double));
    else if (type == NVML_API_VALUE_UNSIGNED_SHORT)
        field->value.narrowest = (unsigned short)value;
    else if (type == NVML_API_VALUE_UNSIGNED_INT || type == NVML_API_VALUE_SIGNED_INT)
        field->value.narrow = (unsigned)value;
    else
        field->value.wide = value;
}

/* A field's own key, such as f74, overrides the key that it shares with a function. */
static void read_field(const struct line *line, struct nvml_field *field)
{
    const char *given = find_scoped(line, 'f', field->id, field->scope);
    unsigned narrow = 0;
    if (given) {
        unsigned long long value = 0;
        const char *type = given + strcspn(given, ": \n");
        field->code = parse_number(given, &value);
        set_field(field,
                  *type == ':' ? (int)strtol(type + 1, NULL, 10)
                               : NVML_API_VALUE_UNSIGNED_LONG_LONG,
                  value);
        return;
    }
    if (field->id == NVML_API_FIELD_REMAP_PENDING)
        field->code = read_number(line, "remap_pending", &narrow);
    else if (field->id == NVML_API_FIELD_REMAP_FAILED)
        field->code = read_number(line, "remap_failed", &narrow);
    else if (field->id == NVML_API_FIELD_RECOVERY_ACTION)
        field->code = read_number(line, "recovery", &narrow);
    else if (field->id == NVML_API_FIELD_LINK_STATE)
        field->code = read_link_state(line, field->scope, &narrow);
    else
        field->code = NVML_CODE_NOT_SUPPORTED;
    set_field(field, NVML_API_VALUE_UNSIGNED_INT, narrow);
}

int nvmlDeviceGetFieldValues(struct nvml_device *device, int count, struct nvml_field *fields)
{
    CALL_LINE(line);
    int code = begin_call(__func__, device, true, &line);
    for (struct nvml_field *field = fields; !code && field < fields + count; field++)
        read_field(&line, field);
    return code;
}
#endif
