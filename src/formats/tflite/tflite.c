/* Types, data and ports in a TFLite file. */
#include "formats/tflite/tflite.h"

#include "base/checked.h"

enum {
    CODE_OLD_BUILTIN = 0,
    CODE_BUILTIN = 3
};
enum {
    SIGNATURE_INPUTS = 0,
    SIGNATURE_OUTPUTS = 1,
    ALIAS_NAME = 0,
    ALIAS_TENSOR = 1
};

static const rabbet_dtype dtypes[] = {
    [0] = RABBET_FLOAT32, [1] = RABBET_FLOAT16,  [2] = RABBET_INT32,          [3] = RABBET_UINT8,
    [4] = RABBET_INT64,   [6] = RABBET_BOOL,     [7] = RABBET_INT16,          [8] = RABBET_COMPLEX64,
    [9] = RABBET_INT8,    [10] = RABBET_FLOAT64, [11] = RABBET_COMPLEX128,    [12] = RABBET_UINT64,
    [15] = RABBET_UINT32, [16] = RABBET_UINT16,  [17] = RABBET_INT4,          [18] = RABBET_BFLOAT16,
    [19] = RABBET_INT2,   [20] = RABBET_UINT4,   [21] = RABBET_FLOAT8_E4M3FN, [22] = RABBET_FLOAT8_E5M2,
};

rabbet_dtype tflite_tensor_dtype(flat_table tensor) {
    uint64_t type = flat_scalar(tensor, TFLITE_TENSOR_TYPE, 1);
    return type < COUNT_OF(dtypes) ? dtypes[type] : RABBET_DTYPE_UNKNOWN;
}

mapping tflite_buffer_bytes(flat_table buffer) {
    mapping file = buffer.buffer->file;
    uint64_t offset = flat_scalar(buffer, TFLITE_BUFFER_OFFSET, 8);
    uint64_t size = flat_scalar(buffer, TFLITE_BUFFER_SIZE, 8);
    /* Writers put 1 there while they lay the file out, and leave it for a buffer without data. */
    if (offset <= 1)
        return flat_bytes(buffer, TFLITE_BUFFER_DATA);
    buffer.buffer->damaged |= offset > file.size || size > file.size - offset;
    return buffer.buffer->damaged ? (mapping){0} : (mapping){file.bytes + offset, size};
}

tflite_ports tflite_ports_of(flat_table definition, flat_table graph, tflite_direction direction) {
    if (definition.position)
        return (tflite_ports){
            flat_offsets(definition, direction == TFLITE_INPUTS ? SIGNATURE_INPUTS : SIGNATURE_OUTPUTS), true};
    return (tflite_ports){
        flat_numbers(graph, direction == TFLITE_INPUTS ? TFLITE_GRAPH_INPUTS : TFLITE_GRAPH_OUTPUTS, 4), false};
}

int64_t tflite_port_tensor(tflite_ports ports, size_t index) {
    return ports.has_aliases ? (int64_t)flat_scalar(flat_table_at(ports.items, index), ALIAS_TENSOR, 4)
                             : flat_integer_at(ports.items, index);
}

const char *tflite_port_name(tflite_ports ports, size_t index, flat_table tensor) {
    return ports.has_aliases ? flat_string(flat_table_at(ports.items, index), ALIAS_NAME)
                             : flat_string(tensor, TFLITE_TENSOR_NAME);
}

uint32_t tflite_builtin(flat_table code) {
    return (uint32_t)size_max(flat_scalar(code, CODE_OLD_BUILTIN, 1), flat_scalar(code, CODE_BUILTIN, 4));
}
