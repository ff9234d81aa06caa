/* Where a TFLite entry's inputs and outputs are in its subgraph, whose order is what runtimes go by. */
#ifndef RABBET_FORMATS_TFLITE_ORDER_H
#define RABBET_FORMATS_TFLITE_ORDER_H

#include "base/arena.h"
#include "platform/file.h"

#define TFLITE_NO_PORT SIZE_MAX

typedef struct tflite_side {
    size_t count;
    /** For each port, the first place that holds its tensor. */
    size_t *place_of;
    /** For each place, the first port that names its tensor. */
    size_t *port_at;
} tflite_side;

typedef struct tflite_order {
    size_t subgraph;
    tflite_side inputs;
    tflite_side outputs;
    /** For each output, the input that is the very same tensor, or TFLITE_NO_PORT. */
    size_t *repeated_input;
} tflite_order;

/** For a file that has been described. The result lives in `memory`. */
rabbet_status tflite_read_order(mapping file, size_t entry, arena *memory, tflite_order *out_order,
                                rabbet_error *error);

#endif
