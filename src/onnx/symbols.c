/* Sizes as products of a number and symbols. */
#include "onnx/symbols.h"

#include "base/text.h"
#include "onnx/rules.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_FACTORS = 6
};

typedef struct monomial {
    int64_t coefficient;
    size_t count;
    const char *factors[MOST_FACTORS];
} monomial;

static bool expand(const onnx_model *model, onnx_size size, monomial *out) {
    const monomial *known = size.size < 0 ? name_map_get(&model->products, size.symbol) : NULL;
    *out = known ? *known : size.size < 0 ? (monomial){1, 1, {size.symbol}} : (monomial){.coefficient = size.size};
    return size.size >= 0 || size.symbol;
}

static onnx_size collect(onnx_model *model, monomial product) {
    if (!product.count || !product.coefficient)
        return (onnx_size){product.coefficient, NULL};
    if (product.count == 1 && product.coefficient == 1)
        return (onnx_size){RABBET_DYNAMIC, product.factors[0]};
    qsort(product.factors, product.count, sizeof *product.factors, text_compare);
    const char *symbol = onnx_checked(model, arena_format(model->memory, "?%lld", (long long)product.coefficient));
    for (size_t i = 0; symbol && i < product.count; i++)
        symbol = onnx_checked(model, arena_format(model->memory, "%s*(%s)", symbol, product.factors[i]));
    const monomial *kept = onnx_checked(model, arena_copy(model->memory, &product, sizeof product));
    model->exhausted |= !kept || !name_map_put(&model->products, model->memory, symbol, kept);
    return (onnx_size){RABBET_DYNAMIC, symbol};
}

onnx_size onnx_size_product(onnx_model *model, onnx_size a, onnx_size b) {
    monomial product;
    monomial other;
    if (!expand(model, a, &product) || !expand(model, b, &other) || product.count + other.count > MOST_FACTORS ||
        __builtin_mul_overflow(product.coefficient, other.coefficient, &product.coefficient))
        return ONNX_UNKNOWN_SIZE;
    for (size_t i = 0; i < other.count; i++)
        product.factors[product.count++] = other.factors[i];
    return collect(model, product);
}

onnx_size onnx_size_quotient(onnx_model *model, onnx_size a, onnx_size b) {
    monomial quotient;
    monomial divisor;
    if (!expand(model, a, &quotient) || !expand(model, b, &divisor) || !divisor.coefficient ||
        quotient.coefficient % divisor.coefficient)
        return ONNX_UNKNOWN_SIZE;
    quotient.coefficient /= divisor.coefficient;
    for (size_t i = 0; i < divisor.count; i++) {
        size_t at = 0;
        while (at < quotient.count && strcmp(quotient.factors[at], divisor.factors[i]) != 0)
            at++;
        if (at == quotient.count)
            return ONNX_UNKNOWN_SIZE;
        quotient.factors[at] = quotient.factors[--quotient.count];
    }
    return collect(model, quotient);
}

static bool is_nameless(const onnx_shape *shape, size_t axis) {
    return shape->sizes[axis] == RABBET_DYNAMIC && !shape->symbols[axis];
}

static onnx_size count_without(onnx_model *model, const onnx_shape *shape, size_t skipped) {
    onnx_size count = onnx_shape_has_rank(shape) ? (onnx_size){1, NULL} : ONNX_UNKNOWN_SIZE;
    for (size_t axis = 0; onnx_shape_has_rank(shape) && axis < shape->rank; axis++)
        count = axis == skipped ? count : onnx_size_product(model, count, onnx_shape_at(shape, axis));
    return count;
}

/* A Reshape keeps the number of elements, which settles one size however that was given. */
static void refine_reshape(onnx_model *model, const onnx_node *node, onnx_shape *shape) {
    onnx_shape input = onnx_input_shape(node, 0);
    for (size_t axis = 0; onnx_shape_has_rank(shape) && axis < shape->rank; axis++)
        if (is_nameless(shape, axis))
            onnx_shape_set(
                shape, axis,
                onnx_size_quotient(model, count_without(model, &input, SIZE_MAX), count_without(model, shape, axis)));
}

static void set_contents(onnx_model *model, onnx_value *value, const onnx_contents *list) {
    if (onnx_dtype(value) == RABBET_INT64 && value->shape.rank <= 1 &&
        onnx_shape_count(&value->shape) == (int64_t)list->count)
        value->contents = onnx_checked(model, arena_copy(model->memory, list, sizeof *list));
}

static void refine_arithmetic(onnx_model *model, const onnx_node *node) {
    onnx_contents a;
    onnx_contents b;
    if (!onnx_read_list(node, "", 0, &a) || !onnx_read_list(node, "", 1, &b) || a.count != 1 || b.count != 1)
        return;
    onnx_size size = (onnx_is(node, "", "Mul") ? onnx_size_product : onnx_size_quotient)(model, a.items[0], b.items[0]);
    a.items[0] = (onnx_size){size.size < 0 ? ONNX_UNKNOWN_ITEM : size.size, size.symbol};
    set_contents(model, node->outputs[0], &a);
}

/* TorchScript spells the sizes of an expand as Where(sizes == ones * -1, ones, sizes). */
static void refine_expanded_sizes(onnx_model *model, const onnx_node *node) {
    const onnx_node *test = onnx_producer(onnx_input(node, 0));
    const onnx_node *negation = onnx_producer(onnx_input(test, 1));
    const onnx_node *ones = onnx_producer(onnx_input(node, 1));
    onnx_tensor fill;
    int64_t one = 0;
    double factor;
    onnx_contents list;
    if (!onnx_is(test, "", "Equal") || onnx_input(test, 0) != onnx_input(node, 2) || !onnx_is(negation, "", "Mul") ||
        onnx_input(negation, 0) != onnx_input(node, 1) || !onnx_read_scalar(onnx_input(negation, 1), &factor) ||
        factor != -1 || !onnx_is(ones, "", "ConstantOfShape") || !onnx_tensor_attribute(ones, "value", &fill) ||
        !onnx_tensor_peek(&fill, &one, sizeof one) || one != 1 || !onnx_read_list(node, "", 2, &list))
        return;
    for (size_t i = 0; i < list.count; i++)
        list.items[i].size = list.items[i].size == -1 ? 1 : list.items[i].size;
    set_contents(model, node->outputs[0], &list);
}

void onnx_symbols_refine(onnx_model *model, onnx_node *node) {
    onnx_value *output = onnx_output(node, 0);
    if (!output)
        return;
    if (node->mark)
        output->shape = onnx_input_shape(node, node->mark - 1);
    else if (onnx_is(node, "", "Reshape"))
        refine_reshape(model, node, &output->shape);
    else if (onnx_is(node, "", "Div Mul"))
        refine_arithmetic(model, node);
    else if (onnx_is(node, "", "Where"))
        refine_expanded_sizes(model, node);
}

const char *onnx_symbols_declared(const onnx_model *model, const onnx_value *value, const char *symbol) {
    ONNX_EACH_USE (use, value)
        if (onnx_is_exit(use->node))
            return NULL;
    const char *with_axis = name_map_get(&model->input_symbols, symbol);
    return with_axis && with_axis[0] ? with_axis : NULL;
}

/* A symbol that inputs have on different axes is noted as "". */
static const char *note_input_symbol(onnx_model *model, const char *symbol, size_t axis) {
    const char *with_axis = onnx_checked(model, arena_format(model->memory, "%s@%zu", symbol, axis));
    const char *earlier = name_map_get(&model->input_symbols, symbol);
    bool is_clear = with_axis && (!earlier || strcmp(earlier, with_axis) == 0);
    model->exhausted |= !name_map_put(&model->input_symbols, model->memory, symbol, is_clear ? with_axis : "");
    return with_axis;
}

void onnx_symbols_name(onnx_model *model, onnx_value *value) {
    for (size_t axis = 0; onnx_shape_has_rank(&value->shape) && axis < value->shape.rank; axis++)
        if (is_nameless(&value->shape, axis))
            value->shape.symbols[axis] = onnx_checked(model, arena_format(model->memory, "?%zu.%zu", value->id, axis));
        else if (value->is_input && value->shape.symbols[axis])
            value->shape.symbols[axis] = note_input_symbol(model, value->shape.symbols[axis], axis);
}
