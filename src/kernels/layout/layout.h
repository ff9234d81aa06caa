/* Copying images between NCHW, NHWC and NC1HWC2. */
#ifndef RABBET_KERNELS_LAYOUT_LAYOUT_H
#define RABBET_KERNELS_LAYOUT_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

/** What a tensor holds, however it is laid out. */
typedef struct layout_shape {
    size_t images;
    size_t channels;
    size_t height;
    size_t width;
    /** In bytes: 1, 2 or 4. */
    size_t element_size;
} layout_shape;

/**
 * The array [images, blocks, height, row_stride, lanes], with channel c in lane c % lanes of block c / lanes. That is
 * NC1HWC2, of which the other two are special cases. `blocks * lanes` is at least the number of channels.
 */
typedef struct layout {
    size_t blocks;
    size_t lanes;
    /** In pixels: at least the width, or 0 for the width. */
    size_t row_stride;
} layout;

static inline layout layout_nchw(size_t channels, size_t row_stride) {
    return (layout){.blocks = channels, .lanes = 1, .row_stride = row_stride};
}

static inline layout layout_nhwc(size_t channels, size_t row_stride) {
    return (layout){.blocks = 1, .lanes = channels, .row_stride = row_stride};
}

static inline layout layout_nc1hwc2(size_t c1, size_t c2, size_t row_stride) {
    return (layout){.blocks = c1, .lanes = c2, .row_stride = row_stride};
}

/**
 * The target's lanes beyond the last channel get the low bits of `padding`, and its pixels beyond the width are left
 * alone. The buffers must not overlap, and need no alignment. Does not allocate; callable from any thread.
 */
void layout_copy(const layout_shape *shape, layout source_layout, const void *source, layout target_layout,
                 void *target, uint32_t padding);

#endif
