/* The inside of a model. */
#ifndef RABBET_RUNTIME_MODEL_H
#define RABBET_RUNTIME_MODEL_H

#include "backends/extensions.h"
#include "compile/artefact.h"
#include "rabbet/session.h"
#include "runtime/adapting.h"
#include "runtime/context.h"

struct rabbet_model {
    reference_count references;
    rabbet_context *context;
    const rabbet_backend *table;
    rabbet_backend_model *loaded;
    arena memory;
    entry_list entries;
    /** The entry that was opened. */
    const signature *ports;
    /** Only its outputs, as the vendor has inferred them. It has none if the vendor was not asked. */
    signature inferred;
    rabbet_model_info info;
    rabbet_metadata metadata;
    /** All zero for a backend without the extension. */
    state_extension extras;
    /** One buffer may serve as both the past and the present of a state, on this backend and device. */
    bool shares_state_buffers;
    /** The digest of the source, and its path or NULL. */
    digest content;
    const char *source_path;
    /* As in `adapting`. */
    json_t *survey;
    json_t *map;
    digest merged;
    float merged_scale;
    /** What every LoRA input holds without an adapter; NULL if there is no such input. */
    rabbet_tensor *zeros;
    /** Runs tell the event callback of their operators, and of these tensors. */
    bool profiles;
    const char *const *watched;
    size_t watched_count;

    budget_claim claim;
    /** Keeps the cache entry marked as in use; -1 if there is none. */
    int entry_hold;
    /** Artefacts that are in no cache and still needed, to be removed with the model. */
    scratch_folder own_folder;
    /** In the context's list of live models. */
    rabbet_model *next;
    rabbet_model **link;
};

typedef struct model_plan {
    uint64_t id;
    uint32_t threads;
    backend *vendor;
    json_t *recipe;
    bool require_device;
    bool profile;
    const adapting *adapters;
    const model_source *source;
    /** For the check's reference: a request whose source is loaded. Otherwise NULL. */
    const rabbet_backend_request *in_place_of_artefacts;
} model_plan;

/** Loads the artefact into the application, and takes over its hold on the cache, or if need be its files. */
rabbet_status model_load(rabbet_context *context, const model_plan *plan, artefact *compiled, rabbet_model **out_model,
                         rabbet_error *error);

rabbet_status model_make_zeros(rabbet_model *model, rabbet_error *error);

/** Makes the model's id live. */
void model_publish(rabbet_model *model);

/** Runs once, with zeros for the inputs that are not given. */
rabbet_status model_prewarm(rabbet_session *session, const rabbet_named_tensor *inputs, size_t count,
                            rabbet_error *error);

#endif
