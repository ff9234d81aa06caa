/* What the decode driver times: greedy generation from one model. */
#ifndef RABBET_BENCH_DECODE_H
#define RABBET_BENCH_DECODE_H

#include "measure.h"

#include <stdint.h>

/** Loads the libraries, which is no part of an open. `extra` holds the subject's own arguments, and ends with NULL. */
void decoder_start(int threads, char **extra);

/** `folder` is one that onnxruntime-genai's builder wrote, or for llama.cpp one with a GGUF file. */
void decoder_open(const char *folder, int threads, int max_length, char **extra);

/** Starts a new sequence, and returns the token that follows the prompt. */
int32_t decoder_prefill(const int32_t *prompt, size_t count);

/** Feeds the token that was last returned, and returns the next. */
int32_t decoder_step(void);

static inline int32_t highest_logit(const float *logits, int32_t count) {
    int32_t chosen = 0;
    float best = logits[0];
    for (int32_t i = 1; i < count; i++) {
        if (logits[i] > best) {
            best = logits[i];
            chosen = i;
        }
    }
    return chosen;
}

#endif
