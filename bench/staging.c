/* Times each staging kernel in turn with memcpy, and prints a line of JSON for each kernel and variant. */
#include "base/checked.h"
#include "kernels/convert/variants.h"
#include "kernels/layout/variants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    BYTES = 16 << 20,
    FLOATS = BYTES / sizeof(float),
    MAX_CHANNELS = 1024,
    /* Calls in a row, of which the first is not timed: it meets the cache as the other contender left it. */
    CALLS = 4,
};

typedef struct conversion_case {
    const char *name;
    rabbet_dtype dtype;
    size_t element_size;
    size_t channels;
    size_t run_length;
} conversion_case;

static const conversion_case conversion_cases[] = {
    {"f16", RABBET_FLOAT16, 2, 1, 0},
    {"bf16", RABBET_BFLOAT16, 2, 1, 0},
    {"int8", RABBET_INT8, 1, 1, 0},
    {"uint8", RABBET_UINT8, 1, 1, 0},
    {"int8, 64 channels in runs of 3,136", RABBET_INT8, 1, 64, 3136},
    {"int8, 3 channels last", RABBET_INT8, 1, 3, 1},
    {"int8, 1,024 channels last", RABBET_INT8, 1, 1024, 1},
};

/* As many images as fit in `second`, which has any padding, are copied. Forwards is from `first` to `second`. */
typedef struct layout_case {
    const char *name;
    size_t element_size;
    size_t channels;
    size_t side;
    layout first, second;
} layout_case;

static const layout_case layout_cases[] = {
    {"NCHW to NHWC, 1 byte, 3x640x640", 1, 3, 640, {3, 1, 0}, {1, 3, 0}},
    {"NCHW to NHWC, 4 bytes, 3x224x224", 4, 3, 224, {3, 1, 0}, {1, 3, 0}},
    {"NCHW to NHWC, 1 byte, 64x80x80", 1, 64, 80, {64, 1, 0}, {1, 64, 0}},
    {"NCHW to NHWC, 4 bytes, 64x56x56", 4, 64, 56, {64, 1, 0}, {1, 64, 0}},
    {"NCHW to NC1HWC2 (C2 8), 1 byte, 64x80x80", 1, 64, 80, {64, 1, 0}, {8, 8, 0}},
    {"NCHW to NC1HWC2 (C2 16), 1 byte, 255x80x80", 1, 255, 80, {255, 1, 0}, {16, 16, 0}},
    {"NCHW to NC1HWC2 (C2 8, row stride 64), 2 bytes, 64x56x56", 2, 64, 56, {64, 1, 0}, {8, 8, 64}},
    {"NHWC to NC1HWC2 (C2 8), 2 bytes, 64x80x80", 2, 64, 80, {1, 64, 0}, {8, 8, 0}},
};

typedef struct trial {
    void (*run)(const struct trial *);
    const char *table, *name;
    isa_level isa;
    const void *variant, *subject;
    bool forwards;
    /* Read plus written. */
    size_t bytes;
} trial;

static size_t turns;
static void *source, *target;
static float scales[MAX_CHANNELS];
static int32_t zero_points[MAX_CHANNELS];

static void run_memcpy(const trial *work) {
    memcpy(target, source, work->bytes / 2);
    /* Keeps the compiler from merging repeated copies. */
    __asm__ volatile("" ::: "memory");
}

static void run_conversion(const trial *work) {
    const conversion_case *subject = work->subject;
    affine quantization = {subject->channels, subject->run_length, scales, zero_points};
    (work->forwards ? convert_from_f32_with : convert_to_f32_with)(work->variant, subject->dtype, &quantization, source,
                                                                   target, FLOATS);
}

static layout_shape shape_of(const layout_case *subject) {
    layout larger = subject->second;
    size_t image_size = larger.blocks * larger.lanes * subject->side * size_max(subject->side, larger.row_stride) *
                        subject->element_size;
    return (layout_shape){BYTES / image_size, subject->channels, subject->side, subject->side, subject->element_size};
}

static void run_layout(const trial *work) {
    const layout_case *subject = work->subject;
    layout_shape shape = shape_of(subject);
    layout_copy_with(work->variant, &shape, work->forwards ? subject->first : subject->second, source,
                     work->forwards ? subject->second : subject->first, target, 0);
}

/* Leaves out the time for which another process had the core. */
static uint64_t thread_time_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Bytes in a nanosecond are gigabytes in a second. */
static double speed_of(const trial *work) {
    work->run(work);
    uint64_t start = thread_time_ns();
    for (size_t call = 1; call < CALLS; call++)
        work->run(work);
    return (double)(work->bytes * (CALLS - 1)) / (double)(thread_time_ns() - start);
}

static void print_turns(const trial *work) {
    trial baseline = {.run = run_memcpy, .bytes = 2 * BYTES};
    const trial *contenders[] = {work, &baseline};
    for (size_t turn = 0; turn < turns; turn++) {
        double speeds[2];
        for (size_t place = 0; place < 2; place++)
            speeds[(turn + place) % 2] = speed_of(contenders[(turn + place) % 2]);
        printf("%s[%.3f, %.3f]", turn ? ", " : "", speeds[0], speeds[1]);
    }
}

static void measure(trial work) {
    if (!isa_available(work.isa))
        return;
    printf("{\"table\": \"%s\", \"name\": \"%s\", \"isa\": \"%s\", \"forwards\": [", work.table, work.name,
           isa_name(work.isa));
    work.forwards = true;
    print_turns(&work);
    printf("], \"backwards\": [");
    work.forwards = false;
    print_turns(&work);
    printf("]}\n");
}

static void measure_conversion(const conversion_case *subject) {
    for (const convert_variant *const *variant = convert_variants; *variant; variant++)
        measure((trial){run_conversion, "convert", subject->name, (*variant)->isa, *variant, subject,
                        .bytes = BYTES + FLOATS * subject->element_size});
}

static void measure_layout(const layout_case *subject) {
    layout_shape shape = shape_of(subject);
    size_t size = shape.images * shape.channels * shape.height * shape.width * shape.element_size;
    for (const layout_variant *const *variant = layout_variants; *variant; variant++)
        measure((trial){run_layout, "layout", subject->name, (*variant)->isa, *variant, subject, .bytes = 2 * size});
}

static void fill_inputs(void) {
    for (uint32_t index = 0; index < FLOATS; index++)
        ((float *)source)[index] = (float)(index * UINT32_C(2654435761)) * 0x1p-29F - 4;
    for (int32_t channel = 0; channel < MAX_CHANNELS; channel++) {
        scales[channel] = 0.03F + 0.00001F * (float)channel;
        zero_points[channel] = 3 + channel % 16;
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "Usage: %s TURNS MATCH\n", argv[0]);
        return 2;
    }
    turns = strtoul(argv[1], NULL, 10);
    /* From malloc, as a caller's would be: not aligned to a cache line. */
    source = malloc(BYTES);
    target = malloc(BYTES);
    if (!source || !target)
        return 1;
    fill_inputs();
    for (size_t index = 0; index < COUNT_OF(conversion_cases); index++)
        if (strstr(conversion_cases[index].name, argv[2]))
            measure_conversion(&conversion_cases[index]);
    for (size_t index = 0; index < COUNT_OF(layout_cases); index++)
        if (strstr(layout_cases[index].name, argv[2]))
            measure_layout(&layout_cases[index]);
    free(source);
    free(target);
    return 0;
}
