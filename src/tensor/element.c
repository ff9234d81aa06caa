/* Single elements of any real type. */
#include "tensor/element.h"

#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "rabbet, like the runtimes that it drives, needs a little-endian machine"
#endif

static uint64_t low_bits(unsigned count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

size_t element_view(const rabbet_tensor *tensor, rabbet_dtype *out_dtype) {
    bool is_complex = dtype_traits_of(tensor->dtype)->kind == DTYPE_COMPLEX;
    *out_dtype = !is_complex ? tensor->dtype : tensor->dtype == RABBET_COMPLEX64 ? RABBET_FLOAT32 : RABBET_FLOAT64;
    return tensor_element_count(tensor) * (is_complex ? 2 : 1);
}

uint64_t element_load_bits(rabbet_dtype dtype, const void *data, size_t index) {
    unsigned width = dtype_traits_of(dtype)->bits;
    unsigned shift = index * width % 8;
    uint64_t word = 0;
    memcpy(&word, (const uint8_t *)data + index * width / 8, (shift + width + 7) / 8);
    return word >> shift & low_bits(width);
}

void element_store_bits(rabbet_dtype dtype, void *data, size_t index, uint64_t bits) {
    unsigned width = dtype_traits_of(dtype)->bits;
    unsigned shift = index * width % 8;
    uint8_t *place = (uint8_t *)data + index * width / 8;
    uint64_t word = 0;
    memcpy(&word, place, (shift + width + 7) / 8);
    word = (word & ~(low_bits(width) << shift)) | (bits & low_bits(width)) << shift;
    memcpy(place, &word, (shift + width + 7) / 8);
}

static unsigned magnitude_width(const dtype_traits *traits) {
    return traits->bits - (traits->mantissa_bits ? 1U : 0U);
}

/* For floats of at most 16 bits. */
static double decode_narrow_float(const dtype_traits *traits, uint64_t bits) {
    uint64_t all_ones = low_bits(magnitude_width(traits));
    uint64_t magnitude = bits & all_ones;
    uint64_t mantissa = magnitude & low_bits(traits->mantissa_bits);
    int exponent = (int)(magnitude >> traits->mantissa_bits);
    double sign = bits > all_ones ? -1 : 1;
    if (traits->specials == SPECIALS_IEEE && exponent == (int)(all_ones >> traits->mantissa_bits))
        return mantissa ? NAN : sign * INFINITY;
    if ((traits->specials == SPECIALS_NAN && magnitude == all_ones) ||
        (traits->specials == SPECIALS_NAN_AT_MINUS_ZERO && bits == all_ones + 1))
        return NAN;
    if (exponent == 0 && traits->mantissa_bits)
        return sign * ldexp((double)mantissa, 1 - traits->bias - traits->mantissa_bits);
    return sign * ldexp((double)(mantissa + (UINT64_C(1) << traits->mantissa_bits)),
                        exponent - traits->bias - traits->mantissa_bits);
}

/* Rounds to nearest, ties to even. The caller checks the result by decoding it. */
static uint64_t encode_narrow_float(const dtype_traits *traits, double value) {
    uint64_t all_ones = low_bits(magnitude_width(traits));
    if (isnan(value))
        return traits->specials == SPECIALS_NAN_AT_MINUS_ZERO ? all_ones + 1 : all_ones;
    uint64_t magnitude = all_ones & ~low_bits(traits->mantissa_bits);
    if (!isinf(value)) {
        int smallest = (traits->mantissa_bits ? 1 : 0) - traits->bias;
        int exponent = value != 0 && ilogb(value) > smallest ? ilogb(value) : smallest;
        uint64_t steps = (uint64_t)nearbyint(ldexp(fabs(value), traits->mantissa_bits - exponent));
        magnitude = ((uint64_t)(exponent + traits->bias - 1) << traits->mantissa_bits) + steps;
    }
    bool negative = signbit(value) && (magnitude || traits->specials != SPECIALS_NAN_AT_MINUS_ZERO);
    return magnitude > all_ones ? UINT64_MAX : magnitude | (negative ? all_ones + 1 : 0);
}

number element_load(rabbet_dtype dtype, const void *data, size_t index) {
    if (dtype == RABBET_FLOAT32)
        return number_from_real(((const float *)data)[index]);
    if (dtype == RABBET_FLOAT64)
        return number_from_real(((const double *)data)[index]);
    const dtype_traits *traits = dtype_traits_of(dtype);
    uint64_t bits = element_load_bits(dtype, data, index);
    if (traits->kind == DTYPE_FLOAT)
        return number_from_real(decode_narrow_float(traits, bits));
    if (traits->kind == DTYPE_BOOL)
        return number_from_integer(bits != 0);
    if (traits->kind == DTYPE_SIGNED && bits > low_bits(traits->bits - 1U))
        return number_from_integer((int64_t)(bits | ~low_bits(traits->bits)));
    return (number){(double)bits, true, bits};
}

static bool make_integer(number *value) {
    if (value->is_integer)
        return true;
    if (!(fabs(value->real) < 0x1p64) || value->real != trunc(value->real))
        return false;
    *value = (number){value->real, true, (uint64_t)fabs(value->real)};
    return true;
}

static bool store_integer(rabbet_dtype dtype, void *data, size_t index, number value) {
    if (!make_integer(&value))
        return false;
    const dtype_traits *traits = dtype_traits_of(dtype);
    bool negative = value.real < 0;
    uint64_t largest = traits->kind == DTYPE_SIGNED ? low_bits(traits->bits - 1U) + negative
                       : negative                   ? 0
                                                    : low_bits(traits->kind == DTYPE_BOOL ? 1 : traits->bits);
    element_store_bits(dtype, data, index, negative ? 0 - value.magnitude : value.magnitude);
    return value.magnitude <= largest;
}

bool element_store(rabbet_dtype dtype, void *data, size_t index, number value) {
    if (dtype_is_exact(dtype))
        return store_integer(dtype, data, index, value);
    if (dtype == RABBET_FLOAT64) {
        ((double *)data)[index] = value.real;
    } else if (dtype == RABBET_FLOAT32) {
        ((float *)data)[index] = (float)value.real;
    } else {
        uint64_t bits = encode_narrow_float(dtype_traits_of(dtype), value.real);
        if (bits > low_bits(dtype_traits_of(dtype)->bits))
            return false;
        element_store_bits(dtype, data, index, bits);
    }
    number stored = element_load(dtype, data, index);
    if (value.is_integer)
        return make_integer(&stored) && stored.magnitude == value.magnitude;
    return fpclassify(stored.real) == fpclassify(value.real) || (isfinite(stored.real) && isfinite(value.real));
}

number_text number_format(number value, int digits) {
    number_text result;
    if (value.is_integer)
        snprintf(result.text, sizeof result.text, "%s%" PRIu64, value.real < 0 ? "-" : "", value.magnitude);
    else
        snprintf(result.text, sizeof result.text, "%.*g", digits, value.real);
    return result;
}
