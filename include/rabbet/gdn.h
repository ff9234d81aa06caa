/* Gated DeltaNet, the recurrent layer of Qwen3.5 and Kimi Linear, on the CPU. It needs no context and no runtime.
 *
 * For each value head, with state S of [key_size, value_size], each token does:
 *
 *     S = diag(exp(decay)) S;    S += k (beta (v - S'k))';    output = scale S'q
 *
 * The defaults are those of ONNX's LinearAttention with the rule "gated_delta".
 */
#ifndef RABBET_GDN_H
#define RABBET_GDN_H

#include "rabbet/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** From the shared libpthreadpool that rabbet links, not from a copy inside another library: its layout is private. */
struct pthreadpool;

typedef struct rabbet_gdn_call {
    uint32_t struct_size;
    /** One decay for each row of a state, rather than one for each head. */
    bool decay_per_channel;
    /** Divide each head of q and k by the square root of its sum of squares plus `epsilon`. Zeros stay zeros. */
    bool normalize;
    float epsilon;
    /** The default is 1 / sqrt(key_size). */
    float scale;

    size_t batch;
    size_t tokens;
    /** Each has a state. */
    size_t value_heads;
    /** A divisor of `value_heads`, which is the default. Neighbouring value heads share a key. */
    size_t key_heads;
    /**
     * A divisor or a multiple of `value_heads`, which is the default. Neighbouring value heads share a query, or
     * neighbouring queries read one state.
     */
    size_t query_heads;
    size_t key_size;
    size_t value_size;

    /** [batch, tokens, query_heads, key_size] */
    const float *query;
    /** [batch, tokens, key_heads, key_size] */
    const float *key;
    /** [batch, tokens, value_heads, value_size] */
    const float *value;
    /** Logarithms, at most 0: [batch, tokens, value_heads], or [batch, tokens, value_heads, key_size]. */
    const float *decay;
    /** [batch, tokens, value_heads] */
    const float *beta;
    /** Floats from one token to the next, for slices of a wider tensor. The default is dense. */
    size_t query_stride;
    size_t key_stride;
    size_t value_stride;

    /** [batch, value_heads, key_size, value_size], updated in place. */
    float *state;
    /** [batch, tokens, the larger of query_heads and value_heads, value_size]. It overlaps nothing else. */
    float *output;
} rabbet_gdn_call;

/**
 * Takes one token as a single step, and more in chunks. With a NULL pool it runs on the calling thread; the result does
 * not depend on the threads. It allocates nothing, and leaves the caller's floating-point mode as it was.
 */
RABBET_API rabbet_status rabbet_gdn_run(const rabbet_gdn_call *call, struct pthreadpool *pool, rabbet_error *error);

#ifdef __cplusplus
}
#endif

#endif
