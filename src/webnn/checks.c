/* The validation rules that several operators share. */
#include "base/text.h"
#include "tensor/element.h"
#include "webnn/operator.h"

#include <string.h>

rabbet_status check_owner(const onnx_model *model, const rabbet_operand *given, const char *name, rabbet_error *error) {
    if (!given || ((const operand *)given)->owner != model)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s is %s", name, given ? "from another graph" : "NULL");
    return RABBET_OK;
}

rabbet_status check_type(rabbet_dtype dtype, dtype_set allowed, const char *name, rabbet_error *error) {
    if (dtype_traits_of(dtype) && allowed & DTYPE_BIT(dtype))
        return RABBET_OK;
    char names[256] = "";
    for (int other = 0; other < DTYPE_END; other++)
        if (allowed & DTYPE_BIT(other))
            text_append_item(names, sizeof names, rabbet_dtype_name((rabbet_dtype)other));
    return fail(error, RABBET_INVALID_ARGUMENT, "%s is %s; it must be one of %s", name, rabbet_dtype_name(dtype),
                names);
}

rabbet_status check_sizes(const int64_t *sizes, size_t rank, const char *name, onnx_shape *out_shape,
                          rabbet_error *error) {
    if (rank > GRAPH_MOST_AXES)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s has rank %zu; the limit is %d", name, rank, GRAPH_MOST_AXES);
    if (rank && !sizes)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s has a rank, but its shape is NULL", name);
    *out_shape = (onnx_shape){.rank = rank};
    int64_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 1 || sizes[axis] > INT32_MAX)
            return fail(error, RABBET_INVALID_ARGUMENT, "%s has a size of %" PRId64 "; each must be from 1 to %d", name,
                        sizes[axis], INT32_MAX);
        count *= out_shape->sizes[axis] = sizes[axis];
        if (count > INT32_MAX)
            return fail(error, RABBET_INVALID_ARGUMENT, "%s has more than %d elements", name, INT32_MAX);
    }
    return RABBET_OK;
}

static type_text describe_shape(const onnx_shape *shape) {
    type_text text = {"["};
    for (size_t axis = 0; axis < shape->rank; axis++)
        text_append(text.text, sizeof text.text, "%s%" PRId64, axis ? ", " : "", shape->sizes[axis]);
    text_append(text.text, sizeof text.text, "]");
    return text;
}

type_text describe(const onnx_value *x) {
    return describe_shape(&x->shape);
}

rabbet_status require_shape(const call *op, const onnx_value *x, const char *name, onnx_shape shape) {
    REQUIRE(op, !x || onnx_shape_equal(&x->shape, &shape), "%s is %s; it must be %s", name, describe(x).text,
            describe_shape(&shape).text);
    return RABBET_OK;
}

rabbet_status require_valid_result(const call *op, onnx_shape shape) {
    return check_sizes(shape.sizes, shape.rank, "the result", &(onnx_shape){0}, op->error);
}

int64_t integer_or(rabbet_number given, int64_t otherwise) {
    return given.kind == RABBET_NUMBER_ABSENT ? otherwise : (int64_t)given.integer;
}

double real_or(const call *op, rabbet_number given, double otherwise) {
    uint64_t bits = nearest_bits(op->dtype, given.kind == RABBET_NUMBER_ABSENT ? rabbet_real(otherwise) : given);
    float stored;
    memcpy(&stored, &bits, sizeof stored);
    return element_load(op->dtype, &stored, 0).real;
}

rabbet_status take_axis(const call *op, int64_t otherwise, size_t *out_axis) {
    int64_t axis = integer_or(op->options->axis, otherwise);
    size_t rank = op->operands[0]->shape.rank;
    REQUIRE(op, axis >= 0 && (size_t)axis < rank, "axis is %" PRId64 "; it must be at least 0 and below the rank, %zu",
            axis, rank);
    *out_axis = (size_t)axis;
    return RABBET_OK;
}

rabbet_status take_axes(const call *op, rabbet_sizes given, const char *name, size_t first, onnx_shape *out_axes) {
    size_t rank = op->operands[0]->shape.rank;
    bool seen[GRAPH_MOST_AXES] = {0};
    *out_axes = (onnx_shape){0};
    for (size_t axis = first; !given.items && axis < rank; axis++)
        out_axes->sizes[out_axes->rank++] = (int64_t)axis;
    for (size_t i = 0; given.items && i < given.count; i++) {
        int64_t axis = given.items[i];
        REQUIRE(op, (size_t)axis < rank, "%s holds %" PRId64 "; each must be below the rank, %zu", name, axis, rank);
        REQUIRE(op, !seen[axis], "%s holds %" PRId64 " twice", name, axis);
        seen[axis] = true;
        out_axes->sizes[out_axes->rank++] = axis;
    }
    return RABBET_OK;
}

rabbet_status take_list(const call *op, rabbet_sizes given, const char *name, size_t count, int64_t least,
                        int64_t *out_values) {
    REQUIRE(op, !given.items || given.count == count, "%s has %zu values; it must have %zu", name, given.count, count);
    for (size_t i = 0; i < count; i++) {
        out_values[i] = given.items ? given.items[i] : least;
        REQUIRE(op, out_values[i] >= least, "%s holds %" PRId64 "; each must be at least %" PRId64, name, out_values[i],
                least);
    }
    return RABBET_OK;
}

rabbet_status take_word(const call *op, const char *given, const char *name, const char *const *words,
                        size_t *out_index) {
    char known[128] = "";
    for (*out_index = 0; words[*out_index]; ++*out_index) {
        if (!given || strcmp(given, words[*out_index]) == 0)
            return RABBET_OK;
        text_append_item(known, sizeof known, words[*out_index]);
    }
    return fail(op->error, RABBET_INVALID_ARGUMENT, "%s is '%.100s'; it must be one of %s", name, given, known);
}

rabbet_status take_layout(const call *op, const int64_t **out_order) {
    static const int64_t orders[][4] = {{0, 1, 2, 3}, {0, 3, 1, 2}};
    size_t layout;
    TRY(take_word(op, op->options->layout, "layout", (const char *const[]){"nchw", "nhwc", NULL}, &layout));
    *out_order = orders[layout];
    return RABBET_OK;
}
