/* SPDX-License-Identifier: Apache-2.0 */
#include "read/nvidia/nvml_session.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"

enum {
    RETRY_PAUSE_MS = 50,
    MIG_PLACES_MAX = 64,
};

/* A process loads NVML once, so it has one of each. */
struct nvml_api nvml;
static struct nvml_session gpus[GPUS_MAX];

struct nvml_session *nvml_session_of(unsigned index)
{
    return &gpus[index];
}

bool nvml_is_failure(int code)
{
    return code != NVML_CODE_SUCCESS && nvml_code_find(code)->meaning != MEANS_NO_FEATURE;
}

bool nvml_should_retry(int code)
{
    if (nvml_code_find(code)->meaning != MEANS_RETRY)
        return false;
    usleep(RETRY_PAUSE_MS * 1000);
    return true;
}

static bool found_fault(const struct nvml_session *session)
{
    return nvml_code_find(session->series->failure.code)->meaning == MEANS_FAULT;
}

/* Keeps the first failure, but a fault replaces a less serious failure. Returns whether the call
 * succeeded. */
static bool record_code(struct nvml_session *session, int code, bool required)
{
    enum driver_code_meaning meaning = nvml_code_find(code)->meaning;
    bool failed = required ? code != NVML_CODE_SUCCESS : nvml_is_failure(code);

    if (failed && !found_fault(session) &&
        (!session->series->failure.code || meaning == MEANS_FAULT)) {
        session->series->failure = session->series->progress.now.result;
        session->series->failure.end = PROBE_FAILED;
        session->series->failure.code = code;
    }
    session->last_code = code;
    return code == NVML_CODE_SUCCESS;
}

/* Makes a call, unless a fault was already found. Its value is whether the call succeeded. */
#define CALL(session, required, name, ...)                     \
    ({                                                         \
        int code = NVML_CODE_FUNCTION_NOT_FOUND;               \
        if (!found_fault(session)) {                           \
            probe_series_begin_call((session)->series, #name); \
            if (nvml.name) {                                   \
                code = nvml.name(__VA_ARGS__);                 \
                if (nvml_should_retry(code))                   \
                    code = nvml.name(__VA_ARGS__);             \
            }                                                  \
        }                                                      \
        record_code(session, code, required);                  \
    })
#define NEED(session, name, ...) CALL(session, true, name, __VA_ARGS__)
#define ASK(session, name, ...) CALL(session, false, name, __VA_ARGS__)

/* The driver caches these, so they can be read even from a lost GPU. */
static void read_identity(struct nvml_session *session, struct driver_gpu *gpu)
{
    struct nvml_pci_info info = {0};
    if (ASK(session, nvmlDeviceGetPciInfo_v3, session->device, &info) ||
        (!nvml.nvmlDeviceGetPciInfo_v3 &&
         ASK(session, nvmlDeviceGetPciInfo_v2, session->device, &info))) {
        struct span wide = {info.bus_id, info.bus_id + sizeof info.bus_id};
        struct span narrow = {info.short_bus_id, info.short_bus_id + sizeof info.short_bus_id};
        if (!pci_address_take(&wide, &gpu->pci))
            pci_address_take(&narrow, &gpu->pci);
    }

    char uuid[96] = "";
    if (ASK(session, nvmlDeviceGetUUID, session->device, uuid, sizeof uuid - 1))
        text_copy(gpu->uuid, sizeof gpu->uuid, span_of(uuid));
}

/* The serial number does not affect health, so errors are ignored. It is read only once. */
static void read_serial(struct nvml_session *session, struct driver_gpu *gpu)
{
    const struct driver_gpu *last = &session->series->progress.last.gpu;
    char serial[NVML_API_SERIAL_SIZE + 1] = "";
    if (last->serial[0] && gpu->uuid[0] && strcmp(last->uuid, gpu->uuid) == 0)
        memcpy(gpu->serial, last->serial, sizeof gpu->serial);
    else if (!session->series->failure.code &&
             NVML_SESSION_TRY(session, nvmlDeviceGetSerial, session->device, serial,
                              sizeof serial - 1) == 0)
        text_copy(gpu->serial, sizeof gpu->serial, span_of(serial));
}

/* The number does not affect health, so errors are ignored. */
static void read_minor(struct nvml_session *session, struct driver_gpu *gpu)
{
    unsigned minor = 0;
    if (!session->series->failure.code &&
        NVML_SESSION_TRY(session, nvmlDeviceGetMinorNumber, session->device, &minor) == 0)
        gpu->device_number = (struct reading){true, minor};
}

struct reading nvml_field_value(const struct nvml_field *field)
{
    if (field->code != NVML_CODE_SUCCESS || field->type == NVML_API_VALUE_DOUBLE)
        return (struct reading){0};
    if (field->type == NVML_API_VALUE_UNSIGNED_SHORT)
        return (struct reading){true, field->value.narrowest};
    bool narrow =
        field->type == NVML_API_VALUE_UNSIGNED_INT || field->type == NVML_API_VALUE_SIGNED_INT;
    return (struct reading){true, narrow ? field->value.narrow : field->value.wide};
}

/* The name does not affect health, so errors are ignored. */
static void read_model(struct nvml_session *session, struct driver_gpu *gpu)
{
    char product[96] = "";
    if (!session->series->failure.code &&
        NVML_SESSION_TRY(session, nvmlDeviceGetName, session->device, product,
                         sizeof product - 1) == 0)
        text_clean(gpu->model, sizeof gpu->model, span_of(product));
}

/* With MIG instances, only fields report the remaps (see nvml.h). One call reads them all. */
static void read_error_fields(struct nvml_session *session, struct driver_gpu *gpu,
                              bool with_remaps)
{
    struct reading *readings[] = {&gpu->recovery_action, &gpu->remap_pending, &gpu->remap_failed};
    struct nvml_field asked[] = {
        {NVML_API_FIELD_RECOVERY_ACTION, .code = NVML_CODE_NOT_SUPPORTED},
        {NVML_API_FIELD_REMAP_PENDING, .code = NVML_CODE_NOT_SUPPORTED},
        {NVML_API_FIELD_REMAP_FAILED, .code = NVML_CODE_NOT_SUPPORTED},
    };
    int count = with_remaps ? ARRAY_LEN(asked) : 1;
    bool read = ASK(session, nvmlDeviceGetFieldValues, session->device, count, asked);
    for (int i = 0; i < count; i++)
        *readings[i] = read && record_code(session, asked[i].code, false)
                           ? nvml_field_value(&asked[i])
                           : (struct reading){0};
}

static void read_errors(struct nvml_session *session, struct driver_gpu *gpu)
{
    unsigned long long errors = 0;
    bool counted = ASK(session, nvmlDeviceGetTotalEccErrors, session->device,
                       NVML_API_ERRORS_UNCORRECTED, NVML_API_COUNTER_VOLATILE, &errors);
    gpu->ecc_uncorrected = (struct reading){counted, counted ? errors : 0};
    gpu->reached |= counted;

    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    bool remaps = ASK(session, nvmlDeviceGetRemappedRows, session->device, &corrected, &uncorrected,
                      &pending, &failed);
    session->rows_code = session->last_code;
    session->rows_corrected = (struct reading){remaps, corrected};
    session->rows_uncorrected = (struct reading){remaps, uncorrected};
    if (remaps) {
        gpu->remap_pending = (struct reading){true, pending};
        gpu->remap_failed = (struct reading){true, failed};
        gpu->reached = true;
    }
    read_error_fields(session, gpu, !remaps);
}

static void read_repairs(struct nvml_session *session, struct driver_gpu *gpu)
{
    unsigned retiring = 0;
    bool known = ASK(session, nvmlDeviceGetRetiredPagesPendingStatus, session->device, &retiring);
    gpu->retirement_pending = (struct reading){known, known && retiring};

    /* Like the SRAM flag, this may be refused on a healthy GPU, so it does not fail the probe. */
    struct nvml_repair repair = {NVML_API_REPAIR_V1};
    int code = found_fault(session)
                   ? NVML_CODE_NOT_SUPPORTED
                   : NVML_SESSION_TRY(session, nvmlDeviceGetRepairStatus, session->device, &repair);
    known = code == NVML_CODE_SUCCESS;
    gpu->repairs_refused = nvml_is_failure(code);
    gpu->channel_repair_pending = (struct reading){known, known && repair.channel_pending};
    gpu->compute_repair_pending = (struct reading){known, known && repair.tpc_pending};
}

static bool read_temperature(struct nvml_session *session)
{
    struct nvml_temperature temperature = {NVML_API_TEMPERATURE_V1, NVML_API_SENSOR_GPU};
    unsigned celsius = 0;
    if (ASK(session, nvmlDeviceGetTemperatureV, session->device, &temperature))
        session->celsius = (struct reading){true, (uint64_t)MAX(temperature.celsius, 0)};
    else if (ASK(session, nvmlDeviceGetTemperature, session->device, NVML_API_SENSOR_GPU, &celsius))
        session->celsius = (struct reading){true, celsius};
    else
        session->celsius = (struct reading){0};
    return session->celsius.known;
}

/* Returns false if the index could not be read. An empty index is not an error. */
static bool read_mig_device(struct nvml_session *session, unsigned index,
                            struct gpu_partitions *partitions)
{
    struct nvml_device *device = NULL;
    char uuid[96] = "";

    probe_series_begin_call(session->series, "nvmlDeviceGetMigDeviceHandleByIndex");
    int found = nvml.nvmlDeviceGetMigDeviceHandleByIndex(session->device, index, &device);
    if (found == NVML_CODE_NOT_FOUND || found == NVML_CODE_NOT_SUPPORTED)
        return true;
    if (found != NVML_CODE_SUCCESS ||
        !ASK(session, nvmlDeviceGetUUID, device, uuid, sizeof uuid - 1))
        return false;
    if (partitions->count < GPU_PARTITIONS_MAX)
        partitions->hashes[partitions->count++] = partition_hash(span_of(uuid));
    return true;
}

/* MIG devices do not affect health, so errors are ignored. */
static struct gpu_partitions read_mig_devices(struct nvml_session *session)
{
    struct gpu_partitions partitions = {0};
    unsigned places = 0;
    partitions.known = nvml.nvmlDeviceGetMigDeviceHandleByIndex &&
                       ASK(session, nvmlDeviceGetMaxMigDeviceCount, session->device, &places);
    for (unsigned i = 0; partitions.known && i < places && i < MIG_PLACES_MAX; i++)
        partitions.known = read_mig_device(session, i, &partitions);
    session->series->failure = (struct probe_result){0};
    return partitions.known ? partitions : (struct gpu_partitions){0};
}

static void read_device(struct nvml_session *session, struct driver_gpu *gpu,
                        enum probe_depth depth)
{
    if (depth >= DEPTH_IDENTITY) {
        *gpu = (struct driver_gpu){.pci = gpu->pci, .partitions = gpu->partitions};
        read_identity(session, gpu);
        read_serial(session, gpu);
        read_minor(session, gpu);
        read_model(session, gpu);
    }
    gpu->reached = read_temperature(session);
    if (depth >= DEPTH_ERRORS || !gpu->reached)
        read_errors(session, gpu);
    if (depth >= DEPTH_HEALTH)
        read_repairs(session, gpu);

    /* A vGPU has none of the above. Try this last, because MIG refuses it to most users. */
    struct nvml_memory memory = {0};
    if (!gpu->reached && !session->series->failure.code)
        gpu->reached = ASK(session, nvmlDeviceGetMemoryInfo, session->device, &memory);

    if ((depth >= DEPTH_HEALTH || gpu->training) && !session->series->failure.code)
        nvml_session_read_links(session, gpu);
    session->unmeasured = MAX(session->unmeasured, depth);
}

static bool take_handle(struct nvml_session *session, unsigned index)
{
    struct nvml_device *device = NULL;
    if (!NEED(session, nvmlDeviceGetHandleByIndex_v2, index, &device))
        return false;
    session->device = device;
    session->series->started = true;
    return true;
}

/* If the GPU's last reading failed, everything is read, whatever the request says. */
void nvml_read_gpu(struct probe_series *series, unsigned index, const struct probe_request *request)
{
    struct nvml_session *session = &gpus[index];
    struct driver_gpu *gpu = &series->progress.now.gpu;
    const struct probe_result *last = &series->progress.last.result;
    enum probe_depth depth = last->end == PROBE_DONE ? request->depth : DEPTH_IDENTITY;

    if (last->end == PROBE_UNSTARTED)
        *session = (struct nvml_session){series};
    gpu->reached = false;
    if (depth < DEPTH_IDENTITY || take_handle(session, index))
        read_device(session, gpu, depth);
    if (request->partitions && !series->failure.code)
        gpu->partitions = read_mig_devices(session);
    if (!series->failure.code)
        nvml_events_add(index, session->device);
}

int nvml_session_list_processes(struct nvml_session *session, unsigned *count,
                                struct nvml_process *processes)
{
    int code = NVML_SESSION_TRY(session, nvmlDeviceGetComputeRunningProcesses_v3, session->device,
                                count, processes);
    if (code != NVML_CODE_FUNCTION_NOT_FOUND)
        return code;
    return NVML_SESSION_TRY(session, nvmlDeviceGetComputeRunningProcesses_v2, session->device,
                            count, processes);
}

/* In drivers 535.43 to 535.86, the _v3 call writes 32 bytes for each process, and not 24. */
static bool has_wide_processes(const char *version)
{
    struct span rest = span_of(version);
    uint64_t minor = 0;
    return span_take(&rest, "535.") && span_take_number(&rest, &minor) && minor <= 86;
}

/* The first six are where the GPU Operator looks. */
static const char *const library_folders[] = {
    "usr/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "lib64",
    "lib/x86_64-linux-gnu",
    "lib/aarch64-linux-gnu",
    "usr/lib/x86_64-linux-gnu/nvidia/current", /* Debian */
    "home/kubernetes/bin/nvidia/lib64",        /* Container-Optimized OS on GKE */
    "var/lib/nvidia/lib64",                    /* the same, outside GKE */
    "usr/lib/nvidia/tesla",                    /* Bottlerocket */
    "usr/local/glibc/usr/lib",                 /* Talos 1.12 */
    "usr/local/lib",                           /* Talos 1.13 */
    "usr/lib", /* last, because some systems keep the 32-bit library here */
};

/* Returns a path for dlopen(), or else the name unchanged. The caller frees it. */
static char *find_library(const struct library_search *search)
{
    const char *name = search->name, *root = search->root;
    /* If the root is "/", leave the search to the dynamic loader. */
    const char *const places[] = {search->driver_root, strcmp(root, "/") == 0 ? NULL : "", NULL};
    for (const char *const *place = places; *place && !strchr(name, '/'); place++) {
        for (size_t i = 0; i < ARRAY_LEN(library_folders); i++) {
            AUTO_FREE char *path = xasprintf("%s/%s/%s/%s", root, *place, library_folders[i], name);
            if (access(path, F_OK) == 0)
                return STEAL(path);
        }
    }
    return xstrdup(name);
}

void nvml_api_load(struct nvml_api *api, void *library)
{
#define NVML_LOAD(name, parameters) api->name = (__typeof__(api->name))dlsym(library, #name);
    NVML_FUNCTIONS(NVML_LOAD)
#undef NVML_LOAD
}

static bool load(struct nvml_session *session, const struct library_search *search)
{
    struct driver_info *driver = &session->series->progress.now.driver;
    probe_series_begin_call(session->series, "dlopen");
    AUTO_FREE char *library = find_library(search);
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        text_format(driver->load_error, sizeof driver->load_error, "cannot load NVML: %s",
                    dlerror());
        session->series->failure =
            (struct probe_result){PROBE_FAILED, NVML_CODE_LIBRARY_NOT_FOUND, "dlopen"};
        return false;
    }
    nvml_api_load(&nvml, handle);
    return true;
}

static bool start(struct nvml_session *session, const struct library_search *library)
{
    struct driver_info *driver = &session->series->progress.now.driver;
    if (!load(session, library) || !NEED(session, nvmlInit_v2))
        return false;

    char version[96] = "";
    if (ASK(session, nvmlSystemGetDriverVersion, version, sizeof version - 1))
        text_copy(driver->version, sizeof driver->version, span_of(version));
    if (has_wide_processes(version))
        nvml.nvmlDeviceGetComputeRunningProcesses_v3 = NULL;
    if (!found_fault(session))
        session->series->failure.code = NVML_CODE_SUCCESS; /* the version is optional */
    return true;
}

unsigned nvml_list_gpus(struct probe_series *series, const struct library_search *library)
{
    struct nvml_session *session = &(struct nvml_session){series};
    struct driver_info *driver = &series->progress.now.driver;
    unsigned count = 0;

    driver->load_error[0] = '\0';
    series->started = series->started || start(session, library);
    if (series->started)
        NEED(session, nvmlDeviceGetCount_v2, &count);
    if (count > GPUS_MAX) {
        text_format(driver->load_error, sizeof driver->load_error,
                    "NVML lists %u GPUs, above the limit of %d", count, GPUS_MAX);
        record_code(session, NVML_CODE_NOT_SUPPORTED, true);
    }
    return driver->gpu_count = series->failure.code ? 0 : count;
}
