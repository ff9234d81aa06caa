/* Putting a copy after each output that is sized while running.
 *
 * A FlatBuffer's offsets only point forwards. So the new tables go before the old file, and point into it.
 */
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/tflite/tflite.h"
#include "rewrite/tflite/tflite_edit.h"

#include <string.h>

enum {
    WORD = 4,
    MODEL_SLOTS = 10,
    GRAPH_SLOTS = 5,
    BUILTIN_CAST = 53,
    OPERATOR_OPTIONS_OFFSET = 9,
    ALWAYS = -1
};
/** The old file keeps its alignment. */
enum {
    PREFIX_ALIGNMENT = 4096
};

/* An operator is sized while running unless its inputs from this one on are constants. */
static const struct {
    const char *name;
    int first_parameter;
} late_operators[] = {
    {"ARG_MAX", 1},
    {"ARG_MIN", 1},
    {"BATCH_TO_SPACE_ND", 1},
    {"BROADCAST_TO", 1},
    {"DILATE", 1},
    {"EXPAND_DIMS", 1},
    {"FILL", 0},
    {"IF", ALWAYS},
    {"MEAN", 1},
    {"MIRROR_PAD", 1},
    {"NON_MAX_SUPPRESSION_V4", 2},
    {"NON_MAX_SUPPRESSION_V5", 2},
    {"ONE_HOT", 1},
    {"PAD", 1},
    {"PADV2", 1},
    {"RANDOM_STANDARD_NORMAL", 0},
    {"RANDOM_UNIFORM", 0},
    {"RANGE", 0},
    {"READ_VARIABLE", ALWAYS},
    {"REDUCE_ALL", 1},
    {"REDUCE_ANY", 1},
    {"REDUCE_MAX", 1},
    {"REDUCE_MIN", 1},
    {"REDUCE_PROD", 1},
    {"RESHAPE", 1},
    {"RESIZE_BILINEAR", 1},
    {"RESIZE_NEAREST_NEIGHBOR", 1},
    {"RFFT2D", 1},
    {"SCATTER_ND", 2},
    {"SEGMENT_SUM", 1},
    {"SLICE", 1},
    {"SPACE_TO_BATCH_ND", 1},
    {"SPARSE_TO_DENSE", 1},
    {"SPLIT_V", 1},
    {"STRIDED_SLICE", 1},
    {"SUM", 1},
    {"TILE", 1},
    {"TOPK_V2", 1},
    {"TRANSPOSE", 1},
    {"UNIQUE", ALWAYS},
    {"UNSORTED_SEGMENT_SUM", 2},
    {"WHERE", ALWAYS},
    {"WHILE", ALWAYS},
};

typedef struct late_output {
    size_t producer;
    /** Where the producer's list of outputs has it. */
    size_t offset;
    uint32_t tensor;
} late_output;

typedef struct subgraph {
    flat_table table;
    flat_vector tensors;
    flat_vector operators;
    late_output *late;
    size_t late_count;
} subgraph;

typedef struct editor {
    flatbuffer buffer;
    flat_vector codes;
    flat_vector buffers;
    subgraph *graphs;
    size_t graph_count;
    /** Enough for the new tables. */
    size_t prefix_size;
    uint8_t *bytes;
    size_t used;
} editor;

static bool is_constant(const editor *edit, const subgraph *graph, int64_t tensor) {
    uint64_t buffer =
        tensor < 0 ? 0 : flat_scalar(flat_table_at(graph->tensors, (size_t)tensor), TFLITE_TENSOR_BUFFER, WORD);
    return tensor < 0 ||
           (buffer < edit->buffers.count && tflite_buffer_bytes(flat_table_at(edit->buffers, buffer)).size);
}

static bool is_late(const editor *edit, const subgraph *graph, flat_table node) {
    const char *name =
        tflite_operator_name(tflite_builtin(flat_table_at(edit->codes, flat_scalar(node, TFLITE_OPERATOR_CODE, WORD))));
    size_t kind = 0;
    while (kind < COUNT_OF(late_operators) && !text_equal(name, late_operators[kind].name))
        kind++;
    if (kind == COUNT_OF(late_operators) || late_operators[kind].first_parameter == ALWAYS)
        return kind < COUNT_OF(late_operators);
    flat_vector inputs = flat_numbers(node, TFLITE_OPERATOR_INPUTS, WORD);
    for (size_t i = (size_t)late_operators[kind].first_parameter; i < inputs.count; i++)
        if (!is_constant(edit, graph, flat_integer_at(inputs, i)))
            return true;
    return false;
}

static rabbet_status find_late_outputs(editor *edit, subgraph *graph, arena *memory, rabbet_error *error) {
    bool *is_output = arena_array(memory, graph->tensors.count, sizeof *is_output);
    flat_vector outputs = flat_numbers(graph->table, TFLITE_GRAPH_OUTPUTS, WORD);
    graph->late = arena_array(memory, outputs.count, sizeof *graph->late);
    if (!is_output || !graph->late)
        return fail_memory(error);
    for (size_t i = 0; i < outputs.count; i++)
        if ((uint64_t)flat_integer_at(outputs, i) < graph->tensors.count)
            is_output[flat_integer_at(outputs, i)] = true;
    for (size_t i = 0; i < graph->operators.count; i++) {
        flat_table node = flat_table_at(graph->operators, i);
        flat_vector results = flat_numbers(node, TFLITE_OPERATOR_OUTPUTS, WORD);
        for (size_t j = 0; j < results.count && !edit->buffer.damaged; j++) {
            uint64_t tensor = (uint64_t)flat_integer_at(results, j);
            if (tensor < graph->tensors.count && is_output[tensor] && is_late(edit, graph, node)) {
                is_output[tensor] = false;
                graph->late[graph->late_count++] = (late_output){i, results.first + j * WORD, (uint32_t)tensor};
            }
        }
    }
    return RABBET_OK;
}

/* Only the subgraphs that a caller runs. Those of loops and branches hand over anything. */
static rabbet_status survey(editor *edit, flat_table root, arena *memory, bool *out_any, rabbet_error *error) {
    flat_vector graphs = flat_offsets(root, TFLITE_MODEL_SUBGRAPHS);
    flat_vector signatures = flat_offsets(root, TFLITE_MODEL_SIGNATURES);
    edit->graph_count = graphs.count;
    edit->graphs = arena_array(memory, graphs.count, sizeof *edit->graphs);
    if (!edit->graphs)
        return fail_memory(error);
    edit->prefix_size = 256 + WORD * (edit->codes.count + graphs.count);
    for (size_t i = 0; i < graphs.count; i++)
        edit->graphs[i].table = flat_table_at(graphs, i);
    for (size_t i = 0; i < size_max(signatures.count, 1); i++) {
        uint64_t index = signatures.count ? flat_scalar(flat_table_at(signatures, i), TFLITE_SIGNATURE_GRAPH, WORD) : 0;
        if (index >= graphs.count || edit->graphs[index].late)
            continue;
        subgraph *graph = &edit->graphs[index];
        graph->tensors = flat_offsets(graph->table, TFLITE_GRAPH_TENSORS);
        graph->operators = flat_offsets(graph->table, TFLITE_GRAPH_OPERATORS);
        TRY(find_late_outputs(edit, graph, memory, error));
        edit->prefix_size += 64 * (1 + graph->late_count) + WORD * (graph->tensors.count + graph->operators.count);
        *out_any |= graph->late_count > 0;
    }
    edit->prefix_size = round_up(edit->prefix_size, PREFIX_ALIGNMENT);
    return RABBET_OK;
}

static void put(const editor *edit, size_t place, size_t value) {
    memcpy(edit->bytes + place, &(uint32_t){(uint32_t)value}, WORD);
}

static void point_at_old(const editor *edit, size_t place, flat_table old) {
    put(edit, place, edit->prefix_size + old.position - place);
}

/* Makes a vector of words, points the offset at `place` to it, and returns where its first element is. */
static size_t add_vector(editor *edit, size_t place, size_t count) {
    size_t start = edit->used;
    edit->used += WORD * (1 + count);
    put(edit, place, start - place);
    put(edit, start, count);
    return start + WORD;
}

/* The same for a table whose fields are all words. `present` has a bit for each. */
static size_t add_table(editor *edit, size_t place, unsigned slots, unsigned present) {
    size_t vtable = edit->used;
    uint16_t entries[2 + MODEL_SLOTS] = {(uint16_t)(4 + 2 * slots), (uint16_t)(WORD * (1 + slots))};
    for (unsigned slot = 0; slot < slots; slot++)
        entries[2 + slot] = present >> slot & 1 ? (uint16_t)(WORD * (1 + slot)) : 0;
    memcpy(edit->bytes + vtable, entries, entries[0]);
    edit->used += round_up(entries[0], WORD);
    size_t fields = add_vector(edit, place, slots);
    put(edit, fields - WORD, fields - WORD - vtable);
    return fields;
}

/* The fields before `first_offset` are numbers. */
static size_t copy_table(editor *edit, size_t place, flat_table old, unsigned first_offset, unsigned slots) {
    unsigned present = 0;
    for (unsigned slot = 0; slot < slots; slot++)
        present |= (unsigned)(flat_field(old, slot, WORD) != 0) << slot;
    size_t fields = add_table(edit, place, slots, present);
    for (unsigned slot = 0; slot < slots; slot++) {
        if (slot < first_offset)
            put(edit, fields + WORD * slot, flat_scalar(old, slot, WORD));
        else if (present >> slot & 1)
            point_at_old(edit, fields + WORD * slot, flat_child(old, slot));
    }
    return fields;
}

/* The producer writes a new tensor with the output's description, and a CAST to the same type copies that. */
static void add_copy(editor *edit, size_t place, const late_output *output, size_t new_tensor) {
    size_t fields = add_table(edit, place, TFLITE_OPERATOR_OUTPUTS + 1, ~0U);
    put(edit, fields + WORD * TFLITE_OPERATOR_CODE, edit->codes.count);
    put(edit, add_vector(edit, fields + WORD * TFLITE_OPERATOR_INPUTS, 1), new_tensor);
    put(edit, add_vector(edit, fields + WORD * TFLITE_OPERATOR_OUTPUTS, 1), output->tensor);
    put(edit, edit->prefix_size + output->offset, new_tensor);
}

static void write_graph(editor *edit, size_t place, const subgraph *graph) {
    size_t fields = copy_table(edit, place, graph->table, 0, GRAPH_SLOTS);
    size_t old_count = graph->tensors.count;
    size_t tensors = add_vector(edit, fields + WORD * TFLITE_GRAPH_TENSORS, old_count + graph->late_count);
    for (size_t i = 0; i < old_count + graph->late_count; i++)
        point_at_old(edit, tensors + WORD * i,
                     flat_table_at(graph->tensors, i < old_count ? i : graph->late[i - old_count].tensor));
    size_t operators =
        add_vector(edit, fields + WORD * TFLITE_GRAPH_OPERATORS, graph->operators.count + graph->late_count);
    for (size_t i = 0, copies = 0; i < graph->operators.count; i++) {
        point_at_old(edit, operators + WORD * (i + copies), flat_table_at(graph->operators, i));
        for (; copies < graph->late_count && graph->late[copies].producer == i; copies++)
            add_copy(edit, operators + WORD * (i + copies + 1), &graph->late[copies], old_count + copies);
    }
}

/* Large data lies after the tables, at an offset from the start of the file. */
static void shift_offsets(const editor *edit, flat_vector tables, unsigned slot) {
    for (size_t i = 0; i < tables.count; i++) {
        flat_table table = flat_table_at(tables, i);
        uint64_t offset = flat_scalar(table, slot, sizeof offset);
        if (offset > 1)
            memcpy(edit->bytes + edit->prefix_size + flat_field(table, slot, sizeof offset),
                   &(uint64_t){offset + edit->prefix_size}, sizeof offset);
    }
}

static void write_model(editor *edit, flat_table root) {
    memcpy(edit->bytes + WORD, TFLITE_MAGIC, WORD);
    edit->used = 2 * (size_t)WORD;
    size_t fields = copy_table(edit, 0, root, 1, MODEL_SLOTS);
    size_t codes = add_vector(edit, fields + WORD * TFLITE_MODEL_CODES, edit->codes.count + 1);
    for (size_t i = 0; i < edit->codes.count; i++)
        point_at_old(edit, codes + WORD * i, flat_table_at(edit->codes, i));
    put(edit, add_table(edit, codes + WORD * edit->codes.count, 1, 1), BUILTIN_CAST);
    size_t graphs = add_vector(edit, fields + WORD * TFLITE_MODEL_SUBGRAPHS, edit->graph_count);
    for (size_t i = 0; i < edit->graph_count; i++) {
        if (edit->graphs[i].late_count)
            write_graph(edit, graphs + WORD * i, &edit->graphs[i]);
        else
            point_at_old(edit, graphs + WORD * i, edit->graphs[i].table);
        shift_offsets(edit, flat_offsets(edit->graphs[i].table, TFLITE_GRAPH_OPERATORS), OPERATOR_OPTIONS_OFFSET);
    }
    shift_offsets(edit, edit->buffers, TFLITE_BUFFER_OFFSET);
}

rabbet_status tflite_copy_late_outputs(mapping file, arena *memory, mapping *out_file, rabbet_error *error) {
    editor edit = {0};
    flat_table root = flat_root(&edit.buffer, file);
    edit.codes = flat_offsets(root, TFLITE_MODEL_CODES);
    edit.buffers = flat_offsets(root, TFLITE_MODEL_BUFFERS);
    bool any = false;
    TRY(survey(&edit, root, memory, &any, error));
    *out_file = file;
    if (any && !edit.buffer.damaged) {
        edit.bytes = arena_array(memory, edit.prefix_size + file.size, 1);
        if (!edit.bytes)
            return fail_memory(error);
        memcpy(edit.bytes + edit.prefix_size, file.bytes, file.size);
        write_model(&edit, root);
        *out_file = (mapping){edit.bytes, edit.prefix_size + file.size};
    }
    return edit.buffer.damaged ? fail(error, RABBET_CORRUPT_MODEL, "the file is cut short or damaged") : RABBET_OK;
}
