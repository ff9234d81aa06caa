/* Handing ONNX's Attention, and ONNX Runtime's Attention and MultiHeadAttention, to rabbet's kernel. */
#include "base/checked.h"
#include "onnx/emit.h"
#include "onnx/operators/operators.h"
#include "onnx/rules.h"
#include "onnx/symbols.h"
#include "rewrite/fuse/heads.h"
#include "rewrite/passes.h"

#include <float.h>
#include <math.h>

static const char *const operand_names[] = {"query", "key", "value"};
static const char unknown_heads[] = "its queries, keys and values are not known to be float32 heads of one fixed size";
static const char uneven_lengths[] = "it is causal, and is not known to have one new key for each query";

/* An operand is [batch, heads, positions, size], or has `heads` side by side in its last axis. Returns their size. */
static int64_t read_operand(onnx_value *value, int64_t heads, head_operand *out) {
    if (onnx_dtype(value) != RABBET_FLOAT32 || (value->shape.rank != 3 && value->shape.rank != HEAD_AXES))
        return 0;
    bool is_row = value->shape.rank == 3;
    int64_t width = size_of(value, value->shape.rank - 1);
    *out = (head_operand){value, is_row ? HEADS_IN_ROW : HEADS_FIRST, .heads = is_row ? heads : size_of(value, 1)};
    if (own_check_count("", out->heads, NULL) || own_check_count("", width, NULL))
        return 0;
    return !is_row ? width : width % heads ? 0 : width / heads;
}

static bool read_operands(const onnx_match *match, int64_t heads, int64_t key_heads, attention_plan *plan) {
    head_operand *operands = plan->operands;
    for (size_t i = 0; i < COUNT_OF(operand_names); i++) {
        int64_t size = read_operand(onnx_bound(match, operand_names[i]), i ? key_heads : heads, &operands[i]);
        plan->head_size = i ? plan->head_size : size;
        if (!size || size != plan->head_size)
            return false;
    }
    return operands[1].heads == operands[2].heads && operands[0].heads % operands[1].heads == 0;
}

/* Both caches come with a past and a present, or neither does. */
static bool caches_fit(const onnx_match *match) {
    bool has_past = onnx_bound(match, "past_key");
    return has_past == !!onnx_bound(match, "past_value") && has_past == !!onnx_bound(match, "present_key") &&
           has_past == !!onnx_bound(match, "present_value");
}

/* Where there are more new keys than queries, the vendor's causal masks follow no one rule. */
static bool has_key_for_each_query(const attention_plan *plan) {
    const onnx_shape *queries = &plan->operands[ATTENTION_QUERY].value->shape;
    const onnx_shape *keys = &plan->operands[ATTENTION_KEY].value->shape;
    return onnx_sizes_equal(onnx_shape_at(queries, queries->rank - 2), onnx_shape_at(keys, keys->rank - 2));
}

static head_view view_of_heads(const onnx_value *value) {
    head_view view = {.order = {AXIS_BATCH, AXIS_HEAD, AXIS_POSITION, AXIS_ELEMENT}};
    for (size_t axis = 0; axis < HEAD_AXES; axis++)
        view.sizes[axis] = onnx_shape_at(&value->shape, axis);
    return view;
}

/* The caches grow by a Concat, as they do in a plain export. */
static void replace_node(onnx_model *model, const onnx_match *match, attention_plan *plan) {
    const onnx_node *node = onnx_bound_node(match, "y");
    head_layout layout = plan->operands[ATTENTION_QUERY].layout;
    float scale = onnx_float(node, "scale", 0);
    plan->scale = scale != 0 ? scale : 1 / sqrtf((float)plan->head_size);
    plan->past_key = plan->is_causal ? onnx_bound(match, "past_key") : NULL;
    for (size_t i = 0; i < COUNT_OF(plan->operands); i++) {
        head_operand *operand = &plan->operands[i];
        onnx_value *past = i ? onnx_bound(match, i == ATTENTION_KEY ? "past_key" : "past_value") : NULL;
        onnx_value *added = operand->value;
        if (past && operand->layout == HEADS_IN_ROW) {
            added = EMIT(model, "Reshape", added, EMIT_INTEGERS(model, 0, 0, operand->heads, plan->head_size));
            added = emit_transpose(model, added, (int64_t[]){0, 2, 1, 3});
        }
        if (past) {
            operand->value = onnx_bound(match, i == ATTENTION_KEY ? "present_key" : "present_value");
            operand->layout = HEADS_FIRST;
            onnx_redefine(model, operand->value, emit_concat(model, ONNX_VALUES(past, added), 2));
        } else if (operand->layout == HEADS_FIRST) {
            head_operand earlier = heads_trace_back(model, added, view_of_heads(added), false);
            *operand = earlier.value && earlier.heads == operand->heads ? earlier : *operand;
        }
    }
    emit_attention(model, plan, onnx_bound(match, "y"), layout);
}

static const onnx_step standard_steps[] = {
    {"y present_key present_value", "Attention", "query key value mask? past_key? past_value?",
     "is_causal=0|1 q_num_heads=* kv_num_heads=* scale=* softcap=0 softmax_precision=* qk_matmul_output_mode=*"},
    {0},
};

static const char *replace_standard(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    onnx_value *mask = onnx_bound(match, "mask");
    attention_plan plan = {.is_causal = onnx_int(node, "is_causal", 0), .zeroes_masked = true};
    if (!node || !read_operands(match, onnx_int(node, "q_num_heads", 0), onnx_int(node, "kv_num_heads", 0), &plan))
        return unknown_heads;
    if (plan.is_causal && !has_key_for_each_query(&plan))
        return uneven_lengths;
    if (!caches_fit(match) || !(onnx_float(node, "scale", 1) > 0))
        return "it has only some of its caches, or a scale that is not positive";
    if (mask && onnx_dtype(mask) != RABBET_BOOL && onnx_dtype(mask) != RABBET_FLOAT32)
        return "its mask is neither float32 nor bool";
    const onnx_shape *keys = &onnx_bound(match, "key")->shape;
    if (mask && model->opset > 23 &&
        (onnx_bound(match, "past_key") ||
         !onnx_sizes_equal(onnx_shape_at(&mask->shape, mask->shape.rank - 1), onnx_shape_at(keys, keys->rank - 2))))
        return "its mask may be shorter than its keys";
    const onnx_value *like = plan.operands[ATTENTION_QUERY].value;
    /* To the vendor, the lowest float hides a key as minus infinity does. That shows in a row that has no other. */
    if (mask && onnx_dtype(mask) == RABBET_FLOAT32)
        plan.terms[plan.term_count++] =
            EMIT(model, "Where", EMIT(model, "Equal", mask, emit_scalar(model, like, -FLT_MAX)),
                 emit_scalar(model, like, -INFINITY), mask);
    else if (mask)
        plan.terms[plan.term_count++] =
            EMIT(model, "Where", mask, emit_scalar(model, like, 0), emit_scalar(model, like, -INFINITY));
    replace_node(model, match, &plan);
    return NULL;
}

static onnx_value *emit_measure(onnx_model *model, onnx_value *value, int64_t axis) {
    return EMIT(model, "Gather", EMIT(model, "Shape", value),
                emit_number(model, RABBET_INT64, rabbet_real((double)axis)));
}

/* A mask of rank 1 is known to hold one length for each row only if it was summed. It may also hold starts. */
static bool can_read_padding(const onnx_model *model, const onnx_value *mask) {
    return !mask || (onnx_dtype(mask) == RABBET_INT32 && model->opset >= 11 &&
                     (mask->shape.rank == 2 || mask->shape.rank == 3 ||
                      (mask->shape.rank == 1 && (onnx_is(mask->producer, "", "ReduceSum") ||
                                                 onnx_is(mask->producer, ONNX_MICROSOFT, "EmbedLayerNormalization")))));
}

/* ONNX Runtime adds up the padding's mask and the bias, and then adds the scores to that. */
static void add_vendor_terms(onnx_model *model, const onnx_match *match, attention_plan *plan) {
    onnx_value *mask = onnx_bound(match, "mask");
    onnx_value *query = plan->operands[ATTENTION_QUERY].value;
    if (mask) {
        onnx_value *zero = emit_scalar(model, mask, 0);
        onnx_value *shown;
        if (mask->shape.rank == 1) {
            onnx_value *keys = emit_cast(model, emit_measure(model, onnx_bound(match, "input"), 1), RABBET_INT32);
            shown = EMIT(model, "Less", EMIT(model, "Range", zero, keys, emit_scalar(model, mask, 1)),
                         EMIT(model, "Reshape", mask, EMIT_INTEGERS(model, -1, 1, 1, 1)));
        } else {
            onnx_value *rows = mask->shape.rank == 2
                                   ? EMIT_INTEGERS(model, 1)
                                   : EMIT(model, "Gather", EMIT(model, "Shape", mask), EMIT_INTEGERS(model, 1));
            onnx_value *shape =
                emit_concat(model, ONNX_VALUES(EMIT_INTEGERS(model, 0, 1), rows, EMIT_INTEGERS(model, -1)), 0);
            shown = EMIT(model, "Greater", EMIT(model, "Reshape", mask, shape), zero);
        }
        float fill = onnx_float(onnx_bound_node(match, "y"), "mask_filter_value", -10000);
        plan->terms[plan->term_count++] =
            EMIT(model, "Where", shown, emit_scalar(model, query, 0), emit_scalar(model, query, fill));
    }
    if (onnx_bound(match, "score_bias"))
        plan->terms[plan->term_count++] = onnx_bound(match, "score_bias");
}

static const onnx_step multi_head_steps[] = {
    {"y present_key present_value", ONNX_MICROSOFT ".MultiHeadAttention",
     "query key? value? bias? mask? score_bias? past_key? past_value?",
     "num_heads=* scale=* mask_filter_value=* unidirectional=0|1"},
    {0},
};

static const char *replace_multi_head(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    onnx_value *bias = onnx_bound(match, "bias");
    const onnx_value *mask = onnx_bound(match, "mask");
    int64_t heads = onnx_int(node, "num_heads", 0);
    attention_plan plan = {.is_causal = onnx_int(node, "unidirectional", 0)};
    if (!node || !read_operands(match, heads, heads, &plan) || plan.operands[ATTENTION_QUERY].layout != HEADS_IN_ROW)
        return unknown_heads;
    if (plan.is_causal && !has_key_for_each_query(&plan))
        return uneven_lengths;
    int64_t width = heads * plan.head_size;
    if (!can_read_padding(model, mask) || (mask && mask->shape.rank == 1) ||
        (plan.is_causal && (mask || onnx_bound(match, "score_bias"))))
        return "its mask is a list of lengths, or comes on top of a causal one";
    if (!caches_fit(match) || (bias && (!onnx_shape_equal(&bias->shape, &ONNX_SHAPE(3 * width)) || model->opset < 10)))
        return "it has only some of its caches, or a bias of an unknown size";
    /* Keys and values that come in heads have their bias already. */
    for (size_t i = 0; bias && i < COUNT_OF(plan.operands); i++)
        if (plan.operands[i].layout == HEADS_IN_ROW)
            plan.operands[i].value =
                EMIT(model, "Add", plan.operands[i].value, emit_slice(model, bias, 0, (int64_t)i * width, width, 1));
    add_vendor_terms(model, match, &plan);
    replace_node(model, match, &plan);
    return NULL;
}

static const onnx_step projecting_steps[] = {
    {"y", ONNX_MICROSOFT ".Attention", "input weights bias? mask? past? score_bias?",
     "num_heads=* scale=* mask_filter_value=* qkv_hidden_sizes=* unidirectional=0 do_rotary=0"},
    {0},
};

static const char *replace_projecting(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    onnx_value *weights = onnx_bound(match, "weights");
    int64_t heads = onnx_int(node, "num_heads", 0);
    int64_t width = onnx_shape_at(&weights->shape, 1).size / 3;
    size_t count;
    const int64_t *widths = onnx_ints(node, "qkv_hidden_sizes", &count);
    bool fits = node && onnx_dtype(weights) == RABBET_FLOAT32 && !own_check_count("", heads, NULL) &&
                !own_check_count("", width, NULL) && size_of(weights, 1) == 3 * width && width % heads == 0;
    for (size_t i = 0; fits && i < count; i++)
        fits = widths[i] == width;
    if (!fits)
        return unknown_heads;
    if (onnx_bound(match, "past") || !can_read_padding(model, onnx_bound(match, "mask")))
        return "it has a cache of its own, or a mask of an unusual form";
    onnx_value *joined = EMIT(model, "MatMul", onnx_bound(match, "input"), weights);
    joined = onnx_bound(match, "bias") ? EMIT(model, "Add", joined, onnx_bound(match, "bias")) : joined;
    attention_plan plan = {.head_size = width / heads};
    for (size_t i = 0; i < COUNT_OF(plan.operands); i++)
        plan.operands[i] = (head_operand){joined, HEADS_IN_ROW, heads, .offset = (int64_t)i * width};
    add_vendor_terms(model, match, &plan);
    replace_node(model, match, &plan);
    return NULL;
}

rabbet_status fuse_attention_nodes(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    static const onnx_pattern patterns[] = {
        {"Attention", standard_steps, "y present_key present_value", replace_standard},
        {"MultiHeadAttention", multi_head_steps, "y present_key present_value", replace_multi_head},
        {"ONNX Runtime's Attention", projecting_steps, "y", replace_projecting}};
    (void)error;
    bool has_any = false;
    ONNX_EACH_NODE (node, model) {
        node->mark = 0;
        has_any |= onnx_is(node, "", "Attention") || onnx_is(node, ONNX_MICROSOFT, "Attention MultiHeadAttention");
    }
    if (!has_any)
        return RABBET_OK;
    onnx_infer_symbols(model);
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        onnx_replace_all(model, &patterns[i], settings->sink, NULL);
    onnx_remove_unused(model);
    onnx_infer(model);
    return RABBET_OK;
}
