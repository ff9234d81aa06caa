/* What each instruction set provides for layout copies. */
#ifndef RABBET_KERNELS_LAYOUT_VARIANTS_H
#define RABBET_KERNELS_LAYOUT_VARIANTS_H

#include "kernels/isa.h"
#include "kernels/layout/layout.h"

/** A copy between planes, where a channel's elements are adjacent, and pixels, where a pixel's are. */
typedef struct transposition {
    const uint8_t *source;
    uint8_t *target;
    bool from_planes;
    size_t channels;
    size_t pixels;
    /** These three are in bytes. */
    size_t element_size;
    size_t plane_stride;
    size_t pixel_stride;
} transposition;

typedef struct layout_variant {
    isa_level isa;
    void (*transpose)(const transposition *work);
} layout_variant;

extern const layout_variant layout_plain, layout_avx2, layout_neon;

/** Those built for this architecture, best first, then NULL. */
extern const layout_variant *const layout_variants[];

/** As in layout.h, on a variant that the CPU has. */
void layout_copy_with(const layout_variant *variant, const layout_shape *shape, layout source_layout,
                      const void *source, layout target_layout, void *target, uint32_t padding);

#endif
