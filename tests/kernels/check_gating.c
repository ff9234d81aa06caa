/* Every gating variant, plain C included, agrees with the formulas in float64. */
#include "check.h"

#include "base/checked.h"
#include "kernels/gating/variants.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const float extremes[] = {0,      -0.0F, 1e-42F, -1e-42F, FLT_MIN,  1e-20F,   -1e-20F,   20,  -20,  87,
                                 -87,    88,    -88,    89,      -89,      104,      -104,      200, -200, 1e10F,
                                 -1e10F, 3e6F,  -3e6F,  FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};

static double exact_silu(double x) {
    return x == -INFINITY ? 0 : x / (1 + exp(-x));
}

static bool is_near(float actual, double expected, double relative, double absolute) {
    bool near = isfinite(expected) ? fabs(actual - expected) <= absolute + relative * fabs(expected)
                                   : actual == expected || (isnan(actual) && isnan(expected));
    if (!near)
        printf("a result is %.9g; it should be %.9g\n", actual, expected);
    return near;
}

static float *floats_of(fenced buffer) {
    return (float *)buffer.bytes;
}

/* Between -2 and 2. Against the last fence, most sizes also start off a vector's alignment. */
static fenced random_floats(size_t count) {
    fenced buffer = fenced_create(NULL, count * sizeof(float), check_random() % 4 ? AT_LAST_FENCE : AT_FIRST_FENCE);
    for (size_t index = 0; index < count; index++)
        floats_of(buffer)[index] = (float)check_random() * 0x1p-30F - 2;
    return buffer;
}

static fenced copy_of(fenced buffer) {
    return fenced_create(buffer.bytes, buffer.size, AT_LAST_FENCE);
}

static bool release_all(fenced *buffers, size_t count) {
    bool intact = true;
    for (size_t index = 0; index < count; index++)
        intact &= fenced_release(&buffers[index]);
    return intact;
}

/* The past and the input as one sequence. */
static float sequence_at(const causal_convolution *call, size_t position, size_t channel) {
    size_t kept = call->width - 1;
    if (position >= kept)
        return call->input[(position - kept) * call->channels + channel];
    return call->past ? call->past[channel * kept + position] : 0;
}

static bool channel_is_convolved(const causal_convolution *call, size_t channel) {
    for (size_t token = 0; token < call->tokens; token++) {
        double sum = call->bias ? call->bias[channel] : 0;
        for (size_t tap = 0; tap < call->width; tap++)
            sum += (double)call->weights[tap * call->channels + channel] * sequence_at(call, token + tap, channel);
        if (!is_near(call->output[token * call->channels + channel], exact_silu(sum), 5e-7, 2e-6))
            return false;
    }
    for (size_t tap = 0; tap + 1 < call->width; tap++)
        if (!is_near(call->present[channel * (call->width - 1) + tap], sequence_at(call, call->tokens + tap, channel),
                     0, 0))
            return false;
    return true;
}

/* In three shares, the middle one first: in place, a share that strayed to either side would spoil a past. */
static void convolve_in_shares(const gating_variant *variant, const causal_convolution *call) {
    size_t end = call->channels - check_random() % (call->channels / 4 + 1);
    size_t start = check_random() % (call->channels / 4 + 1);
    variant->convolve_with_silu(call, start, end - start);
    variant->convolve_with_silu(call, 0, start);
    variant->convolve_with_silu(call, end, call->channels - end);
}

static bool convolves(const gating_variant *variant, size_t tokens, size_t channels, size_t width) {
    fenced input = random_floats(tokens * channels), output = random_floats(tokens * channels);
    fenced weights = random_floats(width * channels), bias = random_floats(channels);
    fenced past = random_floats(channels * (width - 1)), present = random_floats(channels * (width - 1));
    causal_convolution call = {
        .tokens = tokens,
        .channels = channels,
        .width = width,
        .input = floats_of(input),
        .weights = floats_of(weights),
        .bias = check_random() % 2 ? floats_of(bias) : NULL,
        .past = check_random() % 4 ? floats_of(past) : NULL,
        .present = floats_of(present),
        .output = floats_of(output),
    };
    causal_convolution given = call;
    if (call.past && check_random() % 2)
        given.past = memcpy(present.bytes, past.bytes, past.size);
    convolve_in_shares(variant, &given);

    bool passed = true;
    for (size_t channel = 0; passed && channel < channels; channel++)
        passed = channel_is_convolved(&call, channel);
    passed &= release_all((fenced[]){input, output, weights, bias, past, present}, 6);
    if (!passed)
        printf("convolving %zu tokens of %zu channels with width %zu\n", tokens, channels, width);
    return passed;
}

static bool test_every_width_convolves_any_number_of_tokens(const gating_variant *variant) {
    for (size_t width = 1; width <= CONVOLUTION_MOST_WIDTH; width++)
        for (size_t tokens = 0; tokens <= 2 * width + 1; tokens++)
            if (!convolves(variant, tokens, 37, width) || !convolves(variant, tokens, 64, width))
                return false;
    return true;
}

static bool test_every_channel_count_convolves(const gating_variant *variant) {
    for (size_t channels = 0; channels <= 70; channels++)
        if (!convolves(variant, 1, channels, 4) || !convolves(variant, 5, channels, 4))
            return false;
    return convolves(variant, 1, 6144, 4) && convolves(variant, 9, 2101, 4) && convolves(variant, 3, 2101, 7);
}

/* A convolution with one tap of 1 is SiLU alone. */
static bool silu_is_accurate(const gating_variant *variant, float x) {
    float one = 1, result;
    causal_convolution call = {.tokens = 1, .channels = 1, .width = 1, .input = &x, .weights = &one, .output = &result};
    variant->convolve_with_silu(&call, 0, 1);
    return is_near(result, exact_silu(x), 3.5e-7, x < -87 ? 2e-36 : FLT_TRUE_MIN);
}

static bool test_silu_is_accurate_everywhere(const gating_variant *variant) {
    for (int step = -100000; step <= 100000; step++)
        if (!silu_is_accurate(variant, (float)step * 0.001F))
            return false;
    for (size_t index = 0; index < COUNT_OF(extremes); index++)
        if (!silu_is_accurate(variant, extremes[index]))
            return false;
    return true;
}

static bool row_is_normalized(const float *result, const float *x, const float *gate, const float *weight, size_t size,
                              float epsilon) {
    double squares = 0;
    for (size_t index = 0; index < size; index++)
        squares += (double)x[index] * x[index];
    double scale = 1 / sqrt(squares / (double)size + epsilon);
    for (size_t index = 0; index < size; index++)
        if (!is_near(result[index], x[index] * scale * weight[index] * exact_silu(gate[index]), 1e-6, 1e-30))
            return false;
    return true;
}

static bool test_rows_of_every_size_are_normalized(const gating_variant *variant) {
    bool passed = true;
    for (size_t size = 0; passed && size <= 130; size++) {
        fenced x = random_floats(size), gate = random_floats(size), weight = random_floats(size), result = copy_of(x);
        float epsilon = size % 2 ? 1e-6F : 0.5F;
        variant->normalize_row(floats_of(result), floats_of(gate), floats_of(weight), size, epsilon);
        passed = row_is_normalized(floats_of(result), floats_of(x), floats_of(gate), floats_of(weight), size, epsilon);
        passed &= release_all((fenced[]){x, gate, weight, result}, 4);
    }
    return passed;
}

static bool test_both_norms_of_every_size_take_a_residual(const gating_variant *variant) {
    bool passed = true;
    for (size_t size = 1; passed && size <= 130; size++) {
        fenced x = random_floats(size), residual = random_floats(size), weights = random_floats(size);
        fenced bias = random_floats(size), sums = copy_of(x), y = copy_of(x);
        bool adds = check_random() % 2;
        bool is_centred = check_random() % 2;
        variant->rms_norm(&(norm_row){size, floats_of(x), adds ? floats_of(residual) : NULL, floats_of(weights),
                                      is_centred ? floats_of(bias) : NULL, is_centred, 0.5F, floats_of(sums),
                                      floats_of(y)});
        double mean = 0;
        double variance = 0;
        for (size_t i = 0; i < size; i++) {
            passed &= floats_of(sums)[i] == floats_of(x)[i] + (adds ? floats_of(residual)[i] : 0);
            mean += is_centred ? floats_of(sums)[i] / (double)size : 0;
        }
        for (size_t i = 0; i < size; i++)
            variance += pow(floats_of(sums)[i] - mean, 2) / (double)size;
        for (size_t i = 0; i < size; i++)
            passed &= is_near(floats_of(y)[i],
                              (floats_of(sums)[i] - mean) / sqrt(variance + 0.5) * floats_of(weights)[i] +
                                  (is_centred ? floats_of(bias)[i] : 0),
                              1e-6, is_centred * 1e-6);
        passed &= release_all((fenced[]){x, residual, weights, bias, sums, y}, 6);
    }
    return passed;
}

static bool test_an_extreme_gate_touches_only_its_lane(const gating_variant *variant) {
    float x[COUNT_OF(extremes)], result[COUNT_OF(extremes)];
    for (size_t index = 0; index < COUNT_OF(x); index++)
        x[index] = result[index] = 0.5F;
    variant->normalize_row(result, extremes, x, COUNT_OF(x), 1e-6F);
    return row_is_normalized(result, x, extremes, x, COUNT_OF(x), 1e-6F);
}

static bool is_activated(const gating_variant *variant, const float *x, float *y, size_t count) {
    bool passed = true;
    variant->activate(ACTIVATION_SIGMOID, x, y, count);
    for (size_t index = 0; passed && index < count; index++)
        passed = is_near(y[index], 1 / (1 + exp(-(double)x[index])), 4e-7, 1e-36);
    variant->activate(ACTIVATION_GELU, x, y, count);
    for (size_t index = 0; passed && index < count; index++)
        passed = is_near(y[index], x[index] == -INFINITY ? 0 : x[index] * erfc(-x[index] * M_SQRT1_2) / 2, 0,
                         4e-7 * fabs(fmax(x[index], -10)) + 1e-36);
    return passed;
}

static bool test_activations_are_accurate_everywhere(const gating_variant *variant) {
    float results[COUNT_OF(extremes)];
    bool passed = is_activated(variant, extremes, results, COUNT_OF(extremes));
    for (size_t size = 0; passed && size <= 300; size++) {
        fenced x = random_floats(size), y = copy_of(x);
        for (size_t index = 0; index < size; index++)
            floats_of(x)[index] *= (float)(1 + size % 20);
        passed = is_activated(variant, floats_of(x), floats_of(y), size);
        passed &= release_all((fenced[]){x, y}, 2);
    }
    return passed;
}

static bool test_dispatch_gives_known_answers(void) {
    float input[] = {3}, weights[] = {10, 20}, state[] = {4}, output[1];
    convolve_with_silu(&(causal_convolution){1, 1, 2, input, weights, NULL, state, state, output}, 0, 1);
    float x[] = {3, -3, 7, 0, 0}, gate[] = {100, 200, 0, 1, 1}, expected[] = {250, -1000, 7, 0, 0};
    gated_rms_norm(x, gate, weights, 2, 2, 3, 135);
    bool passed = is_near(output[0], 100, 0, 0) && is_near(state[0], 3, 0, 0);
    for (size_t index = 0; index < COUNT_OF(x); index++)
        passed &= is_near(x[index], expected[index], 1e-6, 0);
    return passed;
}

static bool test_gates_are_accurate_everywhere(void) {
    const float bias[] = {0, -1.5F}, scale[] = {-0.5F, -0.25F};
    float decay[COUNT_OF(extremes)], beta[COUNT_OF(extremes)];
    compute_gates(extremes, extremes, bias, scale, COUNT_OF(extremes) / 2, 2, decay, beta);
    bool passed = true;
    for (size_t index = 0; index < COUNT_OF(extremes) / 2 * 2; index++) {
        double sum = (double)extremes[index] + bias[index % 2];
        passed &= is_near(decay[index], scale[index % 2] * (sum > 100 ? sum : log1p(exp(sum))), 3e-7, FLT_MIN);
        passed &= is_near(beta[index], 1 / (1 + exp(-(double)extremes[index])), 3e-7, FLT_MIN);
    }
    return passed;
}

static const struct {
    const char *name;
    bool (*run)(const gating_variant *variant);
} tests[] = {
    {NAMED(test_every_width_convolves_any_number_of_tokens)},
    {NAMED(test_every_channel_count_convolves)},
    {NAMED(test_silu_is_accurate_everywhere)},
    {NAMED(test_rows_of_every_size_are_normalized)},
    {NAMED(test_both_norms_of_every_size_take_a_residual)},
    {NAMED(test_an_extreme_gate_touches_only_its_lane)},
    {NAMED(test_activations_are_accurate_everywhere)},
};

int main(void) {
    for (const gating_variant *const *variant = gating_variants; *variant; variant++)
        for (size_t index = 0; index < COUNT_OF(tests); index++)
            if (check_can_run((*variant)->isa, tests[index].name))
                check_record((*variant)->isa, tests[index].name, tests[index].run(*variant));
    check_record(ISA_PLAIN, "test_dispatch_gives_known_answers", test_dispatch_gives_known_answers());
    check_record(ISA_PLAIN, "test_gates_are_accurate_everywhere", test_gates_are_accurate_everywhere());
    return check_finish();
}
