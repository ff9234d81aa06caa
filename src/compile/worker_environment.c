/* What the worker inherits of the application's environment: only what makes both see the same machine. */
#include "compile/worker.h"

#include "base/checked.h"

#include <stdlib.h>

static const char *const inherited[] = {
    /* Libraries. */
    "LD_LIBRARY_PATH",
    "RABBET_ONNXRUNTIME_PROVIDERS",
    /* Instruction sets. */
    "DNNL_MAX_CPU_ISA",
    "ONEDNN_MAX_CPU_ISA",
    /* Vulkan and WebGPU. */
    "DRI_PRIME",
    "MESA_VK_DEVICE_SELECT",
    "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER",
    "VK_ADD_DRIVER_FILES",
    "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "VK_LOADER_DRIVERS_DISABLE",
    "VK_LOADER_DRIVERS_SELECT",
    /* CUDA and ROCm. */
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "ROCR_VISIBLE_DEVICES",
    /* OpenCL and Level Zero. */
    "OCL_ICD_FILENAMES",
    "OCL_ICD_VENDORS",
    "ZE_AFFINITY_MASK",
    "ZE_ENABLE_ALT_DRIVERS",
    "ZE_FLAT_DEVICE_HIERARCHY",
};

char **worker_environment(arena *memory) {
    char **environment = arena_array(memory, COUNT_OF(inherited) + 1, sizeof *environment);
    size_t count = 0;
    for (size_t i = 0; environment && i < COUNT_OF(inherited); i++) {
        const char *value = secure_getenv(inherited[i]);
        if (!value)
            continue;
        environment[count] = arena_format(memory, "%s=%s", inherited[i], value);
        if (!environment[count++])
            return NULL;
    }
    return environment;
}
