/* The model formats: recognising one by content, and describing a model without its runtime. */
#ifndef RABBET_FORMATS_FORMAT_H
#define RABBET_FORMATS_FORMAT_H

#include "formats/metadata.h"
#include "platform/file.h"
#include "rabbet/context.h"
#include "tensor/signature.h"

/** A file of weights that a model names. */
typedef struct external_file {
    /** As the model has it, so not to be trusted. Empty for the file that the format's `weights_suffix` names. */
    const char *name;
    /** How far into the file the model reaches. */
    uint64_t needed_bytes;
} external_file;

/** How often a model uses one kind of operator. */
typedef struct operator_count {
    const char *name;
    size_t count;
} operator_count;

/** A part of a model that was compiled for one runtime when it was exported. */
typedef struct delegate_note {
    const char *id;
    size_t byte_size;
    /** What the blob says of the release that wrote it, or NULL. */
    const char *written_by;
    const rabbet_option *specs;
    size_t spec_count;
} delegate_note;

/** What an entry that was compiled at its export needs of a backend. */
typedef struct entry_target {
    const struct model_format *format;
    /** Empty if the caller chooses. */
    const char *device;
} entry_target;

typedef struct description {
    /** At least one. */
    entry_list entries;
    /** One for each entry, where the format names its own backend and device; otherwise NULL. */
    entry_target *targets;
    /** Sorted by name, each once. */
    external_file *files;
    size_t file_count;

    /** May be NULL. */
    const char *producer;
    /** All zero in a format without any. */
    rabbet_metadata metadata;
    size_t node_count;
    /** For a format whose reader counts them: sorted by name, each once. */
    operator_count *operators;
    size_t operator_count;
    delegate_note *delegates;
    size_t delegate_count;
    /** More that `inspect` shows, such as the chip that a model was compiled for. A key is a JSON key. */
    rabbet_option *facts;
    size_t fact_count;
} description;

static inline signature *chosen_entry(const entry_list *entries) {
    return &entries->items[entries->chosen];
}

typedef struct model_format {
    const char *name;
    /** Looks at the first bytes only. NULL for a format that the caller must name. */
    bool (*matches)(mapping file);
    rabbet_status (*describe)(mapping file, arena *memory, description *out, rabbet_error *error);
    /** For a format that keeps weights in a file named after the model's; otherwise NULL. */
    const char *weights_suffix;
    /** The blob of a delegate. Only its backend can tell its ports, so its description has none. */
    bool is_blob;
    /** For a blob: the compile spec that names its device, or NULL. */
    const char *device_spec;
    /** `matches` knows only some of its files, so the caller's word is taken for the others. */
    bool may_not_match;
    /** All that lies beside and below the main file belongs to the model. See model_folder.h. */
    bool is_whole_folder;
    /** The main entry, if it does not have the name that most exporters give it; otherwise NULL. */
    const char *usual_entry;
} model_format;

/** Whether it has the name that exporters give a model's main entry. */
bool entry_is_usual(const model_format *format, const signature *entry);

extern const model_format onnx_format;
extern const model_format ort_format;
extern const model_format openvino_ir_format;
extern const model_format tflite_format;
extern const model_format litertlm_format;
extern const model_format executorch_format;
extern const model_format openvino_blob_format;
extern const model_format mlmodel_format;
extern const model_format mlpackage_format;
extern const model_format mlmodelc_format;
extern const model_format coreml_blob_format;
extern const model_format rknn_format;

/** When the file is no model, the error says what it is. */
rabbet_status format_recognise(mapping file, const model_format **out_format, rabbet_error *error);

/** NULL for a name that is not a format's. */
const model_format *format_named(const char *name);

/** Like format_named, with an error that lists the names. */
rabbet_status format_require(const char *name, const model_format **out_format, rabbet_error *error);

/** The description lives in `memory`, and does not refer to the file. The usual entry, or else the first, is chosen. */
rabbet_status format_describe(const model_format *format, mapping file, arena *memory, description *out,
                              rabbet_error *error);

/* For the readers. */
rabbet_status description_add_file(description *model, arena *memory, const char *name, uint64_t needed_bytes,
                                   rabbet_error *error);
/** `name` is NULL in a format without entries. The entry moves when another is added. */
rabbet_status description_add_entry(description *model, arena *memory, const char *name, signature **out_entry,
                                    rabbet_error *error);
/** `name` must live as long as the description. */
rabbet_status description_add_operator(description *model, arena *memory, const char *name, size_t count,
                                       rabbet_error *error);
/** Copies the value. */
rabbet_status description_add_fact(description *model, arena *memory, const char *key, const char *value,
                                   rabbet_error *error);
/** Adds a port that is named by its role and position, such as "input_0". */
rabbet_status port_list_add_numbered(port_list *list, arena *memory, const char *role, rabbet_dtype dtype, size_t rank,
                                     port **out_port, rabbet_error *error);

#endif
