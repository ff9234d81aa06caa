/* com.microsoft's GroupQueryAttention on rabbet's kernel, with the caches in the vendor's layout.
 *
 * The new keys and values go into the caches first. A prompt then attends in blocks of queries. A step has too few
 * queries for that, and is shared among threads by spans of keys instead.
 *
 * A sliding cache holds only the latest positions, from its first row on. Several new tokens may still need what they
 * push out of it, so they attend to a longer copy in scratch memory, whose end then becomes the cache.
 */
#include "onnx/operators/operators.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/attention/attention.h"
#include "onnx/rules.h"

#include <math.h>
#include <string.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    /** For each row, the position of its last real token. */
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    QUERY_NORM,
    KEY_NORM
};

enum {
    /** A cache head with fewer queries than this attends by spans. */
    FEWEST_IN_A_BLOCK = 12,
    TOKENS_APPENDED_TOGETHER = 64
};

typedef struct node_state {
    int64_t heads;
    int64_t cache_heads;
    /** If it is above 0, a query sees only this many positions, its own included. */
    int64_t local_window_size;
    int64_t sliding_window_cache;
    int64_t is_interleaved;
    /** 0 for the default. */
    float scale;
    float softcap;
    float epsilon;
    const attention_variant *variant;
} node_state;

typedef struct job {
    const node_state *node;
    const own_tensor *inputs;
    size_t batch;
    size_t tokens;
    /** The new keys: one for each token, or none in a layer that reads another layer's caches. */
    size_t appended;
    size_t cache_heads;
    /** The query heads that share a cache head. */
    size_t group;
    size_t head_size;
    /** The positions that the present caches have room for, and those that the caches being read have. */
    size_t capacity;
    size_t room;
    /** The run starts the sequence, and its rows may be padded on the right. */
    bool is_first;
    /** By QUERY, KEY and VALUE: where they start, and the floats from one token to the next. */
    const float *sources[3];
    size_t strides[3];
    /** Each has the keys, then the values. The caches that are read are the present ones, or their longer copies. */
    float *presents[2];
    float *caches[2];
    float *output;
    float *scratch;
    /** For each cache head of each row: the blocks of queries, or the spans of keys for each token. */
    size_t parts;
} job;

static size_t length_of(const job *work, size_t row) {
    return (size_t)((const int32_t *)work->inputs[LAST_POSITIONS].data)[row] + 1;
}

/* The positions that come before the new keys. */
static size_t past_of(const job *work, size_t row) {
    return work->is_first ? 0 : length_of(work, row) - work->appended;
}

static size_t position_of(const job *work, size_t row, size_t token) {
    return past_of(work, row) + work->appended - work->tokens + token;
}

/* The positions that a cache has dropped once a row has this length. The vendor drops as many at a time as leave the
 * window. */
static size_t dropped_at(const job *work, size_t length) {
    if (!work->node->sliding_window_cache || length <= work->capacity)
        return 0;
    return round_up(length - work->capacity, work->capacity - (size_t)work->node->local_window_size + 1);
}

static bool reads_copies(const job *work) {
    return work->room != work->capacity;
}

/* The position in the first row of the caches that are read. */
static size_t origin_of(const job *work, size_t row) {
    return dropped_at(work, reads_copies(work) ? past_of(work, row) : length_of(work, row));
}

/* The rows of the caches that a token sees. Padding sees no further than the last real token. */
static void find_keys(const job *work, size_t row, size_t token, size_t *out_first, size_t *out_end) {
    int64_t window = work->node->local_window_size;
    size_t end = *out_end = size_min(position_of(work, row, token) + 1, length_of(work, row)) - origin_of(work, row);
    *out_first = window > 0 && end > (uint64_t)window ? end - (size_t)window : 0;
}

/* Normalises, rotates and scales one head of a query or a key. */
static void transform(const job *work, size_t which, size_t row, size_t token, size_t head, float *out) {
    const own_tensor *cosines = &work->inputs[COSINES];
    size_t offset = position_of(work, row, token) * cosines->shape[1];
    float scale = work->node->scale != 0 ? work->node->scale : 1 / sqrtf((float)work->head_size);
    head_transform how = {.size = work->head_size,
                          .norm_weights = work->inputs[which == QUERY ? QUERY_NORM : KEY_NORM].data,
                          .epsilon = work->node->epsilon,
                          .cosines = cosines->present ? (const float *)cosines->data + offset : NULL,
                          .sines = cosines->present ? (const float *)work->inputs[SINES].data + offset : NULL,
                          .pairs = cosines->shape[1],
                          .is_interleaved = work->node->is_interleaved,
                          .scale = which == QUERY ? scale : 1};
    transform_head(
        &how, work->sources[which] + (row * work->tokens + token) * work->strides[which] + head * work->head_size, out);
}

/* Puts what they keep of the past into the caches, and zeroes the unused rows of any that is not updated in place. */
static void carry_past(const job *work, size_t head) {
    size_t row = head / work->cache_heads;
    size_t size = work->head_size;
    size_t kept = past_of(work, row) - origin_of(work, row);
    size_t skipped = origin_of(work, row) - dropped_at(work, past_of(work, row));
    for (size_t i = 0; i < 2; i++) {
        const own_tensor *past = &work->inputs[PAST_KEY + i];
        float *cache = work->caches[i] + head * work->room * size;
        bool is_in_place = work->caches[i] == past->data;
        if (kept && (skipped || !is_in_place))
            memmove(cache, (const float *)past->data + (head * past->shape[2] + skipped) * size,
                    kept * size * sizeof *cache);
        if (!is_in_place)
            memset(cache + (kept + work->appended) * size, 0,
                   (work->room - kept - work->appended) * size * sizeof *cache);
    }
}

static void keep_end_of_copies(void *user, size_t head) {
    const job *work = user;
    size_t row = head / work->cache_heads;
    size_t size = work->head_size;
    size_t dropped = dropped_at(work, length_of(work, row));
    size_t kept = length_of(work, row) - dropped;
    for (size_t i = 0; i < 2; i++) {
        float *present = work->presents[i] + head * work->capacity * size;
        memcpy(present, work->caches[i] + (head * work->room + dropped - origin_of(work, row)) * size,
               kept * size * sizeof *present);
        memset(present + kept * size, 0, (work->capacity - kept) * size * sizeof *present);
    }
}

static void append(void *user, size_t task) {
    const job *work = user;
    size_t heads = work->batch * work->cache_heads;
    size_t head = task % heads;
    size_t row = head / work->cache_heads;
    size_t first = task / heads * TOKENS_APPENDED_TOGETHER;
    if (!first)
        carry_past(work, head);
    for (size_t token = first; token < size_min(first + TOKENS_APPENDED_TOGETHER, work->appended); token++) {
        size_t place = (head * work->room + past_of(work, row) - origin_of(work, row) + token) * work->head_size;
        size_t source =
            (row * work->tokens + token) * work->strides[VALUE] + head % work->cache_heads * work->head_size;
        transform(work, KEY, row, token, head % work->cache_heads, work->caches[0] + place);
        memcpy(work->caches[1] + place, work->sources[VALUE] + source, work->head_size * sizeof(float));
    }
}

/* `head` counts the cache heads of all rows. */
static attention_head cache_head(const job *work, size_t head) {
    size_t start = head * work->room * work->head_size;
    return (attention_head){work->caches[0] + start, work->caches[1] + start, work->head_size,
                            .softcap = work->node->softcap};
}

static float *output_of(const job *work, size_t head, size_t token, size_t member) {
    size_t position = head / work->cache_heads * work->tokens + token;
    return work->output +
           ((position * work->cache_heads + head % work->cache_heads) * work->group + member) * work->head_size;
}

/* A head's last block sees the most keys, and goes first so that the threads end together. */
static void attend_block(void *user, size_t task) {
    const job *work = user;
    size_t head = task / work->parts;
    size_t row = head / work->cache_heads;
    size_t first_query = (work->parts - 1 - task % work->parts) * BLOCK_QUERIES;
    float *queries = work->scratch + task * 2 * BLOCK_QUERIES * work->head_size;
    query_block block = {.queries = queries,
                         .results = queries + BLOCK_QUERIES * work->head_size,
                         .count = size_min(BLOCK_QUERIES, work->tokens * work->group - first_query)};
    if (block.count < BLOCK_QUERIES)
        memset(queries, 0, BLOCK_QUERIES * work->head_size * sizeof *queries);
    for (size_t i = 0; i < block.count; i++) {
        size_t token = (first_query + i) / work->group;
        size_t first;
        size_t end;
        find_keys(work, row, token, &first, &end);
        block.first[i] = (int32_t)first;
        block.end[i] = (int32_t)end;
        transform(work, QUERY, row, token, head % work->cache_heads * work->group + (first_query + i) % work->group,
                  block.results + i * work->head_size);
    }
    queries_to_columns(block.results, work->head_size, block.count, work->head_size, queries);
    attention_head cache = cache_head(work, head);
    work->node->variant->attend_block(&cache, &block);
    results_to_rows(block.results, block.count, work->head_size, queries, work->head_size);
    for (size_t i = 0; i < block.count; i++)
        memcpy(output_of(work, head, (first_query + i) / work->group, (first_query + i) % work->group),
               queries + i * work->head_size, work->head_size * sizeof *queries);
}

/* The queries wait in the output, which their results then replace. */
static void attend_span(void *user, size_t task) {
    const job *work = user;
    size_t head = task / work->parts / work->tokens;
    size_t token = task / work->parts % work->tokens;
    size_t first;
    size_t end;
    find_keys(work, head / work->cache_heads, token, &first, &end);
    first += task % work->parts * SPAN_KEYS;
    attention_head cache = cache_head(work, head);
    if (first < end)
        work->node->variant->attend_span(&cache, output_of(work, head, token, 0), work->group, first,
                                         size_min(SPAN_KEYS, end - first),
                                         work->scratch + task * work->group * span_result_size(work->head_size));
}

static rabbet_status attend_by_spans(own_call *call, job *work, rabbet_error *error) {
    size_t units = work->batch * work->cache_heads * work->tokens;
    size_t result_size = span_result_size(work->head_size);
    size_t first;
    size_t end;
    for (size_t unit = 0; unit < units; unit++)
        for (size_t member = 0, head = unit / work->tokens; member < work->group; member++)
            transform(work, QUERY, head / work->cache_heads, unit % work->tokens,
                      head % work->cache_heads * work->group + member,
                      output_of(work, head, unit % work->tokens, member));
    TRY(call->share(call, attend_span, work, units * work->parts, error));
    for (size_t unit = 0; unit < units; unit++) {
        size_t head = unit / work->tokens;
        find_keys(work, head / work->cache_heads, unit % work->tokens, &first, &end);
        for (size_t member = 0; member < work->group; member++)
            attention_join_spans(work->scratch + (unit * work->parts * work->group + member) * result_size,
                                 divide_up(end - first, SPAN_KEYS), work->group * result_size, work->head_size,
                                 output_of(work, head, unit % work->tokens, member));
    }
    return RABBET_OK;
}

/* With no key and value of their own, each token of the query holds all three. */
static bool read_sizes(job *work) {
    const own_tensor *inputs = work->inputs;
    bool is_packed = !inputs[KEY].present;
    size_t heads = work->cache_heads * work->group;
    size_t size = work->head_size = inputs[QUERY].shape[2] / (heads + (is_packed ? 2 * work->cache_heads : 0));
    size_t widths[] = {heads * size, work->cache_heads * size, work->cache_heads * size};
    work->appended = is_packed || inputs[KEY].count || work->node->sliding_window_cache ? work->tokens : 0;
    bool fit = size && inputs[QUERY].count && inputs[VALUE].present != is_packed &&
               inputs[LAST_POSITIONS].count == work->batch && inputs[TOTAL_LENGTH].count == 1;
    for (size_t i = QUERY, offset = 0; fit && i <= VALUE; offset += widths[i++]) {
        work->strides[i] = is_packed ? widths[QUERY] + 2 * widths[KEY] : widths[i];
        work->sources[i] = is_packed ? (const float *)inputs[QUERY].data + offset : inputs[i].data;
        fit = HAS_SHAPE(&inputs[is_packed ? QUERY : i], work->batch, i == QUERY ? work->tokens : work->appended,
                        work->strides[i]);
    }
    for (size_t i = 0; i < 2; i++) {
        const own_tensor *table = &inputs[COSINES + i];
        fit = fit && inputs[PAST_KEY + i].present == inputs[PAST_KEY].present &&
              table->present == inputs[COSINES].present &&
              (!inputs[PAST_KEY].present ||
               HAS_SHAPE(&inputs[PAST_KEY + i], work->batch, work->cache_heads, inputs[PAST_KEY].shape[2], size)) &&
              (!table->present ||
               (table->rank == 2 && table->shape[1] == inputs[COSINES].shape[1] && 2 * table->shape[1] <= size)) &&
              (!inputs[QUERY_NORM + i].present || HAS_SHAPE(&inputs[QUERY_NORM + i], size));
    }
    return fit;
}

static rabbet_status read_lengths(job *work, rabbet_error *error) {
    const own_tensor *inputs = work->inputs;
    int32_t total = *(const int32_t *)inputs[TOTAL_LENGTH].data;
    bool slides = work->node->sliding_window_cache;
    if (total < 1 || ((size_t)total < work->tokens && !slides))
        return fail(error, RABBET_RUN_FAILED, "the total length is %d, but there are %zu new tokens", total,
                    work->tokens);
    work->is_first = (size_t)total == work->appended;
    work->capacity = slides ? inputs[PAST_KEY].shape[2] : size_max((size_t)total, inputs[PAST_KEY].shape[2]);
    work->room = work->capacity + (slides && work->tokens > 1 ? work->tokens : 0);
    if (slides && work->capacity < (uint64_t)work->node->local_window_size)
        return fail(error, RABBET_RUN_FAILED, "the sliding cache holds %zu positions, but the window is %lld",
                    work->capacity, (long long)work->node->local_window_size);
    for (size_t row = 0; row < work->batch; row++) {
        int64_t length = (int64_t)((const int32_t *)inputs[LAST_POSITIONS].data)[row] + 1;
        if (length < (work->is_first ? 1 : (int64_t)work->tokens) || (work->is_first && slides && length > total) ||
            (!slides && ((size_t)length > work->capacity || past_of(work, row) > inputs[PAST_KEY].shape[2])))
            return fail(
                error, RABBET_RUN_FAILED,
                "row %zu has a length of %lld, which does not fit %zu new tokens, a past of %zu and a total of %d", row,
                (long long)length, work->tokens, inputs[PAST_KEY].shape[2], total);
        size_t positions = size_min(inputs[COSINES].shape[0], inputs[SINES].shape[0]);
        if (inputs[COSINES].present && position_of(work, row, work->tokens) > positions)
            return fail(error, RABBET_RUN_FAILED, "the sequence is longer than the %zu positions of the rotary tables",
                        positions);
    }
    return RABBET_OK;
}

static bool attends_by_spans(const job *work) {
    return work->tokens == 1 || work->tokens * work->group < FEWEST_IN_A_BLOCK;
}

/* Cuts the work into parts, and finds room for their results and for any copies of the caches. */
static rabbet_status plan_parts(own_call *call, job *work, rabbet_error *error) {
    size_t heads = work->batch * work->cache_heads;
    size_t part_floats = 2 * work->head_size * BLOCK_QUERIES;
    work->parts = divide_up(work->tokens * work->group, BLOCK_QUERIES);
    for (size_t row = 0; attends_by_spans(work) && row < work->batch; row++) {
        size_t first;
        size_t end;
        find_keys(work, row, work->tokens - 1, &first, &end);
        work->parts = size_max(work->parts, divide_up(end - first, SPAN_KEYS));
        part_floats = work->tokens * work->group * span_result_size(work->head_size);
    }
    size_t results = heads * work->parts * part_floats;
    size_t copy = reads_copies(work) ? heads * work->room * work->head_size : 0;
    TRY(own_scratch(call, results + 2 * copy, &work->scratch, error));
    for (size_t i = 0; i < 2; i++)
        work->caches[i] = copy ? work->scratch + results + i * copy : work->presents[i];
    return RABBET_OK;
}

static rabbet_status run(own_call *call, rabbet_error *error) {
    const node_state *node = call->node;
    job work = {.node = node,
                .inputs = call->inputs,
                .batch = call->inputs[QUERY].shape[0],
                .tokens = call->inputs[QUERY].shape[1],
                .cache_heads = (size_t)node->cache_heads,
                .group = (size_t)(node->heads / node->cache_heads)};
    if (!read_sizes(&work))
        return own_refuse_shapes(error);
    TRY(read_lengths(&work, error));
    TRY(call->output(call, 0, (size_t[]){work.batch, work.tokens, (size_t)node->heads * work.head_size}, 3,
                     &work.output, error));
    for (size_t i = 0; i < 2; i++)
        TRY(call->output(call, 1 + i, (size_t[]){work.batch, work.cache_heads, work.capacity, work.head_size}, 4,
                         &work.presents[i], error));
    TRY(plan_parts(call, &work, error));
    size_t heads = work.batch * work.cache_heads;
    /* One token for caches that stay in place is less work than waking a thread. */
    if (work.tokens == 1 && work.caches[0] == call->inputs[PAST_KEY].data && !origin_of(&work, 0))
        for (size_t head = 0; head < heads; head++)
            append(&work, head);
    else
        TRY(call->share(call, append, &work, heads * divide_up(work.tokens, TOKENS_APPENDED_TOGETHER), error));
    if (reads_copies(&work))
        TRY(call->share(call, keep_end_of_copies, &work, heads, error));
    return attends_by_spans(&work) ? attend_by_spans(call, &work, error)
                                   : call->share(call, attend_block, &work, heads * work.parts, error);
}

static rabbet_status prepare(void *node, rabbet_error *error) {
    node_state *state = node;
    TRY(own_check_count("heads", state->heads, error));
    TRY(own_check_count("cache_heads", state->cache_heads, error));
    if (state->heads % state->cache_heads)
        return fail(error, RABBET_CORRUPT_MODEL, "the cache's heads do not divide the query's");
    if (state->sliding_window_cache && state->local_window_size < 1)
        return fail(error, RABBET_CORRUPT_MODEL, "the cache slides, but there is no window");
    state->variant = attention_best_variant();
    return RABBET_OK;
}

static const onnx_decoder_role role = {.state = {{PAST_KEY, 1, SHARING_APPENDS}, {PAST_VALUE, 2, SHARING_APPENDS}},
                                       .lengths = LAST_POSITIONS,
                                       .cosines = COSINES};

const own_operator own_cached_attention = {
    .definition = {"CachedAttention", "float32", "3 4", rule_keeps_batch, .role = &role},
    .inputs = {{"query", OWN_FLOAT32, false},
               {"key", OWN_FLOAT32, true},
               {"value", OWN_FLOAT32, true},
               {"past_key", OWN_FLOAT32, true},
               {"past_value", OWN_FLOAT32, true},
               {"last_positions", DTYPE_BIT(RABBET_INT32), false},
               {"total_length", DTYPE_BIT(RABBET_INT32), false},
               {"cosines", OWN_FLOAT32, true},
               {"sines", OWN_FLOAT32, true},
               {"query_norm", OWN_FLOAT32, true},
               {"key_norm", OWN_FLOAT32, true}},
    .attributes = {{OWN_INT(node_state, heads)},
                   {OWN_INT(node_state, cache_heads)},
                   {OWN_INT(node_state, local_window_size)},
                   {OWN_INT(node_state, sliding_window_cache)},
                   {OWN_INT(node_state, is_interleaved)},
                   {OWN_FLOAT(node_state, scale)},
                   {OWN_FLOAT(node_state, softcap)},
                   {OWN_FLOAT(node_state, epsilon)}},
    .output_count = 3,
    .node_size = sizeof(node_state),
    .prepare = prepare,
    .run = run,
};
