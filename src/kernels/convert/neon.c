/* Conversion with NEON. Tensors are loaded and stored as bytes, which need no alignment. */
#include "kernels/convert/variants.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define TARGET
#define TILE 16

static ALWAYS_INLINE float32x4_t load_floats(const uint8_t *source) {
    return vreinterpretq_f32_u8(vld1q_u8(source));
}

static ALWAYS_INLINE void store_floats(uint8_t *target, float32x4_t values) {
    vst1q_u8(target, vreinterpretq_u8_f32(values));
}

static ALWAYS_INLINE void f16_from_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 8) {
        float16x4_t first = vcvt_f16_f32(load_floats(source + 4 * index));
        float16x8_t halves = vcvt_high_f16_f32(first, load_floats(source + 4 * index + 16));
        vst1q_u8(target + 2 * index, vreinterpretq_u8_f16(halves));
    }
}

static ALWAYS_INLINE void f16_to_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 8) {
        float16x8_t halves = vreinterpretq_f16_u8(vld1q_u8(source + 2 * index));
        store_floats(target + 4 * index, vcvt_f32_f16(vget_low_f16(halves)));
        store_floats(target + 4 * index + 16, vcvt_high_f32_f16(halves));
    }
}

/* Each result is in the high half of its 32 bits. */
static ALWAYS_INLINE uint16x8_t round_to_bf16(float32x4_t values) {
    uint32x4_t bits = vreinterpretq_u32_f32(values);
    uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    uint32x4_t rounded = vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7fff)), odd);
    uint32x4_t quiet = vorrq_u32(bits, vdupq_n_u32(0x400000));
    return vreinterpretq_u16_u32(vbslq_u32(vceqq_f32(values, values), rounded, quiet));
}

static ALWAYS_INLINE void bf16_from_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 8) {
        uint16x8_t first = round_to_bf16(load_floats(source + 4 * index));
        uint16x8_t second = round_to_bf16(load_floats(source + 4 * index + 16));
        vst1q_u8(target + 2 * index, vreinterpretq_u8_u16(vuzp2q_u16(first, second)));
    }
}

static ALWAYS_INLINE void bf16_to_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 8) {
        uint16x8_t halves = vreinterpretq_u16_u8(vld1q_u8(source + 2 * index));
        vst1q_u8(target + 4 * index, vreinterpretq_u8_u32(vshll_n_u16(vget_low_u16(halves), 16)));
        vst1q_u8(target + 4 * index + 16, vreinterpretq_u8_u32(vshll_high_n_u16(halves, 16)));
    }
}

static ALWAYS_INLINE float32x4_t scales_at(const convert_mapping *mapping, size_t index) {
    return mapping->per_element ? vld1q_f32(mapping->scales + index) : vdupq_n_f32(mapping->scales[0]);
}

/* In the range of int8. */
static ALWAYS_INLINE int32x4_t zero_points_at(const convert_mapping *mapping, size_t index) {
    int32x4_t zero_points =
        mapping->per_element ? vld1q_s32(mapping->zero_points + index) : vdupq_n_s32(mapping->zero_points[0]);
    return vsubq_s32(zero_points, vdupq_n_s32(mapping->bias));
}

/* The conversion itself rounds ties to even, saturates, and turns NaN into 0. */
static ALWAYS_INLINE int16x4_t levels_of(const uint8_t *source, const convert_mapping *mapping, size_t index) {
    int32x4_t steps = vcvtnq_s32_f32(vdivq_f32(load_floats(source), scales_at(mapping, index)));
    return vqmovn_s32(vqaddq_s32(steps, zero_points_at(mapping, index)));
}

static ALWAYS_INLINE void quantize_tile(const uint8_t *source, uint8_t *target, const convert_mapping *mapping,
                                        size_t start) {
    int16x8_t first = vcombine_s16(levels_of(source, mapping, start), levels_of(source + 16, mapping, start + 4));
    int16x8_t second =
        vcombine_s16(levels_of(source + 32, mapping, start + 8), levels_of(source + 48, mapping, start + 12));
    int8x16_t levels = vqmovn_high_s16(vqmovn_s16(first), second);
    vst1q_u8(target, veorq_u8(vreinterpretq_u8_s8(levels), vdupq_n_u8(mapping->bias)));
}

static ALWAYS_INLINE float32x4_t values_of(int32x4_t levels, const convert_mapping *mapping, size_t index) {
    return vmulq_f32(vcvtq_f32_s32(vsubq_s32(levels, zero_points_at(mapping, index))), scales_at(mapping, index));
}

static ALWAYS_INLINE void dequantize_tile(const uint8_t *source, uint8_t *target, const convert_mapping *mapping,
                                          size_t start) {
    for (size_t index = 0; index < TILE; index += 8) {
        int16x8_t levels = vmovl_s8(vreinterpret_s8_u8(veor_u8(vld1_u8(source + index), vdup_n_u8(mapping->bias))));
        store_floats(target + 4 * index, values_of(vmovl_s16(vget_low_s16(levels)), mapping, start + index));
        store_floats(target + 4 * index + 16, values_of(vmovl_high_s16(levels), mapping, start + index + 4));
    }
}

#include "kernels/convert/tiles.h"

const convert_variant convert_neon = {
    .isa = ISA_NEON,
    .tile = TILE,
    .from_f32 = {f16_from_f32, bf16_from_f32, quantize},
    .to_f32 = {f16_to_f32, bf16_to_f32, dequantize},
};
#endif
