/* The tensors of a TFLite adapter. */
#include "formats/tflite/adapter.h"

#include "base/error.h"
#include "formats/impostor.h"
#include "formats/tflite/tflite.h"

#include <string.h>

enum {
    METADATA_NAME = 0,
    METADATA_BUFFER = 1
};

static bool has_operators(flat_table model) {
    flat_vector graphs = flat_offsets(model, TFLITE_MODEL_SUBGRAPHS);
    for (size_t i = 0; i < graphs.count; i++)
        if (flat_offsets(flat_table_at(graphs, i), TFLITE_GRAPH_OPERATORS).count)
            return true;
    return false;
}

bool tflite_adapter_matches(mapping file) {
    flatbuffer buffer;
    return file_has_magic(file, 4, TFLITE_MAGIC) && !has_operators(flat_root(&buffer, file)) && !buffer.damaged;
}

static rabbet_status check_intact(const flatbuffer *buffer, rabbet_error *error) {
    return buffer->damaged ? fail(error, RABBET_CORRUPT_DATA, "the TFLite file is damaged or cut short") : RABBET_OK;
}

/* The entry's buffer field holds the number itself. */
static size_t stated_rank(flat_table model) {
    flat_vector metadata = flat_offsets(model, TFLITE_MODEL_METADATA);
    for (size_t i = 0; i < metadata.count; i++) {
        flat_table entry = flat_table_at(metadata, i);
        if (strcmp(flat_string(entry, METADATA_NAME), "lora_rank") == 0)
            return flat_scalar(entry, METADATA_BUFFER, 4);
    }
    return 0;
}

/* LiteRT-LM reads neither shape nor type, so files that work there need not have them right. */
static void flatten(tensor_record *record) {
    size_t bits = rabbet_dtype_bits(record->dtype);
    if (!bits || record->data.size * 8 % bits) {
        record->dtype = RABBET_UINT8;
        bits = 8;
    }
    record->rank = 1;
    record->shape[0] = (int64_t)(record->data.size * 8 / bits);
}

static rabbet_status read_tensor(flat_table tensor, flat_vector buffers, tensor_record *record, rabbet_error *error) {
    record->name = flat_string(tensor, TFLITE_TENSOR_NAME);
    record->dtype = tflite_tensor_dtype(tensor);
    flat_vector shape = flat_numbers(tensor, TFLITE_TENSOR_SHAPE, 4);
    TRY(tensor_record_set_rank(record, shape.count, error));
    for (size_t axis = 0; axis < shape.count; axis++)
        record->shape[axis] = flat_integer_at(shape, axis);
    size_t index = flat_scalar(tensor, TFLITE_TENSOR_BUFFER, 4);
    TRY(check_intact(tensor.buffer, error));
    if (index >= buffers.count)
        return fail(error, RABBET_CORRUPT_DATA, "tensor '%.200s' names buffer %zu, and the file has %zu", record->name,
                    index, buffers.count);
    record->data = tflite_buffer_bytes(flat_table_at(buffers, index));
    if (tensor.buffer->damaged)
        return fail(error, RABBET_CORRUPT_DATA,
                    "the TFLite file is damaged or cut short: the data of tensor '%.200s' is not in it", record->name);
    if (!tensor_record_fits(record))
        flatten(record);
    return RABBET_OK;
}

rabbet_status tflite_adapter_read(mapping file, arena *memory, stored_tensors *out_tensors, rabbet_error *error) {
    flatbuffer buffer;
    flat_table model = flat_root(&buffer, file);
    *out_tensors = (stored_tensors){.stated_rank = stated_rank(model)};
    if (has_operators(model))
        return fail(error, RABBET_UNSUPPORTED, "the file is a whole model (tflite), not an adapter");
    flat_vector buffers = flat_offsets(model, TFLITE_MODEL_BUFFERS);
    flat_vector graphs = flat_offsets(model, TFLITE_MODEL_SUBGRAPHS);
    for (size_t graph = 0; graph < graphs.count; graph++) {
        flat_vector tensors = flat_offsets(flat_table_at(graphs, graph), TFLITE_GRAPH_TENSORS);
        for (size_t i = 0; i < tensors.count; i++) {
            tensor_record record = {0};
            TRY(read_tensor(flat_table_at(tensors, i), buffers, &record, error));
            TRY(stored_tensors_add(out_tensors, memory, &record, error));
        }
    }
    TRY(check_intact(&buffer, error));
    return stored_tensors_finish(out_tensors, DATA_SHAREABLE, error);
}
