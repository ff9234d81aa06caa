/* An adapter's numbers, whichever of float32, float16 and bfloat16 they are stored in. */
#ifndef RABBET_ADAPTER_VALUES_H
#define RABBET_ADAPTER_VALUES_H

#include "adapter/adapter.h"

bool values_are_floats(rabbet_dtype dtype);

/** The tensor's data need not be aligned. */
void values_read(const rabbet_tensor *tensor, size_t first, size_t count, float *out_values);
/** Fills the whole tensor. `values` may be its own data, if that is float32. */
void values_write(const rabbet_tensor *tensor, const float *values);

/** The size of a factor's other axes together. */
size_t factor_width(lora_factor factor, size_t rank);

/** Part of a float32 matrix. Element (i, j) of the part is at `start[i * row_step + j * column_step]`. */
typedef struct matrix_view {
    float *start;
    size_t row_step;
    size_t column_step;
} matrix_view;

/** Writes `scale` times the tensor, taken as rows of `columns` elements. */
void values_scatter(const rabbet_tensor *tensor, size_t columns, float scale, matrix_view target);

/** The same for a factor, with a row of the target for each step along its rank. */
void factor_scatter(lora_factor factor, size_t rank, float scale, matrix_view target);

/** Tells whether two weights are the same, even if one was stored in 16 bits. All zero stands for none. */
typedef struct fingerprint {
    uint64_t sums[3];
} fingerprint;

/** With `transposed`, that of the matrix's transpose. */
fingerprint fingerprint_of(const rabbet_tensor *tensor, bool transposed);
bool fingerprint_is_known(const fingerprint *print);
bool fingerprints_agree(const fingerprint *a, const fingerprint *b);

#endif
