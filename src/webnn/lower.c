/* Writing a graph as an ONNX model, in memory or to files. */
#include "base/error.h"
#include "platform/folder.h"
#include "webnn/graph.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

rabbet_status graph_lower(const rabbet_graph *graph, size_t limit, const char *data_name, arena *memory,
                          onnx_written *out_lowered, rabbet_error *error) {
    *out_lowered = (onnx_written){0};
    TRY(rabbet_graph_check(graph, error));
    if (!graph->output_names.count)
        return fail(error, RABBET_INVALID_ARGUMENT, "the graph has no output");
    return onnx_write(&graph->model, (onnx_write_options){.limit = limit, .data_name = data_name}, memory, out_lowered,
                      error);
}

rabbet_status graph_write_data(const onnx_written *lowered, const char *path, rabbet_error *error) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return fail_system(error, "cannot make '%s'", path);
    bool written = true;
    for (const onnx_piece *piece = lowered->pieces; written && piece < lowered->pieces + lowered->piece_count; piece++)
        written =
            lseek(file, (off_t)piece->offset, SEEK_SET) >= 0 && file_write(file, piece->bytes.bytes, piece->bytes.size);
    rabbet_status status = written ? RABBET_OK : fail_system(error, "cannot write '%s'", path);
    file_close(&file);
    if (!written)
        unlink(path);
    return status;
}

/* The graph may borrow its constants from the very file that is replaced. */
static rabbet_status replace_data(const onnx_written *lowered, const char *path, rabbet_error *error) {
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
    onnx_written lowered;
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
