/* What the worker inherits of the application's environment: only what makes both see the same machine. */
#include "compile/worker.h"

#include "base/checked.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    enum {
        SETTING,
        PATHS
    } holds;
} inherited[] = {
    /* Libraries. */
    {"LD_LIBRARY_PATH", PATHS},
    {"RABBET_ONNXRUNTIME_PROVIDERS", PATHS},
    /* Instruction sets. */
    {"DNNL_MAX_CPU_ISA", SETTING},
    {"ONEDNN_MAX_CPU_ISA", SETTING},
    /* Vulkan and WebGPU. */
    {"DRI_PRIME", SETTING},
    {"MESA_VK_DEVICE_SELECT", SETTING},
    {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", SETTING},
    {"VK_ADD_DRIVER_FILES", PATHS},
    {"VK_DRIVER_FILES", PATHS},
    {"VK_ICD_FILENAMES", PATHS},
    {"VK_LOADER_DRIVERS_DISABLE", SETTING},
    {"VK_LOADER_DRIVERS_SELECT", SETTING},
    /* CUDA and ROCm. */
    {"CUDA_DEVICE_ORDER", SETTING},
    {"CUDA_VISIBLE_DEVICES", SETTING},
    {"HIP_VISIBLE_DEVICES", SETTING},
    {"HSA_OVERRIDE_GFX_VERSION", SETTING},
    {"ROCR_VISIBLE_DEVICES", SETTING},
    /* OpenCL and Level Zero. */
    {"OCL_ICD_FILENAMES", PATHS},
    {"OCL_ICD_VENDORS", PATHS},
    {"ZE_AFFINITY_MASK", SETTING},
    {"ZE_ENABLE_ALT_DRIVERS", PATHS},
    {"ZE_FLAT_DEVICE_HIERARCHY", SETTING},
};

char **worker_environment(arena *memory) {
    char **environment = arena_array(memory, COUNT_OF(inherited) + 1, sizeof *environment);
    size_t count = 0;
    for (size_t i = 0; environment && i < COUNT_OF(inherited); i++) {
        const char *value = secure_getenv(inherited[i].name);
        if (!value)
            continue;
        environment[count] = arena_format(memory, "%s=%s", inherited[i].name, value);
        if (!environment[count++])
            return NULL;
    }
    return environment;
}

bool path_list_add(path_list *list, arena *memory, const char *path) {
    const char *copy = path ? arena_string(memory, path) : NULL;
    const char **items = arena_grow(memory, list->items, list->count, sizeof *items);
    if (!copy || !items)
        return false;
    list->items = items;
    items[list->count++] = copy;
    return true;
}

bool worker_inherited_paths(arena *memory, path_list *paths) {
    for (size_t i = 0; i < COUNT_OF(inherited); i++) {
        const char *value = inherited[i].holds == PATHS ? secure_getenv(inherited[i].name) : NULL;
        char *rest = value ? arena_string(memory, value) : NULL;
        for (const char *path; (path = strsep(&rest, ":"));)
            if (path[0] && !path_list_add(paths, memory, path))
                return false;
    }
    return true;
}
