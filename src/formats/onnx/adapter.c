/* An .onnx_adapter: a FlatBuffer with one list of named tensors. */
#include "formats/onnx/adapter.h"

#include "base/error.h"
#include "formats/flatbuffer.h"
#include "formats/impostor.h"
#include "tensor/dtype.h"

/* Slots of the tables. */
enum {
    ADAPTER_FORMAT_VERSION = 0,
    ADAPTER_PARAMETERS = 3
};
enum {
    PARAMETER_NAME = 0,
    PARAMETER_SHAPE = 1,
    PARAMETER_TYPE = 2,
    PARAMETER_DATA = 3
};

enum {
    KNOWN_VERSION = 1
};

bool onnx_adapter_matches(mapping file) {
    return file_has_magic(file, 4, "TORT");
}

static rabbet_status check_intact(const flatbuffer *buffer, rabbet_error *error) {
    return buffer->damaged ? fail(error, RABBET_CORRUPT_DATA, "the .onnx_adapter is damaged or cut short") : RABBET_OK;
}

static rabbet_status read_parameter(flat_table parameter, tensor_record *record, rabbet_error *error) {
    int32_t type = (int32_t)flat_scalar(parameter, PARAMETER_TYPE, 4);
    record->name = flat_string(parameter, PARAMETER_NAME);
    record->dtype = dtype_from_onnx(type);
    record->data = flat_bytes(parameter, PARAMETER_DATA);
    flat_vector shape = flat_numbers(parameter, PARAMETER_SHAPE, 8);
    TRY(tensor_record_set_rank(record, shape.count, error));
    for (size_t axis = 0; axis < shape.count; axis++)
        record->shape[axis] = flat_integer_at(shape, axis);
    TRY(check_intact(parameter.buffer, error));
    if (record->dtype == RABBET_DTYPE_UNKNOWN)
        return fail(error, RABBET_UNSUPPORTED, "tensor '%.200s' has the unknown type %d", record->name, type);
    return RABBET_OK;
}

rabbet_status onnx_adapter_read(mapping file, arena *memory, stored_tensors *out_tensors, rabbet_error *error) {
    *out_tensors = (stored_tensors){0};
    flatbuffer buffer;
    flat_table root = flat_root(&buffer, file);
    int32_t version = (int32_t)flat_scalar(root, ADAPTER_FORMAT_VERSION, 4);
    flat_vector parameters = flat_offsets(root, ADAPTER_PARAMETERS);
    TRY(check_intact(&buffer, error));
    if (version != KNOWN_VERSION)
        return fail(error, RABBET_UNSUPPORTED, "the .onnx_adapter has format version %d; rabbet reads version %d",
                    version, KNOWN_VERSION);
    for (size_t i = 0; i < parameters.count; i++) {
        tensor_record record = {0};
        TRY(read_parameter(flat_table_at(parameters, i), &record, error));
        TRY(stored_tensors_add(out_tensors, memory, &record, error));
    }
    return stored_tensors_finish(out_tensors, DATA_SHAREABLE, error);
}
