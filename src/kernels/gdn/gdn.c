/* Picking a Gated DeltaNet kernel, and handing it one head of a call. */
#include "kernels/gdn/gdn.h"

#include "base/checked.h"
#include "kernels/gdn/float_mode.h"
#include "kernels/gdn/variants.h"

const gdn_variant *const gdn_variants[] = {
#if defined(__x86_64__)
    &gdn_avx512,
    &gdn_avx2,
#elif defined(__aarch64__)
    &gdn_neon,
#endif
    &gdn_plain,
    NULL,
};

static gdn_rows rows_of(const float *tensor, size_t stride, size_t first_token, size_t offset) {
    return (gdn_rows){tensor + first_token * stride + offset, stride};
}

static gdn_head head_of(const rabbet_gdn_call *call, size_t task, size_t first, size_t tokens) {
    size_t heads = call->value_heads, head = task % heads, first_token = task / heads * call->tokens + first;
    size_t queries = size_max(1, call->query_heads / heads);
    size_t query_head = head * queries / size_max(1, heads / call->query_heads);
    size_t key_head = head / (heads / call->key_heads);
    size_t decay_size = call->decay_per_channel ? call->key_size : 1, output_size = queries * call->value_size;
    return (gdn_head){
        .call = call,
        .tokens = tokens,
        .query = rows_of(call->query, call->query_stride, first_token, query_head * call->key_size),
        .key = rows_of(call->key, call->key_stride, first_token, key_head * call->key_size),
        .value = rows_of(call->value, call->value_stride, first_token, head * call->value_size),
        .decay = rows_of(call->decay, heads * decay_size, first_token, head * decay_size),
        .beta = rows_of(call->beta, heads, first_token, head),
        .state = call->state + task * call->key_size * call->value_size,
        .output = call->output + (first_token * heads + head) * output_size,
        .output_stride = heads * output_size,
        .queries = queries,
    };
}

static void run_tokens(const gdn_variant *variant, const rabbet_gdn_call *prepared, size_t task, size_t first,
                       size_t tokens) {
    if (tokens == 0)
        return;
    gdn_head head = head_of(prepared, task, first, tokens);
    size_t chunked = tokens - tokens % variant->tile_tokens;
    if (prepared->key_size > GDN_MAX_CHUNKED_KEY_SIZE)
        chunked = 0;

    float_mode callers_mode = float_mode_get();
    float_mode_set(KERNEL_FLOAT_MODE);
    if (chunked)
        variant->run_chunks(&head, chunked);
    for (size_t token = chunked; token < tokens; token++)
        variant->run_step(&head, token);
    float_mode_set(callers_mode);
}

void gdn_run_task_with(const gdn_variant *variant, const rabbet_gdn_call *prepared, size_t task) {
    run_tokens(variant, prepared, task, 0, prepared->tokens);
}

static const gdn_variant *best_variant(void) {
    for (const gdn_variant *const *variant = gdn_variants; *variant; variant++)
        if (isa_available((*variant)->isa))
            return *variant;
    return &gdn_plain;
}

void gdn_run_task(const rabbet_gdn_call *prepared, size_t task) {
    gdn_run_task_with(best_variant(), prepared, task);
}

void gdn_run_stretch(const rabbet_gdn_call *prepared, size_t task, size_t first_token) {
    size_t tokens = size_min(GDN_STRETCH_TOKENS, prepared->tokens - first_token);
    run_tokens(best_variant(), prepared, task, first_token, tokens);
}
