/* Shows the Python tests the graph of a model. Each line of input is a path. The answer is a line of JSON with what
 * inference finds, and the model is written back to that path with ".out" added. */
#include "base/json.h"
#include "onnx/definition.h"
#include "onnx/file.h"
#include "onnx/infer.h"
#include "platform/folder.h"
#include "tensor/dtype.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

static json_t *value_to_json(const onnx_value *value) {
    json_t *sizes = onnx_shape_has_rank(&value->shape) ? json_array() : json_null();
    for (size_t axis = 0; json_is_array(sizes) && axis < value->shape.rank; axis++)
        json_array_append_new(sizes, value->shape.sizes[axis] >= 0 ? json_integer(value->shape.sizes[axis])
                                                                   : json_pack("s?", value->shape.symbols[axis]));
    return json_pack("{s:i, s:i, s:o}", "dtype", value->type.dtype, "form", value->type.form, "shape", sizes);
}

static json_t *describe(const onnx_model *model) {
    json_t *values = json_object();
    json_t *defaults = json_object();
    ONNX_EACH_IN_GRAPH (node, model->graph) {
        const onnx_definition *definition = node->definition;
        json_object_set_new(defaults, node->op_type,
                            definition ? json_string(definition->defaults ? definition->defaults : "") : json_null());
        for (size_t i = 0; i < node->output_count; i++)
            if (onnx_name(node->outputs[i])[0])
                json_object_set_new(values, node->outputs[i]->name, value_to_json(node->outputs[i]));
    }
    return json_pack("{s:o, s:o}", "values", values, "defaults", defaults);
}

int main(void) {
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        rabbet_error error;
        arena memory = {0};
        mapping file;
        onnx_model *model;
        onnx_written written;
        path_buffer path;
        line[strcspn(line, "\n")] = '\0';
        if (file_map_path(line, &file, &error) || onnx_read(file, &memory, &model, &error) ||
            onnx_write(model, (onnx_write_options){0}, &memory, &written, &error) ||
            path_format(&path, &error, "%s.out", line) ||
            file_replace(path.text, written.model.bytes, written.model.size, &error))
            errx(1, "%s: %s", line, error.message);
        onnx_infer(model);
        json_auto_t *answer = describe(model);
        json_dumpf(answer, stdout, JSON_COMPACT);
        putchar('\n');
        arena_free(&memory);
        file_unmap(&file);
    }
    return 0;
}
