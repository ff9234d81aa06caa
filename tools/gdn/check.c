/* Whether a result of Gated DeltaNet agrees with another. */
#include "gdn/check.h"

#include "tensor/tensor.h"

#include <math.h>

/* A row that cancels to nearly nothing has only rounding left, so it is measured against this share of a usual one. */
#define LEAST_SHARE 0.01

static double usual_row_norm(const rabbet_tensor *tensor) {
    const float *values = tensor->data;
    double squares = 0;
    for (size_t i = 0, count = tensor_element_count(tensor); i < count; i++)
        squares += isfinite(values[i]) ? (double)values[i] * values[i] : 0;
    return sqrt(squares / (double)tensor->shape[0]);
}

static double row_error(const float *actual, const float *expected, size_t size, double least_norm) {
    double error_squares = 0, squares = 0;
    for (size_t i = 0; i < size; i++) {
        double apart = (double)actual[i] - expected[i];
        error_squares += apart * apart;
        squares += (double)expected[i] * expected[i];
    }
    if (!isfinite(error_squares))
        return INFINITY;
    return error_squares == 0 ? 0 : sqrt(error_squares) / fmax(sqrt(squares), least_norm);
}

gdn_agreement gdn_compare(const rabbet_tensor *actual, const rabbet_tensor *expected, double max_error) {
    gdn_agreement found = {.whole = tensor_compare(actual, expected, tolerance_for(RABBET_FLOAT32))};
    const float *got = actual->data, *wanted = expected->data;
    size_t rows = (size_t)expected->shape[0], size = tensor_element_count(expected) / rows;
    double least_norm = LEAST_SHARE * usual_row_norm(expected);
    for (size_t row = 0; row < rows; row++) {
        double error = row_error(got + row * size, wanted + row * size, size, least_norm);
        if (error > found.worst_error) {
            found.worst_error = error;
            found.worst_row = row;
        }
    }
    found.passed = found.whole.cosine >= GDN_LEAST_COSINE && found.worst_error <= max_error;
    return found;
}
