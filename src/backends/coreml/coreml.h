/* What the files of the Core ML backend share.
 *
 * Each function of the table runs inside an autorelease pool of its own, and the objects that are made here belong to
 * that pool. Only a model's MLModel and a session's MLState outlive it.
 */
#ifndef RABBET_BACKENDS_COREML_COREML_H
#define RABBET_BACKENDS_COREML_COREML_H

#include "backends/coreml/abi.h"
#include "backends/extensions.h"
#include "formats/coreml/coreml.h"
#include "platform/folder.h"
#include "platform/fork.h"

struct rabbet_backend_runtime {
    objc_api api;
    const rabbet_backend_host *host;
    char version[128];
    rabbet_backend_identity identity;
    rabbet_backend_device found[4];
    const rabbet_backend_device *devices[5];
};

/** What the worker leaves beside a compiled model, so that the application parses none of the model. */
typedef struct ml_record {
    /** The .mlmodelc, within the artefacts. */
    const char *folder;
    /** In the order of the ports. Its outputs end with those that are only watched. */
    coreml_function function;
    size_t watched_count;
    bool stateful;
    coreml_precision precision;
} ml_record;

struct rabbet_backend_model {
    const rabbet_backend_runtime *runtime;
    arena memory;
    ml_record record;
    objc_id loaded;
    /** An MLModel is for one thread at a time. */
    pthread_mutex_t lock;
    fork_watch forks;
    bool profiles;
    operator_report *operators;
    size_t operator_count;
    const char *left_on_cpu;
};

/* objects.c. Each that makes an object gives nil if it cannot. */
rabbet_status ml_load_api(void *library, objc_api *api, rabbet_error *error);
objc_id ml_new(const objc_api *api, objc_id class_object);
objc_id ml_string(const objc_api *api, const char *text);
objc_id ml_url(const objc_api *api, const char *path);
/** "" for nil. It lasts as long as the pool. */
const char *ml_text(const objc_api *api, objc_id string);
/** False, and nothing set, if any of the three is nil. */
bool ml_set_item(const objc_api *api, objc_id dictionary, const char *key, objc_id item);
objc_block ml_block(const objc_api *api, void (*invoke)(void), void *user);
/** Quotes `problem`, an NSError or nil. */
rabbet_status ml_fail(const objc_api *api, objc_id problem, rabbet_status status, const char *deed,
                      rabbet_error *error);

/* devices.c */
rabbet_status ml_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                              rabbet_error *error);
long ml_compute_units(const char *device);
/** "cpu", "gpu" or "npu". */
const char *ml_device_kind(const objc_api *api, objc_id device);

/* record.c */
rabbet_status ml_record_write(const char *artefact_dir, const char *name, const ml_record *record, rabbet_error *error);
rabbet_status ml_record_read(const char *artefact_dir, const char *name, arena *memory, ml_record *out_record,
                             rabbet_error *error);

/* store.c. These write the files of the .mlmodelc `folder`, flat, among the artefacts. */
bool ml_is_stored(const char *artefact_dir, const char *folder);
rabbet_status ml_store_files(const char *artefact_dir, const char *folder, const coreml_blob *source,
                             rabbet_error *error);
rabbet_status ml_store_compiled(const objc_api *api, const char *artefact_dir, const char *folder,
                                const coreml_blob *source, rabbet_error *error);
/** Adds a mapping of a file in `folder`. Call ml_unmap_files even after a failure. */
rabbet_status ml_map_file(coreml_blob *source, arena *memory, const char *folder, const char *name,
                          rabbet_error *error);
rabbet_status ml_map_tree(coreml_blob *source, arena *memory, const char *folder, rabbet_error *error);
void ml_unmap_files(coreml_blob *source);

/* compile.c */
rabbet_status ml_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error);
rabbet_status ml_unpack_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                             const delegate_blob *blob, arena *memory, signature *ports, rabbet_error *error);

/* model.c */
rabbet_status ml_load_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                           rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
rabbet_status ml_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                            rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
void ml_destroy_model(rabbet_backend_model *model);

/* plan.c */
/** Fills in the model's operators. */
rabbet_status ml_read_plan(rabbet_backend_model *model, objc_id url, objc_id configuration, rabbet_error *error);
/** How long that waits. Only tests change it. */
extern unsigned ml_plan_seconds;

/* array.c */
/** An MLMultiArray over the tensor's own memory. */
rabbet_status ml_array_wrap(const objc_api *api, const rabbet_tensor *tensor, objc_id *out_array, rabbet_error *error);
/** Its type and shape, without data. */
rabbet_status ml_array_describe(const objc_api *api, objc_id array, int64_t shape[RABBET_MAX_RANK],
                                rabbet_tensor *out_type, rabbet_error *error);
/** Copies by stride into a dense tensor of the array's type and shape. */
rabbet_status ml_array_copy(const objc_api *api, objc_id array, const rabbet_tensor *target, rabbet_error *error);

/* session.c */
rabbet_status ml_create_session(rabbet_backend_model *model, rabbet_backend_session **out_session, rabbet_error *error);
void ml_destroy_session(rabbet_backend_session *session);
rabbet_status ml_bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                            rabbet_error *error);
rabbet_status ml_bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                             rabbet_error *error);
rabbet_status ml_get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                            rabbet_error *error);
rabbet_status ml_trim(rabbet_backend_session *session, rabbet_error *error);
rabbet_status ml_reset_variables(rabbet_backend_session *session, rabbet_error *error);
rabbet_status ml_report(rabbet_backend_session *session, profile_sink *sink, rabbet_error *error);

/* run.c */
rabbet_status ml_run(rabbet_backend_session *session, rabbet_error *error);

/** One input or output of a session. */
typedef struct ml_slot {
    /** The caller's memory, in any type. Its data is NULL if there is none. */
    rabbet_tensor bound;
    int64_t shape[RABBET_MAX_RANK];
    /** In Core ML's type, where the caller's memory will not do. */
    rabbet_tensor *staged;
    /** An output in the declared type, if Core ML gave another. */
    rabbet_tensor *converted;
    /** During a run: the array that was offered for an output, and the tensor under it. */
    objc_id backing;
    const rabbet_tensor *offered;
    const rabbet_tensor *result;
} ml_slot;

struct rabbet_backend_session {
    rabbet_backend_model *model;
    ml_slot *inputs;
    ml_slot *outputs;
    objc_id state;
    /** A prediction failed, perhaps after it had changed the state. */
    bool state_is_lost;
    bool without_backings;
};

#endif
