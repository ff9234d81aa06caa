/* ONNX to ONNX passes. */
#ifndef RABBET_REWRITE_REWRITE_H
#define RABBET_REWRITE_REWRITE_H

#include "base/json.h"
#include "base/observer.h"
#include "onnx/file.h"

/** The name by which a rewritten model refers to the file of its packed weights. */
#define PACKED_FILE_NAME "rabbet-packed.bin"

typedef struct rewrite_settings {
    /** The backend runs rabbet's own operators on this device, and the others that ONNX Runtime adds to ONNX's. */
    bool runs_own_operators;
    /** The vendor's optimiser will run. */
    bool optimizes;
    /** The caller allows the passes that only gain speed. */
    bool speed_passes;
    /** Products with quantised weights may round their activations to int8, whatever the model says. */
    bool allows_int8;
    bool last_token;
    /** From lora_plan_slots and lora_plan_merge, or NULL. */
    const json_t *slots;
    const json_t *merge;
    mapping merge_values;
    /** Makes inputs of the LoRA weights that a prepared model has defaults for. */
    bool lora_inputs;
    /** The backend needs the shape of a convolution's weight to be static. */
    bool static_convolutions;
    /** The size that the caller has fixed for each of some symbols, or NULL. */
    const json_t *sizes;
    /** An array of the names of values to make outputs of, or NULL. */
    const json_t *watch;
    /** What the backend lacks or gets wrong, or NULL. */
    const struct workaround_table *workarounds;
    /** Where the external data is; NULL if there is none. */
    const char *source_dir;
    /** An empty file, open for writing, which takes each matrix as soon as it is packed. */
    int packed_file;
    /** No weights are packed and no model is written. The result lists the layers instead. */
    bool only_plans;
    /** Hears why a pattern did not match. May be NULL. */
    const observer *sink;
} rewrite_settings;

enum {
    MOST_REWRITES = 24
};

/** One of rabbet's own operators, or a node that a pass looked at and left to the vendor. */
typedef struct layer_note {
    const char *name;
    const char *op_type;
    /** NULL for one of rabbet's. */
    const char *reason;
} layer_note;

typedef struct rewritten {
    /** The source itself if no pass changed it. External data stays where it was. */
    onnx_written written;
    const char *names[MOST_REWRITES];
    size_t count;
    /** One of those is there only for speed. */
    bool has_speed_passes;
    layer_note *layers;
    size_t layer_count;
} rewritten;

/** The result lives in `memory`. */
rabbet_status rewrite_onnx(mapping source, const rewrite_settings *settings, arena *memory, rewritten *out,
                           rabbet_error *error);

/** Lists what adapters can change, as module_table_to_json does. "prepared" is whether the model has LoRA inputs. */
rabbet_status survey_onnx(mapping source, const char *source_dir, arena *memory, json_t **out_survey,
                          rabbet_error *error);

#endif
