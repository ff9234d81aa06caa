/* Models: compiled once, immutable, and shared between threads. */
#ifndef RABBET_MODEL_H
#define RABBET_MODEL_H

#include "rabbet/context.h"
#include "rabbet/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rabbet_model rabbet_model;
struct rabbet_adapter;
struct rabbet_graph;

typedef enum rabbet_source_kind {
    RABBET_SOURCE_PATH,
    RABBET_SOURCE_DESCRIPTOR,
    RABBET_SOURCE_BYTES,
    RABBET_SOURCE_GRAPH,
} rabbet_source_kind;

/** Where a model comes from. Its format is recognised by content, unless the options name it. */
typedef struct rabbet_source {
    uint32_t struct_size;
    rabbet_source_kind kind;
    /**
     * The file to open. With a descriptor or bytes it is optional and is never opened: it names the model in messages,
     * and external weights are looked for beside it.
     */
    const char *path;
    /** A whole regular file. It is duplicated, and its offset is neither used nor moved. */
    int descriptor;
    /** Borrowed until a blocking open returns or its job is released. */
    const void *bytes;
    size_t byte_size;
    /** See graph.h. Borrowed likewise, and not to be added to meanwhile. */
    const struct rabbet_graph *graph;
} rabbet_source;

typedef enum rabbet_sandbox {
    /** Compile in a worker, confined as far as the kernel allows. */
    RABBET_SANDBOX_BEST,
    /** Fail unless the worker has both seccomp and Landlock. */
    RABBET_SANDBOX_FULL,
    /** Compile inside the application, with no limits: for hosts that cannot start a process. */
    RABBET_SANDBOX_OFF,
} rabbet_sandbox;

/** Fixes an input's dynamic dimensions, and those of other inputs that share their symbols. */
typedef struct rabbet_fixed_shape {
    const char *name;
    size_t rank;
    const int64_t *shape;
} rabbet_fixed_shape;

/** Fixes the dynamic dimensions of inputs that have this symbol. A symbol that no input has is ignored. */
typedef struct rabbet_fixed_size {
    const char *symbol;
    int64_t size;
} rabbet_fixed_size;

typedef struct rabbet_open_options {
    uint32_t struct_size;
    /** Threads for one run, at most the context's budget, which is the default. With 1, a run never waits. */
    uint32_t threads;
    /**
     * The default, "auto", is the choice that tuning stored, or else the first backend that is present and accepts the
     * model. A named one never falls back.
     */
    const char *backend;
    /**
     * "cpu" (the default), "gpu", "npu", or a vendor's own name. One that is absent is an error. An ExecuTorch program
     * or a .rknn file names its own, and any other is an error.
     */
    const char *device;
    /** "f32" (the default), "f16", "bf16", or "int8", which lets products with quantised weights round their inputs. */
    const char *precision;
    /** A signature, method or function. The default is "serving_default" or "forward", or else the model's first. */
    const char *entry;
    /** Needed only for a delegate's bare blob: "openvino-blob". Its compile specs go in `vendor_options`. */
    const char *format;
    /** Passed on as they are: ONNX Runtime's session config entries, OpenVINO's properties, LiteRT's options. */
    const rabbet_option *vendor_options;
    size_t vendor_option_count;
    const rabbet_fixed_shape *shapes;
    size_t shape_count;

    /** Turn the vendor's optimiser off. */
    bool no_optimize;
    /** Skip rabbet's own speed passes. */
    bool no_rewrite;
    /** Give an ONNX decoder's logits only for each row's last position that its mask shows, and skip the others. */
    bool last_token;
    /** Fail when the device leaves part of the graph to the CPU. */
    bool require_device;
    /** Fail when the result cannot be stored in the cache. */
    bool require_cache;
    /** Compile even if the cache remembers that this compile crashed, was refused or took a plainer form. */
    bool retry_compile;

    rabbet_sandbox sandbox;
    /** The worker's time limit. The default is 10 minutes. */
    uint64_t compile_timeout_ms;
    /** Memory that compiling may add to the worker. The default is three quarters of the machine's or container's. */
    uint64_t compile_memory_bytes;
    /** What the worker may write. The default is 1 GiB plus 16 times the model's size. */
    uint64_t compile_output_bytes;

    /** An ONNX model gets slots for the modules of these; see adapter.h. None is applied until a session sets it. */
    struct rabbet_adapter *const *adapters;
    size_t adapter_count;
    /** More slots: "all-linear", or a regular expression for the end of a module's path, such as "q_proj|v_proj". */
    const char *adapter_slots;
    /** A JSON file that gives, for a module's path, the name of its node, output or weight. */
    const char *adapter_map;
    /** Multiplies the adapter's own scale where rabbet applies it: in a merge, a verify or a tune. NULL for 1. */
    const float *adapter_scale;
    /** Fold the one adapter into the weights instead. One that uses DoRA always is. */
    bool merge_adapter;

    /** Run once before the open ends. A failure of that run is only logged. */
    bool prewarm;
    /** They imply that run, and the check of a compile uses them. Their data is borrowed like a source's bytes. Others
     * are zeros, of size 1 where dynamic. */
    const rabbet_named_tensor *prewarm_inputs;
    size_t prewarm_input_count;

    /** Have the vendor's profiler tell the event callback of each operator, which slows the runs. */
    bool profile;
    /** Inner tensors for the event callback. An ONNX model's become outputs, which may keep it from fusing there. */
    const char *const *watch;
    size_t watch_count;

    /** Skip the check of a compile, which runs its result beside the unoptimised model on the same backend. */
    bool no_check;
    const rabbet_fixed_size *sizes;
    size_t size_count;
} rabbet_open_options;

/** How an open really went. It lives as long as the model. */
typedef struct rabbet_model_info {
    uint32_t struct_size;
    uint32_t threads;
    /** Never 0, and never reused in a process. */
    uint64_t id;
    /** Such as "onnx", "tflite" or "executorch". */
    const char *format;
    /** The entry that a new session runs; "" if it has no name. */
    const char *entry;
    const char *backend;
    /** "cpu", "gpu" or "npu", and the vendor's own name for that device. */
    const char *device;
    const char *device_name;
    /** What of the graph another device left to the CPU, in words; NULL if nothing. */
    const char *left_on_cpu;
    const char *precision;
    /**
     * What confined the compile, whenever that was: "full", "seccomp", "landlock", "process" or "none"; or, with the
     * wider rules that drivers need, "device", "device-seccomp" or "device-landlock".
     */
    const char *isolation;
    /** "hit", "miss", or "off" when the cache was turned off or could not be written. */
    const char *cache;
    /**
     * For a miss: "model changed", "runtime changed", "options differ", "machine changed", "rabbet changed", "entry
     * damaged" or "entry removed". NULL if the cache did not know the source, and for any other outcome.
     */
    const char *miss_reason;
    /** The passes that changed the graph. */
    const char *const *rewrites;
    size_t rewrite_count;
    /** Whether the vendor's optimiser was left on. */
    bool optimized;
    /** The settings are those that tuning stored. */
    bool tuned;
    /** The adapter is in the weights, so there is nothing to fit or set. */
    bool adapter_merged;
    /** The part of the open that went on loading vendors' libraries into the application. */
    uint64_t runtime_load_ns;
    /** 64 hex digits that stand for the source's content, external files included, whatever its path or the options. */
    const char *digest;
    /** How the check of the compile went, whenever that was: "agrees", "unchecked" or "off". */
    const char *check;
    /** A sentence that says on what it agrees or why it is unchecked, and names any form that was dropped. */
    const char *check_detail;
} rabbet_model_info;

/** What an ONNX or ORT file says of itself. A text is "" where it says nothing, as in all other formats. */
typedef struct rabbet_metadata {
    uint32_t struct_size;
    const char *producer;
    const char *domain;
    const char *description;
    const char *graph_name;
    const char *graph_description;
    int64_t version;
    /** The author's own keys and values, in the file's order. */
    const rabbet_option *pairs;
    size_t pair_count;
    /** Otherwise the file states none, and `version` is 0. */
    bool has_version;
} rabbet_metadata;

/** Opens the file at `path`, compiling it unless the cache has it. `options` may be NULL. */
RABBET_API rabbet_status rabbet_model_open(rabbet_context *context, const char *path,
                                           const rabbet_open_options *options, rabbet_model **out_model,
                                           rabbet_error *error);

/** The same from any source. The model does not need its source once it is open. */
RABBET_API rabbet_status rabbet_model_open_source(rabbet_context *context, const rabbet_source *source,
                                                  const rabbet_open_options *options, rabbet_model **out_model,
                                                  rabbet_error *error);

RABBET_API void rabbet_model_release(rabbet_model *model);

RABBET_API const rabbet_model_info *rabbet_model_get_info(const rabbet_model *model);

/** It lives as long as the model. */
RABBET_API const rabbet_metadata *rabbet_model_get_metadata(const rabbet_model *model);

RABBET_API size_t rabbet_model_input_count(const rabbet_model *model);
RABBET_API size_t rabbet_model_output_count(const rabbet_model *model);

/** Of the entry that was opened, in the model's own order; NULL past the last. A port lives as long as the model. */
RABBET_API const rabbet_port *rabbet_model_input(const rabbet_model *model, size_t index);
RABBET_API const rabbet_port *rabbet_model_output(const rabbet_model *model, size_t index);

/**
 * The same output with the shape that the vendor reports, which may know sizes that the model does not declare. Only
 * ONNX Runtime is asked; on another backend this is rabbet_model_output.
 */
RABBET_API const rabbet_port *rabbet_model_inferred_output(const rabbet_model *model, size_t index);

/** Each signature, method or function that was opened; NULL past the last. It lives as long as the model. */
RABBET_API const rabbet_entry *rabbet_model_entry(const rabbet_model *model, size_t index);

#ifdef __cplusplus
}
#endif

#endif
