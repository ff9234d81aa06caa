/* How far one tensor is from another. */
#include "tensor/compare.h"

#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <math.h>

tolerance tolerance_for(rabbet_dtype dtype) {
    const dtype_traits *traits = dtype_traits_of(dtype);
    if (traits->kind != DTYPE_FLOAT || traits->bits >= 32)
        return (tolerance){.absolute = 1e-4, .relative = 1e-3};
    /* A few steps of a 16-bit float. Anything narrower is a quantised value, whose steps are too coarse to allow. */
    double steps = traits->bits == 16 ? ldexp(8, -traits->mantissa_bits) : 0;
    return (tolerance){.absolute = steps, .relative = steps};
}

magnitudes tensor_magnitudes(const rabbet_tensor *tensor) {
    enum {
        MOST_EXPONENT = 160
    };
    size_t counts[2 * MOST_EXPONENT + 1] = {0};
    size_t total = 0;
    magnitudes sizes = {0};
    rabbet_dtype dtype;
    for (size_t i = element_view(tensor, &dtype); i-- > 0;) {
        double size = fabs(element_load(dtype, tensor->data, i).real);
        if (size == 0 || !isfinite(size))
            continue;
        counts[(int)fmax(fmin(logb(size), MOST_EXPONENT), -MOST_EXPONENT) + MOST_EXPONENT]++;
        sizes.largest = fmax(sizes.largest, size);
        total++;
    }
    for (size_t i = 0, below = 0; 2 * below < total; below += counts[i++])
        sizes.typical = ldexp(1, (int)i - MOST_EXPONENT);
    return sizes;
}

/* A sum that cancels is wrong by a share of its terms, which are about as large as the other results. The floor is for
 * functions that saturate, whose error is a step of 1 however small the result; but it must not hide a wrong scale. */
tolerance tolerance_for_values(rabbet_dtype dtype, magnitudes sizes) {
    tolerance allowed = tolerance_for(dtype);
    bool is_half = rabbet_dtype_bits(dtype) == 16;
    double least = fmin(is_half ? allowed.relative / 8 : 2e-7, sizes.largest / 500);
    if (sizes.largest > 0)
        allowed.absolute = allowed.relative > 0 ? fmax(allowed.relative * sizes.typical * (is_half ? 8 : 1), least) : 0;
    return allowed;
}

static double distance(number a, number b) {
    if (a.is_integer && b.is_integer && (a.real < 0) == (b.real < 0))
        return (double)(a.magnitude > b.magnitude ? a.magnitude - b.magnitude : b.magnitude - a.magnitude);
    if (a.real == b.real || (isnan(a.real) && isnan(b.real)))
        return 0;
    return isfinite(a.real) && isfinite(b.real) ? fabs(a.real - b.real) : INFINITY;
}

comparison tensor_compare(const rabbet_tensor *actual, const rabbet_tensor *expected, tolerance allowed) {
    rabbet_dtype actual_dtype;
    rabbet_dtype expected_dtype;
    comparison result = {.count = element_view(actual, &actual_dtype)};
    result.same_shape = result.count == element_view(expected, &expected_dtype) &&
                        shapes_equal(actual->rank, actual->shape, expected->rank, expected->shape);
    if (!result.same_shape)
        return result;

    /* The wider type keeps the squares of large doubles finite. */
    long double error_squares = 0;
    long double actual_squares = 0;
    long double expected_squares = 0;
    long double products = 0;
    double worst_excess = -INFINITY;
    for (size_t i = 0; i < result.count; i++) {
        number got = element_load(actual_dtype, actual->data, i);
        number wanted = element_load(expected_dtype, expected->data, i);
        double apart = distance(got, wanted);
        bool exact = got.is_integer || !isfinite(wanted.real);
        double beyond_relative = apart - (exact ? 0 : allowed.relative * fabs(wanted.real));
        double excess = beyond_relative - (got.is_integer ? allowed.steps : exact ? 0 : allowed.absolute);
        result.passing_absolute = fmax(result.passing_absolute, beyond_relative);
        result.disagreeing += !(excess <= 0);
        if (apart > 0 && excess > worst_excess) {
            worst_excess = excess;
            result.worst_index = i;
        }
        result.max_abs = fmax(result.max_abs, apart);
        result.mean_abs += apart / (double)result.count;
        error_squares += (long double)apart * apart;
        if (isfinite(got.real) && isfinite(wanted.real)) {
            actual_squares += (long double)got.real * got.real;
            expected_squares += (long double)wanted.real * wanted.real;
            products += (long double)got.real * wanted.real;
        }
    }
    result.rel_l2 = error_squares == 0 ? 0 : (double)sqrtl(error_squares / expected_squares);
    bool measurable = isfinite(result.max_abs) && actual_squares > 0 && expected_squares > 0;
    result.cosine = error_squares == 0 ? 1
                    : measurable       ? (double)(products / sqrtl(actual_squares * expected_squares))
                                       : 0;
    return result;
}
