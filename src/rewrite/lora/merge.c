/* Folding an adapter into a model's weights. Each changed module gets a weight of its own, so a tied one is not
 * touched. */
#include "base/error.h"
#include "onnx/emit.h"
#include "rewrite/lora/sites.h"
#include "rewrite/passes.h"
#include "tensor/tensor.h"

#include <math.h>
#include <string.h>

/** A module's weight and bias while they change, in float32. The weight is [outputs, inputs], whatever its kind. */
typedef struct merged {
    const lora_site *site;
    size_t inputs;
    size_t outputs;
    rabbet_tensor *weight;
    const float *bias;
    /** By `read_transposed`: the layouts that its calls read. */
    bool is_read[2];
    /** Once they are in the graph. */
    onnx_value *new_weights[2];
    onnx_value *new_bias;
} merged;

typedef struct merger {
    lora_survey survey;
    merged *branches;
    const float *values;
    size_t values_left;
} merger;

static size_t number_at(const json_t *json, const char *key) {
    return (size_t)json_integer_value(json_object_get(json, key));
}

/* NULL if there are not that many. */
static const float *take(merger *state, size_t rows, size_t columns) {
    if (columns && rows > state->values_left / columns)
        return NULL;
    state->values += rows * columns;
    state->values_left -= rows * columns;
    return state->values - rows * columns;
}

/* PyTorch's embedding is [inputs, outputs]. */
static void place_rows(const merged *module, const rabbet_tensor *source, bool transposed) {
    if (transposed != (module->site->module.kind == LORA_EMBEDDING))
        values_scatter(source, module->outputs, 1, (matrix_view){module->weight->data, 1, module->inputs});
    else
        values_read(source, 0, module->inputs * module->outputs, module->weight->data);
}

static rabbet_status load_weight(const merger *state, merged *module, rabbet_error *error) {
    rabbet_tensor *stored;
    TRY(tensor_create(RABBET_FLOAT32, 2, (int64_t[]){(int64_t)module->outputs, (int64_t)module->inputs},
                      &module->weight, error));
    TRY(onnx_tensor_load(module->site->weight->constant, state->survey.folder, &stored, error));
    place_rows(module, stored, module->site->stored_transposed);
    rabbet_tensor_release(stored);
    return RABBET_OK;
}

static void add_product(float *restrict row, size_t inputs, const float *restrict a, const float *b, size_t b_step,
                        size_t rank) {
    for (size_t r = 0; r < rank; r++)
        for (size_t i = 0; i < inputs; i++)
            row[i] += b[r * b_step] * a[r * inputs + i];
}

static void set_length(float *row, size_t inputs, float magnitude) {
    double squares = 0;
    for (size_t i = 0; i < inputs; i++)
        squares += (double)row[i] * row[i];
    float factor = (float)(magnitude / sqrt(squares));
    for (size_t i = 0; i < inputs; i++)
        row[i] *= factor;
}

static rabbet_status merge_change(merger *state, const json_t *change, rabbet_error *error) {
    size_t branch = number_at(change, "branch");
    size_t offset = number_at(change, "offset");
    size_t outputs = number_at(change, "outputs");
    size_t rank = number_at(change, "rank");
    bool replaces = json_is_true(json_object_get(change, "weight"));
    merged *module = branch < state->survey.branch_count ? &state->branches[branch] : NULL;
    if (!module || module->site->module.is_quantised || outputs > module->outputs || offset > module->outputs - outputs)
        return rank || replaces ? fail(error, RABBET_CORRUPT_METADATA, "a merge is for a layer that the model lacks")
                                : RABBET_OK;
    bool has_magnitude = json_is_true(json_object_get(change, "magnitude"));
    bool has_bias = json_is_true(json_object_get(change, "bias"));
    const float *a = take(state, rank, module->inputs);
    const float *b = take(state, rank, outputs);
    const float *magnitude = take(state, has_magnitude, outputs);
    const float *weight = take(state, replaces ? module->outputs : 0, module->inputs);
    const float *bias = take(state, has_bias, module->outputs);
    if (!a || !b || !magnitude || !weight || !bias)
        return fail(error, RABBET_CORRUPT_METADATA, "the values of a merge are cut short");
    if (!module->weight && (rank || replaces))
        TRY(load_weight(state, module, error));
    if (replaces)
        place_rows(module,
                   &(rabbet_tensor){.dtype = RABBET_FLOAT32,
                                    .data = (void *)weight,
                                    .byte_size = module->weight->byte_size,
                                    .rank = 2,
                                    .shape = module->weight->shape},
                   false);
    module->bias = has_bias ? bias : module->bias;
    for (size_t output = 0; rank && output < outputs; output++) {
        float *row = (float *)module->weight->data + (offset + output) * module->inputs;
        add_product(row, module->inputs, a, b + output, outputs, rank);
        if (has_magnitude)
            set_length(row, module->inputs, magnitude[output]);
    }
    return RABBET_OK;
}

static onnx_value *add_weight(onnx_model *model, const char *name, rabbet_dtype dtype, size_t rank,
                              const int64_t *shape, const float *values) {
    rabbet_tensor tensor = {.dtype = dtype, .rank = rank, .shape = shape};
    shape_byte_size(dtype, rank, shape, &tensor.byte_size);
    tensor.data = onnx_array(model, tensor.byte_size, 1);
    if (tensor.data)
        values_write(&tensor, values);
    onnx_value *weight = onnx_new_constant(model, dtype, onnx_shape_of(rank, shape), tensor.data);
    weight->name = onnx_checked(model, (char *)name);
    return weight;
}

static rabbet_status store_weight(onnx_model *model, merged *module, bool transposed, rabbet_error *error) {
    const lora_module *facts = &module->site->module;
    rabbet_tensor *turned = NULL;
    if (transposed != (facts->kind == LORA_EMBEDDING)) {
        TRY(tensor_create(RABBET_FLOAT32, 2, (int64_t[]){(int64_t)module->inputs, (int64_t)module->outputs}, &turned,
                          error));
        values_scatter(module->weight, module->inputs, 1, (matrix_view){turned->data, 1, module->outputs});
    }
    const char *name = arena_format(model->memory, "%s.merged%s", slot_name_of(facts->branch, SLOT_WEIGHT).text,
                                    transposed ? ".transposed" : "");
    module->new_weights[transposed] =
        add_weight(model, name, module->site->dtype, facts->rank, turned ? turned->shape : facts->shape,
                   (turned ? turned : module->weight)->data);
    rabbet_tensor_release(turned);
    return RABBET_OK;
}

static rabbet_status store(onnx_model *model, merged *module, rabbet_error *error) {
    const lora_site *site = module->site;
    const lora_module *facts = &site->module;
    for (size_t transposed = 0; transposed < 2; transposed++)
        if (module->is_read[transposed])
            TRY(store_weight(model, module, transposed, error));
    if (module->bias)
        module->new_bias =
            add_weight(model, arena_format(model->memory, "%s.merged", slot_name_of(facts->branch, SLOT_BIAS).text),
                       site->dtype, 1, facts->shape, module->bias);
    rabbet_tensor_release(module->weight);
    module->weight = NULL;
    return RABBET_OK;
}

static void set_bias(onnx_model *model, const lora_site *site, onnx_value *bias) {
    onnx_node *node = site->node;
    if (site->adder) {
        onnx_set_input(model, site->adder, site->adder->inputs[0] != site->bias, bias);
    } else if (onnx_is(node, "", "MatMul")) {
        onnx_value *result = node->outputs[0];
        onnx_seek(model, node->next, node->origin);
        onnx_redefine(model, result, EMIT(model, "Add", onnx_detach(model, result), bias));
    } else {
        onnx_set_input(model, node, 2, bias);
    }
}

static rabbet_status merge_all(merger *state, const json_t *changes, rabbet_error *error) {
    const lora_survey *survey = &state->survey;
    onnx_model *model = survey->model;
    for (size_t i = survey->site_count; i-- > 0;) {
        const lora_site *site = &survey->sites[i];
        merged *module = &state->branches[site->module.branch];
        module->site = site;
        module->inputs = module_inputs(&site->module);
        module->outputs = module_outputs(&site->module);
        module->is_read[site->read_transposed] = true;
    }
    for (size_t i = 0; i < json_array_size(changes); i++)
        TRY(merge_change(state, json_array_get(changes, i), error));
    for (const lora_site *site = survey->sites; site < survey->sites + survey->site_count; site++) {
        merged *module = &state->branches[site->module.branch];
        if (module->weight)
            TRY(store(model, module, error));
        if (module->new_weights[site->read_transposed])
            onnx_set_input(model, site->node, site->weight_index, module->new_weights[site->read_transposed]);
        if (module->new_bias)
            set_bias(model, site, module->new_bias);
    }
    /* The model's info names this pass even if the adapter happens to change nothing. */
    model->changed = true;
    return RABBET_OK;
}

rabbet_status merge_adapter(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    mapping values = settings->merge_values;
    merger state = {.values = values.size ? (const float *)values.bytes : &(float){0},
                    .values_left = values.size / sizeof(float)};
    TRY(lora_survey_model(model, settings->source_dir, &state.survey, error));
    state.branches = onnx_array(model, state.survey.branch_count, sizeof *state.branches);
    if (!state.branches)
        return fail_memory(error);
    rabbet_status status = merge_all(&state, settings->merge, error);
    for (size_t i = 0; i < state.survey.branch_count; i++)
        rabbet_tensor_release(state.branches[i].weight);
    return status;
}
