/* Reading a .mlmodel: its features, its operators and the weights that it names. */
#include "formats/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/coreml/schema.h"
#include "formats/file_tree.h"
#include "formats/wire.h"

#include <string.h>

typedef struct reader {
    arena *memory;
    coreml_model *model;
    rabbet_error *error;
} reader;

static rabbet_status fail_damaged(rabbet_error *error) {
    return fail(error, RABBET_CORRUPT_MODEL, "the Core ML model is damaged or cut short");
}

static rabbet_status read_text(reader *self, wire_message text, const char **out_text) {
    if (text.size > LIMIT_NAME_BYTES)
        return fail(self->error, RABBET_LIMIT_EXCEEDED, "a name has %zu bytes; the limit is %d", text.size,
                    LIMIT_NAME_BYTES);
    *out_text = arena_format(self->memory, "%.*s", (int)text.size, text.size ? (const char *)text.bytes : "");
    if (!*out_text)
        return fail_memory(self->error);
    return !*text.damaged && strlen(*out_text) == text.size && text_is_utf8(*out_text) ? RABBET_OK
                                                                                       : fail_damaged(self->error);
}

static rabbet_status read_shape(reader *self, wire_message message, uint32_t number, coreml_feature *feature) {
    int64_t shape[RABBET_MAX_RANK];
    size_t rank = wire_integers(message, number, shape, COUNT_OF(shape));
    return coreml_add_range(feature, self->memory, rank, shape, shape, self->error);
}

static rabbet_status read_range(reader *self, wire_message range, coreml_feature *feature) {
    int64_t lower[RABBET_MAX_RANK];
    int64_t upper[RABBET_MAX_RANK];
    size_t rank = 0;
    WIRE_EACH(sizes, range, LIST_ITEMS) {
        if (rank < RABBET_MAX_RANK) {
            lower[rank] = (int64_t)wire_integer(sizes, RANGE_LOWER);
            upper[rank] = (int64_t)wire_integer(sizes, RANGE_UPPER);
        }
        rank++;
    }
    return coreml_add_range(feature, self->memory, rank, lower, upper, self->error);
}

static const char *name_other_kind(wire_message type) {
    static const char *const kinds[] = {[1] = "an integer", [2] = "a double",     [3] = "a string",
                                        [4] = "an image",   [6] = "a dictionary", [7] = "a sequence"};
    for (uint32_t number = 1; number < COUNT_OF(kinds); number++)
        if (kinds[number] && wire_child(type, number).bytes)
            return kinds[number];
    return "of an unknown kind";
}

static rabbet_status read_type(reader *self, wire_message type, coreml_feature *feature) {
    wire_message state = wire_child(type, FEATURE_TYPE_STATE);
    wire_message array = state.bytes ? wire_child(state, STATE_ARRAY) : wire_child(type, FEATURE_TYPE_ARRAY);
    if (!array.bytes) {
        feature->other_kind = name_other_kind(type);
        return RABBET_OK;
    }
    feature->dtype = coreml_dtype_of(wire_integer(array, ARRAY_TYPE));
    WIRE_EACH(shape, wire_child(array, ARRAY_ENUMERATED), LIST_ITEMS) {
        TRY(read_shape(self, shape, LIST_ITEMS, feature));
    }
    TRY(read_range(self, wire_child(array, ARRAY_RANGE), feature));
    return feature->range_count ? RABBET_OK : read_shape(self, array, ARRAY_SHAPE, feature);
}

static rabbet_status read_features(reader *self, wire_message message, uint32_t number, coreml_features *features) {
    WIRE_EACH(item, message, number) {
        const char *name;
        coreml_feature *feature;
        TRY(read_text(self, wire_child(item, FEATURE_NAME), &name));
        TRY(coreml_add_feature(features, self->memory, name, &feature, self->error));
        TRY(read_type(self, wire_child(item, FEATURE_TYPE), feature));
    }
    return RABBET_OK;
}

static rabbet_status read_function(reader *self, wire_message message, const char *name) {
    coreml_function *function;
    TRY(coreml_add_function(self->model, self->memory, name, &function, self->error));
    TRY(read_features(self, message, name ? SIGNATURE_INPUTS : DESCRIPTION_INPUTS, &function->inputs));
    TRY(read_features(self, message, name ? SIGNATURE_OUTPUTS : DESCRIPTION_OUTPUTS, &function->outputs));
    return read_features(self, message, name ? SIGNATURE_STATES : DESCRIPTION_STATES, &function->states);
}

static rabbet_status read_producer(reader *self, wire_message metadata) {
    wire_message entry = wire_map_entry(metadata, METADATA_USER_DEFINED, COREMLTOOLS_VERSION_KEY);
    const char *version;
    if (!entry.bytes)
        return RABBET_OK;
    TRY(read_text(self, wire_child(entry, WIRE_MAP_VALUE), &version));
    self->model->notes.producer = arena_format(self->memory, "coremltools %s", version);
    return self->model->notes.producer ? RABBET_OK : fail_memory(self->error);
}

rabbet_status coreml_read_description(mapping message, arena *memory, coreml_model *model, rabbet_error *error) {
    reader self = {memory, model, error};
    bool damaged = false;
    wire_message whole = {.bytes = message.bytes, .size = message.size, .damaged = &damaged};
    const char *name;
    WIRE_EACH(function, whole, DESCRIPTION_FUNCTIONS) {
        TRY(read_text(&self, wire_child(function, SIGNATURE_NAME), &name));
        TRY(read_function(&self, function, name));
    }
    if (!model->function_count)
        TRY(read_function(&self, whole, NULL));
    TRY(read_text(&self, wire_child(whole, DESCRIPTION_DEFAULT_FUNCTION), &name));
    TRY(coreml_set_default_function(model, name, error));
    TRY(read_producer(&self, wire_child(whole, DESCRIPTION_METADATA)));
    return damaged ? fail_damaged(error) : RABBET_OK;
}

static rabbet_status read_value(reader *self, wire_message value) {
    static const char prefix[] = "@model_path/";
    enum {
        RECORD_BYTES = 64
    };
    wire_message file = wire_child(value, VALUE_BLOB_FILE);
    const char *name;
    if (!file.bytes)
        return RABBET_OK;
    TRY(read_text(self, wire_child(file, BLOB_FILE_NAME), &name));
    if (strncmp(name, prefix, strlen(prefix)) != 0 || !tree_path_is_safe(name + strlen(prefix)))
        return fail(self->error, RABBET_CORRUPT_MODEL, "the weights '%.200s' are outside the model's folder", name);
    uint64_t offset = size_min(wire_integer(file, BLOB_FILE_OFFSET), INT64_MAX);
    return description_add_file(&self->model->notes, self->memory, name + strlen(prefix), offset + RECORD_BYTES,
                                self->error);
}

static rabbet_status read_weights(reader *self, wire_message operation) {
    WIRE_EACH(attribute, operation, OPERATION_ATTRIBUTES) {
        TRY(read_value(self, wire_child(attribute, WIRE_MAP_VALUE)));
    }
    WIRE_EACH(input, operation, OPERATION_INPUTS) {
        WIRE_EACH(binding, wire_child(input, WIRE_MAP_VALUE), ARGUMENT_BINDINGS) {
            TRY(read_value(self, wire_child(binding, BINDING_VALUE)));
        }
    }
    return RABBET_OK;
}

static void note_precision(coreml_model *model, wire_message operation) {
    WIRE_EACH(result, operation, OPERATION_OUTPUTS) {
        if (wire_integer(wire_child(wire_child(result, RESULT_TYPE), VALUE_TYPE_TENSOR), TENSOR_TYPE) == MIL_FLOAT16)
            model->precision = COREML_HALF;
    }
}

static rabbet_status check_depth(reader *self, unsigned depth) {
    return depth < LIMIT_NESTING
               ? RABBET_OK
               : fail(self->error, RABBET_LIMIT_EXCEEDED, "the model is nested more than %d deep", LIMIT_NESTING);
}

static rabbet_status read_block(reader *self, wire_message block, unsigned depth) {
    TRY(check_depth(self, depth));
    WIRE_EACH(operation, block, BLOCK_OPERATIONS) {
        const char *type;
        TRY(read_text(self, wire_child(operation, OPERATION_TYPE), &type));
        TRY(read_weights(self, operation));
        if (strcmp(type, "const") != 0) {
            TRY(description_add_operator(&self->model->notes, self->memory, type, 1, self->error));
            self->model->notes.node_count++;
            note_precision(self->model, operation);
        }
        WIRE_EACH(inner, operation, OPERATION_BLOCKS) {
            TRY(read_block(self, inner, depth + 1));
        }
    }
    return RABBET_OK;
}

static rabbet_status read_program(reader *self, wire_message program, unsigned depth) {
    if (!depth)
        self->model->precision = COREML_SINGLE;
    WIRE_EACH(function, program, PROGRAM_FUNCTIONS) {
        WIRE_EACH(block, wire_child(function, WIRE_MAP_VALUE), FUNCTION_BLOCKS) {
            TRY(read_block(self, wire_child(block, WIRE_MAP_VALUE), depth));
        }
    }
    return RABBET_OK;
}

static rabbet_status read_network(reader *self, wire_message network, unsigned depth) {
    (void)depth;
    WIRE_EACH(layer, network, NETWORK_LAYERS) {
        self->model->notes.node_count++;
    }
    return RABBET_OK;
}

static rabbet_status read_body(reader *self, wire_message model, unsigned depth);

static rabbet_status read_pipeline(reader *self, wire_message pipeline, unsigned depth) {
    WIRE_EACH(model, pipeline, PIPELINE_MODELS) {
        TRY(read_body(self, model, depth + 1));
    }
    return RABBET_OK;
}

static rabbet_status read_wrapped_pipeline(reader *self, wire_message wrapper, unsigned depth) {
    return read_pipeline(self, wire_child(wrapper, WRAPPER_PIPELINE), depth);
}

static rabbet_status read_foreign(reader *self, wire_message body, unsigned depth) {
    (void)body;
    (void)depth;
    self->model->obstacle = "it is, or holds, a linked or custom model, which loads what rabbet cannot vet";
    return RABBET_OK;
}

static const struct {
    uint32_t number;
    const char *name;
    rabbet_status (*read)(reader *self, wire_message body, unsigned depth);
} bodies[] = {
    {MODEL_PROGRAM, "mlProgram", read_program},
    {MODEL_NETWORK, "neuralNetwork", read_network},
    {MODEL_NETWORK_CLASSIFIER, "neuralNetworkClassifier", read_network},
    {MODEL_NETWORK_REGRESSOR, "neuralNetworkRegressor", read_network},
    {MODEL_PIPELINE, "pipeline", read_pipeline},
    {MODEL_PIPELINE_CLASSIFIER, "pipelineClassifier", read_wrapped_pipeline},
    {MODEL_PIPELINE_REGRESSOR, "pipelineRegressor", read_wrapped_pipeline},
    {MODEL_CUSTOM, "customModel", read_foreign},
    {MODEL_LINKED, "linkedModel", read_foreign},
};

static rabbet_status read_body(reader *self, wire_message model, unsigned depth) {
    TRY(check_depth(self, depth));
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        wire_message body = wire_child(model, bodies[i].number);
        if (body.bytes && !depth)
            self->model->kind = bodies[i].name;
        if (body.bytes)
            TRY(bodies[i].read(self, body, depth));
    }
    return RABBET_OK;
}

rabbet_status coreml_read_spec(mapping file, arena *memory, coreml_model *out_model, rabbet_error *error) {
    bool damaged = false;
    wire_message model = {.bytes = file.bytes, .size = file.size, .damaged = &damaged};
    *out_model = (coreml_model){.version = wire_integer(model, MODEL_VERSION), .kind = "other"};
    wire_message features = wire_child(model, MODEL_DESCRIPTION);
    /* Writers put the body last, so a file that ends with the description was cut there. */
    if (damaged || !out_model->version || !features.bytes || features.bytes + features.size == file.bytes + file.size)
        return fail_damaged(error);
    TRY(coreml_read_description((mapping){features.bytes, features.size}, memory, out_model, error));
    TRY(read_body(&(reader){memory, out_model, error}, model, 0));
    return damaged ? fail_damaged(error) : RABBET_OK;
}
