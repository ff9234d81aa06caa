/* Choosing a token from logits. */
#ifndef RABBET_GENERATE_SAMPLER_H
#define RABBET_GENERATE_SAMPLER_H

#include "base/buffer.h"
#include "rabbet/error.h"

#include <stdint.h>

/** They apply in this order, as in transformers. Tokens that tie at a limit are all kept. */
typedef struct sampling {
    double repeat_penalty;
    /** 0 is greedy. */
    double temperature;
    /** 0 for no limit. */
    uint64_t top_k;
    double top_p;
    double min_p;
} sampling;

typedef struct sampler {
    sampling settings;
    uint64_t random_state;
    buffer scratch;
} sampler;

rabbet_status sampling_check(const sampling *settings, rabbet_error *error);

/** `earlier` has the ids to penalise. It allocates only when the vocabulary or `top_k` is larger than before. */
rabbet_status sampler_choose(sampler *self, const float *logits, size_t count, const int64_t *earlier,
                             size_t earlier_count, int64_t *out_id, rabbet_error *error);

#endif
