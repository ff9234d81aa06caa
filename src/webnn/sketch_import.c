/* From the ONNX of a lowered graph back to a sketch. It may have been saved and edited since, so nothing is assumed. */
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/onnx_index.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"
#include "webnn/sketch.h"

#include <string.h>

typedef struct importer {
    sketch *draft;
    /** Each name's operand number. */
    json_t *numbers;
    rabbet_error *error;
} importer;

static rabbet_status foreign(const importer *work, const char *name) {
    return fail(work->error, RABBET_UNSUPPORTED, "'%.200s' is not as rabbet's builder writes it", name ? name : "");
}

static rabbet_status add(importer *work, const char *name, int32_t type, const extents *shape, operand **out_added) {
    size_t size;
    rabbet_dtype dtype = dtype_from_onnx(type);
    if (!name || !dtype || json_object_get(work->numbers, name) ||
        !shape_byte_size(dtype, shape->rank, shape->sizes, &size))
        return foreign(work, name);
    *out_added = sketch_operand(work->draft, dtype, *shape);
    bool kept = json_object_set_new_nocheck(work->numbers, name, json_integer((json_int_t)(*out_added)->number)) == 0;
    return kept && !work->draft->exhausted ? RABBET_OK : fail_memory(work->error);
}

static rabbet_status add_declared(importer *work, Onnx__ValueInfo *const *infos, size_t count, operand_list *ports) {
    for (size_t i = 0; i < count; i++) {
        const Onnx__TensorType *type = infos[i]->type ? infos[i]->type->tensor_type : NULL;
        if (!type || !type->shape || type->shape->n_dim >= SKETCH_MOST_AXES)
            return foreign(work, infos[i]->name);
        extents shape = {.rank = type->shape->n_dim};
        for (size_t axis = 0; axis < shape.rank; axis++) {
            shape.sizes[axis] = type->shape->dim[axis]->dim_value;
            if (shape.sizes[axis] < 1)
                return foreign(work, infos[i]->name);
        }
        operand *added;
        TRY(add(work, infos[i]->name, type->elem_type, &shape, &added));
        if (ports) {
            added->name = infos[i]->name;
            added->alias = onnx_alias(infos[i]);
            sketch_append(work->draft, ports, added);
        }
    }
    return RABBET_OK;
}

static rabbet_status add_constant(importer *work, Onnx__Tensor *tensor) {
    extents shape = {.rank = tensor->n_dims};
    if (shape.rank >= SKETCH_MOST_AXES)
        return foreign(work, tensor->name);
    for (size_t axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = tensor->dims[axis];
    operand *added;
    size_t size;
    TRY(add(work, tensor->name, tensor->data_type, &shape, &added));
    shape_byte_size(added->info.dtype, shape.rank, shape.sizes, &size);
    added->stored = tensor;
    added->data = tensor->has_raw_data && tensor->raw_data.len == size ? tensor->raw_data.data : NULL;
    return RABBET_OK;
}

static operand *find(const importer *work, const char *name) {
    const json_t *number = json_object_get(work->numbers, name);
    return number ? (operand *)work->draft->operands.items[json_integer_value(number)] : NULL;
}

/* A subgraph reads values by names that are not kept, and the remedies for these operators read no attributes. */
static bool has_foreign_attributes(const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g || node->attribute[i]->n_graphs)
            return true;
    return node->n_attribute && text_find_word("Gelu IsInf", node->op_type);
}

static rabbet_status add_node(importer *work, const Onnx__Node *from, size_t input_count) {
    sketch *draft = work->draft;
    if (!from->name || !from->op_type || (from->domain && from->domain[0]) || !from->n_input || !from->n_output ||
        !from->input[0][0] || has_foreign_attributes(from))
        return foreign(work, from->name);
    const operand **inputs = sketch_array(draft, from->n_input, sizeof(const operand *));
    draft->origin = arena_format(draft->memory, "%.*s", (int)strcspn(from->name, "/"), from->name);
    if (!inputs || !draft->origin)
        return fail_memory(work->error);
    for (size_t i = 0; i < from->n_input; i++) {
        const operand *input = inputs[i] = find(work, from->input[i]);
        if (from->input[i][0] && (!input || !(input->producer || input->stored || input->number < input_count)))
            return foreign(work, from->name);
    }
    sketch_node *node = sketch_add_node(draft, from->op_type, inputs, from->n_input);
    node->attributes = from->attribute;
    node->attribute_count = from->n_attribute;
    node->outputs = sketch_array(draft, from->n_output, sizeof(const operand *));
    if (!node->outputs)
        return fail_memory(work->error);
    for (; node->output_count < from->n_output; node->output_count++) {
        operand *output = find(work, from->output[node->output_count]);
        if (!output || output->producer || output->stored || output->number < input_count)
            return foreign(work, from->name);
        output->producer = node;
        node->outputs[node->output_count] = output;
    }
    return RABBET_OK;
}

rabbet_status sketch_from_onnx(sketch *draft, const Onnx__Graph *graph, rabbet_error *error) {
    json_auto_t *numbers = json_object();
    importer work = {draft, numbers, error};
    TRY(add_declared(&work, graph->input, graph->n_input, &draft->inputs));
    TRY(add_declared(&work, graph->output, graph->n_output, &draft->outputs));
    TRY(add_declared(&work, graph->value_info, graph->n_value_info, NULL));
    for (size_t i = 0; i < graph->n_initializer; i++)
        TRY(add_constant(&work, graph->initializer[i]));
    for (size_t i = 0; i < graph->n_node; i++)
        TRY(add_node(&work, graph->node[i], graph->n_input));
    return RABBET_OK;
}
