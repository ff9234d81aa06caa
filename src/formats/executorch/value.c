/* The values of an ExecuTorch method: tensors, numbers, and the kinds that rabbet cannot hold. */
#include "formats/executorch/pte.h"

#include "base/checked.h"
#include "base/error.h"

enum {
    VALUE_TAG = 0,
    VALUE_BODY = 1,
    TAG_TENSOR = 5
};
enum {
    TENSOR_TYPE = 0,
    TENSOR_STORAGE_OFFSET = 1,
    TENSOR_SIZES = 2,
    TENSOR_DIM_ORDER = 3,
    TENSOR_DATA = 5,
    TENSOR_PLACE = 6,
    TENSOR_LAYOUT = 7,
    TENSOR_DYNAMISM = 8,
    TENSOR_EXTRA = 9
};
enum {
    PLACE_ARENA = 0,
    PLACE_OFFSET_LOW = 1,
    PLACE_OFFSET_HIGH = 2
};
enum {
    EXTRA_INITIAL_VALUES = 0,
    EXTRA_NAME = 1,
    EXTRA_LOCATION = 2,
    EXTRA_DEVICE = 3
};
enum {
    PARTS_SEGMENT = 0,
    PARTS_OFFSETS = 1
};

/* By PyTorch's numbers. */
static const rabbet_dtype dtypes[] = {
    [0] = RABBET_UINT8,   [1] = RABBET_INT8,    [2] = RABBET_INT16,   [3] = RABBET_INT32, [4] = RABBET_INT64,
    [5] = RABBET_FLOAT16, [6] = RABBET_FLOAT32, [7] = RABBET_FLOAT64, [11] = RABBET_BOOL, [15] = RABBET_BFLOAT16,
    [27] = RABBET_UINT16, [28] = RABBET_UINT32, [29] = RABBET_UINT64,
};

/* By tag. Those beyond it are lists. */
static const struct {
    rabbet_dtype dtype;
    const char *unusable;
} scalars[] = {
    [0] = {.unusable = "None"},   [1] = {.unusable = "None"},      [2] = {.dtype = RABBET_INT64},
    [3] = {.dtype = RABBET_BOOL}, [4] = {.dtype = RABBET_FLOAT64}, [6] = {.unusable = "a string"},
};

static rabbet_status read_scalar(pte_reader *reader, uint64_t tag, flat_table body, pte_value *value,
                                 rabbet_error *error) {
    value->unusable = tag < COUNT_OF(scalars) ? scalars[tag].unusable : "a list";
    if (value->unusable)
        return RABBET_OK;
    value->dtype = scalars[tag].dtype;
    value->byte_size = rabbet_dtype_bits(value->dtype) / 8;
    uint64_t bits = flat_scalar(body, 0, value->byte_size);
    if (value->dtype == RABBET_BOOL)
        bits = bits != 0;
    value->data = (mapping){arena_copy(reader->memory, &bits, sizeof bits), value->byte_size};
    return value->data.bytes ? RABBET_OK : fail_memory(error);
}

static bool has_default_order(flat_table tensor) {
    flat_vector order = flat_numbers(tensor, TENSOR_DIM_ORDER, 1);
    for (size_t axis = 0; axis < order.count; axis++)
        if (flat_integer_at(order, axis) != (int64_t)axis)
            return false;
    return true;
}

/* NULL if the elements lie in the file or in plain memory, in row-major order. */
static const char *explain_storage(flat_table tensor, flat_table extra) {
    if (flat_scalar(extra, EXTRA_LOCATION, 1))
        return "an external tensor, kept in a .ptd file";
    if (flat_scalar(extra, EXTRA_DEVICE, 1))
        return "a tensor in a device's memory";
    if (flat_scalar(tensor, TENSOR_STORAGE_OFFSET, 4) || flat_scalar(tensor, TENSOR_LAYOUT, 1))
        return "a tensor with a storage offset or a sparse layout";
    return has_default_order(tensor) ? NULL : "a tensor whose dim order is not the default, such as channels-last";
}

static mapping find_data(pte_reader *reader, const pte_value *value, flat_table extra, size_t index) {
    flat_table parts = value->arena ? flat_table_at(reader->initial_values, flat_scalar(extra, EXTRA_INITIAL_VALUES, 8))
                                    : reader->constants;
    flat_vector offsets = flat_numbers(parts, PARTS_OFFSETS, 8);
    if (!value->arena && !offsets.count)
        return pte_slice(reader, flat_bytes(flat_table_at(reader->inline_constants, index), 0), 0, value->byte_size);
    return pte_slice(reader, pte_segment(reader, flat_scalar(parts, PARTS_SEGMENT, 4)),
                     (uint64_t)flat_integer_at(offsets, index), value->byte_size);
}

static rabbet_status read_shape(pte_reader *reader, flat_vector sizes, pte_value *value, rabbet_error *error) {
    int64_t *shape = arena_array(reader->memory, sizes.count, sizeof *shape);
    if (!shape)
        return fail_memory(error);
    for (size_t axis = 0; axis < sizes.count; axis++)
        shape[axis] = flat_integer_at(sizes, axis);
    value->rank = sizes.count;
    value->shape = shape;
    reader->buffer.damaged |= !shape_byte_size(value->dtype, value->rank, shape, &value->byte_size);
    return RABBET_OK;
}

static rabbet_status read_tensor(pte_reader *reader, flat_table tensor, pte_value *value, rabbet_error *error) {
    uint64_t type = flat_scalar(tensor, TENSOR_TYPE, 1);
    flat_vector sizes = flat_numbers(tensor, TENSOR_SIZES, 4);
    if (type >= COUNT_OF(dtypes) || !dtypes[type] || sizes.count > RABBET_MAX_RANK) {
        value->unusable = "a tensor of an element type or a rank that rabbet lacks";
        return RABBET_OK;
    }
    value->dtype = dtypes[type];
    value->dynamic = flat_scalar(tensor, TENSOR_DYNAMISM, 1) != 0;
    TRY(read_shape(reader, sizes, value, error));
    flat_table place = flat_child(tensor, TENSOR_PLACE);
    value->arena = (uint32_t)flat_scalar(place, PLACE_ARENA, 4);
    value->offset = flat_scalar(place, PLACE_OFFSET_HIGH, 4) << 32 | flat_scalar(place, PLACE_OFFSET_LOW, 4);
    reader->buffer.damaged |= value->byte_size > UINT64_MAX - value->offset;
    flat_table extra = flat_child(tensor, TENSOR_EXTRA);
    value->name = flat_string(extra, EXTRA_NAME);
    value->unusable = explain_storage(tensor, extra);
    size_t data_index = flat_scalar(tensor, TENSOR_DATA, 4);
    if (data_index && !value->unusable)
        value->data = find_data(reader, value, extra, data_index);
    return RABBET_OK;
}

rabbet_status pte_read_value(pte_reader *reader, flat_table table, pte_value *value, rabbet_error *error) {
    *value = (pte_value){.name = ""};
    uint64_t tag = flat_scalar(table, VALUE_TAG, 1);
    flat_table body = flat_child(table, VALUE_BODY);
    return tag == TAG_TENSOR ? read_tensor(reader, body, value, error) : read_scalar(reader, tag, body, value, error);
}
