/* The inside of a LiteRT session. */
#ifndef RABBET_BACKENDS_LITERT_SESSION_H
#define RABBET_BACKENDS_LITERT_SESSION_H

#include "backends/litert/buffer.h"

typedef struct slot {
    /** The caller's tensor; without data for an output that is not bound. */
    rabbet_tensor given;
    int64_t shape[RABBET_MAX_RANK];
    litert_buffer buffer;
    /** For an output: what the last run left at the start of the buffer. */
    rabbet_tensor result;
    int64_t result_shape[LRT_MAX_RANK];
} slot;

/** What goes with one entry. */
typedef struct bindings {
    size_t index;
    const litert_entry *entry;
    arena memory;
    slot *inputs;
    slot *outputs;
    /* In the vendor's order. */
    lrt_buffer **input_buffers;
    lrt_buffer **output_buffers;
    lrt_layout *layouts;
    /** `layouts` are those of the bound inputs. */
    bool sized;
    /** The output buffers go with `layouts` and with what is bound. */
    bool placed;
} bindings;

/** All zero for a model without an embedder. */
typedef struct embedding {
    rabbet_backend_session *session;
    rabbet_tensor *token;
    /** The caller's int32 ids, and a row for each. */
    const char *tokens;
    rabbet_tensor *rows;
} embedding;

struct rabbet_backend_session {
    const rabbet_backend_model *model;
    const lrt_api *api;
    lrt_compiled_model *compiled;
    /** The fork generation of the process that made the interpreter, and has its threads. */
    uint32_t generation;
    /** The interpreter has run, and its variables hold state that a new one would not have. */
    bool holds_state;
    /** Such a run started threads of the vendor's built-in kernels. */
    bool has_kernel_threads;
    bindings bound;
    embedding embedding;
    atomic_bool cancelled;
};

rabbet_status litert_run(rabbet_backend_session *session, rabbet_error *error);

/** Gives the tensor to bind in place of the tokens, which litert_embed fills before each run. */
rabbet_status litert_bind_tokens(rabbet_backend_session *session, const rabbet_tensor *tokens,
                                 const rabbet_tensor **out_embeddings, rabbet_error *error);
rabbet_status litert_embed(rabbet_backend_session *session, rabbet_error *error);
void litert_end_embedding(embedding *work);

struct profile_sink;
/** Before each run of a model that is profiled, and after it. */
rabbet_status litert_start_profile(const rabbet_backend_session *session, rabbet_error *error);
rabbet_status litert_report_profile(rabbet_backend_session *session, struct profile_sink *sink, rabbet_error *error);

#endif
