/* Core ML's formats, read into one form. All that a reader gives lives in the arena, and mappings borrow the file. */
#ifndef RABBET_FORMATS_COREML_COREML_H
#define RABBET_FORMATS_COREML_COREML_H

#include "formats/format.h"
#include "platform/file.h"

/** Shapes from `lower` to `upper` on each axis. No limit is INT64_MAX. */
typedef struct coreml_range {
    size_t rank;
    int64_t *lower;
    int64_t *upper;
} coreml_range;

typedef struct coreml_feature {
    const char *name;
    /** Such as "an image"; NULL for an array, which alone has a type and shapes. */
    const char *other_kind;
    rabbet_dtype dtype;
    /** The shapes that it may have; none if the model does not say. */
    coreml_range *ranges;
    size_t range_count;
} coreml_feature;

typedef struct coreml_features {
    coreml_feature *items;
    size_t count;
} coreml_features;

typedef struct coreml_function {
    /** NULL in a model without functions. */
    const char *name;
    coreml_features inputs;
    coreml_features outputs;
    coreml_features states;
} coreml_function;

typedef enum coreml_precision {
    /** As in a neural network: f32 on the CPU, and f16 elsewhere. */
    COREML_BY_DEVICE,
    COREML_SINGLE,
    COREML_HALF,
} coreml_precision;

typedef struct coreml_model {
    uint64_t version;
    const char *kind;
    coreml_precision precision;
    /** Why none of it can be run; otherwise NULL. */
    const char *obstacle;
    /** At least one. The default is first. */
    coreml_function *functions;
    size_t function_count;
    /** The producer, the operators and the files of weights. */
    description notes;
} coreml_model;

/** Core ML's code for an element type, in files and at run time. 0 or RABBET_DTYPE_UNKNOWN if there is none. */
uint32_t coreml_type_of(rabbet_dtype dtype);
rabbet_dtype coreml_dtype_of(uint64_t code);

/** A .mlmodel, alone or from a package. */
rabbet_status coreml_read_spec(mapping file, arena *memory, coreml_model *out_model, rabbet_error *error);

/** A .mlmodelc's metadata.json, or else its coremldata.bin. */
rabbet_status coreml_read_compiled(mapping file, arena *memory, coreml_model *out_model, rabbet_error *error);

/** Gives the safe path of a package's .mlmodel, relative to the package. */
rabbet_status coreml_read_manifest(mapping file, arena *memory, const char **out_path, rabbet_error *error);

#define COREML_MANIFEST "Manifest.json"
#define COREML_METADATA "metadata.json"
#define COREML_DATA "coremldata.bin"

#define COREML_BLOB_END ":\"sedon\"{"

/** The blob of ExecuTorch's CoreMLBackend. */
typedef struct coreml_blob {
    /** Its inputs and outputs are in the order of a call's arguments. */
    coreml_model model;
    /** Empty if the blob holds a compiled model. */
    mapping spec;
    /** By safe paths: the weights that the spec names, or all of the compiled model. */
    named_bytes *files;
    size_t file_count;
} coreml_blob;

rabbet_status coreml_read_blob(mapping file, arena *memory, coreml_blob *out_blob, rabbet_error *error);

/** Follows a blob that only names a function and one of a program's named data. Any other is left, with NULL. */
rabbet_status coreml_follow_reference(mapping *blob, const named_bytes *named_data, size_t count, arena *memory,
                                      const char **out_function, rabbet_error *error);

/** NULL names the default. */
rabbet_status coreml_find_function(const coreml_model *model, const char *name, const coreml_function **out_function,
                                   rabbet_error *error);

/** NULL if there is none. */
const coreml_feature *coreml_find_feature(const coreml_features *features, const char *name);

/** Adds the function's ports, and any obstacle. */
rabbet_status coreml_describe_function(const coreml_model *model, const coreml_function *function, arena *memory,
                                       signature *entry, rabbet_error *error);

/** Makes a function's tensor one more of its outputs. RABBET_NOT_FOUND if it has none of that name. */
rabbet_status coreml_expose_tensor(mapping *spec, const char *function, const char *name, arena *memory,
                                   rabbet_error *error);

/* For the readers. What is added moves when another is. */
rabbet_status coreml_add_function(coreml_model *model, arena *memory, const char *name, coreml_function **out_function,
                                  rabbet_error *error);
rabbet_status coreml_add_feature(coreml_features *features, arena *memory, const char *name,
                                 coreml_feature **out_feature, rabbet_error *error);
/** A negative upper bound is none. A rank of 0 says nothing, and adds nothing. */
rabbet_status coreml_add_range(coreml_feature *feature, arena *memory, size_t rank, const int64_t *lower,
                               const int64_t *upper, rabbet_error *error);
rabbet_status coreml_set_default_function(coreml_model *model, const char *name, rabbet_error *error);
/** Reads a ModelDescription message. */
rabbet_status coreml_read_description(mapping message, arena *memory, coreml_model *model, rabbet_error *error);

#endif
