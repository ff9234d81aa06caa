/* The inside of an adapter: the layouts of all its formats, read into one form. */
#ifndef RABBET_ADAPTER_ADAPTER_H
#define RABBET_ADAPTER_ADAPTER_H

#include "base/arena.h"
#include "base/digest.h"
#include "base/references.h"
#include "platform/file.h"
#include "platform/write_watch.h"
#include "rabbet/adapter.h"
#include <jansson.h>

typedef enum lora_kind {
    LORA_LINEAR,
    LORA_CONVOLUTION,
    LORA_EMBEDDING,
} lora_kind;

/**
 * One half of a low-rank product: float32, float16 or bfloat16, of rank 2 or more. Its first axis is the product's
 * rank, or else its last is, leaving aside a convolution's trailing ones. The other axes count as one.
 */
typedef struct lora_factor {
    const rabbet_tensor *tensor;
    bool rank_first;
} lora_factor;

/** What an adapter does to one module. Each tensor may be NULL, and is of the same three types. */
typedef struct lora_change {
    /** Such as "encoder.layer.0.attention.self.query". */
    const char *path;
    /** The module that PEFT's patterns chose, if it is not this one but its parent. Otherwise NULL. */
    const char *target;
    lora_kind kind;
    /** 0 without a product. Otherwise it is that of both factors, and the output gains `scale * x * a * b`. */
    size_t rank;
    lora_factor a;
    lora_factor b;
    double scale;
    /** DoRA's, with an element for each output. */
    const rabbet_tensor *magnitude;
    /** Replacements, in PyTorch's layout. The weight has rank 2 or more, and there is no bias without one. */
    const rabbet_tensor *weight;
    const rabbet_tensor *bias;
    /** A copy of the weight that the adapter was trained on. */
    const rabbet_tensor *base_weight;
} lora_change;

/** The file of an adapter whose values are not in memory. */
typedef struct adapter_file {
    /** -1 if the adapter is loaded. */
    int descriptor;
    /** NULL if the adapter is loaded. */
    write_watch *watch;
    /** As it was when the header was read. */
    file_stamp stamp;
    /** Where each of the adapter's tensors starts. */
    size_t *offsets;
} adapter_file;

/**
 * An adapter is loaded if all its bytes are in memory. One whose file can be watched for writes is not: its tensors
 * have no data, but for those that the caller has asked for, and whoever needs the values calls adapter_load.
 */
struct rabbet_adapter {
    reference_count references;
    arena memory;
    /** For messages. */
    const char *name;
    adapter_file file;
    /** The whole file, if the adapter is loaded. */
    mapping bytes;
    bool owns_bytes;
    rabbet_adapter_info info;
    /** Sorted by name, each once. */
    rabbet_named_tensor *tensors;

    /** Why it cannot be applied at all, such as a PEFT setting that is not implemented; otherwise NULL. */
    const char *obstacle;
    /** Its tensors are named after the inputs of a prepared model. */
    bool names_inputs;
    /** For such an adapter: why `changes` is not the whole of it, such as a tensor without its partner; or NULL. */
    const char *unpaired;
    /** Sorted by path, each once. */
    lora_change *changes;
    size_t change_count;
    /** PEFT's fan_in_fan_out: a replaced linear weight is [in, out]. */
    bool fan_in_fan_out;

    /* What it takes, with its bytes, to open it again. The config may be NULL. */
    json_t *config;
    double scale_without_config;
};

static inline bool adapter_is_loaded(const rabbet_adapter *adapter) {
    return adapter->file.descriptor < 0;
}

/**
 * Gives the same adapter with its values in memory, for the caller to release. It has the same tensors and changes, in
 * the same order. Fails if the file is no longer what was opened.
 */
rabbet_status adapter_load(const rabbet_adapter *adapter, rabbet_adapter **out_loaded, rabbet_error *error);

/** Equal for two adapters that have the same file and the same scales. Saved state stores it. */
digest adapter_identity(const rabbet_adapter *loaded);

/* For an adapter that is not loaded. Both fail if the file is no longer what was opened. The caller frees the bytes. */
rabbet_status adapter_check_unchanged(const rabbet_adapter *adapter, rabbet_error *error);
rabbet_status adapter_read_range(const rabbet_adapter *adapter, size_t offset, size_t size, void **out_bytes,
                                 rabbet_error *error);

/** Whether the bytes start as a safetensors file or an .onnx_adapter, or are a TFLite file with no operators. */
bool adapter_matches(mapping file);

#endif
