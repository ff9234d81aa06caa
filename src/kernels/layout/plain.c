/* Transposition in plain C, which also takes the shapes that fill no vector. */
#include "kernels/layout/variants.h"

#include <string.h>

static ALWAYS_INLINE void transpose_sized(transposition work, size_t size) {
    size_t source_step = work.from_planes ? size : work.pixel_stride;
    size_t target_step = work.from_planes ? work.pixel_stride : size;
    for (size_t channel = 0; channel < work.channels; channel++) {
        const uint8_t *source = work.source + channel * (work.from_planes ? work.plane_stride : size);
        uint8_t *target = work.target + channel * (work.from_planes ? size : work.plane_stride);
        for (size_t pixel = 0; pixel < work.pixels; pixel++)
            memcpy(target + pixel * target_step, source + pixel * source_step, size);
    }
}

static void transpose(const transposition *work) {
    if (work->element_size == 1)
        transpose_sized(*work, 1);
    else if (work->element_size == 2)
        transpose_sized(*work, 2);
    else
        transpose_sized(*work, 4);
}

const layout_variant layout_plain = {ISA_PLAIN, transpose};
