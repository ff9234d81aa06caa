/* Building, comparing and broadcasting symbolic shapes. */
#include "onnx/shape.h"

#include "base/text.h"

onnx_shape onnx_shape_of(size_t rank, const int64_t *sizes) {
    if (rank > ONNX_MOST_AXES)
        return ONNX_UNKNOWN_SHAPE;
    onnx_shape shape = {.rank = rank};
    for (size_t axis = 0; axis < rank; axis++)
        shape.sizes[axis] = sizes && sizes[axis] >= 0 ? sizes[axis] : RABBET_DYNAMIC;
    return shape;
}

onnx_size onnx_shape_at(const onnx_shape *shape, size_t axis) {
    return onnx_shape_has_rank(shape) && axis < shape->rank ? (onnx_size){shape->sizes[axis], shape->symbols[axis]}
                                                            : ONNX_UNKNOWN_SIZE;
}

void onnx_shape_set(onnx_shape *shape, size_t axis, onnx_size size) {
    if (!onnx_shape_has_rank(shape) || axis >= shape->rank)
        return;
    shape->sizes[axis] = size.size < 0 ? RABBET_DYNAMIC : size.size;
    shape->symbols[axis] = size.size < 0 ? size.symbol : NULL;
}

void onnx_shape_append(onnx_shape *shape, onnx_size size) {
    if (shape->rank >= ONNX_MOST_AXES)
        shape->rank = RABBET_UNKNOWN_RANK;
    else
        onnx_shape_set(shape, shape->rank++, size);
}

size_t onnx_shape_axis(const onnx_shape *shape, int64_t axis) {
    int64_t rank = onnx_shape_has_rank(shape) ? (int64_t)shape->rank : 0;
    return axis < -rank || axis >= rank ? SIZE_MAX : (size_t)(axis < 0 ? axis + rank : axis);
}

int64_t onnx_shape_count(const onnx_shape *shape) {
    if (!onnx_shape_has_rank(shape))
        return RABBET_DYNAMIC;
    int64_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] < 0 || __builtin_mul_overflow(count, shape->sizes[axis], &count))
            return RABBET_DYNAMIC;
    return count;
}

bool onnx_sizes_equal(onnx_size a, onnx_size b) {
    return a.size == b.size && (a.size != RABBET_DYNAMIC || text_equal(a.symbol, b.symbol));
}

bool onnx_shape_equal(const onnx_shape *a, const onnx_shape *b) {
    bool equal = onnx_shape_has_rank(a) && a->rank == b->rank;
    for (size_t axis = 0; equal && axis < a->rank; axis++)
        equal = onnx_sizes_equal(onnx_shape_at(a, axis), onnx_shape_at(b, axis));
    return equal;
}

onnx_shape onnx_shape_padded(onnx_shape shape, size_t rank) {
    if (shape.rank >= rank)
        return shape;
    onnx_shape padded = {0};
    for (size_t axis = 0, added = rank - shape.rank; axis < rank && onnx_shape_has_rank(&padded); axis++)
        onnx_shape_append(&padded, axis < added ? (onnx_size){1, NULL} : onnx_shape_at(&shape, axis - added));
    return padded;
}

bool onnx_shape_broadcast(const onnx_shape *a, const onnx_shape *b, onnx_shape *out_shape) {
    onnx_shape other = onnx_shape_padded(*b, a->rank);
    *out_shape = onnx_shape_padded(*a, b->rank);
    for (size_t axis = 0; onnx_shape_has_rank(out_shape) && axis < out_shape->rank; axis++) {
        onnx_size left = onnx_shape_at(out_shape, axis);
        onnx_size right = onnx_shape_at(&other, axis);
        if (right.size == 1 || onnx_sizes_equal(left, right))
            continue;
        if (left.size == 1 || (left.size == RABBET_DYNAMIC && right.size != RABBET_DYNAMIC))
            onnx_shape_set(out_shape, axis, right);
        else if (left.size == RABBET_DYNAMIC)
            onnx_shape_set(out_shape, axis, ONNX_UNKNOWN_SIZE);
        else if (right.size != RABBET_DYNAMIC)
            return false;
    }
    return true;
}

bool onnx_shape_stretches(const onnx_shape *from, const onnx_shape *to) {
    onnx_shape both;
    return onnx_shape_broadcast(from, to, &both) && onnx_shape_equal(&both, to);
}
