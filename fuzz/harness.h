/* What the fuzzers share. Each check aborts, which libFuzzer reports with the input. */
#ifndef RABBET_FUZZ_HARNESS_H
#define RABBET_FUZZ_HARNESS_H

#include "formats/format.h"
#include "rabbet/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

void require(bool condition);

/** A failure must come with a message. Returns whether the call succeeded. */
bool check_status(rabbet_status status, const rabbet_error *error);

/** A reader gives a consistent tensor, or fails and gives none. Releases the tensor. */
void check_tensor(rabbet_status status, rabbet_tensor *tensor, const rabbet_error *error);

/** A signature must come back from JSON as it was. */
void check_signature(const signature *ports);

/** Describes the bytes as a model of `format`, if they start as one. */
void check_model(const model_format *format, mapping file);

/** Any element type, chosen by a byte of the input. */
rabbet_dtype pick_dtype(uint8_t choice);

/** For readers that take a path. The folder is removed at exit, and a path lasts until the next call. */
const char *fuzz_folder(void);
const char *fuzz_file(const char *name, const void *bytes, size_t size);

/** Encodes a sample and the input, and decodes them again. */
void check_tokenizer(const rabbet_tokenizer *tokenizer, mapping input);

#endif
