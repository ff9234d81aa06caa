/* Every variant of the products with float and byte weights against float64, between guard pages. */
#include "check.h"

#include "base/checked.h"
#include "kernels/matmul/variants.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

extern const matmul_variant matmul_wide;

enum {
    MOST_WEIGHTS = 1 << 17,
    MOST_COLUMNS = 70
};

/** Rows, depth and columns. The last two need a second task and a second slice. */
static const size_t sizes[][3] = {{1, 1, 1},    {1, 67, 70},  {2, 16, 33},   {3, 5, 31},
                                  {7, 130, 64}, {13, 33, 40}, {269, 20, 33}, {9, 3100, 33}};

static float uniform(void) {
    return (float)check_random() * 0x1p-31F - 1;
}

static fenced random_floats(size_t count) {
    fenced made = fenced_create(NULL, count * sizeof(float), AT_LAST_FENCE);
    for (size_t i = 0; i < count; i++)
        ((float *)made.bytes)[i] = uniform();
    return made;
}

static double activated(const matmul_call *call, double x) {
    const double results[] = {[PRODUCT_SILU] = x / (1 + exp(-x)),
                              [PRODUCT_GELU] = x / 2 * erfc(-x * M_SQRT1_2),
                              [PRODUCT_TANH_GELU] = x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))),
                              [PRODUCT_QUICK_GELU] = x / (1 + exp(-1.702 * x)),
                              [PRODUCT_RELU] = fmax(x, 0)};
    return call->is_activated ? results[call->activation] : x;
}

/* An element of the input, as the product must see it. */
static double seen(const matmul_call *call, size_t index) {
    if (call->format.kind != PACKED_BYTES)
        return call->input[index];
    double code = rintf(call->input[index] / call->input_scale) + (double)call->input_zero_point;
    return (fmin(fmax(code, 0), 255) - call->input_zero_point) * call->input_scale;
}

/* `weights` is [depth, columns]. */
static bool is_right(const matmul_call *call, const float *weights, size_t row, size_t column) {
    double sum = call->bias[column];
    double size = 1;
    for (size_t i = 0; i < call->format.depth; i++) {
        double term = seen(call, row * call->format.depth + i) * weights[i * call->format.columns + column];
        sum += term;
        size += fabs(term);
    }
    float found = call->output[row * call->format.columns + column];
    if (fabs(found - activated(call, sum)) <= 4e-7 * size)
        return true;
    printf("kind %d, row %zu, column %zu is %.9g, not %.9g\n", call->format.kind, row, column, found,
           activated(call, sum));
    return false;
}

static bool multiplies(matmul_call call, const uint8_t *packed, const float *weights) {
    size_t columns = call.format.columns;
    fenced buffers[] = {fenced_create(packed, packed_size(&call.format), AT_LAST_FENCE),
                        random_floats(call.rows * call.format.depth), random_floats(columns),
                        random_floats(call.rows * columns),
                        fenced_create(NULL, matmul_scratch_size(&call), AT_LAST_FENCE)};
    call.weights = buffers[0].bytes;
    call.input = (const float *)buffers[1].bytes;
    call.bias = (const float *)buffers[2].bytes;
    call.output = (float *)buffers[3].bytes;
    call.scratch = buffers[4].bytes;
    call.is_activated = check_random() % 4;
    call.activation = check_random() % (PRODUCT_RELU + 1);
    bool passed = true;
    if (call.format.kind == PACKED_BYTES) {
        float range[2] = {0};
        for (size_t i = 0; i < call.rows * call.format.depth; i++)
            range[call.input[i] > 0] = fmaxf(range[call.input[i] > 0], fabsf(call.input[i]));
        for (size_t i = 0; i < matmul_prepare_task_count(&call); i++)
            matmul_measure(&call, i);
        matmul_settle_range(&call);
        passed = call.input_scale == (range[0] + range[1]) / 255;
    }
    for (size_t i = 0; matmul_needs_preparing(&call) && i < matmul_prepare_task_count(&call); i++)
        matmul_prepare(&call, i);
    for (size_t i = matmul_task_count(&call); i-- > 0;)
        matmul_multiply(&call, i);
    for (size_t i = 0; passed && i < call.rows * columns; i++)
        passed = is_right(&call, weights, i / columns, i % columns);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        passed &= fenced_release(&buffers[i]);
    return passed;
}

/* A weight that the kind holds exactly, and that in a large matrix no narrower one does. */
static float random_weight(packed_kind kind) {
    if (kind == PACKED_FLOAT32)
        return uniform();
    return kind == PACKED_FLOAT16 ? ldexpf(rintf(2047 * uniform()), -11 - (int)(check_random() % 14))
                                  : ldexpf(rintf(255 * uniform()), -8 - (int)(check_random() % 30));
}

static bool floats_are_narrowed_only_where_that_is_exact(const matmul_variant *variant) {
    static float weights[MOST_WEIGHTS], column[MOST_WEIGHTS];
    static uint8_t packed[2 * sizeof weights];
    bool passed = true;
    for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
        const size_t *size = sizes[i / 3];
        packed_kind kind = PACKED_FLOAT32 + i % 3;
        matmul_call call = {variant, {size[2], size[1], .kind = PACKED_FLOAT32}, .rows = size[0]};
        for (size_t j = 0; j < size[1] * size[2]; j++)
            weights[j] = random_weight(kind);
        memset(packed, 0, packed_size(&call.format));
        matmul_pack_dense(&call.format, &(dense_matrix){.weights = weights}, packed);
        matmul_narrow(&call.format, packed);
        matmul_unpack_column(&call.format, packed, size[2] - 1, column);
        for (size_t j = 0; j < size[1]; j++)
            passed &= column[j] == weights[(j + 1) * size[2] - 1];
        passed &= (size[1] == 1 || call.format.kind == kind) && multiplies(call, packed, weights);
    }
    return passed;
}

static bool bytes_are_exact_at_their_limits(const matmul_variant *variant) {
    static float weights[MOST_WEIGHTS];
    static uint8_t codes[MOST_WEIGHTS], packed[4 * MOST_WEIGHTS];
    bool passed = true;
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const size_t *size = sizes[i / 2];
        matmul_call call = {variant, {size[2], size[1], .kind = PACKED_BYTES}, .rows = size[0]};
        float scales[MOST_COLUMNS];
        uint8_t zero_points[MOST_COLUMNS];
        int shift = i % 2 ? 0x80 : 0;
        check_fill_randomly(zero_points, sizeof zero_points);
        for (size_t j = 0; j < size[1] * size[2]; j++) {
            size_t column = j % size[2];
            scales[column] = (float)(1 + column) * 0x1p-14F;
            codes[j] = (uint8_t)((column < 2 ? 255 * column : check_random()) ^ (size_t)shift);
            weights[j] = (float)((codes[j] ^ shift) - (zero_points[column] ^ shift)) * scales[column];
        }
        memset(packed, 0, packed_size(&call.format));
        matmul_pack_dense(&call.format, &(dense_matrix){codes, false, shift, scales, size[2], zero_points, size[2]},
                          packed);
        passed &= multiplies(call, packed, weights);
    }
    return passed;
}

static void check_variant(const matmul_variant *variant) {
    static const struct {
        const char *name;
        bool (*run)(const matmul_variant *variant);
    } checks[] = {{NAMED(floats_are_narrowed_only_where_that_is_exact)}, {NAMED(bytes_are_exact_at_their_limits)}};
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (check_can_run(variant->isa, checks[i].name))
            check_record(variant->isa, checks[i].name, checks[i].run(variant));
}

int main(void) {
    for (const matmul_variant *const *variant = matmul_variants; *variant; variant++)
        check_variant(*variant);
    check_variant(&matmul_wide);
    return check_finish();
}
