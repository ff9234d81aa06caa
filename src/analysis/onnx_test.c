/* Saving a model and its data as one of ONNX's test cases. */
#include "analysis/onnx_test.h"

#include "base/error.h"
#include "onnx/file.h"
#include "platform/folder.h"

#include <unistd.h>

static rabbet_status save_ports(onnx_value *const *ports, size_t count, const char *prefix, const tensor_set *values,
                                arena *memory, rabbet_error *error) {
    for (size_t i = 0, saved = 0; i < count; i++) {
        const rabbet_tensor *value = tensor_set_find(values, onnx_name(ports[i]));
        path_buffer path;
        mapping file;
        if (!value)
            continue;
        TRY(onnx_tensor_write(ports[i]->name, value, memory, &file, error));
        TRY(path_format(&path, error, "%s_%zu.pb", prefix, saved++));
        TRY(file_create(path.text, file.bytes, file.size, error));
    }
    return RABBET_OK;
}

rabbet_status onnx_check_test_folder(const char *folder, rabbet_error *error) {
    for (int i = 0; i < 2; i++) {
        path_buffer path;
        TRY(path_format(&path, error, "%s/%s", folder, i ? "test_data_set_0" : "model.onnx"));
        if (access(path.text, F_OK) == 0)
            return fail(error, RABBET_INVALID_ARGUMENT, "'%s' exists; save the part in another folder", path.text);
    }
    return RABBET_OK;
}

rabbet_status onnx_save_test(const onnx_model *model, const char *source_dir, const tensor_set *values,
                             const char *folder, arena *memory, rabbet_error *error) {
    onnx_written written;
    path_buffer path;
    TRY(onnx_write(model, (onnx_write_options){.inline_from = source_dir}, memory, &written, error));
    TRY(path_format(&path, error, "%s/test_data_set_0", folder));
    TRY(folder_make(path.text, FOLDER_ORDINARY, error));
    for (size_t i = 0; i <= written.piece_count; i++) {
        onnx_piece piece = i ? written.pieces[i - 1] : (onnx_piece){"model.onnx", 0, written.model};
        TRY(path_format(&path, error, "%s/%s", folder, piece.file));
        TRY(file_create(path.text, piece.bytes.bytes, piece.bytes.size, error));
    }
    TRY(path_format(&path, error, "%s/test_data_set_0/input", folder));
    TRY(save_ports(model->graph->inputs.items, model->graph->inputs.count, path.text, values, memory, error));
    TRY(path_format(&path, error, "%s/test_data_set_0/output", folder));
    return save_ports(model->graph->exit->inputs, model->graph->exit->input_count, path.text, values, memory, error);
}
