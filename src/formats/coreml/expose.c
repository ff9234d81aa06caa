/* Making an intermediate tensor of a .mlmodel one of its outputs, which is the only way to see it. */
#include "formats/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/coreml/schema.h"
#include "formats/wire.h"

enum {
    BLOCK_DEPTH = 6
};

static wire_message whole(const mapping *spec, bool *damaged) {
    return (wire_message){.bytes = spec->bytes, .size = spec->size, .damaged = damaged};
}

static rabbet_status extend(mapping *spec, const wire_message *path, size_t depth, const wire_writer *fields,
                            rabbet_error *error) {
    wire_writer result = {.memory = fields->memory};
    wire_put_extended(&result, path, depth, fields);
    *spec = (mapping){result.bytes, result.size};
    return result.out_of_memory ? fail_memory(error) : RABBET_OK;
}

/* Leads from the model in `path[0]` to the block that the function runs. */
static void find_block(wire_message path[BLOCK_DEPTH], const char *function, arena *memory) {
    path[1] = wire_child(path[0], MODEL_PROGRAM);
    path[2] = wire_map_entry(path[1], PROGRAM_FUNCTIONS, function ? function : "main");
    path[3] = wire_child(path[2], WIRE_MAP_VALUE);
    wire_message opset = wire_child(path[3], FUNCTION_OPSET);
    const char *key =
        opset.size ? arena_format(memory, "%.*s", (int)size_min(opset.size, 64), (const char *)opset.bytes) : NULL;
    path[4] = wire_map_entry(path[3], FUNCTION_BLOCKS, key ? key : "");
    path[5] = wire_child(path[4], WIRE_MAP_VALUE);
}

static bool find_result(wire_message block, const char *name, wire_message *out_type) {
    WIRE_EACH(operation, block, BLOCK_OPERATIONS) {
        WIRE_EACH(result, operation, OPERATION_OUTPUTS) {
            *out_type = wire_child(wire_child(result, RESULT_TYPE), VALUE_TYPE_TENSOR);
            if (wire_equals(wire_child(result, RESULT_NAME), name))
                return true;
        }
    }
    return false;
}

static bool network_has(wire_message network, const char *name) {
    WIRE_EACH(layer, network, NETWORK_LAYERS) {
        WIRE_EACH(output, layer, LAYER_OUTPUTS) {
            if (wire_equals(output, name))
                return true;
        }
    }
    return false;
}

/* As coremltools does, it gives a shape only if all of it is known. */
static void put_shape(wire_writer *array, wire_message type) {
    WIRE_EACH(dimension, type, TENSOR_DIMENSIONS) {
        if (!wire_child(dimension, DIMENSION_CONSTANT).bytes)
            return;
    }
    WIRE_EACH(dimension, type, TENSOR_DIMENSIONS) {
        wire_put_integer(array, ARRAY_SHAPE, wire_integer(wire_child(dimension, DIMENSION_CONSTANT), CONSTANT_SIZE));
    }
}

static rabbet_status return_from_block(mapping *spec, const wire_message *path, const char *name, wire_message type,
                                       wire_writer *array, rabbet_error *error) {
    uint64_t code = wire_integer(type, TENSOR_TYPE);
    if (code != MIL_FLOAT16 && code != MIL_FLOAT32 && code != MIL_INT32)
        return fail(error, RABBET_UNSUPPORTED,
                    "'%s' cannot be watched: Core ML gives only tensors of float16, float32 and int32", name);
    put_shape(array, type);
    wire_put_integer(array, ARRAY_TYPE,
                     coreml_type_of(code == MIL_FLOAT16 ? RABBET_FLOAT16
                                    : code == MIL_INT32 ? RABBET_INT32
                                                        : RABBET_FLOAT32));
    wire_writer output = {.memory = array->memory};
    wire_put_text(&output, BLOCK_OUTPUTS, name);
    return extend(spec, path, BLOCK_DEPTH, &output, error);
}

static rabbet_status declare_output(mapping *spec, const char *function, const char *name, const wire_writer *array,
                                    rabbet_error *error) {
    wire_writer type = {.memory = array->memory};
    wire_writer feature = type;
    wire_writer output = type;
    wire_put_message(&type, FEATURE_TYPE_ARRAY, array);
    wire_put_text(&feature, FEATURE_NAME, name);
    wire_put_message(&feature, FEATURE_TYPE, &type);
    wire_put_message(&output, function ? SIGNATURE_OUTPUTS : DESCRIPTION_OUTPUTS, &feature);

    bool damaged = false;
    wire_message path[3] = {whole(spec, &damaged)};
    size_t depth = function ? 3 : 2;
    path[1] = wire_child(path[0], MODEL_DESCRIPTION);
    WIRE_EACH(candidate, path[1], DESCRIPTION_FUNCTIONS) {
        if (function && wire_equals(wire_child(candidate, SIGNATURE_NAME), function))
            path[2] = candidate;
    }
    if (damaged || !path[depth - 1].bytes)
        return fail(error, RABBET_CORRUPT_MODEL, "the model does not describe the function that gives '%s'", name);
    return extend(spec, path, depth, &output, error);
}

rabbet_status coreml_expose_tensor(mapping *spec, const char *function, const char *name, arena *memory,
                                   rabbet_error *error) {
    bool damaged = false;
    wire_message path[BLOCK_DEPTH] = {whole(spec, &damaged)};
    wire_message type;
    wire_writer array = {.memory = memory};
    find_block(path, function, memory);
    if (find_result(path[BLOCK_DEPTH - 1], name, &type))
        TRY(return_from_block(spec, path, name, type, &array, error));
    else if (network_has(wire_child(path[0], MODEL_NETWORK), name))
        wire_put_integer(&array, ARRAY_TYPE, coreml_type_of(RABBET_FLOAT32));
    else
        return fail(error, RABBET_NOT_FOUND, "the model has no tensor '%.200s' to watch", name);
    return declare_output(spec, function, name, &array, error);
}
