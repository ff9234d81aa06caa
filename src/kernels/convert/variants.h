/* What each instruction set provides for conversion. */
#ifndef RABBET_KERNELS_CONVERT_VARIANTS_H
#define RABBET_KERNELS_CONVERT_VARIANTS_H

#include "kernels/convert/convert.h"
#include "kernels/isa.h"

/** The affine mapping of one call to a kernel. */
typedef struct convert_mapping {
    const float *scales;
    const int32_t *zero_points;
    /** Whether the arrays have an entry for each element, or one for all. */
    bool per_element;
    /** 128 for uint8 and 0 for int8. Less this, both have the range of int8, so one kernel serves the two. */
    uint8_t bias;
} convert_mapping;

/** `count` is at least the variant's tile. The float types ignore `mapping`. */
typedef void convert_kernel(const uint8_t *source, uint8_t *target, size_t count, const convert_mapping *mapping);

typedef struct convert_kernels {
    convert_kernel *f16;
    convert_kernel *bf16;
    convert_kernel *integer;
} convert_kernels;

typedef struct convert_variant {
    isa_level isa;
    /** Elements in one step. A ragged end is covered by a last step that overlaps the one before. */
    size_t tile;
    convert_kernels from_f32;
    convert_kernels to_f32;
} convert_variant;

extern const convert_variant convert_plain, convert_avx2, convert_neon;

/** Those built for this architecture, best first, then NULL. */
extern const convert_variant *const convert_variants[];

/** As in convert.h, on a variant that the CPU has. */
void convert_from_f32_with(const convert_variant *variant, rabbet_dtype dtype, const affine *quantization,
                           const void *source, void *target, size_t count);
void convert_to_f32_with(const convert_variant *variant, rabbet_dtype dtype, const affine *quantization,
                         const void *source, void *target, size_t count);

#endif
