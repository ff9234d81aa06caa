/* Quantising and dequantising, as plain arithmetic.
 *
 * ONNX's own operators would invite the vendors to run what lies between them in integers, which rounds differently,
 * and saturates on some CPUs.
 */
#include "webnn/operator.h"

#include <math.h>

static rabbet_status check_blocks(const call *op) {
    onnx_value *x = op->operands[0];
    onnx_value *scale = op->operands[1];
    REQUIRE(op, scale->shape.rank == x->shape.rank, "scale has rank %zu, but input has rank %zu", scale->shape.rank,
            x->shape.rank);
    for (size_t axis = 0; axis < x->shape.rank; axis++)
        REQUIRE(op, size_of(x, axis) % size_of(scale, axis) == 0,
                "scale is %s, which does not divide input, %s, into blocks", describe(scale).text, describe(x).text);
    return require_shape(op, op->operands[2], "zeroPoint", scale->shape);
}

/* Repeats each value over its block, wherever broadcasting would not. */
static onnx_value *over_blocks(const call *op, onnx_value *values) {
    onnx_value *x = op->operands[0];
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        if (size_of(values, axis) == 1 || size_of(values, axis) == size_of(x, axis))
            continue;
        onnx_shape shape = values->shape;
        onnx_shape outer = shape;
        outer.rank = axis + 1;
        onnx_shape split = ONNX_SHAPE(onnx_shape_count(&outer), 1, onnx_shape_count(&shape) / onnx_shape_count(&outer));
        values = emit_reshape(op->model, values, split);
        split.sizes[1] = size_of(x, axis) / shape.sizes[axis];
        shape.sizes[axis] = size_of(x, axis);
        values = emit_reshape(op->model, emit_expand(op->model, values, split), shape);
    }
    return values;
}

static rabbet_status dequantize(call *op) {
    TRY(check_blocks(op));
    onnx_model *model = op->model;
    onnx_value *x = emit_cast(model, op->operands[0], RABBET_FLOAT32);
    x = EMIT(model, "Sub", x, over_blocks(op, emit_cast(model, op->operands[2], RABBET_FLOAT32)));
    return give(op, EMIT(model, "Mul", x, over_blocks(op, op->operands[1])));
}

static rabbet_status quantize(call *op) {
    TRY(check_blocks(op));
    onnx_model *model = op->model;
    rabbet_dtype dtype = onnx_dtype(op->operands[2]);
    int bits = (int)rabbet_dtype_bits(dtype);
    double lowest = dtype_traits_of(dtype)->kind == DTYPE_SIGNED ? -ldexp(1, bits - 1) : 0;
    onnx_value *steps = EMIT(model, "Round", EMIT(model, "Div", op->operands[0], over_blocks(op, op->operands[1])));
    /* A float cannot add a 32-bit zero point exactly. */
    if (bits == 32)
        steps = emit_cast(model, emit_clip(model, steps, -0x1p33, 0x1p33), RABBET_INT64);
    steps = EMIT(model, "Add", steps, over_blocks(op, emit_cast(model, op->operands[2], onnx_dtype(steps))));
    return give(op, emit_cast(model, emit_clip(model, steps, lowest, lowest + ldexp(1, bits) - 1), dtype));
}

#define QUANTIZED_TYPES (NIBBLE_TYPES | BYTE_TYPES | WORD_TYPES)

static const operand_rule from_integers[] = {{"input", QUANTIZED_TYPES, ANY_RANK},
                                             {"scale", FLOAT_TYPES, ANY_RANK},
                                             {"zeroPoint", SAME_TYPE, ANY_RANK},
                                             {"output", FLOAT_TYPES, ANY_RANK}};
static const operand_rule to_integers[] = {{"input", FLOAT_TYPES, ANY_RANK},
                                           {"scale", SAME_TYPE, ANY_RANK},
                                           {"zeroPoint", QUANTIZED_TYPES, ANY_RANK},
                                           {"output", QUANTIZED_TYPES, ANY_RANK}};

const operator_kind quantization_operators[] = {
    {"dequantizeLinear", dequantize, "Mul", from_integers, 3, .widens = true},
    {"quantizeLinear", quantize, "Round", to_integers, 3, .widens = true},
    {0},
};
