/* Matching a signature's ports to its subgraph's. */
#include "formats/tflite/order.h"

#include "base/error.h"
#include "formats/tflite/tflite.h"

#include <stdlib.h>

typedef struct use {
    int64_t tensor;
    size_t index;
} use;

/** A list of tensors, sorted by tensor and then by index. */
typedef struct use_list {
    use *uses;
    size_t count;
} use_list;

static int compare_uses(const void *left, const void *right) {
    const use *a = left;
    const use *b = right;
    return a->tensor != b->tensor ? (a->tensor > b->tensor) - (a->tensor < b->tensor)
                                  : (a->index > b->index) - (a->index < b->index);
}

static rabbet_status list_uses(tflite_ports ports, arena *memory, use_list *out_list, rabbet_error *error) {
    *out_list = (use_list){arena_array(memory, ports.items.count, sizeof(use)), ports.items.count};
    if (!out_list->uses)
        return fail_memory(error);
    for (size_t i = 0; i < out_list->count; i++)
        out_list->uses[i] = (use){tflite_port_tensor(ports, i), i};
    qsort(out_list->uses, out_list->count, sizeof(use), compare_uses);
    return RABBET_OK;
}

/* For each item of `from`, the first item of `to` with the same tensor. NULL when memory has run out. */
static size_t *match(const use_list *from, const use_list *to, arena *memory, bool *all_found) {
    size_t *found = arena_array(memory, from->count, sizeof *found);
    for (size_t i = 0, j = 0; found && i < from->count; i++) {
        while (j < to->count && to->uses[j].tensor < from->uses[i].tensor)
            j++;
        bool same = j < to->count && to->uses[j].tensor == from->uses[i].tensor;
        found[from->uses[i].index] = same ? to->uses[j].index : TFLITE_NO_PORT;
        *all_found &= same;
    }
    return found;
}

static rabbet_status read_side(flat_table definition, flat_table graph, tflite_direction direction, arena *memory,
                               use_list *out_ports, tflite_side *out_side, rabbet_error *error) {
    use_list places;
    TRY(list_uses(tflite_ports_of(definition, graph, direction), memory, out_ports, error));
    TRY(list_uses(tflite_ports_of((flat_table){graph.buffer, 0}, graph, direction), memory, &places, error));
    bool complete = places.count == out_ports->count;
    *out_side = (tflite_side){.count = places.count};
    out_side->place_of = match(out_ports, &places, memory, &complete);
    out_side->port_at = match(&places, out_ports, memory, &complete);
    if (!out_side->place_of || !out_side->port_at)
        return fail_memory(error);
    return complete
               ? RABBET_OK
               : fail(error, RABBET_CORRUPT_MODEL, "a signature does not have the inputs and outputs of its subgraph");
}

rabbet_status tflite_read_order(mapping file, size_t entry, arena *memory, tflite_order *out_order,
                                rabbet_error *error) {
    flatbuffer buffer;
    flat_table root = flat_root(&buffer, file);
    flat_vector signatures = flat_offsets(root, TFLITE_MODEL_SIGNATURES);
    flat_table definition = signatures.count ? flat_table_at(signatures, entry) : (flat_table){&buffer, 0};
    out_order->subgraph = flat_scalar(definition, TFLITE_SIGNATURE_GRAPH, 4);
    flat_table graph = flat_table_at(flat_offsets(root, TFLITE_MODEL_SUBGRAPHS), out_order->subgraph);
    use_list inputs;
    use_list outputs;
    TRY(read_side(definition, graph, TFLITE_INPUTS, memory, &inputs, &out_order->inputs, error));
    TRY(read_side(definition, graph, TFLITE_OUTPUTS, memory, &outputs, &out_order->outputs, error));
    for (size_t i = 1; i < inputs.count; i++)
        if (inputs.uses[i].tensor == inputs.uses[i - 1].tensor)
            return fail(error, RABBET_CORRUPT_MODEL, "two inputs are the same tensor");
    out_order->repeated_input = match(&outputs, &inputs, memory, &(bool){true});
    if (!out_order->repeated_input)
        return fail_memory(error);
    return buffer.damaged ? fail(error, RABBET_CORRUPT_MODEL, "the file is cut short or damaged") : RABBET_OK;
}
