/* What the files of the LiteRT backend share. */
#ifndef RABBET_BACKENDS_LITERT_LITERT_H
#define RABBET_BACKENDS_LITERT_LITERT_H

#include "backends/litert/abi.h"
#include "backends/vendor_log.h"
#include "base/arena.h"
#include "base/digest.h"
#include "formats/format.h"
#include "formats/tflite/order.h"
#include "platform/file.h"
#include "platform/folder.h"

#include <stdatomic.h>

#define LITERT_NAME "litert"

struct rabbet_backend_runtime {
    lrt_api api;
    /** Where the library and its accelerators are. */
    path_buffer folder;
    lrt_environment *cpu;
    /** NULL until a GPU has been found. */
    lrt_environment *gpu;
    rabbet_backend_device gpu_device;
    const rabbet_backend_device *devices[2];
    log_listener listener;
    rabbet_backend_identity identity;
    char version[32];
    checksum build;
};

typedef struct litert_entry {
    tflite_order order;
    /** As the TFLite file has them, with no shape fixed. */
    const signature *ports;
    /** The input that is bound to tokens, which the embedder turns into what it takes; or PORT_NOT_FOUND. */
    size_t embedded_input;
} litert_entry;

struct rabbet_backend_model {
    const lrt_api *api;
    lrt_environment *environment;
    int accelerators;
    mapping file;
    lrt_model *graph;
    /** XNNPACK's packed weights, which every session maps; -1 if there are none. */
    int weights;
    /** The vendor's options, as TOML. */
    const char *cpu_options;
    const char *gpu_options;
    uint32_t threads;
    bool profiles;
    /** What the load compiled, until a session takes it. */
    _Atomic(lrt_compiled_model *) spare;
    arena memory;
    /** In the order of the vendor's signatures. */
    litert_entry *entries;
    size_t opened_entry;
    const char *left_on_cpu;
    /** NULL unless the model is a bundle with an embedder. The ports are those of its entry that is used. */
    rabbet_backend_model *embedder;
    const signature *embedder_ports;
};

/** Has what one of the vendor's libraries prints go to the log instead. */
bool litert_capture_output(void *library);
/** Call it before a call that may fail, so that the failure is not blamed on older complaints. */
void litert_forget_complaints(void);
/** If the vendor's `result` is a failure, returns `status` with what the vendor printed on this thread. */
rabbet_status litert_check(int result, rabbet_status status, rabbet_error *error);

rabbet_status litert_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                    const rabbet_backend_identity **out_identity, rabbet_error *error);
void litert_destroy_runtime(rabbet_backend_runtime *runtime);
rabbet_status litert_create_environment(const rabbet_backend_runtime *runtime, int accelerators,
                                        lrt_environment **out_environment, rabbet_error *error);

rabbet_status litert_compile_probe(const lrt_api *api, lrt_environment *environment, int accelerators,
                                   rabbet_error *error);
rabbet_status litert_prepare(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error);

rabbet_status litert_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                                  rabbet_error *error);
void litert_release_gpu(rabbet_backend_runtime *runtime);
/** Fails if any runtime had found the GPU when this process was forked. */
rabbet_status litert_check_gpu_usable(rabbet_error *error);
/** A release that cannot say where it put the nodes gets no CPU to fall back on. */
int litert_gpu_accelerators(const lrt_api *api);
/** Fails if the GPU took no node at all. */
rabbet_status litert_read_placement(rabbet_backend_model *model, lrt_compiled_model *compiled, rabbet_error *error);

/** Sets the model's options from the request's. */
rabbet_status litert_choose_options(rabbet_backend_model *model, const rabbet_backend_request *request,
                                    rabbet_error *error);
/** An interpreter with fresh variables. Only one thread may use it at a time. */
rabbet_status litert_create_compiled(const rabbet_backend_model *model, lrt_compiled_model **out_compiled,
                                     rabbet_error *error);

/** RABBET_UNSUPPORTED, with the reason, if XNNPACK's weight cache would change the results of this file. */
rabbet_status litert_check_weight_cache(mapping file, rabbet_error *error);

rabbet_status litert_read_graph(rabbet_backend_model *model, const char *path, rabbet_error *error);
/** Makes the model's entries, which are also left in `out_entries`. */
rabbet_status litert_match_ports(rabbet_backend_model *model, entry_list *out_entries, rabbet_error *error);

rabbet_status litert_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error);
rabbet_status litert_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
void litert_destroy_model(rabbet_backend_model *model);

#endif
