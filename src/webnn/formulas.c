/* The common steps of lowering. */
#include "webnn/formulas.h"

#include "base/checked.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <math.h>
#include <string.h>

int64_t extents_count(const extents *shape) {
    int64_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++)
        count *= shape->sizes[axis];
    return count;
}

bool extents_equal(const extents *a, const extents *b) {
    return shapes_equal(a->rank, a->sizes, b->rank, b->sizes);
}

extents extents_padded(extents shape, size_t rank) {
    extents padded = {.rank = size_max(rank, shape.rank)};
    size_t added = padded.rank - shape.rank;
    for (size_t axis = 0; axis < padded.rank; axis++)
        padded.sizes[axis] = axis < added ? 1 : shape.sizes[axis - added];
    return padded;
}

bool extents_broadcast(const extents *a, const extents *b, extents *out_shape) {
    extents other = extents_padded(*b, a->rank);
    *out_shape = extents_padded(*a, b->rank);
    for (size_t axis = 0; axis < other.rank; axis++) {
        if (out_shape->sizes[axis] == 1)
            out_shape->sizes[axis] = other.sizes[axis];
        else if (other.sizes[axis] != 1 && other.sizes[axis] != out_shape->sizes[axis])
            return false;
    }
    return true;
}

bool extents_stretch(const extents *from, const extents *to) {
    extents both;
    return extents_broadcast(from, to, &both) && extents_equal(&both, to);
}

static uint64_t nearest_integer(const dtype_traits *traits, rabbet_number value) {
    bool is_signed = traits->kind == DTYPE_SIGNED;
    uint64_t highest = UINT64_MAX >> (64 - traits->bits + is_signed);
    bool negative = value.kind == RABBET_NUMBER_SIGNED && (int64_t)value.integer < 0;
    uint64_t magnitude = negative ? 0 - value.integer : value.integer;
    if (value.kind == RABBET_NUMBER_REAL) {
        /* The specification's text rounds a fraction. Its suite drops it, as the cast operator does. */
        double whole = fabs(value.real);
        negative = value.real < 0;
        magnitude = isnan(whole) ? 0 : whole < 0x1p64 ? (uint64_t)whole : UINT64_MAX;
    }
    uint64_t most = !negative ? highest : is_signed ? highest + 1 : 0;
    magnitude = magnitude < most ? magnitude : most;
    return negative ? 0 - magnitude : magnitude;
}

uint64_t nearest_bits(rabbet_dtype dtype, rabbet_number value) {
    if (dtype_is_exact(dtype))
        return nearest_integer(dtype_traits_of(dtype), value);
    double real = value.kind == RABBET_NUMBER_REAL     ? value.real
                  : value.kind == RABBET_NUMBER_SIGNED ? (double)(int64_t)value.integer
                                                       : (double)value.integer;
    union {
        float single;
        double wide;
        uint64_t bits;
    } stored = {.bits = 0};
    if (!element_store(dtype, &stored, 0, number_from_real(real)))
        element_store(dtype, &stored, 0, number_from_real(copysign(INFINITY, real)));
    return stored.bits;
}

const operand *emit_number(sketch *draft, rabbet_dtype dtype, rabbet_number value) {
    void *data = sketch_array(draft, 1, sizeof(uint64_t));
    if (data)
        element_store_bits(dtype, data, 0, nearest_bits(dtype, value));
    return sketch_constant(draft, dtype, (extents){0}, data);
}

const operand *emit_scalar(sketch *draft, const operand *like, double value) {
    return emit_number(draft, type_of(like), rabbet_real(value));
}

const operand *emit_integers(sketch *draft, const int64_t *values, size_t count) {
    int64_t *data = sketch_array(draft, count, sizeof *data);
    if (data)
        memcpy(data, values, count * sizeof *data);
    return sketch_constant(draft, RABBET_INT64, EXTENTS((int64_t)count), data);
}

static extents both_of(const extents *a, const extents *b) {
    extents shape;
    extents_broadcast(a, b, &shape);
    return shape;
}

const operand *emit_unary(sketch *draft, const char *op_type, const operand *x) {
    return EMIT(draft, op_type, type_of(x), x->shape, x);
}

const operand *emit_binary(sketch *draft, const char *op_type, const operand *a, const operand *b) {
    return EMIT(draft, op_type, type_of(a), both_of(&a->shape, &b->shape), a, b);
}

const operand *emit_test(sketch *draft, const char *op_type, const operand *a, const operand *b) {
    return EMIT(draft, op_type, RABBET_BOOL, both_of(&a->shape, &b->shape), a, b);
}

const operand *emit_where(sketch *draft, const operand *condition, const operand *a, const operand *b) {
    extents values = both_of(&a->shape, &b->shape);
    return EMIT(draft, "Where", type_of(a), both_of(&condition->shape, &values), condition, a, b);
}

const operand *emit_clip(sketch *draft, const operand *x, double lowest, double highest) {
    const operand *low = emit_scalar(draft, x, lowest);
    const operand *high = emit_scalar(draft, x, highest);
    return EMIT(draft, "Clip", type_of(x), x->shape, x, low, high);
}

const operand *emit_cast(sketch *draft, const operand *x, rabbet_dtype dtype) {
    return type_of(x) == dtype ? x : with_int(draft, EMIT(draft, "Cast", dtype, x->shape, x), "to", dtype);
}

static const operand *to_shape(sketch *draft, const char *op_type, const operand *x, extents shape) {
    if (extents_equal(&x->shape, &shape))
        return x;
    const operand *sizes = emit_integers(draft, shape.sizes, shape.rank);
    return EMIT(draft, op_type, type_of(x), shape, x, sizes);
}

const operand *emit_reshape(sketch *draft, const operand *x, extents shape) {
    return to_shape(draft, "Reshape", x, shape);
}

const operand *emit_expand(sketch *draft, const operand *x, extents shape) {
    return to_shape(draft, "Expand", x, shape);
}

const operand *emit_transpose(sketch *draft, const operand *x, const int64_t *order) {
    extents shape = x->shape;
    bool moves = false;
    for (size_t axis = 0; axis < shape.rank && !draft->exhausted; axis++) {
        shape.sizes[axis] = size_of(x, (size_t)order[axis]);
        moves |= order[axis] != (int64_t)axis;
    }
    return moves ? with_ints(draft, EMIT(draft, "Transpose", type_of(x), shape, x), "perm", order, shape.rank) : x;
}

const operand *emit_transpose_back(sketch *draft, const operand *x, const int64_t *order) {
    int64_t inverse[SKETCH_MOST_AXES] = {0};
    for (size_t axis = 0; axis < x->shape.rank && !draft->exhausted; axis++)
        inverse[order[axis]] = (int64_t)axis;
    return emit_transpose(draft, x, inverse);
}

const operand *emit_slice(sketch *draft, const operand *x, size_t axis, int64_t start, int64_t count, int64_t stride) {
    if (count == size_of(x, axis) && (stride > 0 || count == 1))
        return x;
    /* An end of -1 would count from the other side. */
    int64_t end = start + (count - 1) * stride + (stride > 0 ? 1 : -1);
    const int64_t arguments[] = {start, end < 0 ? -size_of(x, axis) - 1 : end, (int64_t)axis, stride};
    const operand *inputs[5] = {x};
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        inputs[i + 1] = emit_integers(draft, &arguments[i], 1);
    extents shape = x->shape;
    shape.sizes[axis] = count;
    return sketch_add_result(draft, sketch_add_node(draft, "Slice", inputs, COUNT_OF(inputs)), type_of(x), shape);
}

const operand *emit_concat(sketch *draft, const operand *const *parts, size_t count, size_t axis) {
    if (count == 1)
        return parts[0];
    extents shape = parts[0]->shape;
    for (size_t i = 1; i < count; i++)
        shape.sizes[axis] += size_of(parts[i], axis);
    sketch_node *node = sketch_add_node(draft, "Concat", parts, count);
    return with_int(draft, sketch_add_result(draft, node, type_of(parts[0]), shape), "axis", (int64_t)axis);
}

const operand *emit_pad(sketch *draft, const operand *x, const int64_t *pads, const char *mode, const operand *fill) {
    extents shape = x->shape;
    for (size_t axis = 0; axis < shape.rank && !draft->exhausted; axis++)
        shape.sizes[axis] += pads[axis] + pads[shape.rank + axis];
    if (extents_equal(&shape, &x->shape))
        return x;
    const operand *sizes = emit_integers(draft, pads, 2 * shape.rank);
    return with_text(draft, EMIT(draft, "Pad", type_of(x), shape, x, sizes, fill), "mode", mode);
}

const operand *emit_along(sketch *draft, const operand *vector, size_t axis, size_t rank) {
    extents shape = extents_padded((extents){0}, rank);
    shape.sizes[axis] = size_of(vector, 0);
    return emit_reshape(draft, vector, shape);
}

const operand *emit_reduce(sketch *draft, const char *op_type, const operand *x, const int64_t *axes, size_t count,
                           bool keep_dimensions) {
    bool reduced[SKETCH_MOST_AXES] = {0};
    for (size_t i = 0; i < count; i++)
        reduced[axes[i]] = true;
    extents shape = {0};
    for (size_t axis = 0; axis < x->shape.rank; axis++)
        if (keep_dimensions || !reduced[axis])
            shape.sizes[shape.rank++] = reduced[axis] ? 1 : size_of(x, axis);
    const operand *list = emit_integers(draft, axes, count);
    return with_int(draft, EMIT(draft, op_type, type_of(x), shape, x, list), "keepdims", keep_dimensions);
}
