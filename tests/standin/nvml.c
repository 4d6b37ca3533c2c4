/* SPDX-License-Identifier: Apache-2.0 */
/* A stand-in for libnvidia-ml.so.1. On every call it reads the file that NVML_STANDIN names, so a
 * test can lose, drop or hang a GPU at any moment. The first line is the driver, and each further
 * line a GPU; both are words of the form key=value:
 *
 *   pci, uuid, ecc, remap_pending, remap_failed, retiring, recovery, fabric   what the GPU reads
 *       (the tens of fabric are its status code)
 *   serial                                                            its board's serial number
 *   mig0, mig1, ...                                                   its MIG devices' UUIDs
 *   model, with _ for a space; milliwatts, mhz, reasons, replays, ... its metrics; see below
 *   f74, or f161.3 for link 3                                         NVML's field of that number
 *   links, links_down (a mask), e2.3 (error counter 2 of link 3)      its NVLinks
 *   user, user_mib, load                                              a process on it, and its work
 *   a function's name, or "live" for all that reach the device        what the call does instead:
 *       a return code; "hang" until the word goes; "crash"; or "flaky", to fail only at first
 *
 * A reading that is left out is not supported. Each call's name is added to NVML_STANDIN.calls, if
 * that file exists. Each line "pci type data" written to the FIFO NVML_STANDIN.events is an event.
 */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "catalog/nvml_codes.h"
#include "read/nvml_api.h"

#define NVML_DECLARE(name, parameters) int name parameters;
NVML_FUNCTIONS(NVML_DECLARE)

enum {
    INVALID_ARGUMENT = 2,
    TIMEOUT = 10,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 25,
    DEVICES_MAX = 128,
    MIG_PLACES = 7,
};

struct nvml_device {
    char pci[32];
    unsigned long long events; /* that it is registered for */
    char uuid_key[8];          /* of a MIG device */
};

struct nvml_event_set {
    FILE *fifo;
};

static struct nvml_device devices[DEVICES_MAX];

struct line {
    char text[2048]; /* empty if there is no such line */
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

/* Finds the line of `device`; or, without one, the line numbered `wanted`. */
static struct line read_line(const struct nvml_device *device, unsigned wanted)
{
    const char *path = getenv("NVML_STANDIN");
    FILE *file = path ? fopen(path, "re") : NULL;
    struct line line = {" "};
    bool found = false;

    for (unsigned i = 0; file && !found && fgets(line.text + 1, sizeof line.text - 1, file); i++) {
        char pci[sizeof device->pci];
        copy_value(&line, "pci", pci, sizeof pci);
        found = device ? strcmp(pci, device->pci) == 0 : i == wanted;
    }
    if (file)
        fclose(file);
    return found ? line : (struct line){""};
}

static int open_beside(const char *suffix, int flags)
{
    char path[PATH_MAX];
    const char *state = getenv("NVML_STANDIN");
    snprintf(path, sizeof path, "%s%s", state ? state : "", suffix);
    return open(path, flags | O_CLOEXEC);
}

static void log_call(const char *name, const struct nvml_device *device)
{
    int fd = open_beside(".calls", O_WRONLY | O_APPEND);
    if (fd < 0)
        return;
    dprintf(fd, "%d %s %s\n", getpid(), name, device ? device->pci : "-");
    close(fd);
}

/* Does what the file says of this call, and leaves the device's line in *line. */
static int enter(const char *name, const struct nvml_device *device, bool live, struct line *line)
{
    static _Thread_local bool flaked;
    log_call(name, device);

    for (;; usleep(5000)) {
        *line = read_line(device, 0);
        if (!line->text[0])
            return live ? GPU_IS_LOST : NVML_CODE_SUCCESS;
        const char *deed = find_value(line, name);
        if (!deed && live)
            deed = find_value(line, "live");
        if (!deed)
            return NVML_CODE_SUCCESS;
        if (strncmp(deed, "crash", 5) == 0)
            raise(SIGKILL);
        if (strncmp(deed, "flaky", 5) == 0)
            return (flaked = !flaked) ? NVML_CODE_UNKNOWN : NVML_CODE_SUCCESS;
        if (strncmp(deed, "hang", 4) != 0)
            return (int)strtol(deed, NULL, 10);
    }
}

static int read_number(const struct line *line, const char *key, unsigned *out)
{
    const char *value = find_value(line, key);
    if (value)
        *out = (unsigned)strtoul(value, NULL, 10);
    return value ? NVML_CODE_SUCCESS : NVML_CODE_NOT_SUPPORTED;
}

static int read_live(const char *name, const struct nvml_device *device, const char *key,
                     unsigned *out)
{
    struct line line;
    int code = enter(name, device, true, &line);
    return code ? code : read_number(&line, key, out);
}

int nvmlInit_v2(void)
{
    struct line line;
    return enter(__func__, NULL, false, &line);
}

int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    struct line line;
    snprintf(version, size, "570.158.01");
    return enter(__func__, NULL, false, &line);
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    struct line line;
    int code = enter(__func__, NULL, false, &line);
    for (*count = 0; read_line(NULL, *count + 1).text[0];)
        ++*count;
    return code;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_device **out)
{
    struct line line = read_line(NULL, index + 1);
    if (!line.text[0] || index >= DEVICES_MAX)
        return INVALID_ARGUMENT;
    copy_value(&line, "pci", devices[index].pci, sizeof devices[index].pci);
    *out = &devices[index];
    return enter(__func__, *out, false, &line);
}

int nvmlDeviceGetPciInfo_v2(struct nvml_device *device, struct nvml_pci_info *info)
{
    struct line line;
    snprintf(info->short_bus_id, sizeof info->short_bus_id, "%.15s", device->pci);
    return enter(__func__, device, false, &line);
}

int nvmlDeviceGetUUID(struct nvml_device *device, char *uuid, unsigned size)
{
    struct line line;
    int code = enter(__func__, device, false, &line);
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
    struct line line;
    *memory = (struct nvml_memory){80ULL << 30, 80ULL << 30, 0};
    return enter(__func__, device, true, &line);
}

/* Each gives the number under its key. */
#define GIVES(name, key)                                  \
    int name(struct nvml_device *device, unsigned *value) \
    {                                                     \
        return read_live(__func__, device, key, value);   \
    }
GIVES(nvmlDeviceGetPowerUsage, "milliwatts")
GIVES(nvmlDeviceGetEnforcedPowerLimit, "cap")
GIVES(nvmlDeviceGetPcieReplayCounter, "replays")
GIVES(nvmlDeviceGetCurrPcieLinkGeneration, "gen")
GIVES(nvmlDeviceGetMaxPcieLinkGeneration, "gen")
GIVES(nvmlDeviceGetCurrPcieLinkWidth, "lanes")
GIVES(nvmlDeviceGetMaxPcieLinkWidth, "max_lanes")

int nvmlDeviceGetName(struct nvml_device *device, char *name, unsigned size)
{
    struct line line;
    int code = enter(__func__, device, false, &line);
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

static bool has_link(const struct line *line, unsigned link)
{
    unsigned links = 0;
    read_number(line, "links", &links);
    return link < links;
}

static int read_link_state(const struct line *line, unsigned link, unsigned *active)
{
    unsigned down = 0;
    read_number(line, "links_down", &down);
    *active = !(down >> link % 32 & 1);
    return has_link(line, link) ? NVML_CODE_SUCCESS : NVML_CODE_NOT_SUPPORTED;
}

int nvmlDeviceGetNvLinkState(struct nvml_device *device, unsigned link, unsigned *active)
{
    struct line line;
    int code = enter(__func__, device, true, &line);
    return code ? code : read_link_state(&line, link, active);
}

/* The value for that link, or else for them all. */
static int read_scoped(const struct line *line, char kind, unsigned number, unsigned link,
                       unsigned long long *out)
{
    char key[32];
    snprintf(key, sizeof key, "%c%u.%u", kind, number, link);
    const char *value = find_value(line, key);
    *strchr(key, '.') = '\0';
    value = value ? value : find_value(line, key);
    if (value)
        *out = strtoull(value, NULL, 10);
    return value ? NVML_CODE_SUCCESS : NVML_CODE_NOT_SUPPORTED;
}

int nvmlDeviceGetNvLinkErrorCounter(struct nvml_device *device, unsigned link, unsigned counter,
                                    unsigned long long *count)
{
    struct line line;
    int code = enter(__func__, device, true, &line);
    if (!code && !has_link(&line, link))
        return INVALID_ARGUMENT;
    return code ? code : read_scoped(&line, 'e', counter, link, count);
}

#ifndef OLD_DRIVER
int nvmlDeviceGetSerial(struct nvml_device *device, char *serial, unsigned size)
{
    struct line line;
    int code = enter(__func__, device, true, &line);
    copy_value(&line, "serial", serial, size);
    return code || serial[0] ? code : NVML_CODE_NOT_SUPPORTED;
}

int nvmlDeviceGetCurrentClocksEventReasons(struct nvml_device *device, unsigned long long *bits)
{
    return read_reasons(__func__, device, bits);
}

int nvmlDeviceGetMigMode(struct nvml_device *device, unsigned *mode, unsigned *after_reset)
{
    struct line line;
    int code = enter(__func__, device, true, &line);
    *mode = *after_reset = find_value(&line, "mig0") != NULL;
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
    return read_live(__func__, device, "video", percent);
}

int nvmlDeviceGetMarginTemperature(struct nvml_device *device, struct nvml_margin *margin)
{
    if (margin->version != NVML_API_MARGIN_V1)
        return VERSION_MISMATCH;
    return read_live(__func__, device, "margin", (unsigned *)&margin->celsius);
}

int nvmlDeviceGetMemoryInfo_v2(struct nvml_device *device, struct nvml_memory_v2 *memory)
{
    struct line line;
    if (memory->version != NVML_API_MEMORY_V2)
        return VERSION_MISMATCH;
    *memory =
        (struct nvml_memory_v2){memory->version, 80ULL << 30, 1ULL << 30, 77ULL << 30, 2ULL << 30};
    return enter(__func__, device, true, &line);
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

struct nvml_sample {
    unsigned percent, order;
};

int nvmlGpmSampleAlloc(struct nvml_sample **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? NVML_CODE_SUCCESS : NVML_CODE_UNKNOWN;
}

int nvmlGpmSampleGet(struct nvml_device *device, struct nvml_sample *sample)
{
    static _Atomic unsigned taken;
    sample->order = ++taken;
    return read_live(__func__, device, "gpm", &sample->percent);
}

int nvmlGpmMetricsGet(struct nvml_performance *query)
{
    if (query->version != NVML_API_PERFORMANCE_V1 || !query->earlier->order ||
        query->earlier->order >= query->later->order)
        return INVALID_ARGUMENT;
    for (unsigned i = 0; i < query->count; i++)
        query->metrics[i].value = query->later->percent;
    return NVML_CODE_SUCCESS;
}

int nvmlEventSetCreate(struct nvml_event_set **out)
{
    static struct nvml_event_set set;
    int fd = open_beside(".events", O_RDWR);
    if (fd < 0)
        return NVML_CODE_NOT_SUPPORTED;
    set.fifo = fdopen(fd, "r");
    setvbuf(set.fifo, NULL, _IONBF, 0);
    *out = &set;
    return NVML_CODE_SUCCESS;
}

int nvmlDeviceGetSupportedEventTypes(struct nvml_device *device, unsigned long long *types)
{
    struct line line;
    *types = NVML_API_EVENT_XID | NVML_API_EVENT_RECOVERY_ACTION;
    return enter(__func__, device, false, &line);
}

int nvmlDeviceRegisterEvents(struct nvml_device *device, unsigned long long types,
                             struct nvml_event_set *set)
{
    struct line line;
    if (!set || types & ~(unsigned long long)(NVML_API_EVENT_XID | NVML_API_EVENT_RECOVERY_ACTION))
        return NVML_CODE_NOT_SUPPORTED;
    device->events = types;
    return enter(__func__, device, false, &line);
}

int nvmlEventSetWait_v2(struct nvml_event_set *set, struct nvml_event *event, unsigned timeout_ms)
{
    char text[128];
    if (poll(&(struct pollfd){fileno(set->fifo), POLLIN}, 1, (int)timeout_ms) != 1 ||
        !fgets(text, sizeof text, set->fifo))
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
    struct line line;
    snprintf(info->bus_id, sizeof info->bus_id, "0000%.15s", device->pci);
    for (char *at = info->bus_id; *at; at++)
        if (*at >= 'a')
            *at -= 'a' - 'A';
    return enter(__func__, device, false, &line);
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
    struct line line;
    *corrected = *uncorrected = 2; /* rows remapped long ago are no fault */
    int code = enter(__func__, device, true, &line);
    if (!code)
        code = read_number(&line, "remap_pending", pending);
    return code ? code : read_number(&line, "remap_failed", failed);
}

int nvmlDeviceGetGpuFabricInfo(struct nvml_device *device, struct nvml_fabric *fabric)
{
    unsigned state = 0;
    int code = read_live(__func__, device, "fabric", &state);
    *fabric = (struct nvml_fabric){.state = (unsigned char)(state % 10), .status = (int)state / 10};
    return code;
}

int nvmlDeviceGetMaxMigDeviceCount(struct nvml_device *device, unsigned *count)
{
    struct line line;
    int code = enter(__func__, device, true, &line);
    *count = strstr(line.text, " mig") ? MIG_PLACES : 0;
    return code;
}

int nvmlDeviceGetMigDeviceHandleByIndex(struct nvml_device *device, unsigned index,
                                        struct nvml_device **out)
{
    static struct nvml_device children[DEVICES_MAX][MIG_PLACES];
    struct line line;
    int code = index < MIG_PLACES ? enter(__func__, device, true, &line) : INVALID_ARGUMENT;
    if (code)
        return code;

    *out = &children[device - devices][index];
    **out = *device;
    snprintf((*out)->uuid_key, sizeof(*out)->uuid_key, "mig%u", index);
    return find_value(&line, (*out)->uuid_key) ? NVML_CODE_SUCCESS : NVML_CODE_NOT_FOUND;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct nvml_device *device, unsigned *count,
                                            struct nvml_process *processes)
{
    struct line line;
    unsigned pid = 0, mib = 0;
    int code = enter(__func__, device, true, &line);
    read_number(&line, "user_mib", &mib);
    *count = *count && read_number(&line, "user", &pid) == NVML_CODE_SUCCESS;
    if (*count)
        *processes = (struct nvml_process){pid, (unsigned long long)mib << 20};
    return code;
}

int nvmlDeviceGetUtilizationRates(struct nvml_device *device, struct nvml_utilization *load)
{
    return read_live(__func__, device, "load", &load->gpu);
}

int nvmlDeviceGetFieldValues(struct nvml_device *device, int count, struct nvml_field *fields)
{
    struct line line;
    int code = enter(__func__, device, true, &line);

    for (struct nvml_field *field = fields; !code && field < fields + count; field++) {
        const char *key = NULL;
        if (field->id == NVML_API_FIELD_REMAP_PENDING)
            key = "remap_pending";
        if (field->id == NVML_API_FIELD_REMAP_FAILED)
            key = "remap_failed";
        if (field->id == NVML_API_FIELD_RECOVERY_ACTION)
            key = "recovery";
        field->type = NVML_API_VALUE_UNSIGNED_INT;
        field->value.wide = ULLONG_MAX; /* only the typed part has a meaning */
        if (key) {
            field->code = read_number(&line, key, &field->value.narrow);
        } else if (field->id == NVML_API_FIELD_LINK_STATE) {
            field->code = read_link_state(&line, field->scope, &field->value.narrow);
        } else {
            field->type = NVML_API_VALUE_UNSIGNED_LONG_LONG;
            field->code = read_scoped(&line, 'f', field->id, field->scope, &field->value.wide);
        }
    }
    return code;
}
#endif
