/* Finding attention that is spelt in plain operators.
 *
 * Exporters put scalings, masks, casts and reshapes in too many orders for a pattern. So this starts at each Softmax,
 * walks back to the product of queries and keys and on to the product with values, and then outwards from those.
 */
#include "base/checked.h"
#include "onnx/decoder.h"
#include "onnx/emit.h"
#include "onnx/operators/operators.h"
#include "onnx/rules.h"
#include "onnx/symbols.h"
#include "rewrite/fuse/heads.h"
#include "rewrite/passes.h"

typedef struct layer {
    onnx_node *softmax;
    /** From the Softmax's input back to the product's result. */
    onnx_value *scores[LONGEST_WALK];
    size_t score_count;
    /** From the Softmax's result on to the input of `context`, which is the product with the values. */
    onnx_value *weights[LONGEST_WALK];
    size_t weight_count;
    onnx_node *context;
    attention_plan plan;
} layer;

static bool find_scores(onnx_value *value, layer *found) {
    const onnx_node *node = onnx_producer(value);
    if (!node || onnx_output(node, 0) != value || found->score_count == LONGEST_WALK)
        return false;
    found->scores[found->score_count++] = value;
    if (onnx_is(node, "", "MatMul") && onnx_input(node, 0) && onnx_input(node, 1) && node->inputs[0]->depends_on_data &&
        node->inputs[1]->depends_on_data)
        return true;
    size_t first = onnx_is(node, "", "Where");
    size_t count = onnx_is(node, "", "Add Mul Where") ? 2 : is_copy(node) || onnx_is(node, "", "Div Reshape");
    for (size_t i = first; i < first + count; i++)
        if (find_scores(onnx_input(node, i), found))
            return true;
    found->score_count--;
    return false;
}

/* PyTorch's scaled_dot_product_attention has Where(IsNaN(weights), 0, weights). */
static onnx_value *after_nan_guard(const onnx_value *weights) {
    const onnx_node *guard = NULL;
    size_t readers = 0;
    float zero;
    ONNX_EACH_USE (use, weights) {
        readers += !onnx_is(use->node, "", "Shape");
        guard = onnx_is(use->node, "", "Where") && use->index == 2 ? use->node : guard;
    }
    const onnx_node *test = onnx_producer(onnx_input(guard, 0));
    return readers == 2 && onnx_is(test, "", "IsNaN") && onnx_input(test, 0) == weights &&
                   onnx_sole_use(guard->inputs[0]) && evaluate_scalar(guard->inputs[1], &zero) && zero == 0
               ? onnx_output(guard, 0)
               : NULL;
}

/* Exports with output_attentions also give the weights as an output of their graph. */
static onnx_node *reader_besides_exit(const onnx_value *value) {
    const onnx_use *first = value->uses;
    const onnx_use *second = first ? first->next : NULL;
    const onnx_node *exit = value->producer->graph->exit;
    if (!second || second->next || (first->node == exit) == (second->node == exit))
        return NULL;
    onnx_node *reader = first->node == exit ? second->node : first->node;
    return reader->graph == exit->graph ? reader : NULL;
}

static bool find_context(layer *found) {
    for (onnx_value *value = onnx_output(found->softmax, 0); value && found->weight_count < LONGEST_WALK;) {
        onnx_node *reader = sole_reader(value);
        onnx_value *guarded = after_nan_guard(value);
        if (!reader && !found->plan.weights && (reader = reader_besides_exit(value)))
            found->plan.weights = value;
        found->weights[found->weight_count++] = value;
        found->plan.zeroes_nan |= guarded != NULL;
        if (!guarded && onnx_input(reader, 0) != value)
            return false;
        if (!guarded && onnx_is(reader, "", "MatMul")) {
            found->context = reader;
            return onnx_input(reader, 1) && onnx_output(reader, 0) && !(found->plan.weights && found->plan.zeroes_nan);
        }
        value = guarded ? guarded : is_copy(reader) || onnx_is(reader, "", "Reshape") ? onnx_output(reader, 0) : NULL;
    }
    return false;
}

/* Which input of the node that gives scores[index] has the scores before it. */
static size_t scores_input(const layer *found, size_t index) {
    const onnx_node *node = found->scores[index]->producer;
    size_t input = 0;
    while (node->inputs[input] != found->scores[index + 1])
        input++;
    return input;
}

/* Products of rank 3 have the heads in their batch. Some tensor near them still shows how many there are. */
static int64_t count_heads(const layer *found, const onnx_value *query) {
    for (size_t i = 0; i < found->score_count; i++)
        if (found->scores[i]->shape.rank == HEAD_AXES)
            return size_of(found->scores[i], AXIS_HEAD);
    const onnx_node *node = query->producer;
    onnx_shape before = onnx_input_shape(node, 0);
    bool merges_heads = onnx_is(node, "", "Reshape") && before.rank == HEAD_AXES &&
                        onnx_sizes_equal(onnx_shape_at(&before, AXIS_POSITION), onnx_shape_at(&query->shape, 1));
    return merges_heads && before.sizes[AXIS_HEAD] > 0 ? before.sizes[AXIS_HEAD] : 1;
}

/* Of an operand of a product, or of scores, which then have their keys in the place of the elements. */
static bool view_of_matrices(onnx_model *model, const onnx_value *value, int64_t heads, bool is_transposed,
                             head_view *out) {
    const onnx_shape *shape = &value->shape;
    *out = (head_view){.order = {AXIS_BATCH, AXIS_HEAD, is_transposed ? AXIS_ELEMENT : AXIS_POSITION,
                                 is_transposed ? AXIS_POSITION : AXIS_ELEMENT}};
    out->sizes[AXIS_HEAD] = shape->rank == HEAD_AXES ? onnx_shape_at(shape, 1) : (onnx_size){heads, NULL};
    out->sizes[AXIS_BATCH] =
        onnx_size_quotient(model, onnx_shape_at(shape, 0), (onnx_size){shape->rank == HEAD_AXES ? 1 : heads, NULL});
    out->sizes[out->order[2]] = onnx_shape_at(shape, shape->rank - 2);
    out->sizes[out->order[3]] = onnx_shape_at(shape, shape->rank - 1);
    return (shape->rank == HEAD_AXES || shape->rank == HEAD_AXES - 1) && out->sizes[AXIS_HEAD].size > 0 &&
           (out->sizes[AXIS_BATCH].size >= 0 || out->sizes[AXIS_BATCH].symbol);
}

/* Returns why the values between the two products cannot vanish, or NULL. */
static const char *check_middle(onnx_model *model, const layer *found, int64_t heads) {
    head_view first = {0};
    for (size_t i = 0; i < found->score_count + found->weight_count; i++) {
        const onnx_value *value = i < found->score_count ? found->scores[i] : found->weights[i - found->score_count];
        head_view view;
        bool fits = view_of_matrices(model, value, heads, false, &view) && view.sizes[AXIS_HEAD].size == heads;
        first = i ? first : view;
        for (size_t axis = 0; axis < HEAD_AXES; axis++)
            fits = fits && onnx_sizes_equal(view.sizes[axis], first.sizes[axis]);
        if (!fits)
            return "its scores are not known to be [batch, heads, queries, keys] throughout, with a fixed number of "
                   "heads";
        if (i < found->score_count && !sole_reader(value))
            return "its scores are used elsewhere too";
    }
    const onnx_shape *shape = &found->scores[0]->shape;
    if (onnx_shape_axis(shape, onnx_int(found->softmax, "axis", model->opset < 13 ? 1 : -1)) != shape->rank - 1)
        return "its softmax is not over the keys alone";
    return NULL;
}

/* A mask that is expanded to the shape of the scores may as well be broadcast. */
static onnx_value *unexpanded(const layer *found, onnx_value *mask) {
    const onnx_node *node = mask->producer;
    if (onnx_is(node, "", "Cast") && onnx_dtype(onnx_input(node, 0)) == onnx_dtype(mask))
        node = onnx_producer(node->inputs[0]);
    const onnx_node *measure = onnx_producer(onnx_input(node, 1));
    for (size_t i = 0; onnx_is(node, "", "Expand") && onnx_is(measure, "", "Shape") && i < found->score_count; i++)
        if (onnx_input(measure, 0) == found->scores[i] && node->inputs[0])
            return node->inputs[0];
    return mask;
}

/* Reads the scalings and the terms in the order in which they apply. A term that replaces is still only its mask. */
static const char *read_middle(layer *found, float *out_fills) {
    attention_plan *plan = &found->plan;
    plan->scale = 1;
    for (size_t i = found->score_count - 1; i--;) {
        const onnx_node *node = found->scores[i]->producer;
        size_t input = scores_input(found, i);
        float factor;
        if (onnx_is(node, "", "Div Mul")) {
            if (plan->term_count || read_scaling(node, &factor) != found->scores[i + 1])
                return "its scores are scaled after a mask, or by something other than a known number";
            plan->scale *= factor;
        }
        if (!onnx_is(node, "", "Add Where"))
            continue;
        bool replaces = onnx_is(node, "", "Where");
        onnx_value *term = onnx_input(node, replaces ? 0 : 1 - input);
        size_t rank = found->scores[i + 1]->shape.rank;
        if (!term || term->shape.rank > rank || plan->term_count == MOST_SCORE_TERMS)
            return "it has more than three masks and biases, or one whose rank is unknown or too high";
        const onnx_shape *scores = &found->scores[i + 1]->shape;
        int64_t outer = onnx_shape_at(&term->shape, term->shape.rank - 3).size;
        if (outer > 1 && onnx_shape_at(scores, rank - 3).size == 1)
            return "a mask or a bias of its has more heads than its scores";
        if (replaces && (!evaluate_scalar(onnx_input(node, 3 - input), &out_fills[plan->term_count]) ||
                         !(out_fills[plan->term_count] < 0) || node->inputs[3 - input]->shape.rank > rank))
            return "its mask fills scores with something other than a known negative number";
        plan->replacing_terms |= (unsigned)replaces << plan->term_count;
        plan->folded_terms |= (unsigned)(rank < HEAD_AXES && unexpanded(found, term)->shape.rank == rank)
                              << plan->term_count;
        plan->terms[plan->term_count++] = unexpanded(found, term);
    }
    return NULL;
}

/* Each mask becomes its fill where it hides, and 0 elsewhere. */
static void emit_replacing_terms(onnx_model *model, layer *found, const float *fills) {
    for (size_t i = found->score_count - 1, term = 0; i--;) {
        const onnx_node *node = found->scores[i]->producer;
        if (onnx_is(node, "", "Where")) {
            bool keeps = scores_input(found, i) == 1;
            found->plan.terms[term] = EMIT(model, "Where", found->plan.terms[term],
                                           emit_scalar(model, found->scores[i], keeps ? 0 : fills[term]),
                                           emit_scalar(model, found->scores[i], keeps ? fills[term] : 0));
        }
        term += onnx_is(node, "", "Add Where");
    }
}

/* Gives a size as a vector of one element, from the first of `sources` that has it and is ready before `reader`. */
static onnx_value *emit_size(onnx_model *model, onnx_size size, onnx_value *const *sources, size_t count,
                             const onnx_node *reader) {
    if (size.size >= 0)
        return EMIT_INTEGERS(model, size.size);
    for (size_t i = 0; i < count * HEAD_AXES; i++) {
        onnx_value *source = sources[i / HEAD_AXES];
        const onnx_node *maker = source->producer;
        int64_t times = onnx_size_quotient(model, size, onnx_shape_at(&source->shape, i % HEAD_AXES)).size;
        if (times < 1 || (maker && (maker->order >= reader->order || !onnx_ancestor_in(maker->graph, reader))))
            continue;
        onnx_value *taken = EMIT(model, "Gather", EMIT(model, "Shape", source), EMIT_INTEGERS(model, i % HEAD_AXES));
        return times == 1 ? taken : EMIT(model, "Mul", taken, EMIT_INTEGERS(model, times));
    }
    return NULL;
}

/* A value that is only measured would still be computed. Its sizes are taken from values that stay instead: that of
 * its last axis from `for_last`, and the others from `for_others`. */
static void measure_elsewhere(onnx_model *model, onnx_value *const *values, size_t value_count,
                              onnx_value *const *for_others, size_t other_count, onnx_value *for_last) {
    for (size_t i = 0; i < value_count; i++)
        ONNX_EACH_USE (use, values[i]) {
            onnx_value *shape = onnx_is(use->node, "", "Shape") ? onnx_output(use->node, 0) : NULL;
            const onnx_contents *list = shape && shape->uses ? shape->contents : NULL;
            size_t first = onnx_shape_axis(&values[i]->shape, onnx_int(use->node, "start", 0));
            onnx_value *sizes[ONNX_MOST_AXES];
            size_t count = 0;
            onnx_seek(model, use->node, use->node->origin);
            for (; list && first < values[i]->shape.rank && count < list->count; count++) {
                bool is_last = for_last && first + count + 1 == values[i]->shape.rank;
                sizes[count] = emit_size(model, list->items[count], is_last ? &for_last : for_others,
                                         is_last ? 1 : other_count, use->node);
                if (!sizes[count])
                    break;
            }
            if (count && count == list->count)
                onnx_redefine(model, shape, emit_concat(model, sizes, count, 0));
        }
}

/* The index of a model's output among its ports, in which one that the graph lists twice counts once. -1 for NULL. */
static int64_t port_of(const onnx_model *model, const onnx_value *output) {
    const onnx_node *exit = model->graph->exit;
    int64_t index = 0;
    for (size_t i = 0; output && exit->inputs[i] != output; i++) {
        bool is_first = true;
        ONNX_EACH_USE (use, exit->inputs[i])
            is_first &= use->node != exit || use->index >= i;
        index += is_first;
    }
    return output ? index : -1;
}

static void replace(onnx_model *model, layer *found, const float *fills, const head_operand *result) {
    head_operand *operands = found->plan.operands;
    onnx_seek(model, found->context, found->softmax->origin);
    emit_replacing_terms(model, found, fills);
    found->plan.weights_port = found->plan.weights ? port_of(model, onnx_output_for(found->plan.weights)) : -1;
    emit_attention(model, &found->plan, result->value, result->layout);
    onnx_value *queries[] = {result->value, operands[ATTENTION_QUERY].value};
    onnx_value *keys = operands[ATTENTION_KEY].value;
    for (size_t i = 0; i < COUNT_OF(found->plan.operands); i++)
        measure_elsewhere(model, operands[i].passed, operands[i].passed_count, &operands[i].value, 1, NULL);
    measure_elsewhere(model, found->scores, found->score_count, queries, COUNT_OF(queries), keys);
    measure_elsewhere(model, found->weights, found->weight_count, queries, COUNT_OF(queries), keys);
    measure_elsewhere(model, result->passed, result->passed_count, queries, COUNT_OF(queries), NULL);
}

/* Returns why the layer is left alone, or NULL. */
static const char *fuse(onnx_model *model, layer *found) {
    const onnx_node *product = found->scores[found->score_count - 1]->producer;
    onnx_value *given[] = {product->inputs[0], product->inputs[1], found->context->inputs[1],
                           found->context->outputs[0]};
    attention_plan *plan = &found->plan;
    int64_t heads = count_heads(found, given[ATTENTION_QUERY]);
    float fills[MOST_SCORE_TERMS] = {0};
    head_view views[COUNT_OF(given)];
    if (!is_float32(product) || !is_float32(found->context))
        return "it is not known to be in float32";
    const char *refusal = check_middle(model, found, heads);
    if (refusal || (refusal = read_middle(found, fills)))
        return refusal;
    plan->head_size = size_of(given[ATTENTION_QUERY], given[ATTENTION_QUERY]->shape.rank - 1);
    for (size_t i = 0; i < COUNT_OF(given); i++)
        if (!view_of_matrices(model, given[i], heads, i == ATTENTION_KEY, &views[i]) ||
            given[i]->shape.rank != (i <= ATTENTION_KEY ? product : found->context)->outputs[0]->shape.rank ||
            own_check_count("", plan->head_size, NULL) || views[i].sizes[AXIS_ELEMENT].size != plan->head_size)
            return "its queries, keys and values are not known to have heads of one fixed size";
    for (size_t i = 0; i < COUNT_OF(plan->operands); i++) {
        plan->operands[i] = heads_trace_back(model, given[i], views[i], i != ATTENTION_VALUE);
        plan->scale *= plan->operands[i].scale;
    }
    head_operand *key = &plan->operands[ATTENTION_KEY];
    head_operand result = heads_trace_forward(model, given[3], views[3]);
    int64_t key_heads = key->value ? key->heads : views[ATTENTION_KEY].sizes[AXIS_HEAD].size;
    if (plan->operands[ATTENTION_QUERY].heads != heads || result.heads != heads || own_check_count("", heads, NULL) ||
        plan->operands[ATTENTION_VALUE].heads != key_heads || heads % key_heads)
        return "its keys and values do not serve equal groups of its heads";
    if (!key->value) {
        bool is_folded = given[ATTENTION_KEY]->shape.rank < HEAD_AXES;
        onnx_seek(model, found->context, found->softmax->origin);
        *key = (head_operand){
            emit_transpose(model, given[ATTENTION_KEY], is_folded ? (int64_t[]){0, 2, 1} : (int64_t[]){0, 1, 3, 2}),
            is_folded ? HEADS_IN_BATCH : HEADS_FIRST, .heads = key_heads};
    }
    replace(model, found, fills, &result);
    return NULL;
}

/* A mask has sizes of its own, which would hide from inference that the scores keep theirs. */
static void mark_scores(const layer *found) {
    for (size_t i = 0; i + 1 < found->score_count; i++)
        if (onnx_is(found->scores[i]->producer, "", "Add Where"))
            found->scores[i]->producer->mark = 1 + (unsigned)scores_input(found, i);
}

rabbet_status fuse_plain_attention(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    (void)error;
    bool has_any = false;
    ONNX_EACH_NODE (node, model)
        node->mark = 0;
    ONNX_EACH_NODE (node, model) {
        layer found = {.softmax = node};
        if (!onnx_is(node, "", "Softmax") || model->opset < 7 || !find_scores(onnx_input(node, 0), &found))
            continue;
        if (find_context(&found))
            mark_scores(&found);
        has_any = true;
    }
    if (!has_any)
        return RABBET_OK;
    onnx_infer_symbols(model);
    ONNX_EACH_NODE (node, model) {
        layer found = {.softmax = node};
        if (model->exhausted || !onnx_is(node, "", "Softmax") || !find_scores(onnx_input(node, 0), &found))
            continue;
        const char *refusal =
            find_context(&found) ? fuse(model, &found) : "its weights do not go only into a product with values";
        if (refusal)
            onnx_note_near_miss(model, settings->sink, "attention", node, refusal);
    }
    onnx_remove_unused(model);
    onnx_infer(model);
    return RABBET_OK;
}
