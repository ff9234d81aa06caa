/* The tables of a TFLite file. */
#ifndef RABBET_FORMATS_TFLITE_TFLITE_H
#define RABBET_FORMATS_TFLITE_TFLITE_H

#include "formats/flatbuffer.h"
#include "rabbet/tensor.h"

#define TFLITE_MAGIC "TFL3"

/* Slots of the tables. */
enum {
    TFLITE_MODEL_CODES = 1,
    TFLITE_MODEL_SUBGRAPHS = 2,
    TFLITE_MODEL_DESCRIPTION = 3,
    TFLITE_MODEL_BUFFERS = 4,
    TFLITE_MODEL_METADATA = 6,
    TFLITE_MODEL_SIGNATURES = 7,
    TFLITE_MODEL_EXTERNAL_BUFFERS = 9
};
enum {
    TFLITE_GRAPH_TENSORS = 0,
    TFLITE_GRAPH_INPUTS = 1,
    TFLITE_GRAPH_OUTPUTS = 2,
    TFLITE_GRAPH_OPERATORS = 3
};
enum {
    TFLITE_TENSOR_SHAPE = 0,
    TFLITE_TENSOR_TYPE = 1,
    TFLITE_TENSOR_BUFFER = 2,
    TFLITE_TENSOR_NAME = 3,
    TFLITE_TENSOR_QUANTIZATION = 4,
    TFLITE_TENSOR_IS_VARIABLE = 5,
    TFLITE_TENSOR_SHAPE_SIGNATURE = 7
};

enum {
    TFLITE_QUANTIZATION_SCALES = 2,
    TFLITE_QUANTIZATION_ZERO_POINTS = 3,
    TFLITE_QUANTIZATION_DETAILS = 5,
    TFLITE_QUANTIZATION_AXIS = 6
};

enum {
    TFLITE_SIGNATURE_KEY = 2,
    TFLITE_SIGNATURE_GRAPH = 4
};
enum {
    TFLITE_OPERATOR_CODE = 0,
    TFLITE_OPERATOR_INPUTS = 1,
    TFLITE_OPERATOR_OUTPUTS = 2
};
enum {
    TFLITE_BUFFER_DATA = 0,
    TFLITE_BUFFER_OFFSET = 1,
    TFLITE_BUFFER_SIZE = 2
};

/** RABBET_DTYPE_UNKNOWN for strings, resources and the like. */
rabbet_dtype tflite_tensor_dtype(flat_table tensor);

/** A buffer's data, inline or by offset. A range outside the file marks it as damaged. */
mapping tflite_buffer_bytes(flat_table buffer);

typedef enum tflite_direction {
    TFLITE_INPUTS,
    TFLITE_OUTPUTS
} tflite_direction;

typedef struct tflite_ports {
    flat_vector items;
    bool has_aliases;
} tflite_ports;

/** A signature's inputs or outputs; the subgraph's own if `definition` is absent. */
tflite_ports tflite_ports_of(flat_table definition, flat_table graph, tflite_direction direction);
int64_t tflite_port_tensor(tflite_ports ports, size_t index);
const char *tflite_port_name(tflite_ports ports, size_t index, flat_table tensor);

/** The number of the built-in operator that an operator code stands for. */
uint32_t tflite_builtin(flat_table code);
/** NULL for a code that is newer than rabbet. */
const char *tflite_operator_name(uint32_t code);

#endif
