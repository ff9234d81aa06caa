/* Quantising and dequantising, as plain arithmetic.
 *
 * ONNX's own operators would invite the vendors to run what lies between them in integers, which rounds differently,
 * and saturates on some CPUs.
 */
#include "webnn/operator.h"

#include <math.h>

static rabbet_status check_blocks(const call *op) {
    const operand *x = op->operands[0];
    const operand *scale = op->operands[1];
    REQUIRE(op, scale->shape.rank == x->shape.rank, "scale has rank %zu, but input has rank %zu", scale->shape.rank,
            x->shape.rank);
    for (size_t axis = 0; axis < x->shape.rank; axis++)
        REQUIRE(op, size_of(x, axis) % size_of(scale, axis) == 0,
                "scale is %s, which does not divide input, %s, into blocks", describe(scale).text, describe(x).text);
    return require_shape(op, op->operands[2], "zeroPoint", scale->shape);
}

/* Repeats each value over its block, wherever broadcasting would not. */
static const operand *over_blocks(const call *op, const operand *values) {
    const operand *x = op->operands[0];
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        if (size_of(values, axis) == 1 || size_of(values, axis) == size_of(x, axis))
            continue;
        extents shape = values->shape;
        extents outer = shape;
        outer.rank = axis + 1;
        extents split = EXTENTS(extents_count(&outer), 1, extents_count(&shape) / extents_count(&outer));
        values = emit_reshape(op->draft, values, split);
        split.sizes[1] = size_of(x, axis) / shape.sizes[axis];
        shape.sizes[axis] = size_of(x, axis);
        values = emit_reshape(op->draft, emit_expand(op->draft, values, split), shape);
    }
    return values;
}

static rabbet_status dequantize(call *op) {
    TRY(check_blocks(op));
    sketch *draft = op->draft;
    const operand *x = emit_cast(draft, op->operands[0], RABBET_FLOAT32);
    x = emit_binary(draft, "Sub", x, over_blocks(op, emit_cast(draft, op->operands[2], RABBET_FLOAT32)));
    return give(op, emit_binary(draft, "Mul", x, over_blocks(op, op->operands[1])));
}

static rabbet_status quantize(call *op) {
    TRY(check_blocks(op));
    sketch *draft = op->draft;
    rabbet_dtype dtype = type_of(op->operands[2]);
    int bits = (int)rabbet_dtype_bits(dtype);
    double lowest = dtype_traits_of(dtype)->kind == DTYPE_SIGNED ? -ldexp(1, bits - 1) : 0;
    const operand *steps =
        emit_unary(draft, "Round", emit_binary(draft, "Div", op->operands[0], over_blocks(op, op->operands[1])));
    /* A float cannot add a 32-bit zero point exactly. */
    if (bits == 32)
        steps = emit_cast(draft, emit_clip(draft, steps, -0x1p33, 0x1p33), RABBET_INT64);
    steps = emit_binary(draft, "Add", steps, over_blocks(op, emit_cast(draft, op->operands[2], type_of(steps))));
    return give(op, emit_cast(draft, emit_clip(draft, steps, lowest, lowest + ldexp(1, bits) - 1), dtype));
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
