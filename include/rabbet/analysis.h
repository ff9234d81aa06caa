/* Checking that a runtime agrees with something else, and choosing the fastest that does.
 *
 * Each model runs in a process of its own, so that a crash or a hang is a finding. These calls block.
 */
#ifndef RABBET_ANALYSIS_H
#define RABBET_ANALYSIS_H

#include "rabbet/model.h"
#include "rabbet/state.h"

#ifdef __cplusplus
extern "C" {
#endif

/** One run's inputs, and perhaps some of its outputs as they should be. */
typedef struct rabbet_sample {
    uint32_t struct_size;
    /** For the report; may be NULL. */
    const char *name;
    const rabbet_named_tensor *inputs;
    size_t input_count;
    const rabbet_named_tensor *expected;
    size_t expected_count;
} rabbet_sample;

/** What verifying and tuning share. Both apply the adapter of the open's options, and refuse more than one. */
typedef struct rabbet_check_options {
    uint32_t struct_size;
    /** Generate the inputs that a sample lacks. With no samples, all are generated, in several sets. */
    bool generate;
    const rabbet_sample *const *samples;
    size_t sample_count;
    uint64_t seed;
    /** An element agrees within `atol + rtol * |expected|`. The defaults follow the precision and the values. */
    const double *atol;
    const double *rtol;
    const double *min_cosine;
    /** For outputs of 8 or 16-bit integers. The default is 1 where the model gives their scale, and otherwise 0. */
    const uint32_t *steps;
    /** A run that takes longer has hung. The default is a minute. */
    uint64_t run_timeout_ms;
    /** As for rabbet_session_keep_state; NULL keeps none. Each run starts afresh. */
    const rabbet_state_options *state;
} rabbet_check_options;

/** How one model takes an image: as `(sample - mean) / std`. A list has one value, or one for each channel. */
typedef struct rabbet_preprocessing {
    uint32_t struct_size;
    /** "nchw" or "nhwc". The default is judged from the input's shape. */
    const char *layout;
    const double *mean;
    size_t mean_count;
    const double *std;
    size_t std_count;
} rabbet_preprocessing;

typedef struct rabbet_verify_options {
    uint32_t struct_size;
    /** Find the first node of an ONNX model whose output differs though its inputs agree. */
    bool locate;
    /** A folder to write that part of the model to, with its data, in ONNX's test layout. It implies `locate`. */
    const char *repro_dir;
    /**
     * A backend, or "reference": the format's first backend, without its optimiser and rabbet's speed passes. The
     * default is a sample's expected outputs, and the reference for a sample that has none.
     */
    const char *against;
    /** Another file for that backend to run, such as the source of a converted model. */
    const char *against_model;
    /** Samples are in the model's own layout. Inputs and outputs go by name, and failing that by position. */
    const rabbet_preprocessing *preprocessing;
    const rabbet_preprocessing *against_preprocessing;
    /** The name of an output, and that of the other model's. With any, only these are compared. */
    const rabbet_option *output_map;
    size_t output_map_count;
} rabbet_verify_options;

typedef enum rabbet_goal {
    RABBET_GOAL_LATENCY,
    /** A warm open and the first run, in a new process. */
    RABBET_GOAL_STARTUP,
} rabbet_goal;

typedef struct rabbet_tune_options {
    uint32_t struct_size;
    rabbet_goal goal;
    /** Also try f16 and bf16, each held to its own tolerance. */
    bool allow_lower_precision;
    /** Let the samples' shapes be fixed, so that the model then takes no others. */
    bool allow_fixed_shapes;
    /** Store a choice that was checked only on generated inputs. */
    bool store_generated;
    /** The default is 30 seconds. It is overrun until some candidate agrees and has been timed. */
    uint64_t budget_ms;
} rabbet_tune_options;

typedef struct rabbet_report {
    uint32_t struct_size;
    /** Every output agrees; or some candidate does. */
    bool passed;
    /** A sentence, which may quote a model or a vendor. */
    const char *summary;
    /** One object, with the keys that the command prints. */
    const char *json;
} rabbet_report;

/** Any of the three options may be NULL. A disagreement is no error; a model that a backend refuses is. */
RABBET_API rabbet_status rabbet_verify(rabbet_context *context, const rabbet_source *source,
                                       const rabbet_open_options *open_options,
                                       const rabbet_check_options *check_options, const rabbet_verify_options *options,
                                       rabbet_report **out_report, rabbet_error *error);

/**
 * Stores the fastest candidate that agrees. Later opens with the same options and no named backend use it. Failing to
 * store it is an error, unless the context has `no_cache`.
 */
RABBET_API rabbet_status rabbet_tune(rabbet_context *context, const rabbet_source *source,
                                     const rabbet_open_options *open_options, const rabbet_check_options *check_options,
                                     const rabbet_tune_options *options, rabbet_report **out_report,
                                     rabbet_error *error);

RABBET_API void rabbet_report_release(rabbet_report *report);

#ifdef __cplusplus
}
#endif

#endif
