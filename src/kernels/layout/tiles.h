/*
 * Transposition for any instruction set that can shuffle within 16 bytes, here called a segment.
 *
 * Take n elements in a row of segments. Zipping the first half with the second moves element i to 2i mod (n - 1), and
 * transposing a matrix of r rows moves it to ri mod (n - 1). So log2(r) zips transpose a matrix of any width, and as
 * many unzips undo that. A vector of several segments does this to as many matrices at once, side by side in pixels.
 *
 * The file that includes this first defines TARGET, the type `vector`, and:
 *   load, store                     a whole vector
 *   load_segments, store_segments   a vector whose segments lie a given distance apart
 *   zip_low, zip_high               alternate the elements from one half of two segments
 *   unzip_even, unzip_odd           every other element of two segments
 */
#ifndef RABBET_KERNELS_LAYOUT_TILES_H
#define RABBET_KERNELS_LAYOUT_TILES_H

#include "base/checked.h"
#include "kernels/layout/variants.h"
#include "kernels/prefetch.h"

/* The arrays of vectors are registers only once every loop over them is gone. */
#define UNROLLED _Pragma("GCC unroll 16")

enum {
    SEGMENT = 16,
    MAX_VECTORS = 16,
    PLANE_BYTES_AHEAD = 256,
    PIXELS_AHEAD = 384,
};

/* Known at compile time wherever it is used. */
typedef struct tile_shape {
    size_t element_size;
    size_t channels;
    /** Whether `channels` is all that a pixel has, so that a segment runs on into the next pixel. */
    bool dense;
} tile_shape;

/* Zipping needs an even number of vectors. */
static ALWAYS_INLINE size_t vectors_per_plane(tile_shape tile) {
    return tile.channels % 2 ? 2 : 1;
}

static ALWAYS_INLINE size_t pixels_per_tile(tile_shape tile) {
    return vectors_per_plane(tile) * sizeof(vector) / tile.element_size;
}

TARGET static ALWAYS_INLINE void shuffle_once(vector *vectors, size_t count, size_t size, bool unzip) {
    vector result[MAX_VECTORS];
    size_t half = count / 2;
    UNROLLED
    for (size_t index = 0; index < half; index++) {
        if (unzip) {
            result[index] = unzip_even(vectors[2 * index], vectors[2 * index + 1], size);
            result[half + index] = unzip_odd(vectors[2 * index], vectors[2 * index + 1], size);
        } else {
            result[2 * index] = zip_low(vectors[index], vectors[half + index], size);
            result[2 * index + 1] = zip_high(vectors[index], vectors[half + index], size);
        }
    }
    UNROLLED
    for (size_t index = 0; index < 2 * half; index++)
        vectors[index] = result[index];
}

TARGET static ALWAYS_INLINE void shuffle(vector *vectors, size_t count, tile_shape tile, bool from_planes) {
    /* Zips need the source's rows to number a power of two. A tile's pixels always do; three channels do not. */
    bool unzip = from_planes && (tile.channels & (tile.channels - 1));
    size_t rows = from_planes && !unzip ? tile.channels : vectors_per_plane(tile) * SEGMENT / tile.element_size;
    int rounds = __builtin_ctzll(rows);
    UNROLLED
    for (int round = 0; round < rounds; round++)
        shuffle_once(vectors, count, tile.element_size, unzip);
}

TARGET static ALWAYS_INLINE void transpose_tile(const transposition *work, tile_shape tile, bool from_planes,
                                                size_t channel, size_t pixel) {
    size_t per_plane = vectors_per_plane(tile);
    size_t count = per_plane * tile.channels;
    /* Among the pixels: from one vector to the next, and from one segment of a vector to the next. */
    size_t step = tile.dense ? SEGMENT : work->pixel_stride;
    size_t distance = tile.channels * step;
    size_t planes = channel * work->plane_stride + pixel * tile.element_size;
    size_t pixels = pixel * work->pixel_stride + channel * tile.element_size;
    size_t in_planes[MAX_VECTORS], in_pixels[MAX_VECTORS];
    vector vectors[MAX_VECTORS];
    UNROLLED
    for (size_t index = 0; index < count; index++) {
        in_planes[index] = planes + index / per_plane * work->plane_stride + index % per_plane * sizeof(vector);
        in_pixels[index] =
            pixels + index / tile.channels * distance * (sizeof(vector) / SEGMENT) + index % tile.channels * step;
        vectors[index] = from_planes ? load(work->source + in_planes[index])
                                     : load_segments(work->source + in_pixels[index], distance);
    }
    /* A tile touches more streams than the CPU follows by itself. */
    UNROLLED
    for (size_t index = 0; index < count; index++) {
        size_t ahead = in_pixels[index] + PIXELS_AHEAD * work->pixel_stride;
        prefetch(from_planes ? work->source : work->target, in_planes[index] + PLANE_BYTES_AHEAD);
        prefetch(from_planes ? work->target : work->source, ahead);
        if (!tile.dense && sizeof(vector) > SEGMENT)
            prefetch(from_planes ? work->target : work->source, ahead + distance);
    }
    shuffle(vectors, count, tile, from_planes);
    UNROLLED
    for (size_t index = 0; index < count; index++) {
        if (from_planes)
            store_segments(work->target + in_pixels[index], distance, vectors[index]);
        else
            store(work->target + in_planes[index], vectors[index]);
    }
}

/* A ragged edge is covered by a tile that overlaps the one before. No store can alias `work`, being a copy. */
TARGET static ALWAYS_INLINE void each_tile(transposition work, tile_shape tile, bool from_planes) {
    size_t width = pixels_per_tile(tile);
    for (size_t channel = 0; channel < work.channels; channel += tile.channels)
        for (size_t pixel = 0; pixel < work.pixels; pixel += width)
            transpose_tile(&work, tile, from_planes, size_min(channel, work.channels - tile.channels),
                           size_min(pixel, work.pixels - width));
}

/* Returns false, having done nothing, if the tile does not fit. */
TARGET static ALWAYS_INLINE bool try_tiles(const transposition *work, tile_shape tile) {
    size_t pixel_size = tile.channels * tile.element_size;
    if (work->channels < tile.channels || work->pixels < pixels_per_tile(tile))
        return false;
    if (tile.dense && (pixel_size >= SEGMENT || pixel_size != work->pixel_stride))
        return false;
    if (work->from_planes)
        each_tile(*work, tile, true);
    else
        each_tile(*work, tile, false);
    return true;
}

TARGET static ALWAYS_INLINE bool try_element_size(const transposition *work, size_t size) {
    return work->element_size == size &&
           (try_tiles(work, (tile_shape){size, SEGMENT / size, false}) ||
            try_tiles(work, (tile_shape){size, 8, true}) || try_tiles(work, (tile_shape){size, 4, true}) ||
            try_tiles(work, (tile_shape){size, 3, true}) || try_tiles(work, (tile_shape){size, 2, true}));
}

TARGET static void transpose(const transposition *work) {
    if (!try_element_size(work, 1) && !try_element_size(work, 2) && !try_element_size(work, 4))
        layout_plain.transpose(work);
}

#endif
