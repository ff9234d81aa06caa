/* The table of the RKNN backend, for Rockchip's NPUs. */
#include "backends/registry.h"
#include "backends/rknn/session.h"

#include <string.h>

static uint64_t last_run_ns(const rabbet_backend_session *session) {
    return session->run_ns;
}

static const void *extension(const char *name) {
    static const backend_capabilities capabilities = {.compiles_without_drivers = true};
    static const npu_extension npu = {rockchip_choose_core, last_run_ns};
    if (strcmp(name, DEVICE_BUFFER_EXTENSION) == 0)
        return &rockchip_device_buffers;
    if (strcmp(name, CAPABILITIES_EXTENSION) == 0)
        return &capabilities;
    return strcmp(name, NPU_EXTENSION) == 0 ? &npu : NULL;
}

const rabbet_backend rknn_backend = {
    .struct_size = sizeof(rabbet_backend),
    .version = RABBET_BACKEND_VERSION,
    .name = ROCKCHIP_NAME,
    .formats = (const char *const[]){"rknn", NULL},
    .library_name = "librknnrt.so",
    .create_runtime = rockchip_create_runtime,
    .destroy_runtime = rockchip_destroy_runtime,
    .compile = rockchip_compile,
    .load_model = rockchip_load_model,
    .destroy_model = rockchip_destroy_model,
    .create_session = rockchip_create_session,
    .destroy_session = rockchip_destroy_session,
    .bind_input = rockchip_bind_input,
    .bind_output = rockchip_bind_output,
    .run = rockchip_run,
    .get_output = rockchip_get_output,
    .trim = rockchip_trim,
    .extension = extension,
};
