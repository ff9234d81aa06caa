/* Writing a graph as an ONNX model, in memory or to files. */
#include "base/checked.h"
#include "base/error.h"
#include "formats/onnx_make.h"
#include "platform/folder.h"
#include "webnn/graph.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    IR_VERSION = 10,
    /** Vendors read shapes and axes only from the model itself. */
    SMALLEST_EXTERNAL_BYTES = 1024,
    /** So that a vendor can map each piece. */
    PIECE_ALIGNMENT = 4096
};

static rabbet_status move_out(const Onnx__Graph *graph, const char *data_name, arena *memory, lowered_graph *lowered,
                              rabbet_error *error) {
    lowered->pieces = arena_array(memory, graph->n_initializer, sizeof *lowered->pieces);
    if (!lowered->pieces)
        return fail_memory(error);
    size_t end = 0;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        Onnx__Tensor *tensor = graph->initializer[i];
        data_piece piece = {{tensor->raw_data.data, tensor->raw_data.len}, round_up(end, PIECE_ALIGNMENT)};
        if (piece.bytes.size < SMALLEST_EXTERNAL_BYTES)
            continue;
        TRY(onnx_make_external(tensor, data_name, piece.offset, memory, error));
        lowered->pieces[lowered->piece_count++] = piece;
        end = piece.offset + piece.bytes.size;
    }
    return RABBET_OK;
}

rabbet_status graph_lower(const rabbet_graph *graph, size_t limit, const char *data_name, arena *memory,
                          lowered_graph *out_lowered, rabbet_error *error) {
    *out_lowered = (lowered_graph){0};
    TRY(rabbet_graph_check(graph, error));
    if (!graph->draft.outputs.count)
        return fail(error, RABBET_INVALID_ARGUMENT, "the graph has no output");
    Onnx__OperatorSet set = ONNX__OPERATOR_SET__INIT;
    set.domain = "";
    set.has_version = true;
    set.version = SKETCH_OPSET;
    Onnx__Model model = ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.producer_name = SKETCH_PRODUCER;
    model.opset_import = &(Onnx__OperatorSet *){&set};
    model.n_opset_import = 1;
    model.graph = sketch_to_onnx(&graph->draft, memory);
    if (!model.graph)
        return fail_memory(error);
    if (onnx__model__get_packed_size(&model) > limit)
        TRY(move_out(model.graph, data_name, memory, out_lowered, error));
    packed_onnx packed;
    TRY(onnx_pack(&model, ONNX_LARGEST_MESSAGE, memory, &packed, error));
    out_lowered->model = packed.model;
    return packed.file_count ? fail(error, RABBET_LIMIT_EXCEEDED, "the graph's small constants are over 2 GB in all")
                             : RABBET_OK;
}

rabbet_status graph_write_data(const lowered_graph *lowered, const char *path, rabbet_error *error) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return fail_system(error, "cannot make '%s'", path);
    bool written = true;
    for (const data_piece *piece = lowered->pieces; written && piece < lowered->pieces + lowered->piece_count; piece++)
        written =
            lseek(file, (off_t)piece->offset, SEEK_SET) >= 0 && file_write(file, piece->bytes.bytes, piece->bytes.size);
    rabbet_status status = written ? RABBET_OK : fail_system(error, "cannot write '%s'", path);
    file_close(&file);
    if (!written)
        unlink(path);
    return status;
}

/* The graph may borrow its constants from the very file that is replaced. */
static rabbet_status replace_data(const lowered_graph *lowered, const char *path, rabbet_error *error) {
    path_buffer draft;
    TRY(path_format(&draft, error, "%s.%d.part", path, (int)getpid()));
    TRY(graph_write_data(lowered, draft.text, error));
    if (rename(draft.text, path) == 0)
        return RABBET_OK;
    rabbet_status status = fail_system(error, "cannot write '%s'", path);
    unlink(draft.text);
    return status;
}

rabbet_status graph_save(const rabbet_graph *graph, const char *path, size_t limit, rabbet_error *error) {
    if (!path)
        return fail(error, RABBET_INVALID_ARGUMENT, "the path is NULL");
    path_buffer data_path;
    TRY(path_format(&data_path, error, "%s.data", path));
    arena memory = {0};
    lowered_graph lowered;
    rabbet_status status = graph_lower(graph, limit, path_last_part(data_path.text), &memory, &lowered, error);
    if (status == RABBET_OK && lowered.piece_count)
        status = replace_data(&lowered, data_path.text, error);
    if (status == RABBET_OK)
        status = file_replace(path, lowered.model.bytes, lowered.model.size, error);
    arena_free(&memory);
    return status;
}

rabbet_status rabbet_graph_save(const rabbet_graph *graph, const char *path, rabbet_error *error) {
    return graph_save(graph, path, GRAPH_LARGEST_MODEL, error);
}
