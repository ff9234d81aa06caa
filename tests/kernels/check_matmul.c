/* Every variant of the packed products against float64, between guard pages. */
#include "check.h"

#include "base/checked.h"
#include "kernels/matmul/variants.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const matmul_variant matmul_wide;

enum {
    HIGHEST_RANK = 35
};

typedef struct problem {
    matmul_call call;
    block_matrix matrices[2];
    /** The input as the kernel must see it, which differs from the call's if it is rounded. */
    double *seen;
    float *input;
    float *bias;
    /** Random numbers, enough for the addend or for either factor of a branch. */
    float *extras;
} problem;

static void *allocate(size_t size) {
    void *memory = calloc(size + 1, 1);
    if (!memory)
        abort();
    return memory;
}

static float uniform(void) {
    return (float)check_random() * 0x1p-31F - 1;
}

static size_t blocks_of(const problem *task) {
    return (task->call.format.depth + task->matrices[0].block_size - 1) / task->matrices[0].block_size;
}

static int element(const uint8_t *bytes, size_t index, size_t bits) {
    return bits == 8 ? bytes[index] : (index % 2 ? bytes[index / 2] >> 4 : bytes[index / 2] & 15);
}

static double weight_at(const problem *task, size_t which, size_t column, size_t depth) {
    const block_matrix *matrix = &task->matrices[which];
    size_t bits = task->call.format.bits;
    size_t blocks = blocks_of(task);
    size_t block = depth / matrix->block_size;
    int zero = matrix->zero_points ? element(matrix->zero_points + column * ((blocks * bits + 7) / 8), block, bits)
                                   : 1 << (bits - 1);
    return (element(matrix->weights, column * blocks * matrix->block_size + depth, bits) - zero) *
           (double)matrix->scales[column * blocks + block];
}

/* Each run is whole steps of its own size, one of them 127, plus less than half a step. So its rounding is known. Some
 * runs are all zero, some are outliers, and some are at the limits throughout. */
static void make_input(problem *task) {
    const packed_format *format = &task->call.format;
    for (size_t row = 0; row < task->call.rows; row++)
        for (size_t first = 0; first < format->depth; first += format->run_depth) {
            uint32_t kind = check_random() % 8;
            float step = kind == 0 ? 0 : kind == 1 ? 8 : 0x1p-7F;
            for (size_t i = first; i < size_min(first + format->run_depth, format->depth); i++) {
                bool is_largest = i == first || kind == 2;
                float steps = is_largest ? (row % 2 ? -127.0F : 127.0F) : rintf(126 * uniform());
                size_t index = row * format->depth + i;
                task->input[index] = (steps + (is_largest ? 0 : 0.4F * uniform())) * step;
                task->seen[index] = task->call.rounds_input ? steps * step : task->input[index];
            }
        }
}

static problem make_problem(const matmul_variant *variant, packed_format format, size_t block_size, size_t rows,
                            bool rounds) {
    problem task = {.call = {.variant = variant, .format = format, .rounds_input = rounds, .rows = rows},
                    .matrices = {{.block_size = block_size}},
                    .seen = allocate(rows * format.depth * sizeof(double)),
                    .input = allocate(rows * format.depth * sizeof(float)),
                    .bias = allocate(format.columns * sizeof(float))};
    size_t blocks = format.columns * blocks_of(&task);
    for (size_t i = 0; i < 2; i++) {
        uint8_t *weights = allocate(blocks * block_size);
        uint8_t *zero_points = format.has_zero_points ? allocate(blocks) : NULL;
        float *scales = allocate(blocks * sizeof *scales);
        check_fill_randomly(weights, blocks * block_size);
        /* The first columns are at the limits, where narrow sums would overflow. */
        memset(weights, i ? 0 : 0xff, blocks / format.columns * block_size);
        check_fill_randomly(zero_points, zero_points ? blocks : 0);
        for (size_t j = 0; j < blocks; j++)
            scales[j] = format.has_narrow_scales ? rintf(100 * uniform()) * 0x1p-14F : 0.01F * uniform();
        task.matrices[i] = (block_matrix){block_size, weights, scales, zero_points};
    }
    for (size_t i = 0; i < format.columns; i++)
        task.bias[i] = uniform();
    size_t extras = (format.depth + format.columns) * (rows + HIGHEST_RANK);
    task.extras = allocate(extras * sizeof(float));
    for (size_t i = 0; i < extras; i++)
        task.extras[i] = uniform();
    make_input(&task);
    return task;
}

static void free_problem(const problem *task) {
    for (size_t i = 0; i < 2; i++) {
        free((void *)task->matrices[i].weights);
        free((void *)task->matrices[i].scales);
        free((void *)task->matrices[i].zero_points);
    }
    free(task->seen);
    free(task->input);
    free(task->bias);
    free(task->extras);
}

/* `out_size` is the sum of the terms' possible sizes, which is what rounding errors are in proportion to. */
static double dot(const problem *task, size_t which, size_t row, size_t column, double *out_size) {
    const packed_format *format = &task->call.format;
    double sum = 0;
    *out_size = 0;
    for (size_t i = 0; i < format->depth; i++) {
        double scale = task->matrices[which].scales[column * blocks_of(task) + i / task->matrices[0].block_size];
        sum += task->seen[row * format->depth + i] * weight_at(task, which, column, i);
        *out_size += fabs(task->seen[row * format->depth + i] * scale) * (1 << format->bits);
    }
    return sum;
}

static double activated(product_activation gate, double x) {
    if (gate == PRODUCT_SILU)
        return x / (1 + exp(-x));
    return x / 2 * (1 + (gate == PRODUCT_GELU ? erf(x * M_SQRT1_2) : tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))));
}

/* What the branch and the addend add. Their terms' sizes are added to `size`. */
static double extra(const matmul_call *call, size_t row, size_t column, double *size) {
    const low_rank_branch *branch = &call->branch;
    double sum = call->addend ? call->addend[row * call->format.columns + column] : 0;
    *size += fabs(sum);
    for (size_t i = 0; i < call->format.depth * branch->rank; i++) {
        double term = (double)call->input[row * call->format.depth + i / branch->rank] * branch->down[i] *
                      branch->up[i % branch->rank * call->format.columns + column];
        sum += term;
        *size += fabs(term);
    }
    return sum;
}

static bool is_right(const problem *task, const float *output, size_t row, size_t column, bool has_bias) {
    double size;
    double expected = dot(task, 0, row, column, &size) + (has_bias ? task->bias[column] : 0);
    if (task->call.format.is_gated) {
        double other_size;
        double other = dot(task, 1, row, column, &other_size);
        size = size * fabs(other) + fabs(expected) * other_size;
        expected = activated(task->call.activation, expected) * other;
    }
    expected += extra(&task->call, row, column, &size);
    float found = output[row * task->call.format.columns + column];
    if (isfinite(expected) ? fabs(found - expected) <= 1e-6 * (size + has_bias) : !isfinite(found))
        return true;
    printf("row %zu, column %zu is %.9g, not %.9g\n", row, column, found, expected);
    return false;
}

static bool solves(problem *task, bool has_bias, bool has_addend, placement where) {
    matmul_call *call = &task->call;
    const packed_format *format = &call->format;
    uint8_t *packed = allocate(packed_size(format));
    matmul_pack(format, task->matrices, packed);
    fenced buffers[] = {fenced_create(packed, packed_size(format), where),
                        fenced_create(task->input, call->rows * format->depth * sizeof(float), where),
                        fenced_create(task->bias, format->columns * sizeof(float), where),
                        fenced_create(NULL, call->rows * format->columns * sizeof(float), where),
                        fenced_create(NULL, matmul_scratch_size(call), where),
                        fenced_create(task->extras, call->rows * format->columns * sizeof(float), where),
                        fenced_create(task->extras, format->depth * call->branch.rank * sizeof(float), where),
                        fenced_create(task->extras, call->branch.rank * format->columns * sizeof(float), where),
                        fenced_create(NULL, call->rows * call->branch.rank * sizeof(float), where)};
    call->weights = buffers[0].bytes;
    call->input = (const float *)buffers[1].bytes;
    call->bias = has_bias ? (const float *)buffers[2].bytes : NULL;
    call->output = (float *)buffers[3].bytes;
    call->scratch = buffers[4].bytes;
    call->addend = has_addend ? (const float *)buffers[5].bytes : NULL;
    call->branch.down = (const float *)buffers[6].bytes;
    call->branch.up = (const float *)buffers[7].bytes;
    call->branch.reduced = (float *)buffers[8].bytes;
    for (size_t i = matmul_prepare_task_count(call); i-- > 0;)
        matmul_prepare(call, i);
    for (size_t i = matmul_task_count(call); i-- > 0;)
        matmul_multiply(call, i);
    bool passed = true;
    for (size_t i = 0; passed && i < call->rows * format->columns; i++)
        passed = is_right(task, call->output, i / format->columns, i % format->columns, has_bias);
    float *column = allocate(format->depth * sizeof *column);
    if (!format->is_gated)
        matmul_unpack_column(format, call->weights, format->columns - 1, column);
    for (size_t i = 0; !format->is_gated && i < format->depth; i++)
        passed &= column[i] == (float)weight_at(task, 0, format->columns - 1, i);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        passed &= fenced_release(&buffers[i]);
    if (!passed)
        printf("%zu x %zu x %zu, %zu bits, blocks of %zu, %s\n", call->rows, format->depth, format->columns,
               format->bits, task->matrices[0].block_size, call->rounds_input ? "rounded" : "floats");
    free(column);
    free(packed);
    free_problem(task);
    return passed;
}

static bool every_format_on_ragged_sizes(const matmul_variant *variant) {
    static const size_t block_sizes[] = {16, 32, 128};
    bool passed = true;
    for (unsigned choice = 0; choice < 64 * COUNT_OF(block_sizes); choice++) {
        size_t block_size = block_sizes[choice / 64];
        packed_format format = {.columns = 1 + check_random() % 70,
                                .depth = 1 + check_random() % 150,
                                .bits = choice & 1 ? 4 : 8,
                                .run_depth = size_min(block_size, LONGEST_RUN),
                                .has_zero_points = choice & 2,
                                .has_narrow_scales = choice & 4,
                                .is_gated = choice & 8};
        size_t rows =
            choice & 16 ? 1 + check_random() % MOST_STREAMED_ROWS : MOST_STREAMED_ROWS + 1 + check_random() % 11;
        problem task = make_problem(variant, format, block_size, rows, choice & 32);
        task.call.activation = check_random() % 3;
        task.call.branch.rank = check_random() % 8 ? 0 : 1 + check_random() % HIGHEST_RANK;
        passed &= solves(&task, !format.is_gated && check_random() % 2, check_random() % 2,
                         check_random() % 2 ? AT_FIRST_FENCE : AT_LAST_FENCE);
    }
    return passed;
}

static bool more_than_one_task_and_one_unpacking(const matmul_variant *variant) {
    static const size_t sizes[][3] = {{ROWS_IN_A_TASK + 5, 40, 33}, {5, 1100, 33}, {1, 1100, 130}};
    bool passed = true;
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        packed_format format = {.columns = sizes[i / 2][2], .depth = sizes[i / 2][1], .bits = 4, .run_depth = 32};
        problem task = make_problem(variant, format, 32, sizes[i / 2][0], i % 2);
        task.call.branch.rank = 2;
        passed &= solves(&task, true, true, AT_LAST_FENCE);
    }
    return passed;
}

static bool what_is_not_finite_spoils_only_its_row(const matmul_variant *variant) {
    static const float poisons[] = {NAN, INFINITY, -INFINITY};
    bool passed = true;
    for (size_t i = 0; i < 4 * COUNT_OF(poisons); i++) {
        packed_format format = {.columns = 35, .depth = 70, .bits = 4, .run_depth = 32};
        problem task = make_problem(variant, format, 32, i & 1 ? 2 : 7, i & 2);
        size_t place = format.depth + check_random() % format.depth;
        task.seen[place] = task.input[place] = poisons[i / 4];
        passed &= solves(&task, false, false, AT_LAST_FENCE);
    }
    return passed;
}

static void check_variant(const matmul_variant *variant) {
    static const struct {
        const char *name;
        bool (*run)(const matmul_variant *variant);
    } checks[] = {{NAMED(every_format_on_ragged_sizes)},
                  {NAMED(more_than_one_task_and_one_unpacking)},
                  {NAMED(what_is_not_finite_spoils_only_its_row)}};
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
