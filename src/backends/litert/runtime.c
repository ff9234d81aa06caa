/* Starting LiteRT. */
#include "backends/litert/litert.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OLDEST_RELEASE "2.1.6"

#define FUNCTION_ROW(result, name, ...) {"LiteRt" #name, offsetof(lrt_api, name), true},
#define OPTIONAL_FUNCTION_ROW(result, name, ...) {"LiteRt" #name, offsetof(lrt_api, name), false},
static const library_function functions[] = {LRT_FUNCTIONS(FUNCTION_ROW) LRT_OPTIONAL_FUNCTIONS(OPTIONAL_FUNCTION_ROW)};

/* The library does not know its own release, but a wheel's folder of metadata is named after it. */
static void read_version(rabbet_backend_runtime *runtime) {
    static const char prefix[] = "ai_edge_litert-";
    static const char suffix[] = ".dist-info";
    path_buffer packages = runtime->folder;
    path_to_parent(&packages);
    arena memory = {0};
    const char **names;
    size_t count = 0;
    if (strcmp(path_last_part(runtime->folder.text), "ai_edge_litert") != 0 ||
        folder_list(packages.text, SIZE_MAX, &memory, &names, &count, NULL) != RABBET_OK)
        count = 0;
    for (size_t i = 0; i < count; i++)
        if (strncmp(names[i], prefix, strlen(prefix)) == 0 && text_ends_with(names[i], suffix))
            snprintf(runtime->version, sizeof runtime->version, "%.*s",
                     (int)(strlen(names[i]) - strlen(prefix) - strlen(suffix)), names[i] + strlen(prefix));
    arena_free(&memory);
}

static rabbet_status identify(rabbet_backend_runtime *runtime, const char *path, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    runtime->build = checksum_of(file.bytes, file.size);
    file_unmap(&file);
    TRY(path_format(&runtime->folder, error, "%s", path));
    path_to_parent(&runtime->folder);
    read_version(runtime);
    return RABBET_OK;
}

static rabbet_status load_functions(rabbet_backend_runtime *runtime, void *library, rabbet_error *error) {
    if (!dlsym(library, "LiteRtCreateEnvironment"))
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is not LiteRT: LiteRtCreateEnvironment is missing");
    /* This came with the release that gave two older functions another first argument, under the same names. */
    if (!dlsym(library, "LiteRtCreateModelFromFd"))
        return fail(error, RABBET_BACKEND_UNAVAILABLE,
                    "it is LiteRT%s%s with the ABI from before " OLDEST_RELEASE "; rabbet needs " OLDEST_RELEASE
                    " or later",
                    runtime->version[0] ? " " : "", runtime->version);
    const char *missing = library_load_functions(library, functions, COUNT_OF(functions), &runtime->api);
    return missing ? fail(error, RABBET_BACKEND_UNAVAILABLE, "%s is missing", missing) : RABBET_OK;
}

/* Left alone, the vendor loads every accelerator that it can find, through the system loader. */
rabbet_status litert_create_environment(const rabbet_backend_runtime *runtime, int accelerators,
                                        lrt_environment **out_environment, rabbet_error *error) {
    const lrt_environment_option options[] = {
        {LRT_LIBRARY_DIR, {LRT_ANY_STRING, .string = runtime->folder.text}},
        {LRT_ACCELERATORS, {LRT_ANY_INTEGER, .integer = accelerators}},
    };
    litert_forget_complaints();
    return litert_check(runtime->api.CreateEnvironment(COUNT_OF(options), options, out_environment),
                        RABBET_BACKEND_UNAVAILABLE, error);
}

static rabbet_status start(rabbet_backend_runtime *runtime, const rabbet_backend_host *host, rabbet_error *error) {
    TRY(identify(runtime, host->library_path, error));
    TRY(load_functions(runtime, host->library, error));
    if (!litert_capture_output(host->library))
        vendor_log(host, RABBET_LOG_WARNING, LITERT_NAME, "this build prints to stderr in a way that cannot be caught");
    return litert_create_environment(runtime, LRT_CPU, &runtime->cpu, error);
}

rabbet_status litert_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                    const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"cpu", NULL};
    rabbet_backend_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return fail_memory(error);
    runtime->listener = (log_listener){.host = host, .vendor = LITERT_NAME};
    vendor_log_attach(&runtime->listener);
    rabbet_status status = start(runtime, host, error);
    if (status != RABBET_OK) {
        litert_destroy_runtime(runtime);
        return status;
    }
    runtime->identity = (rabbet_backend_identity){sizeof runtime->identity,
                                                  runtime->version[0] ? runtime->version : OLDEST_RELEASE " or later",
                                                  runtime->build.hex, devices};
    *out_runtime = runtime;
    *out_identity = &runtime->identity;
    return RABBET_OK;
}

void litert_destroy_runtime(rabbet_backend_runtime *runtime) {
    litert_release_gpu(runtime);
    if (runtime->cpu)
        runtime->api.DestroyEnvironment(runtime->cpu);
    vendor_log_detach(&runtime->listener);
    free(runtime);
}
