/* What verifying and tuning share: one source, the trials that run it, and its samples. */
#ifndef RABBET_ANALYSIS_STUDY_H
#define RABBET_ANALYSIS_STUDY_H

#include "analysis/trial/trial.h"
#include "onnx/file.h"
#include "rabbet/analysis.h"
#include "runtime/opening.h"

typedef struct sample {
    char name[128];
    tensor_set inputs;
    tensor_set expected;
    /** Some of its inputs were generated. */
    bool is_generated;
} sample;

void sample_clear(sample *item);
#define sample_auto sample __attribute__((cleanup(sample_clear)))

/** Gives samples once the model's ports are known, and one at a time. */
typedef struct sample_supply {
    size_t count;
    rabbet_status (*load)(void *user, size_t index, const trial *opened, sample *out_sample, rabbet_error *error);
    void *user;
} sample_supply;

enum {
    JITTER_ROUNDS = 2
};

typedef struct study {
    rabbet_context *context;
    /** The caller's open, which is identified and never run: the trials do that. */
    opening *open;
    const model_source *source;
    /** Its samples are not read; the supply's are. */
    rabbet_check_options check;
    sample_supply supply;
    rabbet_state_options state;
    /** The settings that the caller asked for. Every other trial's are a variation of these. */
    trial_settings settings;
    arena memory;

    /** NULL unless the model is ONNX and study_parse has read it. */
    const onnx_model *onnx;
    mapping file;

    /** What the model is compared with. It is started when it is first needed. */
    trial reference;
    /** Its context is NULL until the reference has been chosen. */
    trial_settings reference_settings;
    /** The reference with the last bits of its weights changed. */
    trial jittered[JITTER_ROUNDS];
    /** As in an input_maker. */
    size_t sizes_that_work;
    /** Optional: it is given a line that says what a long study is doing now. */
    void (*show_progress)(const char *line);
} study;

/** With no `supply`, the samples are the options'. End it even after a failure. It must not move, and it
 * borrows all that the options point to. */
rabbet_status study_begin(study *work, rabbet_context *context, const rabbet_source *source,
                          const rabbet_open_options *options, const rabbet_check_options *check,
                          const sample_supply *supply, rabbet_error *error);
void study_end(study *work);

/** Makes a backend, with its optimiser on, the reference. NULL restores the default: the first backend, unoptimised. */
void study_choose_reference(study *work, const char *backend_name);
/** Has the reference run, starting it if need be. */
rabbet_status study_run_reference(study *work, const tensor_set *inputs, tensor_set *outputs, rabbet_error *error);
rabbet_status study_start_reference(study *work, rabbet_error *error);
/** Does nothing for another format. */
rabbet_status study_parse(study *work, rabbet_error *error);
/** Reads an ONNX model anew, with its types, for the caller to change. It borrows its weights from the study. */
rabbet_status study_read_onnx(study *work, arena *memory, onnx_model **out_model, rabbet_error *error);
/** Where the model's external data is, in `buffer`; NULL if it has none. */
const char *study_folder(const study *work, path_buffer *buffer);

/** {node, op}, for a report. A node without a name goes by its first output. */
json_t *node_to_json(const onnx_node *node);

/** How many samples there are at most. */
size_t study_sample_count(const study *work);
/** Not an error: there is no sample of that index. */
#define SAMPLE_SKIPPED RABBET_CANCELLED

/** Loads a sample for a model with the ports of `opened`. If it `is_generated`, generate_sample is still to complete
 * it. */
rabbet_status study_load_sample(study *work, size_t index, const trial *opened, sample *out_sample,
                                rabbet_error *error);

#endif
