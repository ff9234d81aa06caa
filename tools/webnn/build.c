/* From a case's JSON to calls of the builder. */
#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "tensor/dtype.h"
#include "webnn/case.h"
#include "webnn/options.h"

#include <string.h>

typedef struct builder {
    json_t *test;
    arena *memory;
    rabbet_graph *graph;
    /** Each name's place in `operands`. */
    json_t *places;
    const rabbet_operand **operands;
    size_t operand_count;
    rabbet_error *error;
} builder;

/* The arguments that JavaScript passes by position, and C as options. */
static const struct {
    const char *operators;
    const char *options[2];
} positional[] = {
    {"argMax argMin concat cumulativeSum softmax", {"axis"}},
    {"cast", {"dtype"}},
    {"expand reshape", {"new_shape"}},
    {"gru lstm", {"steps", "hidden_size"}},
    {"gruCell lstmCell", {"hidden_size"}},
    {"pad", {"beginning_padding", "ending_padding"}},
    {"slice", {"starts", "sizes"}},
    {"split", {"splits"}},
    {"tile", {"repetitions"}},
};

static const struct {
    const char *theirs;
    const char *ours;
    bool is_opposite;
} renamed[] = {
    {"inputLayout", "layout", false},
    {"outputDataType", "dtype", false},
    {"roundingType", "output_shape_rounding", false},
    {"upper", "lower", true},
    {"resetAfter", "reset_before", true},
};

bool case_drifts(const json_t *test, const char *mark) {
    const json_t *marks = json_object_get(test, "specDrift");
    for (size_t i = 0; i < json_array_size(marks); i++)
        if (text_equal(json_string_value(json_array_get(marks, i)), mark))
            return true;
    return false;
}

static const rabbet_operand *find(const builder *work, const json_t *name) {
    const json_t *place = json_is_string(name) ? json_object_get(work->places, json_string_value(name)) : NULL;
    return place && work->operands ? work->operands[json_integer_value(place)] : NULL;
}

static rabbet_status remember(builder *work, const char *name, const rabbet_operand *operand) {
    work->operands =
        arena_grow(work->memory, (void *)work->operands, work->operand_count, sizeof(const rabbet_operand *));
    if (!work->operands ||
        json_object_set_new(work->places, name ? name : "", json_integer((json_int_t)work->operand_count)) != 0)
        return fail_memory(work->error);
    work->operands[work->operand_count++] = operand;
    return RABBET_OK;
}

static rabbet_status read_sizes(const builder *work, const json_t *list, rabbet_sizes *out_sizes) {
    int64_t *items = arena_array(work->memory, json_array_size(list), sizeof *items);
    for (size_t i = 0; items && i < json_array_size(list); i++) {
        double size = json_number_value(json_array_get(list, i));
        items[i] = size >= 0 && size < 0x1p62 ? (int64_t)size : -1;
    }
    *out_sizes = (rabbet_sizes){items, json_array_size(list)};
    return items ? RABBET_OK : fail_memory(work->error);
}

typedef struct arguments {
    const char *name;
    const rabbet_operand **operands;
    size_t count;
    size_t others;
    rabbet_operator_options options;
} arguments;

/* As in JavaScript, an option that the operator does not have means nothing, nor does one that is undefined. */
static rabbet_status set_option(const builder *work, arguments *call, const char *name, const json_t *value) {
    rabbet_operator_options *options = &call->options;
    bool is_opposite = false;
    for (size_t i = 0; i < COUNT_OF(renamed); i++) {
        if (strcmp(name, renamed[i].theirs) == 0) {
            name = renamed[i].ours;
            is_opposite = renamed[i].is_opposite;
        }
    }
    const option_field *field =
        option_find(strcmp(name, "splits") == 0 && !json_is_array(value) ? "split_count" : name);
    if (!field || !operator_takes(call->name, field) || json_is_null(value))
        return RABBET_OK;
    void *place = option_place(options, field);
    switch (field->kind) {
    case OPTION_OPERAND:
        *(const rabbet_operand **)place = find(work, value);
        return find(work, value) ? RABBET_OK : fail(work->error, RABBET_CORRUPT_DATA, "%s is no operand", name);
    case OPTION_SIZES:
        return read_sizes(work, value, place);
    case OPTION_INTEGER:
    case OPTION_NUMBER:
        return case_number(value, place, work->error);
    case OPTION_SCALES:
        for (size_t i = 0; i < COUNT_OF(options->scales); i++)
            options->scales[i] = (float)json_number_value(json_array_get(value, i));
        break;
    case OPTION_WORD:
        *(const char **)place = json_string_value(value);
        break;
    case OPTION_WORDS:
        for (size_t i = 0; i < COUNT_OF(options->activations); i++)
            options->activations[i] = json_string_value(json_array_get(value, i));
        break;
    case OPTION_DTYPE:
        options->dtype = dtype_from_name(json_is_string(value) ? json_string_value(value) : "");
        break;
    case OPTION_FLAG:
        *(bool *)place = json_is_true(value) != is_opposite;
        break;
    }
    return RABBET_OK;
}

static rabbet_status add_operand(const builder *work, arguments *call, const json_t *name) {
    call->operands = arena_grow(work->memory, (void *)call->operands, call->count, sizeof(const rabbet_operand *));
    if (!call->operands)
        return fail_memory(work->error);
    call->operands[call->count++] = find(work, name);
    return RABBET_OK;
}

static rabbet_status add_argument(const builder *work, arguments *call, json_t *value) {
    const char *key;
    json_t *item;
    if (json_is_object(value) || json_is_null(value)) {
        call->options.label = json_string_value(json_object_get(value, "label"));
        json_object_foreach (value, key, item)
            if (strcmp(key, "label") != 0)
                TRY(set_option(work, call, key, item));
        return RABBET_OK;
    }
    if (find(work, value))
        return add_operand(work, call, value);
    if (!call->count && json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            TRY(add_operand(work, call, json_array_get(value, i)));
        return RABBET_OK;
    }
    for (size_t i = 0; i < COUNT_OF(positional) && call->others < 2; i++)
        if (text_find_word(positional[i].operators, call->name) && positional[i].options[call->others])
            return set_option(work, call, positional[i].options[call->others++], value);
    return fail(work->error, RABBET_CORRUPT_DATA, "%.100s has an argument that it does not take", call->name);
}

static rabbet_status add_input(builder *work, const char *name, const json_t *json) {
    rabbet_tensor tensor;
    rabbet_sizes shape;
    const json_t *descriptor = json_object_get(json, "descriptor");
    if (json_is_true(json_object_get(json, "constant"))) {
        TRY(case_tensor(json, OVERFLOW_WRAPS, work->memory, &tensor, work->error));
        return remember(work, name, rabbet_graph_borrow_constant(work->graph, &tensor));
    }
    TRY(read_sizes(work, json_object_get(descriptor, "shape"), &shape));
    return remember(
        work, name,
        rabbet_graph_input(work->graph, name, dtype_from_name(json_text_at(descriptor, "dataType")), shape));
}

/* Older cases give a scale and a zero point fewer axes than the input. Each is made again, with sizes of 1 in front. */
static rabbet_status pad_rank(builder *work, const json_t *name, size_t rank, const rabbet_operand **operand) {
    const json_t *inputs = json_object_get(json_object_get(work->test, "graph"), "inputs");
    json_t *input = json_is_string(name) ? json_object_get(inputs, json_string_value(name)) : NULL;
    if (!input || !*operand || (*operand)->rank >= rank)
        return RABBET_OK;
    json_auto_t *again = json_sprintf("%s, rank %zu", json_string_value(name), rank);
    if (!find(work, again)) {
        json_t *copy = json_deep_copy(input);
        if (json_object_set_new((json_t *)inputs, json_string_value(again), copy) != 0)
            return fail_memory(work->error);
        json_t *shape = json_object_get(json_object_get(copy, "descriptor"), "shape");
        while (json_array_size(shape) < rank)
            if (json_array_insert_new(shape, 0, json_integer(1)) != 0)
                return fail_memory(work->error);
        TRY(add_input(work, json_string_value(again), copy));
    }
    *operand = find(work, again);
    return RABBET_OK;
}

static json_t *argument_at(const json_t *json, size_t index) {
    return json_object_iter_value(json_object_iter(json_array_get(json_object_get(json, "arguments"), index)));
}

static rabbet_status add_operator(builder *work, const json_t *json) {
    arguments call = {.name = json_text_at(json, "name"), .options.struct_size = sizeof call.options};
    for (size_t i = 0; argument_at(json, i); i++)
        TRY(add_argument(work, &call, argument_at(json, i)));
    bool has_scale = text_ends_with(call.name, "uantizeLinear");
    for (size_t i = 1; has_scale && i < call.count && call.operands[0]; i++)
        TRY(pad_rank(work, argument_at(json, i), call.operands[0]->rank, &call.operands[i]));
    if (case_drifts(work->test, "softmax-without-axis") && strcmp(call.name, "softmax") == 0 && !call.others)
        call.options.axis = rabbet_integer(1);
    const rabbet_operand *first = rabbet_graph_apply(work->graph, call.name, call.operands, call.count, &call.options);
    const json_t *names = json_object_get(json, "outputs");
    for (size_t i = 0; i < json_array_size(names); i++)
        TRY(remember(work, json_string_value(json_array_get(names, i)), rabbet_graph_result(work->graph, first, i)));
    return json_is_array(names) ? RABBET_OK : remember(work, json_string_value(names), first);
}

rabbet_status case_build(json_t *test, arena *memory, rabbet_graph *graph, rabbet_error *error) {
    json_auto_t *places = json_object();
    builder work = {.test = test, .memory = memory, .graph = graph, .places = places, .error = error};
    const json_t *description = json_object_get(test, "graph");
    const json_t *operators = json_object_get(description, "operators");
    const char *name;
    json_t *json;

    json_object_foreach (json_object_get(description, "inputs"), name, json)
        TRY(add_input(&work, name, json));
    for (size_t i = 0; i < json_array_size(operators); i++)
        TRY(add_operator(&work, json_array_get(operators, i)));
    json_object_foreach (json_object_get(description, "expectedOutputs"), name, json) {
        json_auto_t *key = json_string(name);
        rabbet_graph_output(graph, name, find(&work, key));
    }
    return rabbet_graph_check(graph, error);
}
