/* OpenVINO's devices: finding them, and the properties that each takes. */
#include "backends/openvino/openvino.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/format.h"

#include <stdio.h>
#include <string.h>

typedef struct device_family {
    /** A device's name is this, perhaps with a dot and a number. */
    const char *prefix;
    const char *kind;
    /** How many of vino_configure's properties it takes, from the first. */
    size_t property_count;
    /** What tells one piece of hardware, or one driver, from another. Each release has only some of these. */
    const char *const *facts;
} device_family;

static const device_family families[] = {
    {"GPU", "gpu", 2,
     (const char *const[]){"FULL_DEVICE_NAME", "DEVICE_ARCHITECTURE", "GPU_DEVICE_ID", "GPU_UARCH_VERSION",
                           "GPU_EXECUTION_UNITS_COUNT", NULL}},
    {"NPU", "npu", 0,
     (const char *const[]){"FULL_DEVICE_NAME", "DEVICE_ARCHITECTURE", "NPU_DRIVER_VERSION", "NPU_COMPILER_VERSION",
                           NULL}},
};

/* NULL for the CPU. */
static const device_family *family_of(const char *name) {
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strncmp(name, families[i].prefix, strlen(families[i].prefix)) == 0)
            return &families[i];
    return NULL;
}

bool vino_is_on_cpu(const rabbet_backend_request *request) {
    return !family_of(request->device);
}

const char *vino_device(const rabbet_backend_request *request) {
    return vino_is_on_cpu(request) ? VINO_CPU : request->device;
}

/* Only whether there is an answer matters. */
static rabbet_status ask(const ovc_api *api, const ovc_core *core, const char *device, const char *key,
                         rabbet_error *error) {
    char *value;
    TRY(vino_check(api, api->core_get_property(core, device, key, &value), RABBET_BACKEND_UNAVAILABLE, error));
    api->free(value);
    return RABBET_OK;
}

rabbet_status vino_wake_device(const ovc_api *api, const ovc_core *core, const char *device, rabbet_error *error) {
    return ask(api, core, device, "FULL_DEVICE_NAME", error);
}

static rabbet_status set_property(const ovc_api *api, ovc_core *core, const char *device, const rabbet_option *option,
                                  rabbet_error *error) {
    if (vino_check(api, api->core_set_property(core, device, option->key, option->value, NULL), RABBET_INVALID_ARGUMENT,
                   error) != RABBET_OK)
        return fail_within(error, RABBET_INVALID_ARGUMENT, "cannot set %s=%s", option->key, option->value);
    return RABBET_OK;
}

/* [batch, heads, positions, head size], whatever its name. */
static size_t count_shaped_like_caches(const rabbet_port *const *ports, size_t count) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += ports[i]->rank == 4 && ports[i]->shape[1] != RABBET_DYNAMIC && ports[i]->shape[2] == RABBET_DYNAMIC &&
                 ports[i]->shape[3] != RABBET_DYNAMIC;
    return found;
}

/* Whether each run brings a shape that no earlier one had, as a decoder's cache does. */
static bool has_growing_input(const rabbet_backend_request *request) {
    for (size_t i = 0; i < request->input_count; i++) {
        const rabbet_port *input = request->inputs[i];
        bool is_cache = strstr(input->name, "past") || strstr(input->name, "cache");
        /* An IR decoder keeps its cache in variables, and has only the order of its beams for an input. */
        if (strcmp(input->name, "beam_idx") == 0)
            return true;
        for (size_t axis = 0; input->rank != RABBET_UNKNOWN_RANK && axis < input->rank; axis++)
            if (input->shape[axis] == RABBET_DYNAMIC &&
                (is_cache || (input->symbols[axis] && strstr(input->symbols[axis], "past"))))
                return true;
    }
    /* Keys and values go in, and come out longer. */
    return count_shaped_like_caches(request->inputs, request->input_count) >= 2 &&
           count_shaped_like_caches(request->outputs, request->output_count) >= 2;
}

/* Left alone, the vendor pins threads, computes in 16 bits where it can, and quantises activations and caches. */
rabbet_status vino_configure(const ovc_api *api, ovc_core *core, const rabbet_backend_request *request,
                             rabbet_error *error) {
    char threads[16];
    snprintf(threads, sizeof threads, "%u", request->threads);
    const rabbet_option ours[] = {
        {"EXECUTION_MODE_HINT", strcmp(request->precision, "f32") == 0 ? "ACCURACY" : "PERFORMANCE"},
        {"INFERENCE_PRECISION_HINT", request->precision},
        {"INFERENCE_NUM_THREADS", threads},
        {"ENABLE_CPU_PINNING", "NO"},
    };
    const char *device = vino_device(request);
    const device_family *family = family_of(device);
    /* Once the plugin exists, a bad property is reported as that, and not as a plugin that cannot be made. */
    TRY(vino_wake_device(api, core, device, error));
    for (size_t i = 0; i < (family ? family->property_count : COUNT_OF(ours)); i++)
        TRY(set_property(api, core, device, &ours[i], error));
    /* The vendor keeps the last 5,000 kernels of each kind that it generated, at about 1.4 MB for each step of a
     * decoder. A decoder never sees a shape again. Other models do, and run several times slower once their kernels do
     * not fit. */
    const rabbet_option capacity = {"CPU_RUNTIME_CACHE_CAPACITY",
                                    has_growing_input(request) ? VINO_KERNELS_KEPT : VINO_KERNELS_KEPT_FOR_REUSE};
    if (!family)
        TRY(set_property(api, core, device, &capacity, error));
    if (request->profile)
        TRY(set_property(api, core, device, &(rabbet_option){"PERF_COUNT", "YES"}, error));
    const char *spec = format_named(request->format)->device_spec;
    for (size_t i = 0; i < request->option_count; i++)
        if (!text_equal(request->options[i].key, spec))
            TRY(set_property(api, core, device, &request->options[i], error));
    return RABBET_OK;
}

/* NULL when memory has run out. */
static const rabbet_backend_device *describe_device(rabbet_backend_runtime *runtime, const device_family *family,
                                                    const char *name) {
    char build[512] = "";
    for (const char *const *fact = family->facts; *fact; fact++) {
        char *value;
        if (runtime->api.core_get_property(runtime->core, name, *fact, &value) != 0)
            continue;
        text_append_item(build, sizeof build, value);
        runtime->api.free(value);
    }
    rabbet_backend_device device = {sizeof device, family->kind, arena_string(&runtime->memory, name),
                                    arena_string(&runtime->memory, build)};
    return device.name && device.build ? arena_copy(&runtime->memory, &device, sizeof device) : NULL;
}

static rabbet_status describe_devices(rabbet_backend_runtime *runtime, const ovc_devices *found,
                                      const rabbet_backend_device *const **out_devices, rabbet_error *error) {
    const rabbet_backend_device **devices =
        arena_array(&runtime->memory, found->count + 1, sizeof(const rabbet_backend_device *));
    if (!devices)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < found->count; i++) {
        const device_family *family = family_of(found->names[i]);
        if (!family)
            continue;
        devices[count] = describe_device(runtime, family, found->names[i]);
        if (!devices[count++])
            return fail_memory(error);
    }
    *out_devices = devices;
    return RABBET_OK;
}

/* The vendor's list leaves out, without a word, a plugin that does not load or that finds no hardware. */
static void explain_absences(const rabbet_backend_runtime *runtime, const rabbet_backend_device *const *devices,
                             rabbet_error *note) {
    note->message[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        bool present = false;
        for (size_t j = 0; devices[j]; j++)
            present |= devices[j]->kind == families[i].kind;
        if (present)
            continue;
        rabbet_error cause;
        bool loads = ask(&runtime->api, runtime->core, families[i].prefix, "SUPPORTED_PROPERTIES", &cause) == RABBET_OK;
        text_append(note->message, sizeof note->message, "%sno %s: %.400s", note->message[0] ? "; " : "",
                    families[i].prefix, loads ? "its plugin finds no hardware, or no driver" : cause.message);
    }
}

rabbet_status vino_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                                rabbet_error *error) {
    const ovc_api *api = &runtime->api;
    ovc_devices found;
    TRY(vino_check(api, api->core_get_available_devices(runtime->core, &found), RABBET_BACKEND_UNAVAILABLE, error));
    rabbet_status status = describe_devices(runtime, &found, out_devices, error);
    api->available_devices_free(&found);
    TRY(status);
    explain_absences(runtime, *out_devices, error);
    return RABBET_OK;
}
