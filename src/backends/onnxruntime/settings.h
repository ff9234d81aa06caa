/* Building ONNX Runtime's session options from a request. */
#ifndef RABBET_BACKENDS_ONNXRUNTIME_SETTINGS_H
#define RABBET_BACKENDS_ONNXRUNTIME_SETTINGS_H

#include "backends/onnxruntime/onnxruntime.h"

/** Options being built. The first failure sticks, and later calls are harmless. */
typedef struct settings {
    const ortc_api *api;
    OrtEnv *environment;
    const rabbet_backend_request *request;
    /** NULL for the CPU. */
    const ort_device *device;
    OrtSessionOptions *options;
    OrtStatus *failure;
} settings;

/** Call settings_end if this succeeds. */
rabbet_status settings_begin(settings *config, const rabbet_backend_runtime *runtime,
                             const rabbet_backend_request *request, const ort_device *device, bool optimize,
                             rabbet_error *error);
void settings_end(settings *config);

/** Takes the result of a call to the vendor. */
void settings_note(settings *config, OrtStatus *result);

/** Returns `status` with the first failure so far, if there is one, and forgets it. */
rabbet_status settings_check(settings *config, rabbet_status status, rabbet_error *error);

/** One of our own entries, which gives way to the caller's. */
void settings_set(settings *config, const char *key, const char *value);

/** Adds the caller's entries and the device's provider. */
rabbet_status settings_complete(settings *config, rabbet_error *error);

/** Completes the options and opens `path`, or the request's source if that is NULL. */
rabbet_status settings_open(settings *config, const char *path, OrtSession **out_session, rabbet_error *error);

#endif
