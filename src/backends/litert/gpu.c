/* Finding LiteRT's GPU, and learning what it took of a graph. */
#include "backends/extensions.h"
#include "backends/litert/litert.h"
#include "base/checked.h"
#include "base/error.h"
#include "platform/fork.h"
#include "platform/library.h"

int litert_gpu_accelerators(const lrt_api *api) {
    return api->CompiledModelGetDelegationMetrics ? LRT_GPU | LRT_CPU : LRT_GPU;
}

static rabbet_status count_nodes(const lrt_api *api, lrt_compiled_model *compiled, int *out_total, int *out_on_gpu,
                                 rabbet_error *error) {
    const lrt_metrics *metrics;
    size_t count;
    TRY(litert_check(api->CompiledModelGetDelegationMetrics(compiled, &metrics), RABBET_COMPILE_FAILED, error));
    TRY(litert_check(api->GetDelegationMetricsTotalNodeCount(metrics, out_total), RABBET_COMPILE_FAILED, error));
    TRY(litert_check(api->GetNumDelegationMetricsAccelerators(metrics, &count), RABBET_COMPILE_FAILED, error));
    for (size_t i = 0; i < count; i++) {
        const lrt_accelerator_metrics *accelerator;
        int hardware;
        int nodes;
        TRY(litert_check(api->GetDelegationMetricsAccelerator(metrics, i, &accelerator), RABBET_COMPILE_FAILED, error));
        TRY(litert_check(api->GetAcceleratorDelegationMetricsHardwareType(accelerator, &hardware),
                         RABBET_COMPILE_FAILED, error));
        TRY(litert_check(api->GetAcceleratorDelegationMetricsDelegatedNodeCount(accelerator, &nodes),
                         RABBET_COMPILE_FAILED, error));
        *out_on_gpu += hardware & LRT_GPU ? nodes : 0;
    }
    return RABBET_OK;
}

rabbet_status litert_read_placement(rabbet_backend_model *model, lrt_compiled_model *compiled, rabbet_error *error) {
    int total = 0;
    int on_gpu = 0;
    if (model->accelerators == (LRT_GPU | LRT_CPU))
        TRY(count_nodes(model->api, compiled, &total, &on_gpu, error));
    if (on_gpu == total)
        return RABBET_OK;
    if (!on_gpu)
        return fail(error, RABBET_UNSUPPORTED,
                    "the GPU takes none of the graph; it needs static shapes, and operators that it has");
    model->left_on_cpu = arena_format(&model->memory, "%d of %d nodes", total - on_gpu, total);
    return model->left_on_cpu ? RABBET_OK : fail_memory(error);
}

/* The vendor would load the same, in this order. Loading it first lets its output be caught from the start. */
static const char *load_accelerator(const rabbet_backend_runtime *runtime) {
    static const struct {
        const char *file;
        const char *name;
    } accelerators[] = {{"libLiteRtGpuAccelerator.so", "GPU"},
                        {"libLiteRtMetalAccelerator.so", "Metal"},
                        {"libLiteRtWebGpuAccelerator.so", "WebGPU"},
                        {"libLiteRtOpenClAccelerator.so", "OpenCL"},
                        {"libLiteRtVulkanAccelerator.so", "Vulkan"}};
    for (size_t i = 0; i < COUNT_OF(accelerators); i++) {
        path_buffer path;
        path_buffer loaded;
        void *library;
        if (library_find_in(runtime->folder.text, accelerators[i].file, &path) &&
            library_open(path.text, &library, &loaded, NULL) == RABBET_OK) {
            litert_capture_output(library);
            return accelerators[i].name;
        }
    }
    return NULL;
}

/* The vendor's environments share one device for the process, which stays open as long as any of them does. */
static atomic_uint open_environments;
static _Atomic uint32_t device_generation;

rabbet_status litert_check_gpu_usable(rabbet_error *error) {
    return open_environments && device_generation != fork_generation() ? fail(error, RABBET_UNSUPPORTED, FORK_LOST_GPU)
                                                                       : RABBET_OK;
}

void litert_release_gpu(rabbet_backend_runtime *runtime) {
    if (!runtime->gpu)
        return;
    runtime->api.DestroyEnvironment(runtime->gpu);
    open_environments--;
}

rabbet_status litert_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                                  rabbet_error *error) {
    TRY(litert_check_gpu_usable(error));
    const char *name = load_accelerator(runtime);
    if (!name)
        return fail(error, RABBET_UNSUPPORTED, "no GPU accelerator beside its library can be loaded");
    lrt_environment *environment;
    TRY(litert_create_environment(runtime, litert_gpu_accelerators(&runtime->api), &environment, error));
    rabbet_status status =
        litert_compile_probe(&runtime->api, environment, litert_gpu_accelerators(&runtime->api), error);
    if (status != RABBET_OK) {
        runtime->api.DestroyEnvironment(environment);
        return status;
    }
    runtime->gpu = environment;
    device_generation = fork_generation();
    open_environments++;
    /* Shaders are compiled at each load, so the artefact does not depend on the adapter. */
    runtime->gpu_device = (rabbet_backend_device){sizeof runtime->gpu_device, "gpu", name, ""};
    runtime->devices[0] = &runtime->gpu_device;
    *out_devices = runtime->devices;
    return RABBET_OK;
}
