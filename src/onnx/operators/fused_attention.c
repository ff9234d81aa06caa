/* softmax(scale * query x key + terms) x value, in the place of the many ways that exporters spell it. */
#include "onnx/operators/fused_attention.h"

#include "base/checked.h"
#include "base/error.h"
#include "onnx/operators/operators.h"
#include "onnx/rules.h"

#include <math.h>
#include <string.h>

enum {
    /** Fewer queries than this attend by spans. */
    FEWEST_IN_A_BLOCK = 12,
    /** Each task has scratch memory of its own, so their number is bounded. */
    MOST_TASKS = 96
};

typedef struct node_state {
    int64_t heads;
    int64_t key_heads;
    int64_t head_size;
    int64_t layouts[3];
    int64_t offsets[3];
    int64_t result_layout;
    /** A bit for each term: it replaces scores; its rank is 3, with the heads in its batch. */
    int64_t replacing_terms;
    int64_t folded_terms;
    /** Query i sees the keys up to the i-th; with `follows_past`, up to the i-th of those after the past ones. */
    int64_t is_causal;
    int64_t follows_past;
    /** A query gives zeros in place of NaN: if all its scores are minus infinity; if its softmax is NaN at all. */
    int64_t zeroes_masked;
    int64_t zeroes_nan;
    /** The rank of the second output, which holds the softmax; 0 if there is none. */
    int64_t weights_rank;
    /** If only the model's caller reads those: which of the model's outputs they are. Otherwise -1. */
    int64_t weights_port;
    float scale;
    const attention_variant *variant;
} node_state;

/** An operand or a term. The stride along a size of 1 is 0, so that it broadcasts. */
typedef struct strided {
    float *data;
    size_t batch;
    size_t positions;
    size_t batch_stride;
    size_t head_stride;
    size_t stride;
} strided;

typedef struct job {
    const node_state *node;
    size_t size;
    size_t heads;
    size_t key_heads;
    size_t batch;
    size_t queries;
    size_t keys;
    size_t past;
    /** By ATTENTION_QUERY and so on. */
    strided operands[3];
    /** The keys and the values with each head in one piece, where they do not come so. Otherwise the data is NULL. */
    strided copies[2];
    strided terms[MOST_SCORE_TERMS];
    size_t term_count;
    strided result;
    /** Without data unless they are wanted. */
    strided weights;
    /** A unit is a block of queries, or the few that attend by spans together. */
    bool by_spans;
    size_t units;
    size_t tasks;
    float *scratch;
    size_t task_floats;
} job;

static float *row_of(const strided *tensor, size_t row, size_t head, size_t position) {
    return tensor->data + row * tensor->batch_stride + head * tensor->head_stride + position * tensor->stride;
}

static strided lay_out(head_layout form, size_t batch, size_t heads, size_t positions, size_t size, size_t width) {
    bool is_by_head = form == HEADS_FIRST || form == HEADS_IN_BATCH;
    return (strided){.batch = batch,
                     .positions = positions,
                     .batch_stride = batch > 1 ? positions * (is_by_head ? heads * size : width) : 0,
                     .head_stride = is_by_head ? positions * size : size,
                     .stride = positions == 1 ? 0
                               : is_by_head   ? size
                                              : width};
}

/* Returns the rank. */
static size_t shape_in(head_layout form, size_t batch, size_t heads, size_t positions, size_t size, size_t *out) {
    const size_t shapes[][4] = {{batch, heads, positions, size},
                                {batch * heads, positions, size},
                                {batch, positions, heads, size},
                                {batch, positions, heads * size}};
    memcpy(out, shapes[form], sizeof shapes[form]);
    return form == HEADS_FIRST || form == POSITIONS_FIRST ? 4 : 3;
}

static bool read_operand(job *work, const own_tensor *inputs, size_t which) {
    const own_tensor *tensor = &inputs[which];
    head_layout form = (head_layout)work->node->layouts[which];
    size_t heads = which == ATTENTION_QUERY ? work->heads : work->key_heads;
    size_t batch = tensor->shape[0] / (form == HEADS_IN_BATCH ? heads : 1);
    size_t positions = tensor->shape[form == HEADS_FIRST ? 2 : 1];
    size_t offset = (size_t)work->node->offsets[which];
    size_t width = form == HEADS_IN_ROW ? tensor->shape[2] : heads * work->size;
    size_t shape[4];
    size_t rank = shape_in(form, batch, heads, positions, work->size, shape);
    shape[2] = form == HEADS_IN_ROW ? width : shape[2];
    if (!own_has_shape(tensor, shape, rank) || offset > width || heads * work->size > width - offset)
        return false;
    const own_tensor *past = which == ATTENTION_QUERY ? NULL : &inputs[ATTENTION_PAST_KEY + which - ATTENTION_KEY];
    size_t room = past && own_grows_in_place(past, tensor->data) ? grown_room(positions) : positions;
    strided *operand = &work->operands[which];
    *operand = lay_out(form, batch, heads, room, work->size, width);
    operand->positions = positions;
    operand->data = tensor->count ? (float *)tensor->data + offset : NULL;
    return true;
}

static bool stretch(size_t *common, size_t size) {
    *common = *common == 1 ? size : *common;
    return size == 1 || size == *common;
}

/* One that is broadcast along the keys is told by its data, which is NULL until it has been copied out. */
static bool read_term(job *work, const own_tensor *tensor) {
    size_t shape[] = {1, 1, 1, 1};
    if (tensor->rank > COUNT_OF(shape))
        return false;
    memcpy(shape + COUNT_OF(shape) - tensor->rank, tensor->shape, tensor->rank * sizeof *shape);
    if (work->node->folded_terms >> work->term_count & 1 && shape[1] != 1) {
        if (shape[1] % work->heads)
            return false;
        shape[0] = shape[1] / work->heads;
        shape[1] = work->heads;
    }
    strided *term = &work->terms[work->term_count++];
    *term = lay_out(HEADS_FIRST, shape[0], shape[1], shape[2], work->keys, 0);
    term->head_stride *= shape[1] > 1;
    term->data = shape[3] == work->keys ? tensor->data : NULL;
    return stretch(&work->batch, shape[0]) && stretch(&work->queries, shape[2]) &&
           (shape[1] == 1 || shape[1] == work->heads) && (shape[3] == 1 || shape[3] == work->keys);
}

static bool read_inputs(job *work, const own_tensor *inputs) {
    for (size_t i = 0; i < COUNT_OF(work->operands); i++)
        if (!read_operand(work, inputs, i) || !stretch(&work->batch, work->operands[i].batch))
            return false;
    work->queries = work->operands[ATTENTION_QUERY].positions;
    work->keys = work->operands[ATTENTION_KEY].positions;
    work->past = work->node->follows_past ? inputs[ATTENTION_PAST_KEY].shape[2] : 0;
    for (size_t i = 0; i < MOST_SCORE_TERMS && inputs[ATTENTION_TERMS + i].present; i++)
        if (!read_term(work, &inputs[ATTENTION_TERMS + i]))
            return false;
    return work->operands[ATTENTION_VALUE].positions == work->keys && work->keys <= INT32_MAX &&
           (!work->node->is_causal || work->operands[ATTENTION_QUERY].positions == work->queries);
}

static void copy_head(void *user, size_t task) {
    const job *work = user;
    size_t row = task / work->key_heads;
    size_t head = task % work->key_heads;
    for (size_t i = 0; i < COUNT_OF(work->copies); i++)
        for (size_t key = 0; work->copies[i].data && row < work->copies[i].batch && key < work->keys; key++)
            memcpy(row_of(&work->copies[i], row, head, key), row_of(&work->operands[ATTENTION_KEY + i], row, head, key),
                   work->size * sizeof(float));
}

/** The queries of a unit: `count` positions of one head, or with `across_heads`, as many heads at one position. */
typedef struct unit {
    size_t row;
    size_t head;
    size_t first;
    size_t count;
    bool across_heads;
} unit;

static size_t member_stride(const strided *tensor, const unit *part) {
    return part->across_heads ? tensor->head_stride : tensor->stride;
}

static float *member_of(const strided *tensor, const unit *part, size_t index) {
    return row_of(tensor, part->row, part->head, part->first) + index * member_stride(tensor, part);
}

static attention_head head_of(const job *work, const unit *part) {
    const float *starts[2];
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        starts[i] = row_of(work->copies[i].data ? &work->copies[i] : &work->operands[ATTENTION_KEY + i], part->row,
                           part->head / (work->heads / work->key_heads), 0);
    attention_head head = {starts[0], starts[1], work->size, .term_count = work->term_count};
    for (size_t i = 0; i < work->term_count; i++)
        head.terms[i] = (score_term){member_of(&work->terms[i], part, 0), member_stride(&work->terms[i], part),
                                     work->node->replacing_terms >> i & 1};
    head.scores = work->weights.data ? member_of(&work->weights, part, 0) : NULL;
    head.score_stride = member_stride(&work->weights, part);
    return head;
}

static size_t keys_seen(const job *work, size_t position) {
    return work->node->is_causal ? size_min(work->keys, work->past + position + 1) : work->keys;
}

static void scale_queries(const job *work, const unit *part, float *restrict out) {
    float scale = work->node->scale;
    for (size_t i = 0, size = work->size; i < part->count; i++) {
        const float *query = member_of(&work->operands[ATTENTION_QUERY], part, i);
        for (size_t j = 0; j < size; j++)
            out[i * size + j] = query[j] * scale;
    }
}

static void mend_result(const job *work, float total, float *result) {
    for (size_t i = 0; !(total > 0) && i < work->size; i++)
        result[i] = work->node->zeroes_nan || (work->node->zeroes_masked && total == 0) ? 0 : NAN;
}

static void attend_block(const job *work, const unit *part, float *scratch) {
    float totals[BLOCK_QUERIES];
    query_block block = {
        .queries = scratch, .results = scratch + BLOCK_QUERIES * work->size, .count = part->count, .totals = totals};
    for (size_t i = 0; i < part->count; i++)
        block.end[i] = (int32_t)keys_seen(work, part->first + i);
    const strided *queries = &work->operands[ATTENTION_QUERY];
    if (part->count % TILE_OF_QUERIES)
        memset(scratch, 0, BLOCK_QUERIES * work->size * sizeof *scratch);
    queries_to_columns(member_of(queries, part, 0), queries->stride, part->count, work->size, scratch);
    attention_head head = head_of(work, part);
    float scale = work->node->scale;
    for (size_t column = 0; column < part->count; column += TILE_OF_QUERIES)
        for (size_t row = 0; row < work->size; row++)
            for (size_t i = 0; i < TILE_OF_QUERIES; i++)
                scratch[row * BLOCK_QUERIES + column + i] *= scale;
    work->node->variant->attend_block(&head, &block);
    results_to_rows(block.results, part->count, work->size, member_of(&work->result, part, 0), work->result.stride);
    for (size_t i = 0; i < part->count; i++)
        mend_result(work, totals[i], member_of(&work->result, part, i));
}

static void attend_spans(const job *work, const unit *part, float *scratch) {
    size_t keys = keys_seen(work, 0);
    size_t stride = part->count * span_result_size(work->size);
    float *results = scratch + part->count * work->size;
    attention_head head = head_of(work, part);
    scale_queries(work, part, scratch);
    for (size_t first = 0; first < keys; first += SPAN_KEYS)
        work->node->variant->attend_span(&head, scratch, part->count, first, size_min(SPAN_KEYS, keys - first),
                                         results + first / SPAN_KEYS * stride);
    for (size_t i = 0; i < part->count; i++) {
        float *result = member_of(&work->result, part, i);
        mend_result(work,
                    attention_join_spans(results + i * span_result_size(work->size), divide_up(keys, SPAN_KEYS), stride,
                                         work->size, result),
                    result);
    }
}

/* At a single position, the heads that share their keys go together. */
static unit unit_at(const job *work, size_t index) {
    size_t group = work->queries == 1 ? work->heads / work->key_heads : 1;
    size_t blocks = divide_up(work->queries, BLOCK_QUERIES);
    size_t head = index / blocks * group;
    size_t first = index % blocks * BLOCK_QUERIES;
    return (unit){head / work->heads, head % work->heads, first, group * size_min(BLOCK_QUERIES, work->queries - first),
                  work->queries == 1};
}

static void attend(void *user, size_t task) {
    const job *work = user;
    for (size_t index = task * work->units / work->tasks; index < (task + 1) * work->units / work->tasks; index++) {
        unit part = unit_at(work, index);
        (work->by_spans ? attend_spans : attend_block)(work, &part, work->scratch + task * work->task_floats);
        for (size_t i = 0; work->weights.data && i < part.count; i++)
            work->node->variant->softmax(member_of(&work->weights, &part, i), work->keys);
    }
}

/* Finds room for the tasks, for copies of keys and values, and for terms that are broadcast along the keys. */
static rabbet_status plan(own_call *call, job *work, rabbet_error *error) {
    size_t members = unit_at(work, 0).count;
    /* Only spans can read one query for all the rows that a mask has. */
    work->by_spans =
        work->operands[ATTENTION_QUERY].positions == 1 || (work->queries < FEWEST_IN_A_BLOCK && !work->node->is_causal);
    work->units =
        work->batch * (work->queries == 1 ? work->key_heads : work->heads) * divide_up(work->queries, BLOCK_QUERIES);
    work->tasks = size_min(work->units, MOST_TASKS);
    work->task_floats = work->by_spans
                            ? members * (work->size + divide_up(work->keys, SPAN_KEYS) * span_result_size(work->size))
                            : 2 * work->size * BLOCK_QUERIES;
    size_t ends[1 + COUNT_OF(work->copies) + MOST_SCORE_TERMS] = {work->tasks * work->task_floats};
    for (size_t i = 0; i < COUNT_OF(work->copies); i++) {
        const strided *operand = &work->operands[ATTENTION_KEY + i];
        work->copies[i] = lay_out(HEADS_FIRST, operand->batch, work->key_heads, work->keys, work->size, 0);
        ends[i + 1] =
            ends[i] + (operand->stride > work->size ? operand->batch * work->key_heads * work->keys * work->size : 0);
    }
    size_t *term_starts = ends + COUNT_OF(work->copies);
    for (size_t i = 0; i < MOST_SCORE_TERMS; i++)
        term_starts[i + 1] =
            term_starts[i] + (work->terms[i].data ? 0 : call->inputs[ATTENTION_TERMS + i].count * work->keys);
    TRY(own_scratch(call, ends[COUNT_OF(ends) - 1], &work->scratch, error));
    for (size_t i = 0; i < COUNT_OF(work->copies); i++)
        work->copies[i].data = ends[i + 1] > ends[i] ? work->scratch + ends[i] : NULL;
    for (size_t i = 0; i < work->term_count; i++) {
        work->terms[i].data = work->terms[i].data ? work->terms[i].data : work->scratch + term_starts[i];
        for (size_t j = 0; j < term_starts[i + 1] - term_starts[i]; j++)
            work->terms[i].data[j] = ((const float *)call->inputs[ATTENTION_TERMS + i].data)[j / work->keys];
    }
    return RABBET_OK;
}

static rabbet_status make_weights(const own_call *call, job *work, rabbet_error *error) {
    size_t shape[4];
    size_t rank = shape_in(work->node->weights_rank == 4 ? HEADS_FIRST : HEADS_IN_BATCH, work->batch, work->heads,
                           work->queries, work->keys, shape);
    work->weights = lay_out(HEADS_FIRST, work->batch, work->heads, work->queries, work->keys, 0);
    return call->optional_output(call, 1, (size_t)work->node->weights_port, shape, rank, &work->weights.data, error);
}

static rabbet_status run(own_call *call, rabbet_error *error) {
    const node_state *node = call->node;
    job work = {node, (size_t)node->head_size, (size_t)node->heads, (size_t)node->key_heads, .batch = 1};
    if (!read_inputs(&work, call->inputs))
        return own_refuse_shapes(error);
    head_layout form = (head_layout)node->result_layout;
    size_t shape[4];
    size_t rank = shape_in(form, work.batch, work.heads, work.queries, work.size, shape);
    size_t count = work.batch * work.queries * work.heads * work.size;
    work.result = lay_out(form, work.batch, work.heads, work.queries, work.size, work.heads * work.size);
    TRY(call->output(call, 0, shape, rank, &work.result.data, error));
    if (node->weights_rank)
        TRY(make_weights(call, &work, error));
    if (!count || !work.keys) {
        own_start_state(work.result.data, &(own_tensor){0}, 0, count);
        return RABBET_OK;
    }
    TRY(plan(call, &work, error));
    if (work.copies[0].data || work.copies[1].data)
        TRY(call->share(call, copy_head, &work, work.batch * work.key_heads, error));
    return call->share(call, attend, &work, work.tasks, error);
}

static rabbet_status prepare(void *node, rabbet_error *error) {
    node_state *state = node;
    TRY(own_check_count("heads", state->heads, error));
    TRY(own_check_count("key_heads", state->key_heads, error));
    TRY(own_check_count("head_size", state->head_size, error));
    uint64_t layouts = (uint64_t)(state->layouts[0] | state->layouts[1] | state->layouts[2] | state->result_layout);
    if (state->heads % state->key_heads || layouts >= HEAD_LAYOUT_COUNT)
        return fail(error, RABBET_CORRUPT_MODEL, "its heads are not laid out in a way that rabbet has");
    if (state->weights_rank && (state->is_causal || state->zeroes_masked || state->zeroes_nan))
        return fail(error, RABBET_CORRUPT_MODEL, "it cannot give the weights of this form of attention");
    state->variant = attention_best_variant();
    return RABBET_OK;
}

/* The batch and the queries, as the inputs stretch them. */
static onnx_shape infer_rows(const onnx_node *node, int64_t heads) {
    onnx_shape rows = ONNX_SHAPE(1, 1);
    for (size_t i = 0; i < ATTENTION_PAST_KEY && onnx_input(node, i); i++) {
        int64_t form = i < ATTENTION_TERMS ? onnx_int(node, ATTENTION_LAYOUTS[i], 0) : HEADS_FIRST;
        onnx_shape shape = onnx_shape_padded(node->inputs[i]->shape, i < ATTENTION_TERMS ? 0 : 4);
        bool is_folded = i >= ATTENTION_TERMS && onnx_int(node, "folded_terms", 0) >> (i - ATTENTION_TERMS) & 1;
        onnx_size batch = is_folded ? ONNX_UNKNOWN_SIZE : onnx_shape_at(&shape, 0);
        onnx_shape given = ONNX_SHAPE(1, 1);
        onnx_shape_set(&given, 0,
                       form == HEADS_IN_BATCH ? (onnx_size){batch.size < 0 ? -1 : batch.size / heads, NULL} : batch);
        if (i != ATTENTION_KEY && i != ATTENTION_VALUE)
            onnx_shape_set(&given, 1, onnx_shape_at(&shape, form == HEADS_FIRST ? 2 : 1));
        onnx_shape so_far = rows;
        onnx_shape_broadcast(&so_far, &given, &rows);
    }
    return rows;
}

static void infer(onnx_model *model, onnx_node *node) {
    (void)model;
    int64_t form = onnx_int(node, "result_layout", 0);
    int64_t heads = onnx_int(node, "heads", 0);
    int64_t size = onnx_int(node, "head_size", 0);
    if (own_check_count("", heads, NULL) || own_check_count("", size, NULL) || (uint64_t)form >= HEAD_LAYOUT_COUNT)
        return;
    const onnx_shape shapes[] = {ONNX_SHAPE(-1, heads, -1, size), ONNX_SHAPE(-1, -1, size),
                                 ONNX_SHAPE(-1, -1, heads, size), ONNX_SHAPE(-1, -1, heads * size)};
    onnx_shape shape = shapes[form];
    onnx_shape rows = infer_rows(node, heads);
    if (form != HEADS_IN_BATCH)
        onnx_shape_set(&shape, 0, onnx_shape_at(&rows, 0));
    onnx_shape_set(&shape, form == HEADS_FIRST ? 2 : 1, onnx_shape_at(&rows, 1));
    onnx_give_shape(node, 0, shape);
    onnx_give_shape(node, 1,
                    onnx_int(node, "weights_rank", 0) == 4 ? ONNX_SHAPE(-1, heads, -1, -1) : ONNX_SHAPE(-1, -1, -1));
}

const own_operator own_fused_attention = {
    .definition = {"FusedAttention", "float32", .rule = infer},
    .inputs = {{"query", OWN_FLOAT32, false},
               {"key", OWN_FLOAT32, false},
               {"value", OWN_FLOAT32, false},
               {"first_term", OWN_FLOAT32, true},
               {"second_term", OWN_FLOAT32, true},
               {"third_term", OWN_FLOAT32, true},
               {"past_key", OWN_FLOAT32, true},
               {"past_value", OWN_FLOAT32, true}},
    .attributes = {{OWN_INT(node_state, heads)},
                   {OWN_INT(node_state, key_heads)},
                   {OWN_INT(node_state, head_size)},
                   {"query_layout", offsetof(node_state, layouts[ATTENTION_QUERY]), false},
                   {"key_layout", offsetof(node_state, layouts[ATTENTION_KEY]), false},
                   {"value_layout", offsetof(node_state, layouts[ATTENTION_VALUE]), false},
                   {"query_offset", offsetof(node_state, offsets[ATTENTION_QUERY]), false},
                   {"key_offset", offsetof(node_state, offsets[ATTENTION_KEY]), false},
                   {"value_offset", offsetof(node_state, offsets[ATTENTION_VALUE]), false},
                   {OWN_INT(node_state, result_layout)},
                   {OWN_INT(node_state, replacing_terms)},
                   {OWN_INT(node_state, folded_terms)},
                   {OWN_INT(node_state, is_causal)},
                   {OWN_INT(node_state, follows_past)},
                   {OWN_INT(node_state, zeroes_masked)},
                   {OWN_INT(node_state, zeroes_nan)},
                   {OWN_INT(node_state, weights_rank)},
                   {OWN_INT(node_state, weights_port)},
                   {OWN_FLOAT(node_state, scale)}},
    .output_count = 2,
    .has_optional_output = true,
    .node_size = sizeof(node_state),
    .prepare = prepare,
    .run = run,
};
