/* Conversion in plain C, whose bits every other variant matches. */
#include "kernels/convert/variants.h"

#include <math.h>
#include <string.h>

#define TARGET
#define TILE 1

#define F32_MAGNITUDE UINT32_C(0x7fffffff)
#define F32_INFINITY UINT32_C(0x7f800000)
#define F32_QUIET UINT32_C(0x00400000)
/* The difference between the exponent biases of f32 and f16, in f32's exponent field. */
#define F16_REBIAS (UINT32_C(112) << 23)

static uint32_t load_32(const void *source) {
    uint32_t bits;
    memcpy(&bits, source, sizeof bits);
    return bits;
}

static uint32_t load_16(const void *source) {
    uint16_t bits;
    memcpy(&bits, source, sizeof bits);
    return bits;
}

static void store_32(void *target, uint32_t bits) {
    memcpy(target, &bits, sizeof bits);
}

static void store_16(void *target, uint16_t bits) {
    memcpy(target, &bits, sizeof bits);
}

static uint32_t shift_to_nearest_even(uint32_t bits, uint32_t shift) {
    return (bits + (UINT32_C(1) << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static uint32_t f16_magnitude_from_f32(uint32_t magnitude) {
    int exponent = (int)(magnitude >> 23) - 127;
    if (magnitude > F32_INFINITY)
        return 0x7e00 | (magnitude >> 13 & 0x3ff);
    if (exponent > 15)
        return 0x7c00;
    /* A carry out of the mantissa raises the exponent, as far as infinity. */
    if (exponent >= -14)
        return shift_to_nearest_even(magnitude - F16_REBIAS, 13);
    if (exponent >= -25)
        return shift_to_nearest_even((magnitude & 0x7fffff) | 0x800000, (uint32_t)(-1 - exponent));
    return 0;
}

static uint32_t f16_magnitude_to_f32(uint32_t magnitude) {
    if (magnitude >= 0x7c00)
        return F32_INFINITY | magnitude << 13 | (magnitude > 0x7c00 ? F32_QUIET : 0);
    if (magnitude >= 0x400)
        return (magnitude << 13) + F16_REBIAS;
    float denormal = (float)magnitude * 0x1p-24F;
    return load_32(&denormal);
}

static ALWAYS_INLINE void f16_from_f32_tile(const uint8_t *source, uint8_t *target) {
    uint32_t bits = load_32(source);
    store_16(target, (uint16_t)((bits >> 16 & 0x8000) | f16_magnitude_from_f32(bits & F32_MAGNITUDE)));
}

static ALWAYS_INLINE void f16_to_f32_tile(const uint8_t *source, uint8_t *target) {
    uint32_t bits = load_16(source);
    store_32(target, (bits & 0x8000) << 16 | f16_magnitude_to_f32(bits & 0x7fff));
}

static ALWAYS_INLINE void bf16_from_f32_tile(const uint8_t *source, uint8_t *target) {
    uint32_t bits = load_32(source);
    bool is_nan = (bits & F32_MAGNITUDE) > F32_INFINITY;
    store_16(target, (uint16_t)(is_nan ? (bits | F32_QUIET) >> 16 : shift_to_nearest_even(bits, 16)));
}

static ALWAYS_INLINE void bf16_to_f32_tile(const uint8_t *source, uint8_t *target) {
    store_32(target, load_16(source) << 16);
}

static float clamp(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

static ALWAYS_INLINE void quantize_tile(const uint8_t *source, uint8_t *target, const convert_mapping *mapping,
                                        size_t start) {
    size_t entry = mapping->per_element ? start : 0;
    float value;
    memcpy(&value, source, sizeof value);
    float quotient = value / mapping->scales[entry];
    float steps = isnan(quotient) ? 0 : rintf(quotient);
    float level = clamp(steps + (float)(mapping->zero_points[entry] - mapping->bias), INT8_MIN, INT8_MAX);
    *target = (uint8_t)((int32_t)level + mapping->bias);
}

static ALWAYS_INLINE void dequantize_tile(const uint8_t *source, uint8_t *target, const convert_mapping *mapping,
                                          size_t start) {
    size_t entry = mapping->per_element ? start : 0;
    int32_t level = (int8_t)(*source ^ mapping->bias) + mapping->bias;
    float value = (float)(level - mapping->zero_points[entry]) * mapping->scales[entry];
    memcpy(target, &value, sizeof value);
}

#include "kernels/convert/tiles.h"

const convert_variant convert_plain = {
    .isa = ISA_PLAIN,
    .tile = TILE,
    .from_f32 = {f16_from_f32, bf16_from_f32, quantize},
    .to_f32 = {f16_to_f32, bf16_to_f32, dequantize},
};
