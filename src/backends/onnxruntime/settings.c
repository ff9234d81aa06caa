/* Building ONNX Runtime's session options from a request. */
#include "backends/onnxruntime/settings.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/isa.h"
#include "tensor/signature.h"

#include <string.h>

void settings_note(settings *config, OrtStatus *result) {
    if (config->failure)
        config->api->ReleaseStatus(result);
    else
        config->failure = result;
}

rabbet_status settings_check(settings *config, rabbet_status status, rabbet_error *error) {
    OrtStatus *failure = config->failure;
    config->failure = NULL;
    return ort_check(config->api, failure, status, error);
}

void settings_set(settings *config, const char *key, const char *value) {
    for (size_t i = 0; i < config->request->option_count; i++)
        if (strcmp(config->request->options[i].key, key) == 0)
            return;
    settings_note(config, config->api->AddSessionConfigEntry(config->options, key, value));
}

static rabbet_status find_level(const rabbet_backend_request *request, unsigned *out_level, rabbet_error *error) {
    static const struct {
        const char *name;
        unsigned level;
    } levels[] = {{"disable_all", ORTC_OPTIMIZE_NONE},
                  {"enable_basic", ORTC_OPTIMIZE_BASIC},
                  {"enable_extended", ORTC_OPTIMIZE_EXTENDED},
                  {"enable_layout", ORTC_OPTIMIZE_LAYOUT},
                  {"enable_all", ORTC_OPTIMIZE_ALL}};
    const char *name = "enable_all";
    for (size_t i = 0; i < request->option_count; i++)
        if (strcmp(request->options[i].key, ORT_LEVEL_KEY) == 0)
            name = request->options[i].value;
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        *out_level = levels[i].level;
        if (strcmp(levels[i].name, name) == 0)
            return RABBET_OK;
    }
    return fail(error, RABBET_INVALID_ARGUMENT,
                "%s is '%.200s'; it must be disable_all, enable_basic, enable_extended, enable_layout or enable_all",
                ORT_LEVEL_KEY, name);
}

rabbet_status settings_begin(settings *config, const rabbet_backend_runtime *runtime,
                             const rabbet_backend_request *request, const ort_device *device, bool optimize,
                             rabbet_error *error) {
    ort_library *library = runtime->library;
    const ortc_api *api = &library->api;
    const rabbet_backend_host *host = runtime->listener.host;
    *config = (settings){.api = api, .environment = library->environment, .request = request, .device = device};
    unsigned level;
    TRY(find_level(request, &level, error));
    TRY(ort_check(api, api->CreateSessionOptions(&config->options), RABBET_OUT_OF_MEMORY, error));
    settings_note(config, api->SetUserLoggingFunction(config->options, ort_log, (void *)host));
    settings_note(config, api->SetSessionLogSeverityLevel(config->options, (int)ort_log_severity(host)));
    settings_note(config,
                  api->SetSessionGraphOptimizationLevel(config->options, optimize ? level : ORTC_OPTIMIZE_NONE));
    /* An explicit count also keeps the vendor from pinning its threads. */
    settings_note(config, api->SetIntraOpNumThreads(config->options, (int)request->threads));
    if (request->rewritten)
        settings_note(config, api->AddCustomOpDomain(config->options, library->domain));
    /* Seen on 1.32.0: left alone, the optimiser rounds the float input of a product with dequantised weights to int8.
     */
    settings_set(config, "session.qdq_matmulnbits_accuracy_level", "1");
    /* Seen on 1.32.0: products of uint8 and int8 saturate on a CPU without VNNI. This setting makes the weights
     * unsigned. It is slower, and it breaks a blocked DequantizeLinear, so it is only for the models that need it. */
    if (isa_saturates_byte_products() && request->entry_count &&
        signature_of(request->entries[request->entry])->rounding & ROUNDS_ACTIVATIONS)
        settings_set(config, "session.x64quantprecision", "1");
    settings_set(config, "session.load_model_format", strcmp(request->format, "ort") == 0 ? "ORT" : "ONNX");
    return RABBET_OK;
}

void settings_end(settings *config) {
    config->api->ReleaseStatus(config->failure);
    config->api->ReleaseSessionOptions(config->options);
}

typedef struct provider_options {
    const char **keys;
    const char **values;
    size_t count;
} provider_options;

static void put_option(provider_options *all, const char *key, const char *value) {
    size_t index = 0;
    while (index < all->count && strcmp(all->keys[index], key) != 0)
        index++;
    all->count += index == all->count;
    all->keys[index] = key;
    all->values[index] = value;
}

/* The vendor's spelling of a provider's option, as a session's entry, is ep.<provider in lower case>.<key>. */
static const char *provider_key(const char *provider, const char *entry) {
    size_t length = strlen(provider);
    bool matches =
        strncmp(entry, "ep.", 3) == 0 && strncasecmp(entry + 3, provider, length) == 0 && entry[3 + length] == '.';
    return matches ? entry + 3 + length + 1 : NULL;
}

static void append_cuda(settings *config, const provider_options *all) {
    const ortc_api *api = config->api;
    OrtCUDAProviderOptionsV2 *cuda = NULL;
    settings_note(config, api->CreateCUDAProviderOptions(&cuda));
    if (!cuda)
        return;
    settings_note(config, api->UpdateCUDAProviderOptions(cuda, all->keys, all->values, all->count));
    settings_note(config, api->SessionOptionsAppendExecutionProvider_CUDA_V2(config->options, cuda));
    api->ReleaseCUDAProviderOptions(cuda);
}

static void append_provider(settings *config, const provider_options *all) {
    const ortc_api *api = config->api;
    const ort_device *device = config->device;
    if (device->listed)
        settings_note(config, api->SessionOptionsAppendExecutionProvider_V2(config->options, config->environment,
                                                                            &device->listed, 1, all->keys, all->values,
                                                                            all->count));
    else if (strcmp(device->provider, "CUDAExecutionProvider") == 0)
        append_cuda(config, all);
    else
        settings_note(config, api->SessionOptionsAppendExecutionProvider(config->options, device->provider, all->keys,
                                                                         all->values, all->count));
}

static void add_callers_options(settings *config, provider_options *for_provider) {
    for (size_t i = 0; i < config->request->option_count; i++) {
        const rabbet_option *option = &config->request->options[i];
        const char *key = config->device ? provider_key(config->device->provider, option->key) : NULL;
        if (key)
            put_option(for_provider, key, option->value);
        else if (strcmp(option->key, ORT_LEVEL_KEY) != 0)
            settings_note(config, config->api->AddSessionConfigEntry(config->options, option->key, option->value));
    }
}

rabbet_status settings_complete(settings *config, rabbet_error *error) {
    const ort_device *device = config->device;
    size_t most = config->request->option_count + 1;
    arena memory = {0};
    provider_options all = {.keys = arena_array(&memory, most, sizeof *all.keys),
                            .values = arena_array(&memory, most, sizeof *all.values)};
    if (!all.keys || !all.values) {
        arena_free(&memory);
        return fail_memory(error);
    }
    if (device && device->preset.key)
        put_option(&all, device->preset.key, device->preset.value);
    add_callers_options(config, &all);
    if (device)
        append_provider(config, &all);
    arena_free(&memory);
    return settings_check(config, RABBET_INVALID_ARGUMENT, error);
}

rabbet_status settings_open(settings *config, const char *path, OrtSession **out_session, rabbet_error *error) {
    const ortc_api *api = config->api;
    const rabbet_backend_request *request = config->request;
    TRY(settings_complete(config, error));
    OrtStatus *result = path ? api->CreateSession(config->environment, path, config->options, out_session)
                             : api->CreateSessionFromArray(config->environment, request->source, request->source_size,
                                                           config->options, out_session);
    return ort_check(api, result, RABBET_COMPILE_FAILED, error);
}
