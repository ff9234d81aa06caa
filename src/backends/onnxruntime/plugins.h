/* ONNX Runtime's plugin providers: finding their libraries and registering them. */
#ifndef RABBET_BACKENDS_ONNXRUNTIME_PLUGINS_H
#define RABBET_BACKENDS_ONNXRUNTIME_PLUGINS_H

#include "backends/onnxruntime/onnxruntime.h"

/**
 * Registers those that RABBET_ONNXRUNTIME_PROVIDERS names, then those in wheels beside the vendor's. A named one that
 * fails is an error; the failure of another is appended to `error->message`. Hold the library's search_lock.
 */
rabbet_status ort_register_plugins(const rabbet_backend_runtime *runtime, rabbet_error *error);

/** Sends what the Dawn inside a library would print to the log, since it has no switch for that. */
void ort_capture_printing(void *handle);

/** Adds to the reasons, in `note->message`, why a search found no more. */
void ort_add_reason(rabbet_error *note, const char *subject, const char *reason);

#endif
