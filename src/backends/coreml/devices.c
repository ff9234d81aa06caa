/* Compute units as devices, under the names that ExecuTorch gives them. */
#include "backends/coreml/coreml.h"

#include "base/checked.h"

#include <string.h>

static const struct {
    const char *name;
    /** NULL for the best that there is. */
    const char *kind;
    long units;
} choices[] = {
    {"cpu_only", "cpu", ML_CPU_ONLY},
    {"cpu_and_gpu", "gpu", ML_CPU_AND_GPU},
    {"cpu_and_ne", "npu", ML_CPU_AND_NEURAL_ENGINE},
    {"all", NULL, ML_ALL_UNITS},
};

long ml_compute_units(const char *device) {
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (strcmp(choices[i].name, device) == 0)
            return choices[i].units;
    return ML_CPU_ONLY;
}

const char *ml_device_kind(const objc_api *api, objc_id device) {
    if (SEND(api, device, is_kind, api->MLNeuralEngineComputeDevice))
        return "npu";
    return SEND(api, device, is_kind, api->MLGPUComputeDevice) ? "gpu" : "cpu";
}

static bool has_kind(const objc_api *api, const char *kind) {
    /* Before macOS 14 there is no list. Every Mac has a GPU, and those with Apple's processors a Neural Engine. */
    if (!SEND(api, api->MLModel, responds, api->available_devices.selector)) {
#ifdef __aarch64__
        return true;
#else
        return strcmp(kind, "npu") != 0;
#endif
    }
    objc_id devices = SEND(api, api->MLModel, available_devices);
    for (size_t i = 0; i < SEND(api, devices, count); i++)
        if (strcmp(ml_device_kind(api, SEND(api, devices, item_at, i)), kind) == 0)
            return true;
    return false;
}

rabbet_status ml_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                              rabbet_error *error) {
    (void)error;
    const objc_api *api = &runtime->api;
    void *pool = api->objc_autoreleasePoolPush();
    const char *best = "cpu";
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (choices[i].kind && !has_kind(api, choices[i].kind))
            continue;
        best = choices[i].kind ? choices[i].kind : best;
        runtime->found[count] = (rabbet_backend_device){sizeof(rabbet_backend_device), best, choices[i].name, ""};
        runtime->devices[count] = &runtime->found[count];
        count++;
    }
    api->objc_autoreleasePoolPop(pool);
    *out_devices = runtime->devices;
    return RABBET_OK;
}
