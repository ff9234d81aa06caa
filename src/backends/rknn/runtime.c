/* Starting librknnrt, and putting its error codes into words. */
#include "backends/rknn/rockchip.h"
#include "base/checked.h"
#include "base/error.h"
#include "platform/library.h"

#include <stdlib.h>
#include <string.h>

#define FUNCTION_ROW(result, name, ...) {"rknn_" #name, offsetof(rk_api, name), true},
#define OPTIONAL_FUNCTION_ROW(result, name, ...) {"rknn_" #name, offsetof(rk_api, name), false},
static const library_function functions[] = {RK_FUNCTIONS(FUNCTION_ROW) RK_OPTIONAL_FUNCTIONS(OPTIONAL_FUNCTION_ROW)};

/* By the negated code. RABBET_OK leaves the status to the caller. */
static const struct {
    rabbet_status status;
    const char *sentence;
} failures[] = {
    [0] = {RABBET_OK, "the runtime gave a code that rabbet does not know"},
    [1] = {RABBET_OK, "the runtime gave no reason, but may have printed one"},
    [2] = {RABBET_TIMED_OUT, "the NPU did not finish in time"},
    [3] = {RABBET_BACKEND_UNAVAILABLE, "the NPU is not available"},
    [4] = {RABBET_OUT_OF_MEMORY, "the runtime could not allocate memory"},
    [5] = {RABBET_OK, "the runtime refused an argument"},
    [6] = {RABBET_CORRUPT_MODEL, "the model is damaged, or too new for the runtime"},
    [7] = {RABBET_OK, "the runtime does not know the context"},
    [8] = {RABBET_OK, "the runtime refused an input"},
    [9] = {RABBET_OK, "the runtime refused an output"},
    [10] = {RABBET_BACKEND_UNAVAILABLE, "the runtime does not match the NPU's driver; update both"},
    [11] = {RABBET_UNSUPPORTED, "the model was precompiled for another driver"},
    [12] = {RABBET_UNSUPPORTED, "the driver does not support the model's optimisation level"},
    [13] = {RABBET_UNSUPPORTED, "the model was converted for another chip"},
};

rabbet_status rockchip_check(int result, const char *call, rabbet_status otherwise, rabbet_error *error) {
    if (result == 0)
        return RABBET_OK;
    size_t row = result < 0 && result > -(int)COUNT_OF(failures) ? (size_t)-result : 0;
    rabbet_status status = failures[row].status != RABBET_OK ? failures[row].status : otherwise;
    return fail(error, status, "%s returned %d: %s", call, result, failures[row].sentence);
}

/* The version query needs a loaded model, which a mismatch prevents. The library's banner is always there. */
static void read_version(rabbet_backend_runtime *runtime, mapping file) {
    static const char banner[] = "librknnrt version: ";
    const uint8_t *end = file.bytes + file.size;
    const uint8_t *next = file.bytes;
    while (!runtime->version[0] && (next = memmem(next, (size_t)(end - next), banner, strlen(banner)))) {
        next += strlen(banner);
        if (next == end || *next < '0' || *next > '9')
            continue;
        for (size_t i = 0; i + 1 < sizeof runtime->version && next + i < end && next[i] > ' '; i++)
            runtime->version[i] = (char)next[i];
    }
}

static rabbet_status start(rabbet_backend_runtime *runtime, rabbet_error *error) {
    const char *missing = library_load_functions(runtime->host->library, functions, COUNT_OF(functions), &runtime->api);
    if (missing)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is not librknnrt 1.4 or later: %s is missing", missing);
    mapping file;
    TRY(file_map_path(runtime->host->library_path, &file, error));
    runtime->build = checksum_of(file.bytes, file.size);
    read_version(runtime, file);
    file_unmap(&file);
    return RABBET_OK;
}

rabbet_status rockchip_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                      const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"npu", NULL};
    rabbet_backend_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return fail_memory(error);
    runtime->host = host;
    rabbet_status status = start(runtime, error);
    if (status != RABBET_OK) {
        free(runtime);
        return status;
    }
    runtime->identity = (rabbet_backend_identity){
        sizeof runtime->identity, runtime->version[0] ? runtime->version : "unknown", runtime->build.hex, devices};
    *out_runtime = runtime;
    *out_identity = &runtime->identity;
    return RABBET_OK;
}

void rockchip_destroy_runtime(rabbet_backend_runtime *runtime) {
    free(runtime);
}
