/* Picking a variant of attention; and the steps around it, which are too small to need one. */
#include "kernels/attention/attention.h"

#include "base/checked.h"
#include "kernels/gating/gating.h"
#include "kernels/layout/layout.h"

#include <math.h>
#include <string.h>

const attention_variant *const attention_variants[] = {
#if defined(__x86_64__)
    &attention_avx512,
    &attention_avx2,
#elif defined(__aarch64__)
    &attention_neon,
#endif
    &attention_plain,
    NULL,
};

const attention_variant *attention_best_variant(void) {
    const attention_variant *const *variant = attention_variants;
    while (variant[1] && !isa_available((*variant)->isa))
        variant++;
    return *variant;
}

/* A block has each query in a column, as an image's pixel lies across its planes. */
void queries_to_columns(const float *rows, size_t stride, size_t count, size_t size, float *columns) {
    layout_copy(&(layout_shape){1, size, 1, count, sizeof(float)}, layout_nhwc(size_max(stride, size), 0), rows,
                layout_nchw(size, BLOCK_QUERIES), columns, 0);
}

/* Here the rows are the planes, since a layout leaves the gaps between those alone. */
void results_to_rows(const float *columns, size_t count, size_t size, float *rows, size_t stride) {
    layout_copy(&(layout_shape){1, count, 1, size, sizeof(float)}, layout_nhwc(BLOCK_QUERIES, 0), columns,
                layout_nchw(count, stride), rows, 0);
}

float attention_join_spans(const float *restrict results, size_t count, size_t stride, size_t head_size,
                           float *restrict output) {
    float highest = -INFINITY;
    float total = 0;
    for (size_t span = 0; span < count; span++)
        highest = fmaxf(highest, results[span * stride + head_size]);
    memset(output, 0, head_size * sizeof *output);
    for (size_t span = 0; span < count; span++) {
        const float *result = results + span * stride;
        float weight = expf(result[head_size] - highest);
        total += weight * result[head_size + 1];
        for (size_t i = 0; i < head_size; i++)
            output[i] += weight * result[i];
    }
    for (size_t i = 0; count && i < head_size; i++)
        output[i] /= total;
    return total;
}

/* It rotates in place. A constant `step` lets the compiler use vectors. */
static ALWAYS_INLINE void rotate(const head_transform *how, size_t step, float *restrict xs, float *restrict ys) {
    const float *restrict cosines = how->cosines;
    const float *restrict sines = how->sines;
    for (size_t pair = 0, pairs = how->pairs; pair < pairs; pair++) {
        float x = xs[pair * step];
        float y = ys[pair * step];
        xs[pair * step] = x * cosines[pair] - y * sines[pair];
        ys[pair * step] = y * cosines[pair] + x * sines[pair];
    }
}

void transform_head(const head_transform *how, const float *input, float *output) {
    if (how->norm_weights)
        rms_norm(&(norm_row){.size = how->size,
                             .input = input,
                             .weights = how->norm_weights,
                             .epsilon = how->epsilon,
                             .output = output});
    const float *source = how->norm_weights ? output : input;
    float scale = how->scale;
    for (size_t i = 0, size = how->size; i < size; i++)
        output[i] = source[i] * scale;
    if (how->is_interleaved)
        rotate(how, 2, output, output + 1);
    else
        rotate(how, 1, output, output + how->pairs);
}
