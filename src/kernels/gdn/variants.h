/* What each instruction set provides for Gated DeltaNet. */
#ifndef RABBET_KERNELS_GDN_VARIANTS_H
#define RABBET_KERNELS_GDN_VARIANTS_H

#include "kernels/gdn/gdn.h"
#include "kernels/isa.h"

/* Scratch is on the stack and grows with the key size, so these bound it. */
enum {
    GDN_MAX_KEY_SIZE = 2048,
    /** Longer keys go token by token. */
    GDN_MAX_CHUNKED_KEY_SIZE = 256,
};

/** One head's part of an input: its first token, and the floats from one token to the next. */
typedef struct gdn_rows {
    const float *first;
    size_t stride;
} gdn_rows;

/** One state, and what reads and writes it. */
typedef struct gdn_head {
    const rabbet_gdn_call *call;
    size_t tokens;
    gdn_rows query, key, value, decay, beta;
    float *state;
    float *output;
    size_t output_stride;
    /** The queries that read this state. They are neighbours in `query`, and their results in `output`. */
    size_t queries;
} gdn_head;

static inline const float *gdn_row(gdn_rows rows, size_t token) {
    return rows.first + token * rows.stride;
}

typedef struct gdn_variant {
    isa_level isa;
    /** A chunk is a whole number of tiles, each of this many tokens. */
    size_t tile_tokens;
    /** Both need denormals flushed to be fast. */
    void (*run_step)(const gdn_head *head, size_t token);
    /** Takes the first `tokens`, a multiple of `tile_tokens`. */
    void (*run_chunks)(const gdn_head *head, size_t tokens);
} gdn_variant;

extern const gdn_variant gdn_plain, gdn_avx2, gdn_avx512, gdn_neon;

/** Those built for this architecture, best first, then NULL. */
extern const gdn_variant *const gdn_variants[];

/** As in gdn.h, on a variant that the CPU has. */
void gdn_run_task_with(const gdn_variant *variant, const rabbet_gdn_call *prepared, size_t task);

#endif
