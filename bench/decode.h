/* What the decode driver times: greedy generation from a folder that onnxruntime-genai's builder wrote. */
#ifndef RABBET_BENCH_DECODE_H
#define RABBET_BENCH_DECODE_H

#include "measure.h"

#include <stdint.h>

/** `extra` holds the subject's own arguments, and ends with NULL. */
void decoder_open(const char *folder, int threads, int max_length, char **extra);

/** Starts a new sequence, and returns the token that follows the prompt. */
int32_t decoder_prefill(const int32_t *prompt, size_t count);

/** Feeds the token that was last returned, and returns the next. */
int32_t decoder_step(void);

#endif
