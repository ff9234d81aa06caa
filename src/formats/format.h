/* The model formats: recognising one by content, and describing a model without its runtime. */
#ifndef RABBET_FORMATS_FORMAT_H
#define RABBET_FORMATS_FORMAT_H

#include "platform/file.h"
#include "tensor/signature.h"

/** A file of weights that a model names. */
typedef struct external_file {
    /** As the model has it, so not to be trusted. Empty for the file that the format's `weights_suffix` names. */
    const char *name;
    /** How far into the file the model reaches. */
    uint64_t needed_bytes;
} external_file;

typedef struct description {
    signature ports;
    /** Sorted by name, each once. */
    external_file *files;
    size_t file_count;
    /** Why the model cannot be run, such as an input of strings; otherwise NULL. */
    const char *obstacle;
    /** May be NULL. */
    const char *producer;
    size_t node_count;
} description;

typedef struct model_format {
    const char *name;
    /** Looks at the first bytes only. */
    bool (*matches)(mapping file);
    rabbet_status (*describe)(mapping file, arena *memory, description *out, rabbet_error *error);
    /** For a format that keeps weights in a file named after the model's; otherwise NULL. */
    const char *weights_suffix;
} model_format;

extern const model_format onnx_format;
extern const model_format ort_format;
extern const model_format openvino_ir_format;

/** When the file is no model, the error says what it is. */
rabbet_status format_recognise(mapping file, const model_format **out_format, rabbet_error *error);

/** NULL for a name that is not a format's. */
const model_format *format_named(const char *name);

/** The description lives in `memory`, and does not refer to the file. */
rabbet_status format_describe(const model_format *format, mapping file, arena *memory, description *out,
                              rabbet_error *error);

/* For the readers. */
rabbet_status description_add_file(description *model, arena *memory, const char *name, uint64_t needed_bytes,
                                   rabbet_error *error);
rabbet_status description_add_obstacle(description *model, arena *memory, const char *port_name, const char *kind,
                                       rabbet_error *error);

#endif
