/* Driving a small exported decoder, and comparing it with the logits that transformers gave. */
#ifndef RABBET_TESTS_SUPPORT_DECODERS_H
#define RABBET_TESTS_SUPPORT_DECODERS_H

#include "support/tensors.h"

/** Opens a model in `folder` with its state found, and binds the folder's other .npy files that are inputs. */
void open_decoder(fixture *test, const char *folder, const char *file, uint64_t max_length);

/** The folder of that name in the shared test data. Skips the test if there is none, except in CI. */
const char *shared_folder(const char *name);

int64_t token_count(void);

/** Runs on the folder's tokens from `start` on. */
rabbet_status feed(fixture *test, int64_t start, int64_t count);

/** The last run's logits, from row `first_row` on, must be within 2e-4 of the folder's for those tokens. */
void expect_logits(fixture *test, int64_t first_row, int64_t start, int64_t count);

/** Feeds the tokens from `start` to the end, `step` at a time, and checks the logits and the position. */
void expect_decodes(fixture *test, int64_t start, int64_t step);

#endif
