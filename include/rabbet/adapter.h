/* LoRA adapters: opening a file, fitting it to a model, and setting it on a session. */
#ifndef RABBET_ADAPTER_H
#define RABBET_ADAPTER_H

#include "rabbet/session.h"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * An adapter file as it was when it was opened. Immutable, and shared between threads. It holds a descriptor of the
 * file, and reads the values when they are needed; if the file has been written since, that is RABBET_CORRUPT_DATA.
 */
typedef struct rabbet_adapter rabbet_adapter;

/** An adapter's values in the form that one model takes. Immutable, and shared between threads. */
typedef struct rabbet_fitted_adapter rabbet_fitted_adapter;

typedef struct rabbet_adapter_options {
    uint32_t struct_size;
    /** The text of PEFT's adapter_config.json. The default is that file, beside the source's path. */
    const char *config;
    /** Stands in for alpha / rank where a safetensors file has no config. Without either, it cannot be applied. */
    double scale_without_config;
} rabbet_adapter_options;

/** It lives as long as the adapter. */
typedef struct rabbet_adapter_info {
    uint32_t struct_size;
    /** "peft", "litert" or "onnx-adapter". */
    const char *format;
    /** The largest, if its modules differ; 0 if the file does not tell. */
    size_t rank;
    size_t tensor_count;
} rabbet_adapter_info;

/** Opens a file, or the folder that PEFT saved. Only the header is read, unless a later write to the file could go
 * unnoticed, as on tmpfs and macOS: then all of it is copied. `options` may be NULL. */
RABBET_API rabbet_status rabbet_adapter_open(const char *path, const rabbet_adapter_options *options,
                                             rabbet_adapter **out_adapter, rabbet_error *error);

/** The same from any source. Bytes are borrowed until the adapter is released, and any job that was given it. */
RABBET_API rabbet_status rabbet_adapter_open_source(const rabbet_source *source, const rabbet_adapter_options *options,
                                                    rabbet_adapter **out_adapter, rabbet_error *error);

RABBET_API void rabbet_adapter_release(rabbet_adapter *adapter);

RABBET_API const rabbet_adapter_info *rabbet_adapter_get_info(const rabbet_adapter *adapter);

/**
 * In order of name; NULL past the last, and if the tensor cannot be read as it was. The data lasts as long as the
 * adapter. It is read-only, and perhaps not aligned.
 */
RABBET_API const rabbet_named_tensor *rabbet_adapter_tensor(const rabbet_adapter *adapter, size_t index);

/** NULL if there is none of that name, or as above. */
RABBET_API const rabbet_tensor *rabbet_adapter_find_tensor(const rabbet_adapter *adapter, const char *name);

/**
 * Matches the adapter's modules to the model's slots or LoRA inputs, and converts its values. RABBET_ADAPTER_MISMATCH
 * names what does not fit. The result does not need the adapter any more.
 */
RABBET_API rabbet_status rabbet_model_fit_adapter(rabbet_model *model, const rabbet_adapter *adapter,
                                                  rabbet_fitted_adapter **out_fitted, rabbet_error *error);

RABBET_API void rabbet_fitted_adapter_release(rabbet_fitted_adapter *fitted);

/**
 * Applies the adapter from the next run on; NULL takes it off, unless it was merged. `scale` multiplies the adapter's
 * own, and with 1 nothing is copied. If memory runs out, the session is left with none.
 *
 * State that runs have made belongs to the adapter and scale of those runs. While the session has any, a change is
 * RABBET_ADAPTER_MISMATCH: reset the session first.
 */
RABBET_API rabbet_status rabbet_session_set_adapter(rabbet_session *session, rabbet_fitted_adapter *fitted, float scale,
                                                    rabbet_error *error);

/** The same in the middle of a sequence, for a caller who means the new adapter to go on from the other's state. */
RABBET_API rabbet_status rabbet_session_set_adapter_keeping_state(rabbet_session *session,
                                                                  rabbet_fitted_adapter *fitted, float scale,
                                                                  rabbet_error *error);

#ifdef __cplusplus
}
#endif

#endif
