/* What the files of the ONNX Runtime backend share. */
#ifndef RABBET_BACKENDS_ONNXRUNTIME_ONNXRUNTIME_H
#define RABBET_BACKENDS_ONNXRUNTIME_ONNXRUNTIME_H

#include "backends/onnxruntime/abi.h"
#include "backends/vendor_log.h"
#include "base/arena.h"

/** One loaded copy of the vendor's library. Its environment is one for the process, so contexts share this. */
typedef struct ort_library {
    /** First, so that the allocator's callbacks can find the rest. */
    ortc_allocator allocator;
    void *handle;
    ortc_api api;
    OrtMemoryInfo *cpu;
    OrtCustomOpDomain *domain;
    struct ort_operator *operators;
    /** NULL while no runtime uses the library. */
    OrtEnv *environment;
    size_t users;
    bool allocator_registered;
    struct ort_library *next;
} ort_library;

struct rabbet_backend_runtime {
    ort_library *library;
    log_listener listener;
    rabbet_backend_identity identity;
    char build[1024];
};

struct rabbet_backend_model {
    const ort_library *library;
    OrtSession *session;
    arena memory;
    const char **input_names;
    size_t input_count;
    const char **output_names;
    size_t output_count;
};

/** Takes the vendor's `result`. If that is a failure, returns `status` with the vendor's words. */
rabbet_status ort_check(const ortc_api *api, OrtStatus *result, rabbet_status status, rabbet_error *error);

/** With a host as `user`, logs to it; with NULL, to every runtime. */
ortc_logger ort_log;
unsigned ort_log_severity(const rabbet_backend_host *host);

rabbet_status ort_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                 const rabbet_backend_identity **out_identity, rabbet_error *error);
void ort_destroy_runtime(rabbet_backend_runtime *runtime);

rabbet_status ort_create_operators(ort_library *library, rabbet_error *error);

rabbet_status ort_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error);
rabbet_status ort_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
void ort_destroy_model(rabbet_backend_model *model);

#endif
