/* What template.h needs of a variant, in portable C. The includer defines LANES and the tile. */
#define TARGET
#define SIGNS_BYTES 0
#include "kernels/vector.h"

#define HAS_NARROW_SUMS 0
#define widen_sums(sums) (sums)

static ALWAYS_INLINE vector_bits widen_halves(const uint8_t *source) {
    uint16_t halves __attribute__((vector_size(LANES * sizeof(uint16_t))));
    memcpy(&halves, source, sizeof halves);
    return __builtin_convertvector(halves, vector_bits);
}

static ALWAYS_INLINE vector_bits widen_bytes(const uint8_t *source) {
    uint8_t bytes __attribute__((vector_size(LANES)));
    memcpy(&bytes, source, sizeof bytes);
    return __builtin_convertvector(bytes, vector_bits);
}

/* A subnormal is an integer times 2^-24. Any other value needs only a new bias, or for infinity and NaN a full
 * exponent. */
static NEVER_INLINE vector load_float16(const uint8_t *source) {
    vector_bits halves = widen_halves(source);
    vector_bits size = halves & 0x7fff;
    vector_bits is_subnormal = (vector_bits)(size < 0x400);
    vector_bits normal = ((size << 13) + (112U << 23)) | ((vector_bits)(size >= 0x7c00) & 0x7f800000);
    vector_bits subnormal = (vector_bits)(__builtin_convertvector(size, vector) * 0x1p-24F);
    return (vector)((halves & 0x8000) << 16 | (is_subnormal & subnormal) | (~is_subnormal & normal));
}

static ALWAYS_INLINE void narrow_to_bytes(vector_bits lanes, int8_t *target) {
    typedef uint8_t narrow __attribute__((vector_size(LANES)));
    narrow bytes = __builtin_convertvector(lanes, narrow);
    memcpy(target, &bytes, sizeof bytes);
}

static ALWAYS_INLINE vector larger(vector a, vector b) {
    vector_bits is_larger = (vector_bits)((vector_bits)a > (vector_bits)b);
    return (vector)((is_larger & (vector_bits)a) | (~is_larger & (vector_bits)b));
}

/* Unsigned weights, as x86's dot product takes them. It is a call, or the unrolled tiles would take minutes to compile.
 */
static NEVER_INLINE vector_bits dot_portably(vector_bits sums, vector_bits weights, vector_bits values) {
    typedef int32_t signed_lanes __attribute__((vector_size(sizeof(vector))));
    for (unsigned place = 0; place < 32; place += 8)
        sums += (weights >> place & 0xff) * (vector_bits)((signed_lanes)(values << (24 - place)) >> 24);
    return sums;
}

#define dot_nibbles dot_portably
#define dot_bytes dot_portably
