/* Making one entry the file's first subgraph. */
#include "base/error.h"
#include "formats/tflite/order.h"
#include "formats/tflite/tflite.h"
#include "rewrite/tflite/tflite_edit.h"

#include <jansson.h>
#include <string.h>

static void point(uint8_t *bytes, size_t place, size_t target) {
    memcpy(bytes + place, &(uint32_t){(uint32_t)(target - place)}, sizeof(uint32_t));
}

static void reorder(uint8_t *bytes, flat_vector tensors, const tflite_side *side) {
    for (size_t i = 0; i < side->count && i < tensors.count; i++)
        memcpy(bytes + tensors.first + i * sizeof(int32_t),
               &(int32_t){(int32_t)flat_integer_at(tensors, side->place_of[i])}, sizeof(int32_t));
}

/* OpenVINO connects operators by their tensors' names, and takes two tensors of one name for the same. */
static rabbet_status check_names(flat_table graph, rabbet_error *error) {
    flat_vector tensors = flat_offsets(graph, TFLITE_GRAPH_TENSORS);
    json_auto_t *taken = json_object();
    for (size_t i = 0; i < tensors.count; i++) {
        const char *name = flat_string(flat_table_at(tensors, i), TFLITE_TENSOR_NAME);
        if (graph.buffer->damaged)
            break;
        if (json_object_get(taken, name))
            return fail(error, RABBET_UNSUPPORTED, "it tells tensors apart by name, and two are named '%s'", name);
        if (json_object_set_new_nocheck(taken, name, json_true()) != 0)
            return fail_memory(error);
    }
    return RABBET_OK;
}

rabbet_status tflite_put_first(mapping file, size_t entry, arena *memory, mapping *out_file, rabbet_error *error) {
    tflite_order order;
    TRY(tflite_read_order(file, entry, memory, &order, error));
    flatbuffer buffer;
    flat_table root = flat_root(&buffer, file);
    flat_vector graphs = flat_offsets(root, TFLITE_MODEL_SUBGRAPHS);
    flat_vector signatures = flat_offsets(root, TFLITE_MODEL_SIGNATURES);
    flat_table first = flat_table_at(graphs, 0);
    flat_table chosen = flat_table_at(graphs, order.subgraph);
    TRY(check_names(chosen, error));
    if (buffer.damaged)
        return fail(error, RABBET_CORRUPT_MODEL, "the file is cut short or damaged");
    uint8_t *bytes = arena_copy(memory, file.bytes, file.size);
    if (!bytes)
        return fail_memory(error);
    /* Operators call subgraphs by number, but never one that is a signature's. */
    point(bytes, graphs.first, chosen.position);
    point(bytes, graphs.first + order.subgraph * sizeof(uint32_t), first.position);
    reorder(bytes, flat_numbers(chosen, TFLITE_GRAPH_INPUTS, sizeof(int32_t)), &order.inputs);
    reorder(bytes, flat_numbers(chosen, TFLITE_GRAPH_OUTPUTS, sizeof(int32_t)), &order.outputs);
    if (signatures.count)
        memset(bytes + signatures.first - sizeof(uint32_t), 0, sizeof(uint32_t));
    *out_file = (mapping){bytes, file.size};
    return RABBET_OK;
}
