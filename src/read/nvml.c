/* SPDX-License-Identifier: Apache-2.0 */
#include "read/nvml.h"

#include <dlfcn.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/text.h"
#include "catalog/nvml_codes.h"
#include "read/nvml_api.h"

enum {
    RETRY_PAUSE_MS = 50,
    /* GPUs are read one by one, so that a call stuck under the driver's lock is blamed on the
     * right one. After this long, the next goes ahead beside it. */
    HAND_OFF_MS = 250,
};

/* One series of calls: to the driver, or to one GPU. */
struct series {
    const struct nvml_api *api;
    struct nvml_device *device;
    struct probe_record record;
    struct probe_result *result;
    struct probe_result failure;
};

static void begin_call(struct series *series, const char *name)
{
    series->result->end = PROBE_IN_CALL;
    text_copy(series->result->call, sizeof series->result->call, span_of(name));
    child_send(&series->record, sizeof series->record);
}

static bool should_retry(int code)
{
    if (nvml_code_find(code)->meaning != NVML_MEANS_RETRY)
        return false;
    usleep(RETRY_PAUSE_MS * 1000);
    return true;
}

static bool found_fault(const struct series *series)
{
    return nvml_code_find(series->failure.code)->meaning == NVML_MEANS_FAULT;
}

/* Keeps the first failure, or a fault over a lesser one. Returns whether the call succeeded. */
static bool note(struct series *series, int code, bool required)
{
    enum nvml_meaning meaning = nvml_code_find(code)->meaning;
    bool failed = meaning != NVML_MEANS_SUCCESS && (required || meaning != NVML_MEANS_NO_FEATURE);

    if (failed && !found_fault(series) && (!series->failure.code || meaning == NVML_MEANS_FAULT)) {
        series->failure = *series->result;
        series->failure.end = PROBE_FAILED;
        series->failure.code = code;
    }
    return code == NVML_CODE_SUCCESS;
}

/* Makes a call, unless a fault has been found already, and yields whether it succeeded. */
#define CALL(series, required, name, ...)                    \
    ({                                                       \
        int code = NVML_CODE_FUNCTION_NOT_FOUND;             \
        if (!found_fault(series)) {                          \
            begin_call(series, #name);                       \
            if ((series)->api->name) {                       \
                code = (series)->api->name(__VA_ARGS__);     \
                if (should_retry(code))                      \
                    code = (series)->api->name(__VA_ARGS__); \
            }                                                \
        }                                                    \
        note(series, code, required);                        \
    })
#define NEED(series, name, ...) CALL(series, true, name, __VA_ARGS__)
#define ASK(series, name, ...) CALL(series, false, name, __VA_ARGS__)

static void finish(struct series *series)
{
    *series->result = series->failure.code ? series->failure : (struct probe_result){PROBE_DONE};
    child_send(&series->record, sizeof series->record);
}

/* These are cached by the driver, and outlive the GPU. */
static void read_identity(struct series *series, struct driver_gpu *gpu)
{
    struct nvml_pci_info info = {0};
    if (ASK(series, nvmlDeviceGetPciInfo_v3, series->device, &info) ||
        (!series->api->nvmlDeviceGetPciInfo_v3 &&
         ASK(series, nvmlDeviceGetPciInfo_v2, series->device, &info))) {
        struct span wide = {info.bus_id, info.bus_id + sizeof info.bus_id};
        struct span narrow = {info.short_bus_id, info.short_bus_id + sizeof info.short_bus_id};
        if (!pci_address_take(&wide, &gpu->pci))
            pci_address_take(&narrow, &gpu->pci);
    }

    char uuid[96] = "";
    if (ASK(series, nvmlDeviceGetUUID, series->device, uuid, sizeof uuid - 1))
        text_copy(gpu->uuid, sizeof gpu->uuid, span_of(uuid));
}

static struct reading read_field(struct series *series, unsigned id)
{
    struct nvml_field field = {.id = id, .code = NVML_CODE_NOT_SUPPORTED};
    if (!ASK(series, nvmlDeviceGetFieldValues, series->device, 1, &field) ||
        !note(series, field.code, false) || field.type == NVML_API_VALUE_DOUBLE)
        return (struct reading){0};

    if (field.type == NVML_API_VALUE_UNSIGNED_SHORT)
        return (struct reading){true, field.value.narrowest};
    bool narrow =
        field.type == NVML_API_VALUE_UNSIGNED_INT || field.type == NVML_API_VALUE_SIGNED_INT;
    return (struct reading){true, narrow ? field.value.narrow : field.value.wide};
}

static void read_memory_health(struct series *series, struct driver_gpu *gpu)
{
    unsigned long long errors = 0;
    if (ASK(series, nvmlDeviceGetTotalEccErrors, series->device, NVML_API_ERRORS_UNCORRECTED,
            NVML_API_COUNTER_VOLATILE, &errors)) {
        gpu->ecc_uncorrected = (struct reading){true, errors};
        gpu->reached = true;
    }

    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    if (ASK(series, nvmlDeviceGetRemappedRows, series->device, &corrected, &uncorrected, &pending,
            &failed)) {
        gpu->remap_pending = (struct reading){true, pending};
        gpu->remap_failed = (struct reading){true, failed};
        gpu->reached = true;
    } else { /* nvml.h: with MIG instances, only the fields give these */
        gpu->remap_pending = read_field(series, NVML_API_FIELD_REMAP_PENDING);
        gpu->remap_failed = read_field(series, NVML_API_FIELD_REMAP_FAILED);
    }

    unsigned retiring = 0;
    if (ASK(series, nvmlDeviceGetRetiredPagesPendingStatus, series->device, &retiring))
        gpu->retirement_pending = (struct reading){true, retiring != 0};
}

static void *read_gpu(void *argument)
{
    struct series *series = argument;
    struct driver_gpu *gpu = &series->record.gpu;

    if (NEED(series, nvmlDeviceGetHandleByIndex_v2, (unsigned)series->record.index,
             &series->device)) {
        read_identity(series, gpu);

        struct nvml_temperature temperature = {NVML_API_TEMPERATURE_V1, NVML_API_SENSOR_GPU};
        unsigned celsius = 0;
        gpu->reached =
            ASK(series, nvmlDeviceGetTemperatureV, series->device, &temperature) ||
            ASK(series, nvmlDeviceGetTemperature, series->device, NVML_API_SENSOR_GPU, &celsius);
        gpu->recovery_action = read_field(series, NVML_API_FIELD_RECOVERY_ACTION);
        read_memory_health(series, gpu);

        /* A vGPU has none of the above. This is last because MIG refuses it to most users. */
        struct nvml_memory memory = {0};
        if (!gpu->reached && !series->failure.code)
            gpu->reached = ASK(series, nvmlDeviceGetMemoryInfo, series->device, &memory);
    }
    finish(series);
    return NULL;
}

static bool load(struct series *series, const char *library, struct nvml_api *api)
{
    struct driver_info *driver = &series->record.driver;
    begin_call(series, "dlopen");
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        text_format(driver->load_error, sizeof driver->load_error, "cannot load NVML: %s",
                    dlerror());
        series->failure =
            (struct probe_result){PROBE_FAILED, NVML_CODE_LIBRARY_NOT_FOUND, "dlopen"};
        return false;
    }
#define NVML_LOAD(name, parameters) api->name = (__typeof__(api->name))dlsym(handle, #name);
    NVML_FUNCTIONS(NVML_LOAD)
#undef NVML_LOAD
    return true;
}

/* Returns how many GPUs the driver lists. */
static unsigned read_driver(const char *library, struct nvml_api *api)
{
    struct series series = {api, .record.index = RECORD_OF_DRIVER};
    struct driver_info *driver = &series.record.driver;
    series.result = &driver->result;
    unsigned count = 0;

    if (load(&series, library, api) && NEED(&series, nvmlInit_v2)) {
        char version[96] = "";
        if (ASK(&series, nvmlSystemGetDriverVersion, version, sizeof version - 1))
            text_copy(driver->version, sizeof driver->version, span_of(version));
        if (!found_fault(&series))
            series.failure.code = NVML_CODE_SUCCESS; /* the version is only for show */
        NEED(&series, nvmlDeviceGetCount_v2, &count);
    }
    if (count > GPUS_MAX) {
        text_format(driver->load_error, sizeof driver->load_error,
                    "NVML lists %u GPUs, past the limit of %d", count, GPUS_MAX);
        note(&series, NVML_CODE_NOT_SUPPORTED, true);
    }
    driver->gpu_count = series.failure.code ? 0 : count;
    finish(&series);
    return driver->gpu_count;
}

void nvml_probe_main(const char *library)
{
    static struct nvml_api api;
    static struct series series[GPUS_MAX];

    child_begin();
    unsigned count = read_driver(library, &api);
    pthread_t slow[GPUS_MAX];
    size_t slow_count = 0;

    for (unsigned i = 0; i < count; i++) {
        series[i] = (struct series){&api, .record.index = (int)i};
        series[i].result = &series[i].record.gpu.result;
        if (pthread_create(&slow[slow_count], NULL, read_gpu, &series[i]) != 0) {
            read_gpu(&series[i]);
            continue;
        }
        int64_t until_ms = clock_wall_ms() + HAND_OFF_MS;
        struct timespec until = {until_ms / SECOND_MS, until_ms % SECOND_MS * 1000000};
        slow_count += pthread_timedjoin_np(slow[slow_count], NULL, &until) != 0;
    }
    for (size_t i = 0; i < slow_count; i++)
        pthread_join(slow[i], NULL);
    _exit(0); /* which lets go of the driver, without the library's own exit handlers */
}
