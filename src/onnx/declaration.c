/* The types that a model declares for its values, as opposed to those that inference finds. */
#include "base/error.h"
#include "base/text.h"
#include "onnx/file.h"
#include "onnx/messages.h"
#include "tensor/dtype.h"

Onnx__Entry **onnx_entries_make(arena *memory, const char *const *pairs, size_t count) {
    Onnx__Entry *entries = arena_array(memory, count, sizeof *entries);
    Onnx__Entry **list = entries ? arena_array(memory, count, sizeof(Onnx__Entry *)) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        onnx__entry__init(list[i] = &entries[i]);
        entries[i].key = (char *)pairs[2 * i];
        entries[i].value = (char *)pairs[2 * i + 1];
    }
    return list;
}

const char *onnx_entries_find(Onnx__Entry *const *entries, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(entries[i]->key, key))
            return entries[i]->value;
    return NULL;
}

Onnx__ValueInfo *onnx_declaration_make(arena *memory, rabbet_dtype dtype, size_t rank, const int64_t *sizes,
                                       const char *const *symbols) {
    size_t axes = rank == RABBET_UNKNOWN_RANK ? 0 : rank;
    struct {
        Onnx__ValueInfo value;
        Onnx__Type type;
        Onnx__TensorType tensor;
        Onnx__Shape shape;
    } *made = arena_array(memory, 1, sizeof *made);
    Onnx__Dimension *dimensions = arena_array(memory, axes, sizeof *dimensions);
    Onnx__Dimension **list = arena_array(memory, axes, sizeof(Onnx__Dimension *));
    if (!made || !dimensions || !list)
        return NULL;
    for (size_t axis = 0; axis < axes; axis++) {
        onnx__dimension__init(list[axis] = &dimensions[axis]);
        dimensions[axis].has_dim_value = sizes[axis] != RABBET_DYNAMIC;
        dimensions[axis].dim_value = sizes[axis];
        dimensions[axis].dim_param = sizes[axis] == RABBET_DYNAMIC ? (char *)symbols[axis] : NULL;
    }
    onnx__shape__init(&made->shape);
    made->shape.dim = list;
    made->shape.n_dim = axes;
    onnx__tensor_type__init(&made->tensor);
    made->tensor.has_elem_type = true;
    made->tensor.elem_type = (int32_t)dtype;
    made->tensor.shape = rank == RABBET_UNKNOWN_RANK ? NULL : &made->shape;
    onnx__type__init(&made->type);
    made->type.tensor_type = &made->tensor;
    onnx__value_info__init(&made->value);
    made->value.type = &made->type;
    return &made->value;
}

void onnx_declare(onnx_model *model, onnx_value *value, rabbet_dtype dtype, size_t rank, const int64_t *sizes,
                  const char *symbol) {
    const char *symbols[RABBET_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        symbols[axis] = symbol;
    Onnx__ValueInfo *declaration =
        onnx_checked(model, onnx_declaration_make(model->memory, dtype, rank, sizes, symbols));
    if (!declaration)
        return;
    value->declaration = declaration;
    onnx_type_read(declaration->type, &value->type, &value->shape);
}

void onnx_declare_size(onnx_value *value, size_t axis, int64_t size) {
    const Onnx__ValueInfo *declaration = value->declaration;
    const Onnx__TensorType *type = declaration && declaration->type ? declaration->type->tensor_type : NULL;
    onnx_shape_set(&value->shape, axis, (onnx_size){size, NULL});
    if (!type || !type->shape || axis >= type->shape->n_dim)
        return;
    Onnx__Dimension *dimension = type->shape->dim[axis];
    dimension->dim_param = NULL;
    dimension->has_dim_value = true;
    dimension->dim_value = size;
}

void onnx_type_read(const Onnx__Type *type, onnx_type *out_type, onnx_shape *out_shape) {
    *out_type = (onnx_type){0};
    *out_shape = ONNX_UNKNOWN_SHAPE;
    while (type && (type->sequence_type || type->optional_type)) {
        out_type->form |= type->sequence_type ? ONNX_SEQUENCE : ONNX_OPTIONAL;
        type = (type->sequence_type ? type->sequence_type : type->optional_type)->elem_type;
    }
    if (type && (type->has_map_type || type->has_sparse_tensor_type || type->has_opaque_type))
        out_type->form |= ONNX_OPAQUE;
    const Onnx__TensorType *tensor = type ? type->tensor_type : NULL;
    if (!tensor)
        return;
    out_type->dtype = dtype_from_onnx(tensor->elem_type);
    if (tensor->shape && !out_type->form)
        *out_shape = onnx_shape_of(tensor->shape->n_dim, NULL);
    for (size_t axis = 0; onnx_shape_has_rank(out_shape) && axis < out_shape->rank; axis++) {
        const Onnx__Dimension *dimension = tensor->shape->dim[axis];
        onnx_shape_set(out_shape, axis,
                       dimension->has_dim_value ? (onnx_size){dimension->dim_value, NULL}
                                                : (onnx_size){RABBET_DYNAMIC, symbol_if_shared(dimension->dim_param)});
    }
    out_type->form |= tensor->elem_type == ONNX_STRING_TYPE ? ONNX_STRINGS : 0;
}

static const char *unsupported_kind(const Onnx__Type *type) {
    if (!type)
        return NULL;
    if (type->sequence_type)
        return "a sequence";
    if (type->has_map_type)
        return "a map";
    if (type->optional_type)
        return "an optional";
    if (type->has_sparse_tensor_type || type->has_opaque_type)
        return "sparse or opaque";
    int32_t number = type->tensor_type ? type->tensor_type->elem_type : 0;
    if (number == ONNX_STRING_TYPE)
        return "a tensor of strings";
    return number && !dtype_from_onnx(number) ? "of an element type newer than rabbet" : NULL;
}

static rabbet_status add_port(const Onnx__ValueInfo *declaration, signature *ports, port_list *list, arena *memory,
                              rabbet_error *error) {
    const Onnx__TensorType *type = declaration->type ? declaration->type->tensor_type : NULL;
    const Onnx__Shape *shape = type ? type->shape : NULL;
    port *added;
    TRY(port_list_add(list, memory, declaration->name, dtype_from_onnx(type ? type->elem_type : 0),
                      shape ? shape->n_dim : RABBET_UNKNOWN_RANK, &added, error));
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++) {
        const Onnx__Dimension *size = shape->dim[axis];
        TRY(port_set_dimension(added, memory, axis, size->has_dim_value ? size->dim_value : RABBET_DYNAMIC,
                               size->has_dim_value ? NULL : size->dim_param, error));
    }
    const char *alias = onnx_entries_find(declaration->metadata_props, declaration->n_metadata_props, ONNX_ALIAS_KEY);
    TRY(port_set_alias(added, memory, alias, error));
    const char *kind = unsupported_kind(declaration->type);
    if (!kind && list == &ports->inputs && added->info.dtype == RABBET_DTYPE_UNKNOWN)
        kind = "of no stated type";
    return kind ? signature_add_obstacle(ports, memory, declaration->name, kind, error) : RABBET_OK;
}

rabbet_status onnx_list_ports(const onnx_model *model, arena *memory, signature *ports, rabbet_error *error) {
    const Onnx__Graph *graph = model->graph->message;
    for (size_t i = 0; i < graph->n_input; i++)
        if (!model->graph->inputs.items[i]->constant)
            TRY(add_port(graph->input[i], ports, &ports->inputs, memory, error));
    for (size_t i = 0; i < graph->n_output; i++)
        TRY(add_port(graph->output[i], ports, &ports->outputs, memory, error));
    return RABBET_OK;
}
