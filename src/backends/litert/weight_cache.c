/* Finding the models that XNNPACK's weight cache gets wrong.
 *
 * The cache knows packed weights only by where their source lies in the file. What it packs also depends on the reader:
 * its options, the weights' shape, scales and sparsity, and the scales of its bias and its activations. So the second
 * reader of a buffer is given what the first one packed. That is right only if they are alike, as a decoder's prefill
 * and decode are.
 */
#include "backends/litert/litert.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/tflite/tflite.h"

#include <stdlib.h>
#include <string.h>

enum {
    OPERATOR_OPTIONS = 4,
    OPERATOR_CUSTOM_OPTIONS = 5,
    TENSOR_SPARSITY = 6,
    MOST_OPTIONS = 8,
    /** A sparse float16 weight passes through DENSIFY and DEQUANTIZE. */
    MOST_UNPACKING_STEPS = 2
};

/* Their second input is packed. */
static const char *const packing_operators[] = {"BATCH_MATMUL",    "CONV_2D", "CUSTOM",         "DEPTHWISE_CONV_2D",
                                                "FULLY_CONNECTED", "PRELU",   "TRANSPOSE_CONV", NULL};
static const char *const unpacking_operators[] = {"DENSIFY", "DEQUANTIZE", NULL};

typedef struct weight_use {
    const uint8_t *data;
    const char *name;
    /** Of all that decides how the reader packs the data. */
    digest packing;
} weight_use;

typedef struct survey {
    flat_vector codes;
    flat_vector buffers;
    arena memory;
    weight_use *uses;
    size_t count;
} survey;

static void add_number(digest_state *state, uint64_t number) {
    digest_add(state, &number, sizeof number);
}

static void add_vector(digest_state *state, flat_table table, unsigned slot, size_t element_size) {
    flat_vector items = flat_numbers(table, slot, element_size);
    add_number(state, items.count);
    digest_add(state, table.buffer->file.bytes + items.first, items.count * element_size);
}

static void add_type(digest_state *state, flat_table tensor) {
    flat_table quantization = flat_child(tensor, TFLITE_TENSOR_QUANTIZATION);
    add_number(state, flat_scalar(tensor, TFLITE_TENSOR_TYPE, 1));
    add_vector(state, quantization, TFLITE_QUANTIZATION_SCALES, sizeof(float));
    add_vector(state, quantization, TFLITE_QUANTIZATION_ZERO_POINTS, sizeof(int64_t));
    add_number(state, flat_scalar(quantization, TFLITE_QUANTIZATION_AXIS, sizeof(int32_t)));
    /* Two sparse tensors count as alike only if they share the table that places their values. */
    add_number(state, flat_child(tensor, TENSOR_SPARSITY).position);
}

static flat_table tensor_at(flat_vector tensors, flat_vector indices, size_t position) {
    int64_t index = position < indices.count ? flat_integer_at(indices, position) : -1;
    return index < 0 ? (flat_table){tensors.buffer, 0} : flat_table_at(tensors, (size_t)index);
}

static mapping data_of(const survey *found, flat_table tensor) {
    return tflite_buffer_bytes(flat_table_at(found->buffers, flat_scalar(tensor, TFLITE_TENSOR_BUFFER, 4)));
}

static const char *operator_name(const survey *found, flat_table node) {
    const char *name =
        tflite_operator_name(tflite_builtin(flat_table_at(found->codes, flat_scalar(node, TFLITE_OPERATOR_CODE, 4))));
    return name ? name : "";
}

/* `unpacked_from` has, for each tensor that an unpacking operator made, one more than the index of its input. */
static void add_reader(digest_state *state, const survey *found, flat_vector tensors, const size_t *unpacked_from,
                       flat_table node) {
    flat_vector inputs = flat_numbers(node, TFLITE_OPERATOR_INPUTS, 4);
    digest_add_text(state, operator_name(found, node));
    /* Each option of these operators is a small number, whose first byte tells it apart. */
    for (unsigned slot = 0; slot < MOST_OPTIONS; slot++)
        add_number(state, flat_scalar(flat_child(node, OPERATOR_OPTIONS), slot, 1));
    add_vector(state, node, OPERATOR_CUSTOM_OPTIONS, 1);
    /* The bias is packed with the weights, and it too may be unpacked from a buffer that has several readings. */
    for (size_t i = 0; i < inputs.count; i++) {
        size_t index = (size_t)flat_integer_at(inputs, i);
        add_number(state, i);
        for (int step = 0; step <= MOST_UNPACKING_STEPS && index < tensors.count; step++) {
            add_type(state, flat_table_at(tensors, index));
            index = unpacked_from[index] - 1;
        }
    }
    add_type(state, tensor_at(tensors, flat_numbers(node, TFLITE_OPERATOR_OUTPUTS, 4), 0));
    /* The activation's channels decide how many groups a convolution has. */
    flat_vector shape = flat_numbers(tensor_at(tensors, inputs, 0), TFLITE_TENSOR_SHAPE, 4);
    add_number(state, shape.count ? (uint64_t)flat_integer_at(shape, shape.count - 1) : 0);
}

/* Weights that are quantised in blocks keep their scales in another tensor, which their first detail names. */
static void add_weight(digest_state *state, const survey *found, flat_vector tensors, flat_table weight) {
    flat_table blocks = flat_child(flat_child(weight, TFLITE_TENSOR_QUANTIZATION), TFLITE_QUANTIZATION_DETAILS);
    add_type(state, weight);
    add_vector(state, weight, TFLITE_TENSOR_SHAPE, 4);
    if (blocks.position)
        add_number(state, (uintptr_t)data_of(found, flat_table_at(tensors, flat_scalar(blocks, 0, 4))).bytes);
}

static rabbet_status note_use(survey *found, flat_vector tensors, const size_t *unpacked_from, flat_table node,
                              rabbet_error *error) {
    flat_vector inputs = flat_numbers(node, TFLITE_OPERATOR_INPUTS, 4);
    size_t index = inputs.count > 1 ? (size_t)flat_integer_at(inputs, 1) : SIZE_MAX;
    digest_state state;
    digest_begin(&state);
    add_reader(&state, found, tensors, unpacked_from, node);
    for (int step = 0; step <= MOST_UNPACKING_STEPS && index < tensors.count; step++) {
        flat_table weight = flat_table_at(tensors, index);
        mapping data = data_of(found, weight);
        add_weight(&state, found, tensors, weight);
        index = unpacked_from[index] - 1;
        if (!data.size)
            continue;
        found->uses = arena_grow(&found->memory, found->uses, found->count, sizeof *found->uses);
        if (!found->uses)
            return fail_memory(error);
        found->uses[found->count++] =
            (weight_use){data.bytes, flat_string(weight, TFLITE_TENSOR_NAME), digest_end(&state)};
        break;
    }
    return RABBET_OK;
}

static rabbet_status survey_graph(survey *found, flat_table graph, rabbet_error *error) {
    flat_vector tensors = flat_offsets(graph, TFLITE_GRAPH_TENSORS);
    flat_vector nodes = flat_offsets(graph, TFLITE_GRAPH_OPERATORS);
    size_t *unpacked_from = arena_array(&found->memory, tensors.count, sizeof *unpacked_from);
    if (!unpacked_from)
        return fail_memory(error);
    for (size_t i = 0; i < nodes.count; i++) {
        flat_table node = flat_table_at(nodes, i);
        const char *name = operator_name(found, node);
        if (text_in_list(name, packing_operators))
            TRY(note_use(found, tensors, unpacked_from, node, error));
        if (!text_in_list(name, unpacking_operators))
            continue;
        size_t output = (size_t)flat_integer_at(flat_numbers(node, TFLITE_OPERATOR_OUTPUTS, 4), 0);
        if (output < tensors.count)
            unpacked_from[output] = (size_t)flat_integer_at(flat_numbers(node, TFLITE_OPERATOR_INPUTS, 4), 0) + 1;
    }
    return RABBET_OK;
}

static int compare_places(const void *left, const void *right) {
    const uint8_t *a = ((const weight_use *)left)->data;
    const uint8_t *b = ((const weight_use *)right)->data;
    return (a > b) - (a < b);
}

static rabbet_status check(survey *found, mapping file, rabbet_error *error) {
    flatbuffer buffer;
    flat_table model = flat_root(&buffer, file);
    flat_vector graphs = flat_offsets(model, TFLITE_MODEL_SUBGRAPHS);
    found->codes = flat_offsets(model, TFLITE_MODEL_CODES);
    found->buffers = flat_offsets(model, TFLITE_MODEL_BUFFERS);
    for (size_t i = 0; i < graphs.count; i++)
        TRY(survey_graph(found, flat_table_at(graphs, i), error));
    if (buffer.damaged)
        return fail(error, RABBET_UNSUPPORTED, "rabbet cannot tell which operators share their weights");
    if (found->count)
        qsort(found->uses, found->count, sizeof *found->uses, compare_places);
    for (size_t i = 1; i < found->count; i++) {
        const weight_use *use = &found->uses[i];
        if (use->data == use[-1].data && strcmp(use->packing.hex, use[-1].packing.hex) != 0)
            return fail(error, RABBET_UNSUPPORTED,
                        "two operators read the data of '%.200s' in different ways, which the weight cache confuses",
                        use->name);
    }
    return RABBET_OK;
}

rabbet_status litert_check_weight_cache(mapping file, rabbet_error *error) {
    survey found = {0};
    rabbet_status status = check(&found, file, error);
    arena_free(&found.memory);
    return status;
}
