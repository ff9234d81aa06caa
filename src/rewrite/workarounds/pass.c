/* Finding the nodes that a vendor would get wrong, and replacing them. */
#include "base/error.h"
#include "base/text.h"
#include "kernels/isa.h"
#include "onnx/decoder.h"
#include "onnx/rules.h"
#include "rewrite/passes.h"
#include "rewrite/workarounds/workarounds.h"
#include "webnn/operator.h"

#include <string.h>

enum {
    /** A workaround may itself use what the vendor lacks, but never this deeply. */
    MOST_ROUNDS = 8,
    /** How far back a value is followed to learn that it is small. */
    MOST_STEPS = 4
};

dtype_set workarounds_refused_types(const workaround_table *table, const char *op_type) {
    dtype_set refused = 0;
    for (const workaround_row *row = table->rows; row->op_types; row++)
        if (!row->apply && text_find_word(row->op_types, op_type))
            refused |= row->types;
    return refused;
}

onnx_value *node_data(const onnx_node *node) {
    return onnx_input(node, strcmp(node->op_type, "Where") == 0);
}

bool is_from_webnn(const onnx_node *node, const char *name) {
    return node->mark & FROM_WEBNN && strcspn(node->origin, ":/") == strlen(name) &&
           strncmp(node->origin, name, strlen(name)) == 0;
}

onnx_value *settle(onnx_value *result) {
    result->producer->mark |= SETTLED;
    return result;
}

onnx_value *emit_twin(onnx_model *model, const onnx_node *node) {
    onnx_node *twin = onnx_add_node(model, "", node->op_type, node->inputs, node->input_count);
    onnx_copy_attributes(model, twin, node);
    return settle(emit_result(model, twin, onnx_dtype(node->outputs[0]), node->outputs[0]->shape));
}

onnx_value *emit_remainder(onnx_model *model, onnx_value *a, onnx_value *b, onnx_value *quotient) {
    return EMIT(model, "Sub", a, EMIT(model, "Mul", quotient, b));
}

const char *node_label(const onnx_node *node) {
    return node->origin[0] ? node->origin : onnx_name(onnx_output(node, 0));
}

rabbet_status refuse_node(const onnx_node *node, rabbet_dtype dtype, const char *reason, rabbet_error *error) {
    const char *label = node->origin[0] ? node->origin : node->op_type;
    return fail(error, RABBET_UNSUPPORTED, "it cannot do '%.*s' in %s exactly: %s",
                node->mark & FROM_WEBNN ? (int)strcspn(label, "/") : 200, label, rabbet_dtype_name(dtype), reason);
}

static bool is_slash_and_number(const char *text) {
    return text && text[0] == '/' && text[1] && !text[1 + strspn(text + 1, "0123456789")];
}

/* The builder names each node after its WebNN operator, such as "relu/4" or "relu:label/4", and each value with a
 * number alone. The names survive when a graph is saved, edited or merged into another model. */
static bool is_named_by_builder(const onnx_node *node) {
    char name[64] = "";
    if (!is_slash_and_number(strchr(node->origin, '/')))
        return false;
    text_append(name, sizeof name, "%.*s", (int)strcspn(node->origin, ":/"), node->origin);
    if (strcmp(name, "output") == 0)
        return onnx_is(node, "", "Identity") && onnx_producer(node_data(node)) && node_data(node)->producer->mark;
    return is_slash_and_number(onnx_name(onnx_output(node, 0))) &&
           (operator_find(name) || strcmp(name, ORIGIN_INDICES) == 0);
}

bool is_small(const onnx_value *value) {
    for (int step = 0;
         step < MOST_STEPS && onnx_is(onnx_producer(value), "", "Cast Expand Reshape Squeeze Unsqueeze") &&
         onnx_input(value->producer, 0);
         step++)
        value = value->producer->inputs[0];
    rabbet_dtype dtype = onnx_dtype(value);
    bool counts_tokens = value->is_input && dtype && dtype_is_exact(dtype) &&
                         (name_has_word(onnx_name(value), "mask") || name_has_word(onnx_name(value), "position"));
    return !value->depends_on_data || counts_tokens || DTYPE_BIT(dtype) & (BYTE_TYPES | DTYPE_BIT(RABBET_BOOL));
}

static bool follows_product(const onnx_value *value, int steps_left) {
    const onnx_node *node = onnx_producer(value);
    if (onnx_is(node, "", "Conv ConvTranspose Gemm MatMul"))
        return true;
    return node && steps_left &&
           (follows_product(onnx_input(node, 0), steps_left - 1) ||
            follows_product(onnx_input(node, 1), steps_left - 1));
}

/* A softmax in plain operators takes the exponential of its input less the maximum. */
static bool is_in_softmax(const onnx_node *node) {
    const onnx_use *use = onnx_sole_use(node->outputs[0]);
    const onnx_node *difference = onnx_is(node, "", "Exp") ? node->inputs[0]->producer : use ? use->node : NULL;
    return onnx_is(difference, "", "Sub") && onnx_is(onnx_producer(onnx_input(difference, 1)), "", "ReduceMax");
}

static bool is_in_scope(const onnx_node *node, workaround_scope scope, const rewrite_settings *settings) {
    if (scope == SATURATING_NODES)
        return isa_saturates_byte_products() &&
               !(settings->optimizes && onnx_constant(onnx_input(node, product_weights_index(node))));
    if (scope == ANY_NODE || node->mark & FROM_WEBNN)
        return true;
    if (scope == WEBNN_NODES ||
        (scope == UNFUSED_NODES && (follows_product(node->outputs[0], MOST_STEPS + 1) || is_in_softmax(node))))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !is_small(node->inputs[i]))
            return true;
    return false;
}

static rabbet_status revise(onnx_model *model, const rewrite_settings *settings, onnx_node *node, bool *changed,
                            rabbet_error *error) {
    rabbet_dtype dtype = onnx_dtype(node_data(node));
    if (!dtype || node->output_count != 1 || !onnx_dtype(node->outputs[0]) || node->mark & SETTLED || node->subgraphs)
        return RABBET_OK;
    for (const workaround_row *row = settings->workarounds->rows; row->op_types; row++) {
        if (!(row->types & DTYPE_BIT(dtype)) || !onnx_is(node, "", row->op_types) || model->opset < row->first_opset ||
            !is_in_scope(node, row->scope, settings) ||
            (row->apply == activate_on_own_kernel && !settings->runs_own_operators))
            continue;
        if (!row->apply)
            return refuse_node(node, dtype, "it would compute in floats", error);
        onnx_node *before = node->previous;
        onnx_seek(model, node, node->origin);
        onnx_value *result = row->apply(model, node);
        if (!result)
            continue;
        onnx_redefine(model, node->outputs[0], result);
        for (onnx_node *made = node->previous; made != before; made = made->previous)
            made->mark |= node->mark & FROM_WEBNN;
        onnx_remove(model, node);
        *changed = true;
        break;
    }
    return RABBET_OK;
}

static rabbet_status refuse_faults(const onnx_model *model, const fault_row *rows, rabbet_error *error) {
    ONNX_EACH_NODE (node, model)
        for (const fault_row *row = rows; row->reason && !onnx_is_exit(node); row++) {
            if ((row->op_types && !onnx_is(node, "", row->op_types)) || (row->applies && !row->applies(model, node)))
                continue;
            return fail(error, RABBET_UNSUPPORTED, "it would get the %s node '%.200s' wrong, since it %s (seen on %s)",
                        node->op_type, node_label(node), row->reason, row->seen_on);
        }
    return RABBET_OK;
}

/* Opset 29 added some operators, and gave others new meanings. It gave a few more only further attributes and types,
 * which the vendor then refuses by itself. A model without any of that is as much one of opset 28. */
static bool means_the_same_in_opset_28(const onnx_model *model) {
    ONNX_EACH_NODE (node, model)
        if (onnx_is(node, "",
                    "DequantizePacked Expm1 GeGLU GroupedMatMul HammingWindow Log1p LogCumSumExp "
                    "MeanVarianceNormalization Pack Unpack") ||
            (onnx_is(node, "", "Gemm") && (onnx_input_shape(node, 0).rank != 2 || onnx_input_shape(node, 1).rank != 2)))
            return false;
    return true;
}

rabbet_status apply_workarounds(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    const workaround_table *table = settings->workarounds;
    TRY(refuse_faults(model, table->faults, error));
    onnx_value *mask;
    onnx_sums_mask(model, &mask);
    ONNX_EACH_NODE (node, model) {
        node->mark = is_named_by_builder(node) ? FROM_WEBNN : 0;
        /* Sessions find a decoder's mask by its sum, so that must stay a sum. */
        const onnx_node *cast = onnx_producer(onnx_input(node, 0));
        if (mask && onnx_input(onnx_is(cast, "", "Cast") ? cast : node, 0) == mask)
            node->mark |= SETTLED;
    }
    bool changed = true;
    for (int round = 0; changed && !model->exhausted; round++) {
        if (round == MOST_ROUNDS)
            return fail(error, RABBET_UNSUPPORTED, "each of its workarounds needs another");
        changed = false;
        ONNX_EACH_NODE (node, model)
            TRY(revise(model, settings, node, &changed, error));
    }
    if (table->lacks_opset_29 && model->opset == 29 && means_the_same_in_opset_28(model)) {
        model->opset = 28;
        model->changed = true;
    }
    if (!table->needs_guards)
        return RABBET_OK;
    TRY(check_narrowed_integers(model, error));
    return add_guards(model, settings->source_dir, error);
}
