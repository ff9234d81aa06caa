/* What the NEON variants share. Their dot products take signed bytes on both sides, and a nibble is one as it stands.
 *
 * The instructions are written as assembly, because clang before version 16 has their intrinsics only if the whole file
 * is compiled for the extension.
 */
#define LANES 4
#define SIGNS_BYTES 1
#define HAS_OWN_TILE
#define dot_bytes dot_signed
#define dot_nibbles dot_signed
#define HAS_NARROW_SUMS 0
#define widen_sums(sums) (sums)
#define load_float16(source) ((vector)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(source))))
#define larger(a, b) ((vector)vmaxq_s32((int32x4_t)(a), (int32x4_t)(b)))
#include "kernels/vector.h"

#include <arm_neon.h>

static ALWAYS_INLINE vector_bits widen_halves(const uint8_t *source) {
    return (vector_bits)vmovl_u16((uint16x4_t)vld1_u8(source));
}

static ALWAYS_INLINE vector_bits widen_bytes(const uint8_t *source) {
    uint32_t word;
    memcpy(&word, source, sizeof word);
    return (vector_bits)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(word))));
}

static ALWAYS_INLINE void narrow_to_bytes(vector_bits lanes, int8_t *target) {
    uint8x8_t bytes = vqtbl1_u8((uint8x16_t)lanes, (uint8x8_t)vdup_n_u32(0x0c080400));
    memcpy(target, &bytes, LANES);
}

#include "kernels/matmul/panel.h"

TARGET static ALWAYS_INLINE vector_bits dot_signed(vector_bits sums, vector_bits weights, vector_bits values) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(weights), "w"(values));
    return sums;
}

/** Sixteen values of a run, from the word `first` on. */
TARGET static ALWAYS_INLINE vector_bits load_values(const rounded_run *input, size_t first) {
    return *(const unaligned_bits *)(input->values + first * DOT_DEPTH);
}
