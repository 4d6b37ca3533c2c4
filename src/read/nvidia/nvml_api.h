/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_api: our own declarations of the parts of NVML that we call, so that the build does not need
 * CUDA. A test compares them with NVIDIA's header. */
#pragma once

struct nvml_device;
struct nvml_event_set;
struct nvml_sample;

enum {
    NVML_API_SENSOR_GPU = 0,
    NVML_API_ERRORS_UNCORRECTED = 1,
    NVML_API_COUNTER_VOLATILE = 0,
    NVML_API_FABRIC_TRAINING = 2,
    NVML_API_FABRIC_COMPLETED = 3,
    NVML_API_CLOCK_SM = 1,
    NVML_API_CLOCK_MEM = 2,
    NVML_API_LINK_INACTIVE = 0,
    NVML_API_PERFORMANCE_V1 = 1,
    NVML_API_SERIAL_SIZE = 30,
    NVML_API_VGPU_HOST = 3,
};

enum {
    NVML_API_FIELD_TX_KIB = 138,
    NVML_API_FIELD_RX_KIB = 139,
    NVML_API_FIELD_REMAP_PENDING = 144,
    NVML_API_FIELD_REMAP_FAILED = 145,
    NVML_API_FIELD_LINK_STATE = 165,
    NVML_API_FIELD_RECOVERY_ACTION = 230,
};

enum {
    NVML_API_EVENT_DOUBLE_BIT = 0x2,
    NVML_API_EVENT_XID = 0x8,
    NVML_API_EVENT_MIG_CHANGE = 0x100,
    NVML_API_EVENT_RETIREMENT = 0x400,
    NVML_API_EVENT_RETIREMENT_FAILED = 0x800,
    NVML_API_EVENT_UNAVAILABLE = 0x4000,
    NVML_API_EVENT_RECOVERY_ACTION = 0x8000,
};

enum nvml_value_type {
    NVML_API_VALUE_DOUBLE,
    NVML_API_VALUE_UNSIGNED_INT,
    NVML_API_VALUE_UNSIGNED_LONG,
    NVML_API_VALUE_UNSIGNED_LONG_LONG,
    NVML_API_VALUE_SIGNED_LONG_LONG,
    NVML_API_VALUE_SIGNED_INT,
    NVML_API_VALUE_UNSIGNED_SHORT,
};

struct nvml_pci_info {
    char short_bus_id[16]; /* all that the _v2 call gives */
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct nvml_temperature {
    unsigned version;
    int sensor;
    int celsius;
};

struct nvml_margin {
    unsigned version;
    int celsius;
};

struct nvml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct nvml_sram {
    unsigned version;
    unsigned long long counts[11];
    unsigned exceeded;
};

struct nvml_repair {
    unsigned version;
    unsigned channel_pending, tpc_pending;
};

struct nvml_fabric_v2 {
    unsigned version;
    unsigned char cluster_uuid[16];
    int status;
    unsigned clique;
    unsigned char state;
    unsigned mask;
};

struct nvml_fabric_v3 {
    unsigned version;
    unsigned char cluster_uuid[16];
    int status;
    unsigned clique;
    unsigned char state;
    unsigned mask;
    unsigned char summary;
};

#define STRUCT_VERSION(name, number) ((unsigned)sizeof(struct name) | (number) << 24)
#define NVML_API_TEMPERATURE_V1 STRUCT_VERSION(nvml_temperature, 1U)
#define NVML_API_MARGIN_V1 STRUCT_VERSION(nvml_margin, 1U)
#define NVML_API_MEMORY_V2 STRUCT_VERSION(nvml_memory_v2, 2U)
#define NVML_API_SRAM_V1 STRUCT_VERSION(nvml_sram, 1U)
#define NVML_API_REPAIR_V1 STRUCT_VERSION(nvml_repair, 1U)
#define NVML_API_FABRIC_V2 STRUCT_VERSION(nvml_fabric_v2, 2U)
#define NVML_API_FABRIC_V3 STRUCT_VERSION(nvml_fabric_v3, 3U)

struct nvml_unrepairable {
    unsigned impossible;
};

struct nvml_performance_metric {
    unsigned id;
    int code;
    double value;
    char *names[3];
};

/* The array is longer in later releases of NVML. Only the first `count` entries are used. */
struct nvml_performance {
    unsigned version, count;
    struct nvml_sample *earlier, *later;
    struct nvml_performance_metric metrics[333];
};

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_fabric {
    unsigned char cluster_uuid[16];
    int status;
    unsigned clique;
    unsigned char state;
};

struct nvml_field {
    unsigned id, scope;
    long long time_us, latency_us;
    int type, code;
    union {
        unsigned long long wide;
        unsigned narrow;
        unsigned short narrowest;
    } value;
};

struct nvml_process {
    unsigned pid;
    unsigned long long bytes; /* all ones if not known */
    unsigned gpu_instance, compute_instance;
};

struct nvml_utilization {
    unsigned gpu, memory; /* percent */
};

struct nvml_event {
    struct nvml_device *device;
    unsigned long long type, data;
    unsigned gpu_instance, compute_instance;
};

/* Each symbol, with its parameters. All return an NVML code. A name without its version suffix is
 * an older interface; nvml.h uses macros to replace it with the newer name. */
#define NVML_FUNCTIONS(X)                                                                         \
    X(nvmlInit_v2, (void))                                                                        \
    X(nvmlSystemGetDriverVersion, (char *, unsigned))                                             \
    X(nvmlDeviceGetCount_v2, (unsigned *))                                                        \
    X(nvmlDeviceGetHandleByIndex_v2, (unsigned, struct nvml_device **))                           \
    X(nvmlDeviceGetPciInfo_v3, (struct nvml_device *, struct nvml_pci_info *))                    \
    X(nvmlDeviceGetPciInfo_v2, (struct nvml_device *, struct nvml_pci_info *))                    \
    X(nvmlDeviceGetUUID, (struct nvml_device *, char *, unsigned))                                \
    X(nvmlDeviceGetSerial, (struct nvml_device *, char *, unsigned))                              \
    X(nvmlDeviceGetMinorNumber, (struct nvml_device *, unsigned *))                               \
    X(nvmlDeviceGetTemperatureV, (struct nvml_device *, struct nvml_temperature *))               \
    X(nvmlDeviceGetTemperature, (struct nvml_device *, unsigned, unsigned *))                     \
    X(nvmlDeviceGetTotalEccErrors,                                                                \
      (struct nvml_device *, unsigned, unsigned, unsigned long long *))                           \
    X(nvmlDeviceGetRemappedRows,                                                                  \
      (struct nvml_device *, unsigned *, unsigned *, unsigned *, unsigned *))                     \
    X(nvmlDeviceGetRetiredPagesPendingStatus, (struct nvml_device *, unsigned *))                 \
    X(nvmlDeviceGetFieldValues, (struct nvml_device *, int, struct nvml_field *))                 \
    X(nvmlDeviceGetMemoryInfo, (struct nvml_device *, struct nvml_memory *))                      \
    X(nvmlDeviceGetGpuFabricInfo, (struct nvml_device *, struct nvml_fabric *))                   \
    X(nvmlDeviceGetGpuFabricInfoV, (struct nvml_device *, struct nvml_fabric_v3 *))               \
    X(nvmlDeviceGetVirtualizationMode, (struct nvml_device *, unsigned *))                        \
    X(nvmlDeviceGetRepairStatus, (struct nvml_device *, struct nvml_repair *))                    \
    X(nvmlDeviceGetMaxMigDeviceCount, (struct nvml_device *, unsigned *))                         \
    X(nvmlDeviceGetMigDeviceHandleByIndex,                                                        \
      (struct nvml_device *, unsigned, struct nvml_device **))                                    \
    X(nvmlDeviceGetComputeRunningProcesses_v3,                                                    \
      (struct nvml_device *, unsigned *, struct nvml_process *))                                  \
    X(nvmlDeviceGetComputeRunningProcesses_v2,                                                    \
      (struct nvml_device *, unsigned *, struct nvml_process *))                                  \
    X(nvmlDeviceGetUtilizationRates, (struct nvml_device *, struct nvml_utilization *))           \
    X(nvmlDeviceGetName, (struct nvml_device *, char *, unsigned))                                \
    X(nvmlDeviceGetMigMode, (struct nvml_device *, unsigned *, unsigned *))                       \
    X(nvmlDeviceGetPowerUsage, (struct nvml_device *, unsigned *))                                \
    X(nvmlDeviceGetEnforcedPowerLimit, (struct nvml_device *, unsigned *))                        \
    X(nvmlDeviceGetPcieReplayCounter, (struct nvml_device *, unsigned *))                         \
    X(nvmlDeviceGetCurrPcieLinkGeneration, (struct nvml_device *, unsigned *))                    \
    X(nvmlDeviceGetCurrPcieLinkWidth, (struct nvml_device *, unsigned *))                         \
    X(nvmlDeviceGetMaxPcieLinkGeneration, (struct nvml_device *, unsigned *))                     \
    X(nvmlDeviceGetMaxPcieLinkWidth, (struct nvml_device *, unsigned *))                          \
    X(nvmlDeviceGetClockInfo, (struct nvml_device *, unsigned, unsigned *))                       \
    X(nvmlDeviceGetMaxClockInfo, (struct nvml_device *, unsigned, unsigned *))                    \
    X(nvmlDeviceGetNvLinkState, (struct nvml_device *, unsigned, unsigned *))                     \
    X(nvmlDeviceGetCurrentClocksEventReasons, (struct nvml_device *, unsigned long long *))       \
    X(nvmlDeviceGetCurrentClocksThrottleReasons, (struct nvml_device *, unsigned long long *))    \
    X(nvmlDeviceGetEncoderUtilization, (struct nvml_device *, unsigned *, unsigned *))            \
    X(nvmlDeviceGetDecoderUtilization, (struct nvml_device *, unsigned *, unsigned *))            \
    X(nvmlDeviceGetMarginTemperature, (struct nvml_device *, struct nvml_margin *))               \
    X(nvmlDeviceGetMemoryInfo_v2, (struct nvml_device *, struct nvml_memory_v2 *))                \
    X(nvmlDeviceGetSramEccErrorStatus, (struct nvml_device *, struct nvml_sram *))                \
    X(nvmlDeviceGetUnrepairableMemoryFlag_v1, (struct nvml_device *, struct nvml_unrepairable *)) \
    X(nvmlDeviceGetNvLinkErrorCounter,                                                            \
      (struct nvml_device *, unsigned, unsigned, unsigned long long *))                           \
    X(nvmlGpmSampleAlloc, (struct nvml_sample **))                                                \
    X(nvmlGpmSampleGet, (struct nvml_device *, struct nvml_sample *))                             \
    X(nvmlGpmMetricsGet, (struct nvml_performance *))                                             \
    X(nvmlDeviceGetSupportedEventTypes, (struct nvml_device *, unsigned long long *))             \
    X(nvmlDeviceRegisterEvents,                                                                   \
      (struct nvml_device *, unsigned long long, struct nvml_event_set *))                        \
    X(nvmlEventSetCreate, (struct nvml_event_set **))                                             \
    X(nvmlEventSetWait_v2, (struct nvml_event_set *, struct nvml_event *, unsigned))

/* A symbol that the library lacks is NULL. */
struct nvml_api {
#define NVML_MEMBER(name, parameters) int(*name) parameters; /* NOLINT: not an expression */
    NVML_FUNCTIONS(NVML_MEMBER)
#undef NVML_MEMBER
};
