/* The builder's public calls, and the error that sticks. */
#include "webnn/graph.h"

#include "base/limits.h"
#include "base/sized.h"
#include "base/text.h"
#include "webnn/operator.h"

#include <stdlib.h>
#include <string.h>

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define PORT_TYPES (ALL_TYPES | NIBBLE_TYPES)

enum {
    BUILT_OPSET = 21
};

/* What every call returns after a failure. */
static const int64_t no_sizes[GRAPH_MOST_AXES];
static const operand placeholder = {.info = {sizeof(rabbet_operand), RABBET_DTYPE_UNKNOWN, 0, no_sizes}};

rabbet_status rabbet_graph_create(rabbet_graph **out_graph, rabbet_error *error) {
    if (!out_graph)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_graph is NULL");
    rabbet_graph *graph = *out_graph = calloc(1, sizeof *graph);
    if (!graph)
        return fail_memory(error);
    onnx_model_begin(&graph->model, &graph->memory);
    graph->model.opset = BUILT_OPSET;
    graph->model.producer = "rabbet graph";
    return RABBET_OK;
}

void rabbet_graph_release(rabbet_graph *graph) {
    if (!graph)
        return;
    arena_free(&graph->memory);
    free(graph);
}

rabbet_status rabbet_graph_check(const rabbet_graph *graph, rabbet_error *error) {
    if (!graph)
        return fail(error, RABBET_INVALID_ARGUMENT, "the graph is NULL");
    return error_forward(error, graph->outcome.status, &graph->outcome);
}

static bool is_sound(const rabbet_graph *graph) {
    return graph && graph->outcome.status == RABBET_OK;
}

/* Ends a public call, whose failure is in the graph's outcome. `name` may be NULL. */
static const rabbet_operand *conclude(rabbet_graph *graph, rabbet_status status, const char *what, const char *name,
                                      const operand *result) {
    if (graph->model.exhausted)
        status = fail_memory(&graph->outcome);
    if (status == RABBET_OK)
        return &result->info;
    if (name && name[0])
        error_prefix(&graph->outcome, status, "%.100s '%.200s'", what, name);
    else
        error_prefix(&graph->outcome, status, "%.100s", what);
    return &placeholder.info;
}

/* Ends a public call that makes one value. */
static const rabbet_operand *conclude_value(rabbet_graph *graph, rabbet_status status, const char *what,
                                            const char *name, onnx_value *value) {
    return conclude(graph, status, what, name, status == RABBET_OK ? operands_make(&graph->model, &value, 1) : NULL);
}

/* A name goes into the model as it is only if no vendor can mistake it. The builder's own all hold a slash. */
static rabbet_status name_port(rabbet_graph *graph, onnx_value *value, const char *name, bool is_output) {
    rabbet_error *error = &graph->outcome;
    name_map *own = is_output ? &graph->output_names : &graph->input_names;
    if (!name || !name[0] || !text_is_utf8(name))
        return fail(error, RABBET_INVALID_ARGUMENT, "the name must be UTF-8, and not empty");
    if (strlen(name) > LIMIT_NAME_BYTES || own->count == LIMIT_PORTS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the limits are %d of them, and %d bytes for a name", LIMIT_PORTS,
                    LIMIT_NAME_BYTES);
    if (name_map_get(own, name))
        return fail(error, RABBET_INVALID_ARGUMENT, "another one has that name");
    bool is_plain = !name[strspn(name, PLAIN_CHARACTERS)] &&
                    !name_map_get(is_output ? &graph->input_names : &graph->output_names, name);
    const char *copy = arena_string(&graph->memory, name);
    value->name =
        is_plain ? copy : arena_format(&graph->memory, "%s/%zu", is_output ? "outputs" : "inputs", own->count);
    value->alias = is_plain ? NULL : copy;
    if (is_output)
        onnx_set_input(&graph->model, graph->model.graph->exit, own->count, value);
    else
        onnx_add_graph_input(&graph->model, value);
    return copy && value->name && name_map_add(own, &graph->memory, copy) ? RABBET_OK : fail_memory(error);
}

static rabbet_status add_input(rabbet_graph *graph, const char *name, rabbet_dtype dtype, rabbet_sizes sizes,
                               onnx_value **out_input) {
    onnx_shape shape;
    TRY(check_type(dtype, PORT_TYPES, "the type", &graph->outcome));
    TRY(check_sizes(sizes.items, sizes.count, "it", &shape, &graph->outcome));
    *out_input = onnx_new_value(&graph->model, dtype, shape);
    return name_port(graph, *out_input, name, false);
}

const rabbet_operand *rabbet_graph_input(rabbet_graph *graph, const char *name, rabbet_dtype dtype,
                                         rabbet_sizes shape) {
    if (!is_sound(graph))
        return &placeholder.info;
    onnx_value *input = NULL;
    rabbet_status status = add_input(graph, name, dtype, shape, &input);
    return conclude_value(graph, status, "input", name, input);
}

static rabbet_status add_constant(rabbet_graph *graph, const rabbet_tensor *given, bool copies,
                                  onnx_value **out_constant) {
    rabbet_error *error = &graph->outcome;
    rabbet_tensor tensor;
    onnx_shape shape;
    size_t size;
    TRY(sized_copy(&tensor, sizeof tensor, given, "rabbet_tensor", error));
    TRY(check_type(tensor.dtype, PORT_TYPES, "the type", error));
    TRY(check_sizes(tensor.shape, tensor.rank, "it", &shape, error));
    shape_byte_size(tensor.dtype, shape.rank, shape.sizes, &size);
    if (!tensor.data || tensor.byte_size != size)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s needs exactly %zu bytes, but has %zu",
                    tensor_format(&tensor).text, size, tensor.data ? tensor.byte_size : 0);
    const void *data = copies ? arena_copy(&graph->memory, tensor.data, size) : tensor.data;
    *out_constant = onnx_new_constant(&graph->model, tensor.dtype, shape, data);
    return data ? RABBET_OK : fail_memory(error);
}

static const rabbet_operand *make_constant(rabbet_graph *graph, const rabbet_tensor *tensor, bool copies) {
    if (!is_sound(graph))
        return &placeholder.info;
    onnx_value *constant = NULL;
    rabbet_status status = add_constant(graph, tensor, copies, &constant);
    return conclude_value(graph, status, "constant", NULL, constant);
}

const rabbet_operand *rabbet_graph_constant(rabbet_graph *graph, const rabbet_tensor *tensor) {
    return make_constant(graph, tensor, true);
}

const rabbet_operand *rabbet_graph_borrow_constant(rabbet_graph *graph, const rabbet_tensor *tensor) {
    return make_constant(graph, tensor, false);
}

const rabbet_operand *rabbet_graph_scalar(rabbet_graph *graph, rabbet_dtype dtype, rabbet_number value) {
    if (!is_sound(graph))
        return &placeholder.info;
    rabbet_status status = value.kind < RABBET_NUMBER_REAL || value.kind > RABBET_NUMBER_UNSIGNED
                               ? fail(&graph->outcome, RABBET_INVALID_ARGUMENT, "the value is absent")
                               : check_type(dtype, PORT_TYPES, "the type", &graph->outcome);
    return conclude_value(graph, status, "scalar", NULL,
                          status == RABBET_OK ? emit_number(&graph->model, dtype, value) : NULL);
}

static rabbet_status add_output(rabbet_graph *graph, const char *name, const rabbet_operand *given) {
    TRY(check_owner(&graph->model, given, "the operand", &graph->outcome));
    onnx_value *result = optional(given);
    if (!result->producer)
        return fail(&graph->outcome, RABBET_INVALID_ARGUMENT, "it is an input or a constant; pass it through identity");
    graph->model.origin = "output";
    return name_port(graph, EMIT(&graph->model, "Identity", result), name, true);
}

void rabbet_graph_output(rabbet_graph *graph, const char *name, const rabbet_operand *given) {
    if (is_sound(graph))
        conclude(graph, add_output(graph, name, given), "output", name, &placeholder);
}

static const char *origin_of(rabbet_graph *graph, const char *name, const char *label) {
    char *origin = label && label[0] ? arena_format(&graph->memory, "%s:%.100s", name, label) : NULL;
    for (char *next = origin ? origin + strlen(name) + 1 : ""; *next; next++)
        if (!strchr(PLAIN_CHARACTERS, *next))
            *next = '_';
    graph->model.exhausted |= !origin && label && label[0];
    return origin ? origin : name;
}

static rabbet_status apply(rabbet_graph *graph, const char *name, const rabbet_operand *const *operands, size_t count,
                           rabbet_operator_options *options, operand **out_first) {
    const operator_kind *kind = name ? operator_find(name) : NULL;
    if (!kind)
        return fail(&graph->outcome, RABBET_INVALID_ARGUMENT, "WebNN has no such operator");
    onnx_values results;
    graph->model.origin = origin_of(graph, kind->name, options->label);
    TRY(operator_apply(&graph->model, kind, operands, count, options, &results, &graph->outcome));
    *out_first = operands_make(&graph->model, results.items, results.count);
    if (*out_first)
        (*out_first)->result_count = results.count;
    return RABBET_OK;
}

const rabbet_operand *rabbet_graph_apply(rabbet_graph *graph, const char *name, const rabbet_operand *const *operands,
                                         size_t operand_count, const rabbet_operator_options *given) {
    if (!is_sound(graph))
        return &placeholder.info;
    rabbet_operator_options options = {0};
    operand *first = NULL;
    rabbet_status status = sized_copy(&options, sizeof options, given, "rabbet_operator_options", &graph->outcome);
    if (status == RABBET_OK)
        status = apply(graph, name, operands, operand_count, &options, &first);
    return conclude(graph, status, name ? name : "NULL", options.label, first);
}

const rabbet_operand *rabbet_graph_result(rabbet_graph *graph, const rabbet_operand *first, size_t index) {
    if (!is_sound(graph))
        return &placeholder.info;
    const operand *results = (const operand *)first;
    rabbet_status status = check_owner(&graph->model, first, "the operand", &graph->outcome);
    if (status == RABBET_OK && index >= results->result_count)
        status = fail(&graph->outcome, RABBET_INVALID_ARGUMENT, "the index is %zu, but the operand is the first of %zu",
                      index, results->result_count);
    return conclude(graph, status, "result", NULL, status == RABBET_OK ? &results[index] : NULL);
}
