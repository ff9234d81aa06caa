/* Reading, placing and comparing an adapter's numbers. */
#include "adapter/values.h"

#include "base/checked.h"
#include "kernels/convert/convert.h"
#include "tensor/tensor.h"

#include <string.h>

enum {
    CHUNK = 1024
};

bool values_are_floats(rabbet_dtype dtype) {
    return dtype == RABBET_FLOAT32 || dtype == RABBET_FLOAT16 || dtype == RABBET_BFLOAT16;
}

void values_read(const rabbet_tensor *tensor, size_t first, size_t count, float *out_values) {
    const char *start = (const char *)tensor->data + first * rabbet_dtype_bits(tensor->dtype) / 8;
    if (tensor->dtype == RABBET_FLOAT32)
        memcpy(out_values, start, count * sizeof *out_values);
    else
        convert_to_f32(tensor->dtype, NULL, start, out_values, count);
}

void values_write(const rabbet_tensor *tensor, const float *values) {
    if (tensor->dtype != RABBET_FLOAT32)
        convert_from_f32(tensor->dtype, NULL, values, tensor->data, tensor_element_count(tensor));
    else if (values != tensor->data)
        memcpy(tensor->data, values, tensor->byte_size);
}

size_t factor_width(lora_factor factor, size_t rank) {
    return tensor_element_count(factor.tensor) / rank;
}

void values_scatter(const rabbet_tensor *tensor, size_t columns, float scale, matrix_view target) {
    float chunk[CHUNK];
    size_t total = tensor_element_count(tensor);
    size_t row = 0;
    size_t column = 0;
    for (size_t first = 0; first < total; first += CHUNK) {
        size_t count = size_min(CHUNK, total - first);
        values_read(tensor, first, count, chunk);
        for (size_t i = 0; i < count; i++) {
            target.start[row * target.row_step + column * target.column_step] = scale * chunk[i];
            if (++column == columns) {
                column = 0;
                row++;
            }
        }
    }
}

void factor_scatter(lora_factor factor, size_t rank, float scale, matrix_view target) {
    if (factor.rank_first)
        values_scatter(factor.tensor, factor_width(factor, rank), scale, target);
    else
        values_scatter(factor.tensor, rank, scale, (matrix_view){target.start, target.column_step, target.row_step});
}

/* Each element is mixed with its place and the results are summed, so the order of reading does not matter. */
static uint64_t mix(uint64_t place, uint32_t bits) {
    uint64_t mixed = (place * UINT64_C(0x9e3779b97f4a7c15) + bits + 1) * UINT64_C(0xbf58476d1ce4e5b9);
    return (mixed ^ mixed >> 31) * UINT64_C(0x94d049bb133111eb);
}

fingerprint fingerprint_of(const rabbet_tensor *tensor, bool transposed) {
    fingerprint print = {{0}};
    size_t total = tensor_element_count(tensor);
    size_t columns = transposed ? (size_t)tensor->shape[1] : total;
    size_t step = transposed ? (size_t)tensor->shape[0] : 1;
    for (size_t first = 0, count; first < total; first += count) {
        float chunk[CHUNK];
        uint32_t bits[CHUNK];
        uint16_t halves[2][CHUNK];
        count = size_min(CHUNK, columns - first % columns);
        values_read(tensor, first, count, chunk);
        memcpy(bits, chunk, count * sizeof *chunk);
        convert_from_f32(RABBET_FLOAT16, NULL, chunk, halves[0], count);
        convert_from_f32(RABBET_BFLOAT16, NULL, chunk, halves[1], count);
        for (size_t i = 0, place = first % columns * step + first / columns; i < count; i++, place += step) {
            print.sums[0] += mix(place, bits[i]);
            print.sums[1] += mix(place, halves[0][i]);
            print.sums[2] += mix(place, halves[1][i]);
        }
    }
    return print;
}

bool fingerprint_is_known(const fingerprint *print) {
    return print->sums[0] || print->sums[1] || print->sums[2];
}

bool fingerprints_agree(const fingerprint *a, const fingerprint *b) {
    return a->sums[0] == b->sums[0] || a->sums[1] == b->sums[1] || a->sums[2] == b->sums[2];
}
