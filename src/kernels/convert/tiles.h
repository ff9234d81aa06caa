/*
 * The conversion kernels, as loops over one instruction set's tiles. The file that includes this first defines TARGET,
 * TILE, and for each kernel NAME a function NAME_tile that converts TILE elements.
 */
#ifndef RABBET_KERNELS_CONVERT_TILES_H
#define RABBET_KERNELS_CONVERT_TILES_H

#include "kernels/convert/variants.h"
#include "kernels/prefetch.h"

enum {
    ELEMENTS_AHEAD = 1536
};

typedef void float_tile(const uint8_t *source, uint8_t *target);
/** `start` is the tile's place in the arrays of `mapping`. */
typedef void integer_tile(const uint8_t *source, uint8_t *target, const convert_mapping *mapping, size_t start);

/* Arithmetic fills the CPU's window before enough loads are in flight to keep memory busy, so they are started early.
 */
static ALWAYS_INLINE void prefetch_tile(const uint8_t *elements, size_t size, size_t start) {
    /* Plain C would ask for each line many times over. */
    if (TILE == 1)
        return;
    for (size_t offset = 0; offset < TILE * size; offset += CACHE_LINE)
        prefetch(elements, (start + ELEMENTS_AHEAD) * size + offset);
}

TARGET static ALWAYS_INLINE void each_float_tile(float_tile *convert, const uint8_t *source, size_t source_size,
                                                 uint8_t *target, size_t target_size, size_t count) {
    size_t last = count - TILE;
    for (size_t start = 0; start < last; start += TILE) {
        prefetch_tile(source, source_size, start);
        prefetch_tile(target, target_size, start);
        convert(source + start * source_size, target + start * target_size);
    }
    convert(source + last * source_size, target + last * target_size);
}

TARGET static ALWAYS_INLINE void each_integer_tile(integer_tile *convert, const uint8_t *source, size_t source_size,
                                                   uint8_t *target, size_t target_size, size_t count,
                                                   const convert_mapping *mapping) {
    size_t last = count - TILE;
    for (size_t start = 0; start < last; start += TILE) {
        prefetch_tile(source, source_size, start);
        prefetch_tile(target, target_size, start);
        convert(source + start * source_size, target + start * target_size, mapping, start);
    }
    convert(source + last * source_size, target + last * target_size, mapping, last);
}

/* No store can alias a local copy, so the mapping stays in registers and `per_element` is decided outside the loop. */
TARGET static ALWAYS_INLINE void each_mapped_tile(integer_tile *convert, const uint8_t *source, size_t source_size,
                                                  uint8_t *target, size_t target_size, size_t count,
                                                  const convert_mapping *mapping) {
    if (mapping->per_element) {
        convert_mapping copy = {mapping->scales, mapping->zero_points, true, mapping->bias};
        each_integer_tile(convert, source, source_size, target, target_size, count, &copy);
    } else {
        float scale = mapping->scales[0];
        int32_t zero_point = mapping->zero_points[0];
        convert_mapping copy = {&scale, &zero_point, false, mapping->bias};
        each_integer_tile(convert, source, source_size, target, target_size, count, &copy);
    }
}

TARGET static void f16_from_f32(const uint8_t *source, uint8_t *target, size_t count, const convert_mapping *mapping) {
    (void)mapping;
    each_float_tile(f16_from_f32_tile, source, 4, target, 2, count);
}

TARGET static void f16_to_f32(const uint8_t *source, uint8_t *target, size_t count, const convert_mapping *mapping) {
    (void)mapping;
    each_float_tile(f16_to_f32_tile, source, 2, target, 4, count);
}

TARGET static void bf16_from_f32(const uint8_t *source, uint8_t *target, size_t count, const convert_mapping *mapping) {
    (void)mapping;
    each_float_tile(bf16_from_f32_tile, source, 4, target, 2, count);
}

TARGET static void bf16_to_f32(const uint8_t *source, uint8_t *target, size_t count, const convert_mapping *mapping) {
    (void)mapping;
    each_float_tile(bf16_to_f32_tile, source, 2, target, 4, count);
}

TARGET static void quantize(const uint8_t *source, uint8_t *target, size_t count, const convert_mapping *mapping) {
    each_mapped_tile(quantize_tile, source, 4, target, 1, count, mapping);
}

TARGET static void dequantize(const uint8_t *source, uint8_t *target, size_t count, const convert_mapping *mapping) {
    each_mapped_tile(dequantize_tile, source, 1, target, 4, count, mapping);
}

#endif
