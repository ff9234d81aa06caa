/* Saving a model and its data as one of ONNX's test cases. */
#include "analysis/onnx_test.h"

#include "analysis/onnx_parts.h"
#include "base/error.h"
#include "formats/onnx_make.h"
#include "platform/folder.h"

#include <unistd.h>

typedef struct inlining {
    const char *source_dir;
    arena *memory;
} inlining;

static rabbet_status inline_weight(ProtobufCMessage *message, void *user, rabbet_error *error) {
    const inlining *plan = user;
    Onnx__Tensor *weight = (Onnx__Tensor *)message;
    rabbet_tensor *values;
    if (weight->data_location != ONNX_EXTERNAL_LOCATION)
        return RABBET_OK;
    TRY(onnx_weight_load(weight, plan->source_dir, &values, error));
    rabbet_status status = onnx_replace_values(weight, values, plan->memory, error);
    rabbet_tensor_release(values);
    return status;
}

static rabbet_status save_ports(Onnx__ValueInfo *const *ports, size_t count, const char *prefix,
                                const tensor_set *values, arena *memory, rabbet_error *error) {
    for (size_t i = 0, saved = 0; i < count; i++) {
        const rabbet_tensor *value = tensor_set_find(values, ports[i]->name);
        if (!value)
            continue;
        const Onnx__Tensor *message = onnx_make_tensor(memory, ports[i]->name, value);
        uint8_t *bytes = message ? arena_array(memory, onnx__tensor__get_packed_size(message), 1) : NULL;
        path_buffer path;
        if (!bytes)
            return fail_memory(error);
        TRY(path_format(&path, error, "%s_%zu.pb", prefix, saved++));
        TRY(file_create(path.text, bytes, onnx__tensor__pack(message, bytes), error));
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

rabbet_status onnx_save_test(Onnx__Model *model, const char *source_dir, const tensor_set *values, const char *folder,
                             arena *memory, rabbet_error *error) {
    packed_onnx packed;
    path_buffer path;
    TRY(onnx_visit(&model->base, &onnx__tensor__descriptor, inline_weight, &(inlining){source_dir, memory}, error));
    TRY(onnx_pack(model, ONNX_LARGEST_MESSAGE, memory, &packed, error));
    TRY(path_format(&path, error, "%s/test_data_set_0", folder));
    TRY(folder_make(path.text, FOLDER_ORDINARY, error));
    for (size_t i = 0; i <= packed.file_count; i++) {
        named_bytes file = i ? packed.files[i - 1] : (named_bytes){"model.onnx", packed.model};
        TRY(path_format(&path, error, "%s/%s", folder, file.name));
        TRY(file_create(path.text, file.bytes.bytes, file.bytes.size, error));
    }
    TRY(path_format(&path, error, "%s/test_data_set_0/input", folder));
    TRY(save_ports(model->graph->input, model->graph->n_input, path.text, values, memory, error));
    TRY(path_format(&path, error, "%s/test_data_set_0/output", folder));
    return save_ports(model->graph->output, model->graph->n_output, path.text, values, memory, error);
}
