/* Making ONNX's messages, and writing a model out. */
#include "formats/onnx_make.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

Onnx__ValueInfo *onnx_make_value_info(arena *memory, const char *name, rabbet_dtype dtype, size_t rank,
                                      const int64_t *shape, const char *symbol) {
    struct {
        Onnx__ValueInfo value;
        Onnx__Type type;
        Onnx__TensorType tensor;
        Onnx__Shape shape;
    } *made = arena_array(memory, 1, sizeof *made);
    Onnx__Dimension *sizes = arena_array(memory, rank, sizeof *sizes);
    Onnx__Dimension **list = arena_array(memory, rank, sizeof(Onnx__Dimension *));
    if (!made || !sizes || !list)
        return NULL;
    for (size_t axis = 0; axis < rank; axis++) {
        onnx__dimension__init(list[axis] = &sizes[axis]);
        sizes[axis].has_dim_value = shape[axis] != RABBET_DYNAMIC;
        sizes[axis].dim_value = shape[axis];
        sizes[axis].dim_param = shape[axis] == RABBET_DYNAMIC ? (char *)symbol : NULL;
    }
    onnx__shape__init(&made->shape);
    made->shape.dim = list;
    made->shape.n_dim = rank;
    onnx__tensor_type__init(&made->tensor);
    made->tensor.has_elem_type = true;
    made->tensor.elem_type = (int32_t)dtype;
    made->tensor.shape = &made->shape;
    onnx__type__init(&made->type);
    made->type.tensor_type = &made->tensor;
    onnx__value_info__init(&made->value);
    made->value.name = (char *)name;
    made->value.type = &made->type;
    return &made->value;
}

Onnx__ValueInfo *onnx_make_untyped(arena *memory, const char *name) {
    Onnx__ValueInfo value = ONNX__VALUE_INFO__INIT;
    value.name = arena_string(memory, name);
    return value.name ? arena_copy(memory, &value, sizeof value) : NULL;
}

Onnx__Tensor *onnx_make_tensor(arena *memory, const char *name, const rabbet_tensor *value) {
    Onnx__Tensor *tensor = arena_array(memory, 1, sizeof *tensor);
    int64_t *shape = arena_copy(memory, value->shape, value->rank * sizeof *shape);
    if (!tensor || !shape)
        return NULL;
    onnx__tensor__init(tensor);
    tensor->name = (char *)name;
    tensor->dims = shape;
    tensor->n_dims = value->rank;
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = (int32_t)value->dtype;
    tensor->raw_data = (ProtobufCBinaryData){value->byte_size, value->data};
    return tensor;
}

enum {
    FLOAT_ATTRIBUTE = 1,
    TEXT_ATTRIBUTE = 3,
    TENSOR_ATTRIBUTE = 4,
    INTS_ATTRIBUTE = 7
};

static Onnx__Attribute *make_attribute(arena *memory, const char *name, int32_t type, Onnx__Attribute value) {
    value.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&onnx__attribute__descriptor);
    value.name = (char *)name;
    value.has_type = true;
    value.type = type;
    return arena_copy(memory, &value, sizeof value);
}

Onnx__Attribute *onnx_make_int(arena *memory, const char *name, int64_t value) {
    return make_attribute(memory, name, ONNX_INT_ATTRIBUTE, (Onnx__Attribute){.has_i = true, .i = value});
}

Onnx__Attribute *onnx_make_ints(arena *memory, const char *name, const int64_t *values, size_t count) {
    int64_t *copy = arena_copy(memory, values, count * sizeof *values);
    return copy ? make_attribute(memory, name, INTS_ATTRIBUTE, (Onnx__Attribute){.n_ints = count, .ints = copy}) : NULL;
}

Onnx__Attribute *onnx_make_float(arena *memory, const char *name, float value) {
    return make_attribute(memory, name, FLOAT_ATTRIBUTE, (Onnx__Attribute){.has_f = true, .f = value});
}

Onnx__Attribute *onnx_make_text(arena *memory, const char *name, const char *text) {
    return make_attribute(memory, name, TEXT_ATTRIBUTE,
                          (Onnx__Attribute){.has_s = true, .s = {strlen(text), (uint8_t *)text}});
}

Onnx__Attribute *onnx_make_tensor_attribute(arena *memory, const char *name, const rabbet_tensor *value) {
    Onnx__Tensor *tensor = onnx_make_tensor(memory, NULL, value);
    return tensor ? make_attribute(memory, name, TENSOR_ATTRIBUTE, (Onnx__Attribute){.t = tensor}) : NULL;
}

Onnx__Entry **onnx_make_entries(arena *memory, const char *const *pairs, size_t count) {
    Onnx__Entry *entries = arena_array(memory, count, sizeof *entries);
    Onnx__Entry **list = entries ? arena_array(memory, count, sizeof(Onnx__Entry *)) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        onnx__entry__init(list[i] = &entries[i]);
        entries[i].key = (char *)pairs[2 * i];
        entries[i].value = (char *)pairs[2 * i + 1];
    }
    return list;
}

rabbet_status onnx_make_external(Onnx__Tensor *tensor, const char *file, uint64_t offset, arena *memory,
                                 rabbet_error *error) {
    const char *pairs[] = {"location", file,
                           "offset",   arena_format(memory, "%" PRIu64, offset),
                           "length",   arena_format(memory, "%zu", tensor->raw_data.len)};
    tensor->external_data = onnx_make_entries(memory, pairs, tensor->n_external_data = 3);
    tensor->has_raw_data = false;
    tensor->has_data_location = true;
    tensor->data_location = ONNX_EXTERNAL_LOCATION;
    return pairs[3] && pairs[5] && tensor->external_data ? RABBET_OK : fail_memory(error);
}

static rabbet_status make_external(Onnx__Tensor *tensor, arena *memory, packed_onnx *packed, rabbet_error *error) {
    char *name = arena_format(memory, "rabbet-weight-%zu.bin", packed->file_count);
    packed->files = arena_grow(memory, packed->files, packed->file_count, sizeof *packed->files);
    if (!name || !packed->files)
        return fail_memory(error);
    packed->files[packed->file_count++] = (named_bytes){name, {tensor->raw_data.data, tensor->raw_data.len}};
    return onnx_make_external(tensor, name, 0, memory, error);
}

static size_t inline_size(const Onnx__Tensor *tensor) {
    return tensor->has_raw_data ? tensor->raw_data.len : 0;
}

static int largest_first(const void *left, const void *right) {
    size_t a = inline_size(*(Onnx__Tensor *const *)left);
    size_t b = inline_size(*(Onnx__Tensor *const *)right);
    return (a < b) - (a > b);
}

static rabbet_status shed_weights(Onnx__Model *model, size_t excess, arena *memory, packed_onnx *packed,
                                  rabbet_error *error) {
    size_t count = model->graph->n_initializer;
    Onnx__Tensor **weights = arena_copy(memory, model->graph->initializer, count * sizeof(Onnx__Tensor *));
    if (!weights)
        return fail_memory(error);
    qsort(weights, count, sizeof(Onnx__Tensor *), largest_first);
    for (size_t i = 0, shed = 0; shed < excess; i++) {
        if (i == count || !inline_size(weights[i]))
            return fail(error, RABBET_LIMIT_EXCEEDED,
                        "the graph is over protobuf's limit of 2 GB, even without its weights");
        shed += inline_size(weights[i]);
        TRY(make_external(weights[i], memory, packed, error));
    }
    return RABBET_OK;
}

rabbet_status onnx_pack(Onnx__Model *model, size_t limit, arena *memory, packed_onnx *out_packed, rabbet_error *error) {
    *out_packed = (packed_onnx){0};
    size_t size = onnx__model__get_packed_size(model);
    if (size > limit) {
        TRY(shed_weights(model, size - limit, memory, out_packed, error));
        size = onnx__model__get_packed_size(model);
    }
    uint8_t *bytes = arena_array(memory, size, 1);
    if (!bytes)
        return fail_memory(error);
    out_packed->model = (mapping){bytes, onnx__model__pack(model, bytes)};
    return RABBET_OK;
}
