/* The optional extras that a built-in backend gives by name, through its table's `extension`. */
#ifndef RABBET_BACKENDS_EXTENSIONS_H
#define RABBET_BACKENDS_EXTENSIONS_H

#include "base/arena.h"
#include "platform/file.h"
#include "rabbet/backend.h"
#include "rabbet/session.h"

struct signature;

#define CAPABILITIES_EXTENSION "capabilities"

/** What the core needs to know of a backend that is a yes or a no. A backend without this table has none of them. */
typedef struct backend_capabilities {
    /** It runs rabbet's own operators on the CPU. */
    bool runs_own_operators;
    /** It takes a convolution whose weight has a dynamic shape. */
    bool takes_dynamic_convolutions;
    /** It compiles and checks a model without its device, so its worker gets no access to drivers. */
    bool compiles_without_drivers;
    /** A loaded model may open its artefacts again by their paths, so they must outlive the load. */
    bool reads_artefacts_after_load;
    /** On the CPU, the operators that a port's `sharing` describes take one buffer as both past and present. */
    bool shares_state_buffers;
    /** It takes one element of any rank for a scalar, and its results follow that rank. */
    bool keeps_rank_of_scalars;
    /** It reports the tensors in a request's `watch` itself. Otherwise a pass exposes them, in ONNX models only. */
    bool watches_tensors;
} backend_capabilities;

/** The table is a workaround_table, of rewrite/workarounds/workarounds.h. */
#define WORKAROUNDS_EXTENSION "workarounds"

/**
 * The backend has a second form of artefact, the plain one, which is as near to the source as it can be. It is slower
 * to open, and is made when the usual form fails to compile, to load back or to pass the check. A compile that knows
 * that the usual form would give wrong results returns RABBET_UNSUPPORTED.
 *
 * The backend also loads a request with `loads_source`, as the plain form and without writing one. That is the check's
 * reference.
 */
#define FORMS_EXTENSION "forms"

typedef struct forms_extension {
    /** What an open of the plain form has to do, as a verb and its object. */
    const char *plain_form_cost;
    /** The reference also has the optimiser off, which makes that a form to step down to. */
    bool reference_is_unoptimized;
    /** In that case: two values of one vendor option, which lie between the whole optimiser and none. */
    rabbet_option lower_levels[2];
} forms_extension;

#define STATE_EXTENSION "state"

typedef struct state_extension {
    /** Optional. Whether an unbound result may be bound as an input of the next run, right where it lies. */
    bool (*result_can_feed_back)(const rabbet_backend_model *model, size_t output);
    /** Optional. Resets the variables inside a model. Results are lost, and every bind is repeated. */
    rabbet_status (*reset_variables)(rabbet_backend_session *session, rabbet_error *error);
} state_extension;

#define INFERENCE_EXTENSION "inference"

typedef struct inference_extension {
    /** Adds each output to the outputs of `ports`, in order, with the shape that the vendor has inferred for it. */
    rabbet_status (*describe_outputs)(const rabbet_backend_model *model, arena *memory, struct signature *ports,
                                      rabbet_error *error);
} inference_extension;

#define SKIP_EXTENSION "skip"

typedef struct skip_extension {
    /** Says that an unbound output will not be read, so runs may leave its elements undefined. */
    void (*skip_output)(rabbet_backend_session *session, size_t index, bool is_skipped);
} skip_extension;

#define FORK_EXTENSION "fork"

typedef struct fork_extension {
    /**
     * Tells a model that it is now in a forked child, without the vendor's threads. It is never destroyed there, but
     * its sessions may be. This runs before fork returns, and must neither block nor allocate.
     */
    void (*inherit)(rabbet_backend_model *model);
} fork_extension;

/** The error where a child would wait for ever for its parent's GPU. */
#define FORK_LOST_GPU "the GPU was in use when this process was forked, and its driver does not work in the child"

/** Vendor options that tuning tries, one at a time. The table is an array of rabbet_option that ends with a NULL key.
 */
#define TUNING_EXTENSION "tuning"

#define PROFILE_EXTENSION "profile"

typedef struct operator_report {
    const char *name;
    const char *type;
    const char *device;
    /** The vendor gave `offset_ns`, which counts from the start of the run. */
    bool has_offset;
    uint64_t offset_ns;
    uint64_t duration_ns;
    /** The vendor's estimate of its share of the run, where no duration is measured. */
    double estimated_share;
} operator_report;

/** Arguments need last only for the call. */
typedef struct profile_sink {
    void (*operator_ran)(struct profile_sink *sink, const operator_report *report);
    void (*tensor_seen)(struct profile_sink *sink, const char *name, const rabbet_tensor *tensor);
} profile_sink;

typedef struct profile_extension {
    /** After each run that succeeds, of a model whose request had `profile` or `watch`. */
    rabbet_status (*report)(rabbet_backend_session *session, profile_sink *sink, rabbet_error *error);
} profile_extension;

/** The backend imports the blobs of an ExecuTorch delegate. It lists their format among its own. */
#define BLOB_EXTENSION "blob"

/** The name under which a blob that is a whole model is unpacked. The backend's own load_model loads that. */
#define BARE_BLOB_NAME "model"

typedef struct delegate_blob {
    mapping bytes;
    const named_bytes *specs;
    size_t spec_count;
    /** All the named data of the program, whether or not this blob uses it. */
    const named_bytes *named_data;
    size_t named_data_count;
} delegate_blob;

/** In both calls the request gives the device, the settings and the folder. Its source and ports are not the blob's. */
typedef struct blob_extension {
    /**
     * In the worker. Writes files whose names start with `name` and a dot, and adds the blob's inputs and outputs to
     * `ports`, in the order of a call's arguments. A refusal is RABBET_UNSUPPORTED, and leaves no file.
     */
    rabbet_status (*unpack)(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                            const delegate_blob *blob, arena *memory, struct signature *ports, rabbet_error *error);
    /** Like load_model, for those files and those ports. */
    rabbet_status (*load)(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                          rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
} blob_extension;

#define DEVICE_BUFFER_EXTENSION "device_buffer"

typedef struct dma_buf_range {
    int descriptor;
    size_t offset;
} dma_buf_range;

/** Ports are numbered through: the inputs, then the outputs. */
typedef struct device_buffer_extension {
    /**
     * Stops staging a port of fixed shape, and has runs use `range`, or with NULL the device's own memory. The port is
     * then bound to the buffer's data. A failure changes nothing.
     */
    rabbet_status (*lend)(rabbet_backend_session *session, size_t port, const dma_buf_range *range,
                          rabbet_device_buffer *out_buffer, rabbet_error *error);
    /** A bind follows before the next run. */
    void (*take_back)(rabbet_backend_session *session, size_t port);
} device_buffer_extension;

#define NPU_EXTENSION "npu"

typedef struct npu_extension {
    /** Keeps the session's runs on one core, counted from 0. */
    rabbet_status (*choose_core)(rabbet_backend_session *session, uint64_t core, rabbet_error *error);
    /** What the vendor's own call took in the last run, without the staging around it. */
    uint64_t (*last_run_ns)(const rabbet_backend_session *session);
} npu_extension;

/** NULL if the backend has none. */
static inline const void *backend_extension(const rabbet_backend *vendor, const char *name) {
    return vendor->extension ? vendor->extension(name) : NULL;
}

static inline backend_capabilities capabilities_of(const rabbet_backend *vendor) {
    const backend_capabilities *found = backend_extension(vendor, CAPABILITIES_EXTENSION);
    return found ? *found : (backend_capabilities){0};
}

#endif
