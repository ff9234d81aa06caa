/* The adapters that an open was given, and what they ask of the compile. */
#ifndef RABBET_RUNTIME_ADAPTING_H
#define RABBET_RUNTIME_ADAPTING_H

#include "compile/source.h"
#include "rabbet/adapter.h"

/** Zero is an open without adapters. */
typedef struct adapting {
    /** Each holds a reference. */
    const rabbet_adapter **adapters;
    size_t count;
    const char *slots;
    json_t *map;
    const char *map_path;
    bool merge;
    double scale;

    /* From adapting_plan. */
    /** The worker's list of an ONNX model's modules, or NULL. */
    json_t *survey;
    rabbet_tensor *merge_values;
    /** The merged adapter's identity; empty if none was merged. */
    digest merged;
} adapting;

/** Checks and copies the options. Destroy it even after a failure. */
rabbet_status adapting_init(adapting *plan, const rabbet_open_options *options, arena *memory, rabbet_error *error);
void adapting_destroy(adapting *plan);

/** Matches the adapters to an identified source, and adds the slots or the merge to `choices`. */
rabbet_status adapting_plan(adapting *plan, model_source *source, const compile_environment *environment,
                            json_t *choices, rabbet_error *error);

#endif
