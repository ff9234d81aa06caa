/* Finding an operator, and the steps around its body. */
#include "webnn/operator.h"

#include "base/checked.h"
#include "base/text.h"
#include "webnn/options.h"

#include <string.h>

static const operator_kind *const families[] = {
    elementwise_operators, activation_operators,    movement_operators,  convolution_operators,
    matrix_operators,      normalization_operators, pooling_operators,   reduction_operators,
    indexing_operators,    quantization_operators,  recurrent_operators, resampling_operators,
};

/* NULL past the last. */
static const operator_kind *operator_at(size_t index) {
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const operator_kind *kind = families[i]; kind->name; kind++)
            if (index-- == 0)
                return kind;
    return NULL;
}

const operator_kind *operator_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const operator_kind *kind = families[i]; kind->name; kind++)
            if (strcmp(kind->name, name) == 0)
                return kind;
    return NULL;
}

bool operator_takes(const char *name, const option_field *field) {
    const operator_kind *kind = operator_find(name);
    return kind && kind->options && text_find_word(kind->options, field->name);
}

const char *rabbet_operator_name(size_t index) {
    const operator_kind *kind = operator_at(index);
    return kind ? kind->name : NULL;
}

operand *operands_make(onnx_model *model, onnx_value *const *values, size_t count) {
    operand *made = onnx_array(model, count, sizeof *made);
    for (size_t i = 0; made && i < count; i++) {
        const onnx_shape *shape = &values[i]->shape;
        made[i] = (operand){.info = {sizeof made->info, onnx_dtype(values[i]), shape->rank, shape->sizes},
                            .value = values[i],
                            .owner = model};
    }
    return made;
}

/* Checks one operand, and widens it if the body wants that. */
static rabbet_status admit(call *op, const operand_rule *rule, const rabbet_operand *given, bool *widened,
                           onnx_value **out_operand) {
    TRY(check_owner(op->model, given, rule->name, op->error));
    if (!op->dtype)
        op->dtype = given->dtype;
    REQUIRE(op, rule->types != SAME_TYPE || given->dtype == op->dtype, "%s is %s, but %s is %s", rule->name,
            rabbet_dtype_name(given->dtype), op->kind->rules[0].name, rabbet_dtype_name(op->dtype));
    if (rule->types != SAME_TYPE)
        TRY(check_type(given->dtype, rule->types, rule->name, op->error));
    REQUIRE(op, rule->min_rank != rule->max_rank || given->rank == rule->min_rank, "%s has rank %zu; it must be %zu",
            rule->name, given->rank, rule->min_rank);
    REQUIRE(op, given->rank >= rule->min_rank && given->rank <= rule->max_rank,
            "%s has rank %zu; it must be from %zu to %zu", rule->name, given->rank, rule->min_rank, rule->max_rank);
    bool widens = op->kind->widens && given->dtype == RABBET_FLOAT16;
    *widened |= widens;
    *out_operand = emit_cast(op->model, optional(given), widens ? RABBET_FLOAT32 : given->dtype);
    return RABBET_OK;
}

static rabbet_status admit_all(call *op, const rabbet_operand *const *operands, rabbet_operator_options *options,
                               bool *widened) {
    const operator_kind *kind = op->kind;
    for (size_t i = 0; i < op->count; i++)
        TRY(admit(op, &kind->rules[kind->arity ? i : 0], operands[i], widened, &op->operands[i]));
    for (const operand_rule *rule = &kind->rules[size_max(kind->arity, 1)]; strcmp(rule->name, "output") != 0; rule++) {
        const rabbet_operand **place = option_place(options, option_find(rule->name));
        onnx_value *admitted;
        if (*place) {
            TRY(admit(op, rule, *place, widened, &admitted));
            const operand *widened_option = operands_make(op->model, &admitted, 1);
            *place = widened_option ? &widened_option->info : NULL;
        }
    }
    return RABBET_OK;
}

/* An operand that was there before may be an input, or another operator's first result. */
static rabbet_status finish_results(call *op, size_t first_new, bool widened) {
    for (size_t i = 0; i < op->results.count; i++) {
        onnx_value *result = op->results.items[i];
        TRY(require_valid_result(op, result->shape));
        if (widened && onnx_dtype(result) == RABBET_FLOAT32)
            result = emit_cast(op->model, result, RABBET_FLOAT16);
        if (result->id < first_new || !result->producer)
            result = EMIT(op->model, "Identity", result);
        op->results.items[i] = result;
    }
    return RABBET_OK;
}

rabbet_status operator_apply(onnx_model *model, const operator_kind *kind, const rabbet_operand *const *operands,
                             size_t count, rabbet_operator_options *options, onnx_values *out_results,
                             rabbet_error *error) {
    call op = {.model = model, .kind = kind, .count = count, .options = options, .error = error};
    REQUIRE(&op, !kind->arity || count == kind->arity, "it takes %zu operands, not %zu", kind->arity, count);
    REQUIRE(&op, count >= 1 && count <= MOST_OPERANDS, "it takes 1 to %d operands, not %zu", MOST_OPERANDS, count);
    REQUIRE(&op, operands, "the list of operands is NULL");
    TRY(options_check(options, kind->options ? kind->options : "", error));
    size_t first_new = model->values.count;
    bool widened = false;
    op.operands = onnx_array(model, count, sizeof(onnx_value *));
    rabbet_status status = op.operands ? admit_all(&op, operands, options, &widened) : RABBET_OK;
    if (status == RABBET_OK && !model->exhausted)
        status = kind->body(&op);
    if (status == RABBET_OK && !model->exhausted)
        status = finish_results(&op, first_new, widened);
    *out_results = op.results;
    return model->exhausted ? fail_memory(error) : status;
}

rabbet_status give(call *op, onnx_value *result) {
    onnx_values_append(op->model, &op->results, result);
    return RABBET_OK;
}
