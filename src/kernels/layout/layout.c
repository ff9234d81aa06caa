/* Cutting a layout copy into transpositions, copies of lanes, and padding. */
#include "kernels/layout/layout.h"

#include "base/checked.h"
#include "kernels/layout/variants.h"
#include "kernels/prefetch.h"

#include <string.h>

enum {
    /* All channels of a strip of pixels are copied before the next, so that its cache lines are fetched once. */
    STRIP_BYTES = 16384,
    /* A multiple of every tile's width. */
    STRIP_MULTIPLE = 128,
    PIXELS_AHEAD = 128,
};

const layout_variant *const layout_variants[] = {
#if defined(__x86_64__)
    &layout_avx2,
#elif defined(__aarch64__)
    &layout_neon,
#endif
    &layout_plain,
    NULL,
};

/* A layout with its strides in bytes. */
typedef struct strides {
    size_t lanes;
    size_t element, pixel, row, block, image;
} strides;

typedef struct copy {
    const layout_variant *variant;
    size_t channels;
    /* The target's channels, padding included. */
    size_t padded_channels;
    uint32_t padding;
    strides from, to;
} copy;

static strides strides_of(layout form, const layout_shape *shape) {
    strides result = {.lanes = form.lanes, .element = shape->element_size, .pixel = form.lanes * shape->element_size};
    result.row = result.pixel * (form.row_stride ? form.row_stride : shape->width);
    result.block = result.row * shape->height;
    result.image = result.block * form.blocks;
    return result;
}

static size_t channel_offset(const strides *side, size_t channel) {
    return channel / side->lanes * side->block + channel % side->lanes * side->element;
}

static size_t lanes_left(const strides *side, size_t channel) {
    return side->lanes - channel % side->lanes;
}

/* Copies `size` bytes of each pixel as two overlapping pieces, each of `piece` bytes. */
static ALWAYS_INLINE void copy_pieces(const uint8_t *source, size_t source_stride, uint8_t *target,
                                      size_t target_stride, size_t pixels, size_t size, size_t piece) {
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        prefetch(source, (pixel + PIXELS_AHEAD) * source_stride);
        prefetch(target, (pixel + PIXELS_AHEAD) * target_stride);
        memcpy(target + pixel * target_stride, source + pixel * source_stride, piece);
        if (size > piece)
            memcpy(target + pixel * target_stride + size - piece, source + pixel * source_stride + size - piece, piece);
    }
}

/* A call to memcpy costs more than the few bytes of a pixel, so small sizes are made constant. */
static void copy_lanes(const uint8_t *source, size_t source_stride, uint8_t *target, size_t target_stride,
                       size_t pixels, size_t size) {
    if (source_stride == size && target_stride == size)
        memcpy(target, source, pixels * size);
    else if (size > 32)
        copy_pieces(source, source_stride, target, target_stride, pixels, size, size);
    else if (size >= 16)
        copy_pieces(source, source_stride, target, target_stride, pixels, size, 16);
    else if (size >= 8)
        copy_pieces(source, source_stride, target, target_stride, pixels, size, 8);
    else if (size >= 4)
        copy_pieces(source, source_stride, target, target_stride, pixels, size, 4);
    else if (size >= 2)
        copy_pieces(source, source_stride, target, target_stride, pixels, size, 2);
    else
        copy_pieces(source, source_stride, target, target_stride, pixels, size, 1);
}

/* Copies as many channels, from `channel` on, as are evenly spaced on both sides. Returns their number. */
static size_t copy_channels(const copy *work, const uint8_t *source, uint8_t *target, size_t pixels, size_t channel) {
    const strides *from = &work->from, *to = &work->to;
    source += channel_offset(from, channel);
    target += channel_offset(to, channel);
    size_t count = work->channels - channel;
    bool from_planes = from->lanes == 1;
    if (from_planes == (to->lanes == 1)) {
        count = size_min(count, size_min(lanes_left(from, channel), lanes_left(to, channel)));
        copy_lanes(source, from->pixel, target, to->pixel, pixels, count * to->element);
        return count;
    }
    const strides *planar = from_planes ? from : to, *packed = from_planes ? to : from;
    transposition part = {
        .source = source,
        .target = target,
        .from_planes = from_planes,
        .channels = size_min(count, lanes_left(packed, channel)),
        .pixels = pixels,
        .element_size = to->element,
        .plane_stride = planar->block,
        .pixel_stride = packed->pixel,
    };
    work->variant->transpose(&part);
    return part.channels;
}

/* Fills whole blocks, which is faster than picking out lanes; the channels are then written over it. */
static void pad_strip(const copy *work, uint8_t *target, size_t pixels) {
    const strides *to = &work->to;
    size_t size = pixels * to->pixel;
    for (size_t block = work->channels / to->lanes; block * to->lanes < work->padded_channels; block++) {
        uint8_t *start = target + block * to->block;
        memcpy(start, &work->padding, to->element);
        for (size_t filled = to->element; filled < size; filled *= 2)
            memcpy(start + filled, start, size_min(filled, size - filled));
    }
}

static void copy_row(const copy *work, const uint8_t *source, uint8_t *target, size_t width) {
    size_t widest_pixel = size_max(work->from.pixel, work->to.pixel);
    size_t strip = round_up(size_max(1, STRIP_BYTES / widest_pixel), STRIP_MULTIPLE);
    for (size_t start = 0, pixels; start < width; start += pixels) {
        /* The last strip takes in a remainder that might not fill a tile. */
        pixels = width - start < strip + STRIP_MULTIPLE ? width - start : strip;
        pad_strip(work, target + start * work->to.pixel, pixels);
        for (size_t channel = 0; channel < work->channels;)
            channel += copy_channels(work, source + start * work->from.pixel, target + start * work->to.pixel, pixels,
                                     channel);
    }
}

void layout_copy_with(const layout_variant *variant, const layout_shape *shape, layout source_layout,
                      const void *source, layout target_layout, void *target, uint32_t padding) {
    copy work = {
        .variant = variant,
        .channels = shape->channels,
        .padded_channels = target_layout.blocks * target_layout.lanes,
        .padding = padding,
        .from = strides_of(source_layout, shape),
        .to = strides_of(target_layout, shape),
    };
    if (work.to.image == 0)
        return;
    /* Rows without gaps are one long row. */
    bool joined = work.from.row == shape->width * work.from.pixel && work.to.row == shape->width * work.to.pixel;
    size_t rows = joined ? 1 : shape->height;
    size_t width = joined ? shape->height * shape->width : shape->width;
    for (size_t image = 0; image < shape->images; image++)
        for (size_t row = 0; row < rows; row++)
            copy_row(&work, (const uint8_t *)source + image * work.from.image + row * work.from.row,
                     (uint8_t *)target + image * work.to.image + row * work.to.row, width);
}

static const layout_variant *best_variant(void) {
    for (const layout_variant *const *variant = layout_variants; *variant; variant++)
        if (isa_available((*variant)->isa))
            return *variant;
    return &layout_plain;
}

void layout_copy(const layout_shape *shape, layout source_layout, const void *source, layout target_layout,
                 void *target, uint32_t padding) {
    layout_copy_with(best_variant(), shape, source_layout, source, target_layout, target, padding);
}
