/* Picking a conversion kernel, and cutting a tensor into the stretches that it takes. */
#include "kernels/convert/convert.h"

#include "base/checked.h"
#include "kernels/convert/variants.h"

enum {
    /* How many elements' scales and zero points are spelled out on the stack at a time. */
    WINDOW = 512,
    /* A run at least this long is worth a call of its own. */
    LONG_RUN = 32,
};

const convert_variant *const convert_variants[] = {
#if defined(__x86_64__)
    &convert_avx2,
#elif defined(__aarch64__)
    &convert_neon,
#endif
    &convert_plain,
    NULL,
};

typedef struct conversion {
    convert_kernel *kernel;
    /* For a stretch shorter than `tile`. */
    convert_kernel *plain_kernel;
    size_t tile;
    const uint8_t *source;
    size_t source_size;
    uint8_t *target;
    size_t target_size;
    size_t count;
} conversion;

/* Stops at the end of the tensor. */
static void convert_stretch(const conversion *work, size_t start, size_t length, const convert_mapping *mapping) {
    length = size_min(length, work->count - start);
    convert_kernel *kernel = length < work->tile ? work->plain_kernel : work->kernel;
    kernel(work->source + start * work->source_size, work->target + start * work->target_size, length, mapping);
}

static void convert_long_runs(const conversion *work, const affine *quantization, uint8_t bias) {
    size_t channel = 0;
    for (size_t start = 0; start < work->count; start += quantization->run_length) {
        convert_mapping mapping = {&quantization->scales[channel], &quantization->zero_points[channel], false, bias};
        convert_stretch(work, start, quantization->run_length, &mapping);
        channel = channel + 1 < quantization->channels ? channel + 1 : 0;
    }
}

static void spell_out(const affine *quantization, size_t start, size_t length, float *scales, int32_t *zero_points) {
    size_t channel = start / quantization->run_length % quantization->channels;
    size_t left_in_run = quantization->run_length - start % quantization->run_length;
    for (size_t index = 0; index < length; index++) {
        scales[index] = quantization->scales[channel];
        zero_points[index] = quantization->zero_points[channel];
        if (--left_in_run == 0) {
            left_in_run = quantization->run_length;
            channel = channel + 1 < quantization->channels ? channel + 1 : 0;
        }
    }
}

/* Each window of the repeating pattern is spelled out once, and applied wherever it recurs. */
static void convert_short_runs(const conversion *work, const affine *quantization, uint8_t bias) {
    float scales[WINDOW];
    int32_t zero_points[WINDOW];
    convert_mapping mapping = {scales, zero_points, true, bias};
    size_t period = quantization->channels * quantization->run_length;
    if (period == 0)
        return;
    period *= size_max(1, WINDOW / period);
    size_t end = size_min(period, work->count);
    for (size_t window = 0; window < end; window += WINDOW) {
        size_t length = size_min(WINDOW, end - window);
        spell_out(quantization, window, length, scales, zero_points);
        for (size_t start = window; start < work->count; start += period)
            convert_stretch(work, start, length, &mapping);
    }
}

static void convert_integers(const conversion *work, const affine *quantization, uint8_t bias) {
    convert_mapping mapping = {quantization->scales, quantization->zero_points, quantization->channels > 1, bias};
    if (quantization->channels == 1) {
        convert_stretch(work, 0, work->count, &mapping);
    } else if (quantization->run_length >= LONG_RUN) {
        convert_long_runs(work, quantization, bias);
    } else if (quantization->run_length == 1 && quantization->channels > WINDOW / 2) {
        for (size_t start = 0; start < work->count; start += quantization->channels)
            convert_stretch(work, start, quantization->channels, &mapping);
    } else {
        convert_short_runs(work, quantization, bias);
    }
}

static bool is_integer(rabbet_dtype dtype) {
    return dtype == RABBET_INT8 || dtype == RABBET_UINT8;
}

static convert_kernel *kernel_for(const convert_kernels *kernels, rabbet_dtype dtype) {
    return is_integer(dtype) ? kernels->integer : dtype == RABBET_FLOAT16 ? kernels->f16 : kernels->bf16;
}

static void convert_all(const conversion *work, rabbet_dtype dtype, const affine *quantization) {
    /* An empty tensor may have no buffers and no channels. */
    if (work->count == 0)
        return;
    if (is_integer(dtype))
        convert_integers(work, quantization, dtype == RABBET_UINT8 ? 128 : 0);
    else
        convert_stretch(work, 0, work->count, NULL);
}

void convert_from_f32_with(const convert_variant *variant, rabbet_dtype dtype, const affine *quantization,
                           const void *source, void *target, size_t count) {
    conversion work = {
        .kernel = kernel_for(&variant->from_f32, dtype),
        .plain_kernel = kernel_for(&convert_plain.from_f32, dtype),
        .tile = variant->tile,
        .source = source,
        .source_size = sizeof(float),
        .target = target,
        .target_size = is_integer(dtype) ? 1 : 2,
        .count = count,
    };
    convert_all(&work, dtype, quantization);
}

void convert_to_f32_with(const convert_variant *variant, rabbet_dtype dtype, const affine *quantization,
                         const void *source, void *target, size_t count) {
    conversion work = {
        .kernel = kernel_for(&variant->to_f32, dtype),
        .plain_kernel = kernel_for(&convert_plain.to_f32, dtype),
        .tile = variant->tile,
        .source = source,
        .source_size = is_integer(dtype) ? 1 : 2,
        .target = target,
        .target_size = sizeof(float),
        .count = count,
    };
    convert_all(&work, dtype, quantization);
}

static const convert_variant *best_variant(void) {
    for (const convert_variant *const *variant = convert_variants; *variant; variant++)
        if (isa_available((*variant)->isa))
            return *variant;
    return &convert_plain;
}

bool convert_supports(rabbet_dtype dtype) {
    return dtype == RABBET_FLOAT16 || dtype == RABBET_BFLOAT16 || is_integer(dtype);
}

void convert_from_f32(rabbet_dtype dtype, const affine *quantization, const float *source, void *target, size_t count) {
    convert_from_f32_with(best_variant(), dtype, quantization, source, target, count);
}

void convert_to_f32(rabbet_dtype dtype, const affine *quantization, const void *source, float *target, size_t count) {
    convert_to_f32_with(best_variant(), dtype, quantization, source, target, count);
}
