/* The backends that a context knows, and starting their runtimes. */
#ifndef RABBET_BACKENDS_REGISTRY_H
#define RABBET_BACKENDS_REGISTRY_H

#include "base/observer.h"
#include "platform/folder.h"
#include "platform/fork.h"
#include "rabbet/backend.h"

typedef struct backend {
    rabbet_backend table;
    /** The shared library of an outside backend; NULL for a built-in one. */
    const char *plugin_path;
    /** Where the caller says that the vendor's library is; NULL to search. */
    const char *runtime_hint;

    /** Guards the first start. The fields below it do not change afterwards. */
    pthread_mutex_t lock;
    fork_watch forks;
    bool tried;
    /** Its status is RABBET_OK if the runtime started. */
    rabbet_error outcome;
    rabbet_backend_host host;
    rabbet_backend_runtime *runtime;
    const rabbet_backend_identity *identity;
    path_buffer library_path;

    /* Also set under the lock, at the first look for devices. */
    /** Those that took looking for; it ends with NULL. */
    const rabbet_backend_device *const *devices;
    /** Why there are no more. */
    rabbet_error search_note;
    rabbet_backend_info info;
    arena memory;
} backend;

/** In default order: built-in backends, then outside ones. */
typedef struct registry {
    arena memory;
    backend *backends;
    size_t count;
} registry;

/** Takes the callback, the runtimes and the outside backends from `options`. Destroy it even after a failure. */
rabbet_status registry_create(registry *known, const rabbet_context_options *options, rabbet_error *error);
void registry_destroy(registry *known);

rabbet_status registry_find(const registry *known, const char *name, backend **out_backend, rabbet_error *error);

/** Finds, loads and starts the runtime the first time; later calls repeat the outcome. Any thread may call it. */
rabbet_status backend_start(backend *vendor, rabbet_error *error);

extern const rabbet_backend onnxruntime_backend;
extern const rabbet_backend litert_backend;
extern const rabbet_backend openvino_backend;
extern const rabbet_backend coreml_backend;
extern const rabbet_backend rknn_backend;

#endif
