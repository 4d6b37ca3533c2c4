/* SPDX-License-Identifier: Apache-2.0 */
/* Makes each NVML call that sickbay makes, and prints the answers as the state file of
 * tests/standin/nvml.c. It changes nothing on a GPU. UUIDs and serial numbers are replaced, and
 * processes and the fabric's ids are left out. Usage: record_nvml [LIBRARY] */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "catalog/nvidia/fields.h"
#include "catalog/nvidia/nvml_codes.h"
#include "model/sample.h"
#include "read/nvidia/nvml_session.h"

enum {
    TIMEOUT = 10,
    MIG_SLOTS = 7, /* as in the stand-in */
    SAMPLE_PAUSE_US = 200000,
};

static struct nvml_api api;

/* Prints the code of a call that failed. Returns whether it succeeded. */
static bool check_code(const char *name, int code)
{
    if (code)
        printf(" %s=%d", name, code);
    return !code;
}

#define CODE(name, ...) (api.name ? api.name(__VA_ARGS__) : NVML_CODE_FUNCTION_NOT_FOUND)
#define CALL(name, ...) check_code(#name, CODE(name, __VA_ARGS__))

static void put(const char *key, unsigned long long value)
{
    printf(" %s=%llu", key, value);
}

struct answer {
    char text[40];
};

static struct answer answer_of(int code, unsigned long long value)
{
    struct answer answer;
    text_format(answer.text, sizeof answer.text, "%s%llu", code ? "!" : "",
                code ? (unsigned)code : value);
    return answer;
}

/* Prints the first link's answer as the default, and then only the answers that differ. */
static void put_by_link(char kind, unsigned number, const struct answer *answers, unsigned count)
{
    for (unsigned link = 0; link < count; link++) {
        if (link == 0)
            printf(" %c%u=%s", kind, number, answers[0].text);
        else if (strcmp(answers[link].text, answers[0].text) != 0)
            printf(" %c%u.%u=%s", kind, number, link, answers[link].text);
    }
}

/* Returns one more than the last scope that has a value. */
static unsigned record_field(struct nvml_device *gpu, unsigned id, unsigned scopes)
{
    struct nvml_field values[GPU_LINKS_MAX];
    struct answer answers[GPU_LINKS_MAX];
    unsigned end = 0;
    for (unsigned i = 0; i < scopes; i++)
        values[i] = (struct nvml_field){id, i, .code = NVML_CODE_NOT_SUPPORTED};
    int code = scopes ? CODE(nvmlDeviceGetFieldValues, gpu, (int)scopes, values) : 0;

    for (unsigned i = 0; i < scopes; i++) {
        const struct nvml_field *field = &values[i];
        unsigned long long value = nvml_field_value(field).value;
        double real = 0;
        memcpy(&real, &field->value, sizeof real);
        int own_code = code ? code : field->code;
        answers[i] =
            answer_of(own_code, field->type == NVML_API_VALUE_DOUBLE ? metric_count(real) : value);
        if (!own_code && field->type != NVML_API_VALUE_UNSIGNED_LONG_LONG)
            text_append(answers[i].text, sizeof answers[i].text, ":%d", field->type);
        end = own_code ? end : i + 1;
    }
    put_by_link('f', id, answers, scopes);
    return end;
}

static void record_identity(struct nvml_device *gpu, unsigned index)
{
    struct nvml_pci_info info = {0}, old = {0};
    struct pci_address pci = {""};
    bool has_new = CALL(nvmlDeviceGetPciInfo_v3, gpu, &info);
    CALL(nvmlDeviceGetPciInfo_v2, gpu, &old);
    struct span bus_id = span_of(has_new ? info.bus_id : old.short_bus_id);
    pci_address_take(&bus_id, &pci);
    printf(" pci=%s", pci.text);

    char text[96] = "";
    if (CALL(nvmlDeviceGetUUID, gpu, text, sizeof text - 1))
        printf(" uuid=GPU-%08x-0000-0000-0000-000000000000", index);
    if (CALL(nvmlDeviceGetSerial, gpu, text, sizeof text - 1))
        printf(" serial=1%012u", index);
    if (CALL(nvmlDeviceGetName, gpu, text, sizeof text - 1)) {
        for (char *at = text; (at = strchr(at, ' '));)
            *at = '_';
        printf(" model=%s", text);
    }
}

static void record_numbers(struct nvml_device *gpu)
{
    unsigned value = 0, other = 0;
#define NUMBER(key, name, ...)        \
    if (CALL(name, gpu, __VA_ARGS__)) \
    put(key, value)
    NUMBER("minor", nvmlDeviceGetMinorNumber, &value);
    NUMBER("milliwatts", nvmlDeviceGetPowerUsage, &value);
    NUMBER("cap", nvmlDeviceGetEnforcedPowerLimit, &value);
    NUMBER("replays", nvmlDeviceGetPcieReplayCounter, &value);
    NUMBER("gen", nvmlDeviceGetCurrPcieLinkGeneration, &value);
    NUMBER("max_gen", nvmlDeviceGetMaxPcieLinkGeneration, &value);
    NUMBER("lanes", nvmlDeviceGetCurrPcieLinkWidth, &value);
    NUMBER("max_lanes", nvmlDeviceGetMaxPcieLinkWidth, &value);
    NUMBER("max_mhz", nvmlDeviceGetMaxClockInfo, NVML_API_CLOCK_SM, &value);
    NUMBER("video", nvmlDeviceGetEncoderUtilization, &value, &other);
    NUMBER("decoder", nvmlDeviceGetDecoderUtilization, &value, &other);
    NUMBER("retiring", nvmlDeviceGetRetiredPagesPendingStatus, &value);
    NUMBER("virtualization", nvmlDeviceGetVirtualizationMode, &value);
    NUMBER("mig", nvmlDeviceGetMigMode, &value, &other);
    NUMBER("places", nvmlDeviceGetMaxMigDeviceCount, &value);
#undef NUMBER
    int code = CODE(nvmlDeviceGetClockInfo, gpu, NVML_API_CLOCK_SM, &value);
    printf(" mhz=%s", answer_of(code, value).text);
    code = CODE(nvmlDeviceGetClockInfo, gpu, NVML_API_CLOCK_MEM, &value);
    printf(" memory_mhz=%s", answer_of(code, value).text);
}

static void record_heat_and_load(struct nvml_device *gpu)
{
    struct nvml_temperature temperature = {NVML_API_TEMPERATURE_V1, NVML_API_SENSOR_GPU};
    unsigned celsius = 0;
    bool has_new = CALL(nvmlDeviceGetTemperatureV, gpu, &temperature);
    if (CALL(nvmlDeviceGetTemperature, gpu, NVML_API_SENSOR_GPU, &celsius) || has_new)
        put("celsius", has_new ? (unsigned)temperature.celsius : celsius);

    unsigned long long bits = 0, old_bits = 0;
    has_new = CALL(nvmlDeviceGetCurrentClocksEventReasons, gpu, &bits);
    if (CALL(nvmlDeviceGetCurrentClocksThrottleReasons, gpu, &old_bits) || has_new)
        put("reasons", has_new ? bits : old_bits);

    struct nvml_margin margin = {NVML_API_MARGIN_V1};
    if (CALL(nvmlDeviceGetMarginTemperature, gpu, &margin))
        put("margin", (unsigned)margin.celsius);
    struct nvml_utilization load = {0};
    if (CALL(nvmlDeviceGetUtilizationRates, gpu, &load))
        printf(" load=%u memory_load=%u", load.gpu, load.memory);

    static struct nvml_process processes[2 * GPU_USERS_MAX]; /* some drivers write wider ones */
    CALL(nvmlDeviceGetComputeRunningProcesses_v3, gpu, &(unsigned){GPU_USERS_MAX}, processes);
    CALL(nvmlDeviceGetComputeRunningProcesses_v2, gpu, &(unsigned){GPU_USERS_MAX}, processes);
}

static void record_memory(struct nvml_device *gpu)
{
    struct nvml_memory_v2 memory = {NVML_API_MEMORY_V2};
    CALL(nvmlDeviceGetMemoryInfo, gpu, &(struct nvml_memory){0});
    if (CALL(nvmlDeviceGetMemoryInfo_v2, gpu, &memory))
        printf(" total_mib=%llu reserved_mib=%llu used_mib=%llu", memory.total >> 20,
               memory.reserved >> 20, memory.used >> 20);

    unsigned long long errors = 0;
    if (CALL(nvmlDeviceGetTotalEccErrors, gpu, NVML_API_ERRORS_UNCORRECTED,
             NVML_API_COUNTER_VOLATILE, &errors))
        put("ecc", errors);
    unsigned rows[4] = {0};
    if (CALL(nvmlDeviceGetRemappedRows, gpu, &rows[0], &rows[1], &rows[2], &rows[3]))
        printf(" rows_corrected=%u rows_uncorrected=%u remap_pending=%u remap_failed=%u", rows[0],
               rows[1], rows[2], rows[3]);
    struct nvml_repair repair = {NVML_API_REPAIR_V1};
    if (CALL(nvmlDeviceGetRepairStatus, gpu, &repair))
        printf(" channel_repair=%u tpc_repair=%u", repair.channel_pending, repair.tpc_pending);
    struct nvml_sram sram = {NVML_API_SRAM_V1};
    if (CALL(nvmlDeviceGetSramEccErrorStatus, gpu, &sram))
        put("sram", sram.exceeded);
    struct nvml_unrepairable flag = {0};
    if (CALL(nvmlDeviceGetUnrepairableMemoryFlag_v1, gpu, &flag))
        put("unrepairable", flag.impossible);
}

static void record_fabric(struct nvml_device *gpu)
{
    struct nvml_fabric_v3 fabric = {NVML_API_FABRIC_V3};
    int code = CODE(nvmlDeviceGetGpuFabricInfoV, gpu, &fabric);
    if (code == NVML_CODE_ARGUMENT_VERSION_MISMATCH) {
        put("fabric_version", 2);
        fabric = (struct nvml_fabric_v3){NVML_API_FABRIC_V2};
        code = CODE(nvmlDeviceGetGpuFabricInfoV, gpu, &fabric);
    }
    struct nvml_fabric old = {0};
    bool has_old = CALL(nvmlDeviceGetGpuFabricInfo, gpu, &old);
    if (check_code("nvmlDeviceGetGpuFabricInfoV", code))
        printf(" fabric=%d fabric_mask=%u fabric_summary=%u", fabric.status * 10 + fabric.state,
               fabric.mask, fabric.summary);
    else if (has_old)
        printf(" fabric=%d", old.status * 10 + old.state);
}

/* Returns the number of links. */
static unsigned record_links(struct nvml_device *gpu)
{
    unsigned links = record_field(gpu, NVML_API_FIELD_LINK_STATE, GPU_LINKS_MAX);
    struct answer answers[GPU_LINKS_MAX];
    for (unsigned link = 0; link < GPU_LINKS_MAX; link++) {
        unsigned active = 0;
        int code = CODE(nvmlDeviceGetNvLinkState, gpu, link, &active);
        answers[link] = answer_of(code, active);
        links = code || link < links ? links : link + 1;
    }
    put_by_link('s', 0, answers, GPU_LINKS_MAX);
    put("links", links);
    return links;
}

static void record_link_counter(struct nvml_device *gpu, unsigned counter, unsigned links)
{
    struct answer answers[GPU_LINKS_MAX];
    for (unsigned link = 0; link < links; link++) {
        unsigned long long count = 0;
        int code = CODE(nvmlDeviceGetNvLinkErrorCounter, gpu, link, counter, &count);
        answers[link] = answer_of(code, count);
    }
    put_by_link('e', counter, answers, links);
}

static void record_fields(struct nvml_device *gpu, unsigned links)
{
    record_field(gpu, NVML_API_FIELD_REMAP_PENDING, 1);
    record_field(gpu, NVML_API_FIELD_REMAP_FAILED, 1);
    record_field(gpu, NVML_API_FIELD_RECOVERY_ACTION, 1);
    record_field(gpu, NVML_API_FIELD_TX_KIB, GPU_LINKS_MAX);
    record_field(gpu, NVML_API_FIELD_RX_KIB, GPU_LINKS_MAX);
    for (const struct field *field = nvidia_fields; field->name; field++) {
        enum field_way way = field->driver.way;
        if (way == WAY_FIELD)
            record_field(gpu, field->driver.number, 1);
        if (way == WAY_LINK_COUNTER)
            record_link_counter(gpu, field->driver.number, links);
        for (unsigned part = 0;
             (way == WAY_LINK_SUM || way == WAY_LINK_WORST) && part < field->parts; part++)
            record_field(gpu, field->driver.number + part, links);
    }
}

static void record_performance(struct nvml_device *gpu, struct nvml_sample *const samples[2])
{
    static struct nvml_performance query;
    query = (struct nvml_performance){NVML_API_PERFORMANCE_V1, 0, samples[0], samples[1]};
    if (!samples[1] || !CALL(nvmlGpmSampleGet, gpu, samples[0]))
        return;
    put("gpm", 0);
    usleep(SAMPLE_PAUSE_US);
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (field->driver.way == WAY_PROFILING)
            query.metrics[query.count++].id = field->driver.number;
    if (!CALL(nvmlGpmSampleGet, gpu, samples[1]) || !CALL(nvmlGpmMetricsGet, &query))
        return;
    for (const struct nvml_performance_metric *metric = query.metrics;
         metric < query.metrics + query.count; metric++)
        printf(" g%u=%s", metric->id, answer_of(metric->code, metric_count(metric->value)).text);
}

static void record_mig_devices(struct nvml_device *gpu, unsigned index)
{
    for (unsigned place = 0; place < MIG_SLOTS; place++) {
        struct nvml_device *device = NULL;
        int code = CODE(nvmlDeviceGetMigDeviceHandleByIndex, gpu, place, &device);
        if (!code)
            printf(" mig%u=MIG-%08x-%04x-0000-0000-000000000000", place, index, place);
        else if (code != NVML_CODE_NOT_FOUND && place == 0)
            check_code("nvmlDeviceGetMigDeviceHandleByIndex", code);
    }
}

static void record_events(struct nvml_device *gpu, struct nvml_event_set *events)
{
    unsigned long long offered = 0;
    if (!CALL(nvmlDeviceGetSupportedEventTypes, gpu, &offered))
        return;
    put("events", offered);
    if (events && (offered & NVML_API_EVENT_XID))
        CALL(nvmlDeviceRegisterEvents, gpu, NVML_API_EVENT_XID, events);
}

/* Returns how many GPUs it lists. */
static unsigned record_driver(struct nvml_event_set **events, struct nvml_sample *samples[2])
{
    char version[96] = "";
    unsigned count = 0;
    if (!CALL(nvmlInit_v2))
        return 0;
    if (CALL(nvmlSystemGetDriverVersion, version, sizeof version - 1))
        printf(" version=%s", version);
    if (CALL(nvmlGpmSampleAlloc, &samples[0]))
        CALL(nvmlGpmSampleAlloc, &samples[1]);
    if (CALL(nvmlEventSetCreate, events)) {
        int code = CODE(nvmlEventSetWait_v2, *events, &(struct nvml_event){0}, 1);
        check_code("nvmlEventSetWait_v2", code == TIMEOUT ? 0 : code);
    }
    return CALL(nvmlDeviceGetCount_v2, &count) ? count : 0;
}

int main(int argc, char **argv)
{
    void *library = dlopen(argc > 1 ? argv[1] : "libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        fprintf(stderr, "cannot load NVML: %s\n", dlerror());
        return 1;
    }
    nvml_api_load(&api, library);

    struct nvml_event_set *events = NULL;
    static struct nvml_sample *samples[2]; /* they last as long as the process */
    unsigned count = record_driver(&events, samples);
    putchar('\n');
    for (unsigned index = 0; index < count; index++) {
        struct nvml_device *gpu = NULL;
        int code = CODE(nvmlDeviceGetHandleByIndex_v2, index, &gpu);
        if (code) {
            fprintf(stderr, "GPU %u gives no handle: %s\n", index, nvml_code_find(code)->name);
            return 1;
        }
        record_identity(gpu, index);
        record_numbers(gpu);
        record_heat_and_load(gpu);
        record_memory(gpu);
        record_fabric(gpu);
        record_fields(gpu, record_links(gpu));
        record_performance(gpu, samples);
        record_mig_devices(gpu, index);
        record_events(gpu, events);
        putchar('\n');
    }
    return 0;
}
