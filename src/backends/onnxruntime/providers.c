/* The devices that ONNX Runtime's execution providers offer. Each is tried, since the vendor lists some that fail. */
#include "backends/extensions.h"
#include "backends/onnxruntime/plugins.h"
#include "backends/onnxruntime/settings.h"
#include "base/checked.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/file.h"

#include <string.h>

static const char cuda[] = "CUDAExecutionProvider";
static const char webgpu[] = "WebGpuExecutionProvider";

/* Built-in providers that GetEpDevices may not list. */
static const ort_device unlisted[] = {
    {.info.kind = "gpu", .provider = cuda},
    {.info.kind = "gpu", .provider = "MIGraphXExecutionProvider"},
    {.info.kind = "gpu", .provider = "OpenVINOExecutionProvider", .preset = {"device_type", "GPU"}},
    {.info.kind = "npu", .provider = "OpenVINOExecutionProvider", .preset = {"device_type", "NPU"}},
    {.info.kind = "gpu", .provider = webgpu},
};

typedef struct search {
    rabbet_backend_runtime *runtime;
    const ortc_api *api;
    /** Has room for every candidate and a NULL. */
    const rabbet_backend_device **found;
    size_t count;
    rabbet_error *note;
} search;

static void apply_habits(ort_library *library, ort_device *device) {
    bool on_processor = strcmp(device->info.kind, "cpu") == 0;
    /* Left alone it rounds the inputs of a matrix product to 10 bits. */
    if (strcmp(device->provider, cuda) == 0)
        device->preset = (rabbet_option){"use_tf32", "0"};
    /* Without an NPU it offers an emulator of one, but has no default that leads there. */
    if (strcmp(device->provider, "QNNExecutionProvider") == 0 && on_processor)
        device->preset = (rabbet_option){"backend_type", "htp"};
    /* It is listed on the processor only when the user has allowed a software adapter to stand for a GPU. */
    if (strcmp(device->provider, webgpu) == 0) {
        device->info.kind = "gpu";
        device->turn = &library->turn_lock;
        device->compile_needs_session = true;
    }
}

rabbet_status ort_open_hardware(const rabbet_backend_runtime *runtime, const ort_device *device,
                                OrtSession **out_session, rabbet_error *error) {
    /* An ONNX graph with no nodes, whose output is its input: a float named x. */
#define PORT "\x0d\x0a\x01x\x12\x08\x0a\x06\x08\x01\x12\x02\x0a\x00"
    static const char empty_model[] = "\x08\x08\x42\x02\x10\x11\x3a\x21\x12\x01g\x5a" PORT "\x62" PORT;
#undef PORT
    const rabbet_backend_request request = {
        .threads = 1, .format = "onnx", .source = empty_model, .source_size = sizeof empty_model - 1};
    settings config;
    TRY(settings_begin(&config, runtime, &request, device, false, error));
    settings_note(&config, config.api->SetSessionLogSeverityLevel(config.options, ORTC_LOG_ERROR));
    rabbet_status status = settings_open(&config, NULL, out_session, error);
    settings_end(&config);
    return status;
}

static rabbet_status try_device(const rabbet_backend_runtime *runtime, const ort_device *device, rabbet_error *error) {
    if (runtime->library->queue_is_lost && device->turn)
        return fail(error, RABBET_UNSUPPORTED, FORK_LOST_GPU);
    OrtSession *session = NULL;
    ort_turn_begin(device->turn);
    rabbet_status status = ort_open_hardware(runtime, device, &session, error);
    runtime->library->api.ReleaseSession(session);
    ort_turn_end(device->turn);
    return status;
}

static size_t count_devices_of(const search *state, const char *provider) {
    size_t count = 0;
    for (size_t i = 0; i < state->count; i++)
        count += strcmp(((const ort_device *)state->found[i])->provider, provider) == 0;
    return count;
}

static rabbet_status add_if_usable(search *state, ort_device candidate, const char *build) {
    arena *memory = &state->runtime->memory;
    rabbet_error cause;
    apply_habits(state->runtime->library, &candidate);
    if (try_device(state->runtime, &candidate, &cause) != RABBET_OK) {
        ort_add_reason(state->note, candidate.provider, cause.message);
        return RABBET_OK;
    }
    size_t earlier = count_devices_of(state, candidate.provider);
    candidate.info.struct_size = sizeof candidate.info;
    candidate.info.name = earlier ? arena_format(memory, "%s.%zu", candidate.provider, earlier) : candidate.provider;
    candidate.info.build = arena_string(memory, build);
    const ort_device *kept = arena_copy(memory, &candidate, sizeof candidate);
    if (!kept || !kept->info.name || !kept->info.build)
        return fail_memory(state->note);
    state->found[state->count++] = &kept->info;
    return RABBET_OK;
}

/* A plugin counts by its content: its path differs between like machines, and its version may not between releases. */
static void append_facts(const ortc_api *api, const OrtKeyValuePairs *facts, char *build, size_t capacity) {
    const char *const *keys;
    const char *const *values;
    size_t count = 0;
    if (facts)
        api->GetKeyValuePairs(facts, &keys, &values, &count);
    for (size_t i = 0; i < count; i++) {
        mapping file = {0};
        if (strcmp(keys[i], "library_path") == 0 && file_map_path(values[i], &file, NULL) == RABBET_OK)
            text_append(build, capacity, " plugin=%s", checksum_of(file.bytes, file.size).hex);
        else
            text_append(build, capacity, " %s=%s", keys[i], values[i]);
        file_unmap(&file);
    }
}

static rabbet_status add_listed(search *state, const OrtEpDevice *listed) {
    static const char *const kinds[] = {
        [ORTC_HARDWARE_CPU] = "cpu", [ORTC_HARDWARE_GPU] = "gpu", [ORTC_HARDWARE_NPU] = "npu"};
    const ortc_api *api = state->api;
    const OrtHardwareDevice *hardware = api->EpDevice_Device(listed);
    unsigned type = api->HardwareDevice_Type(hardware);
    const char *provider = api->EpDevice_EpName(listed);
    if (type >= COUNT_OF(kinds) || strcmp(provider, ORT_CPU_PROVIDER) == 0)
        return RABBET_OK;
    char build[2048] = "";
    text_append(build, sizeof build, "%x:%x", api->HardwareDevice_VendorId(hardware),
                api->HardwareDevice_DeviceId(hardware));
    append_facts(api, api->EpDevice_EpMetadata(listed), build, sizeof build);
    append_facts(api, api->HardwareDevice_Metadata(hardware), build, sizeof build);
    return add_if_usable(state, (ort_device){.info.kind = kinds[type], .provider = provider, .listed = listed}, build);
}

static rabbet_status add_unlisted(search *state, const char *provider) {
    if (count_devices_of(state, provider))
        return RABBET_OK;
    for (size_t i = 0; i < COUNT_OF(unlisted); i++)
        if (strcmp(unlisted[i].provider, provider) == 0)
            TRY(add_if_usable(state, unlisted[i], ""));
    return RABBET_OK;
}

static rabbet_status add_all(search *state, char *const *built_in, size_t built_in_count) {
    const ortc_api *api = state->api;
    const ort_library *library = state->runtime->library;
    const OrtEpDevice *const *listed;
    size_t count;
    for (size_t i = 0; i < built_in_count; i++)
        if (strcmp(built_in[i], webgpu) == 0)
            ort_capture_printing(library->handle);
    TRY(ort_register_plugins(state->runtime, state->note));
    TRY(ort_check(api, api->GetEpDevices(library->environment, &listed, &count), RABBET_BACKEND_UNAVAILABLE,
                  state->note));
    state->found =
        arena_array(&state->runtime->memory, count + COUNT_OF(unlisted) + 1, sizeof(const rabbet_backend_device *));
    if (!state->found)
        return fail_memory(state->note);
    for (size_t i = 0; i < count; i++)
        TRY(add_listed(state, listed[i]));
    for (size_t i = 0; i < built_in_count; i++)
        TRY(add_unlisted(state, built_in[i]));
    return RABBET_OK;
}

rabbet_status ort_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                               rabbet_error *error) {
    const ortc_api *api = &runtime->library->api;
    if (!api->CompileModel)
        return fail(error, RABBET_UNSUPPORTED, "other devices need a full build of 1.%d or later, and this is %s",
                    ORTC_DEVICE_API_VERSION, runtime->identity.version);
    char **built_in;
    int count;
    TRY(ort_check(api, api->GetAvailableProviders(&built_in, &count), RABBET_BACKEND_UNAVAILABLE, error));
    search state = {.runtime = runtime, .api = api, .note = error};
    pthread_mutex_lock(&runtime->library->search_lock);
    rabbet_status status = add_all(&state, built_in, (size_t)count);
    pthread_mutex_unlock(&runtime->library->search_lock);
    api->ReleaseStatus(api->ReleaseAvailableProviders(built_in, count));
    TRY(status);
    if (!state.count && !error->message[0])
        error_set(error, RABBET_OK, "no execution provider that is installed has found hardware");
    *out_devices = runtime->devices = state.found;
    return RABBET_OK;
}

rabbet_status ort_device_named(const rabbet_backend_runtime *runtime, const char *name, const ort_device **out_device,
                               rabbet_error *error) {
    *out_device = NULL;
    if (text_in_list(name, runtime->identity.devices))
        return RABBET_OK;
    for (size_t i = 0; runtime->devices && runtime->devices[i]; i++) {
        *out_device = (const ort_device *)runtime->devices[i];
        if (strcmp(runtime->devices[i]->name, name) == 0)
            return (*out_device)->turn && runtime->library->queue_is_lost
                       ? fail(error, RABBET_UNSUPPORTED, FORK_LOST_GPU)
                       : RABBET_OK;
    }
    return fail(error, RABBET_UNSUPPORTED, "it has no device '%s'", name);
}
