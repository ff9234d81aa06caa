/* Every conversion variant, plain C included, gives the bits of a definition that shares no code with it. */
#include "check.h"

#include "base/checked.h"
#include "kernels/convert/variants.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    PATTERNS = 1 << 16,
    CAPACITY = 4 * PATTERNS,
    MAX_CHANNELS = 700
};

typedef struct narrow_type {
    rabbet_dtype dtype;
    uint8_t size;
    /* For a float. */
    int mantissa_bits, bias;
    /* For an integer. */
    int32_t lowest;
} narrow_type;

static const narrow_type types[] = {
    {RABBET_FLOAT16, 2, .mantissa_bits = 10, .bias = 15},
    {RABBET_BFLOAT16, 2, .mantissa_bits = 7, .bias = 127},
    {RABBET_INT8, 1, .lowest = INT8_MIN},
    {RABBET_UINT8, 1, .lowest = 0},
};
static const narrow_type *const first_integer = &types[2], *const types_end = &types[COUNT_OF(types)];

static float floats[CAPACITY];
static uint8_t narrow[2 * CAPACITY], expected[4 * CAPACITY];
static float scales[MAX_CHANNELS];
static int32_t zero_points[MAX_CHANNELS];
static const affine per_tensor = {1, 0, scales, zero_points};

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t infinity_of(const narrow_type *type) {
    return (uint32_t)(2 * type->bias + 1) << type->mantissa_bits;
}

/* Reads infinity as the next power of two, which is how rounding treats it. */
static double magnitude_of(const narrow_type *type, uint32_t bits) {
    uint32_t one = 1U << type->mantissa_bits;
    int exponent = (int)(bits / one);
    return ldexp(bits % one + (exponent ? one : 0), (exponent ? exponent : 1) - type->bias - type->mantissa_bits);
}

static uint32_t define_narrowing(const narrow_type *type, float value) {
    uint32_t sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value))
        return sign | infinity_of(type) | ((bits_of(value) & 0x7fffff) | 0x400000) >> (23 - type->mantissa_bits);
    double magnitude = fabsf(value);
    if (magnitude >= magnitude_of(type, infinity_of(type)))
        return sign | infinity_of(type);
    int exponent = ilogb(fmax(magnitude, ldexp(1, 1 - type->bias)));
    uint32_t steps = (uint32_t)nearbyint(ldexp(magnitude, type->mantissa_bits - exponent));
    return sign | (((uint32_t)(exponent + type->bias - 1) << type->mantissa_bits) + steps);
}

static uint32_t define_widening(const narrow_type *type, uint32_t bits) {
    uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
    if (magnitude < infinity_of(type))
        return sign | bits_of((float)magnitude_of(type, magnitude));
    uint32_t payload = (magnitude - infinity_of(type)) << (23 - type->mantissa_bits);
    return sign | bits_of(INFINITY) | payload | (payload && type->dtype == RABBET_FLOAT16 ? 0x400000 : 0);
}

static size_t channel_of(const affine *quantization, size_t index) {
    return !quantization || quantization->channels <= 1
               ? 0
               : index / size_max(1, quantization->run_length) % quantization->channels;
}

static uint32_t define_from_f32(const narrow_type *type, size_t channel, float value) {
    if (type->mantissa_bits)
        return define_narrowing(type, value);
    double quotient = value / scales[channel];
    double level = zero_points[channel] + (isnan(quotient) ? 0 : nearbyint(quotient));
    return (uint32_t)(int32_t)fmin(fmax(level, type->lowest), type->lowest + 255);
}

static uint32_t define_to_f32(const narrow_type *type, size_t channel, const uint8_t *element) {
    if (type->mantissa_bits)
        return define_widening(type, element[0] + 256U * element[1]);
    int32_t level = *element > type->lowest + 255 ? *element - 256 : *element;
    return bits_of((float)((level - zero_points[channel]) * (double)scales[channel]));
}

/* Converts the first `count` of `floats` or of `narrow`, and compares the result with `expected`. */
static bool gives_expected(const convert_variant *variant, const narrow_type *type, const affine *quantization,
                           size_t count, bool from_f32) {
    size_t source_size = from_f32 ? sizeof(float) : type->size, target_size = from_f32 ? type->size : sizeof(float);
    bool passed = true;
    for (placement where = 0; passed && where < PLACEMENT_COUNT; where++) {
        fenced source = fenced_create(from_f32 ? (void *)floats : narrow, count * source_size, where);
        fenced target = fenced_create(NULL, count * target_size, where);
        (from_f32 ? convert_from_f32_with : convert_to_f32_with)(variant, type->dtype, quantization, source.bytes,
                                                                 target.bytes, count);
        passed = check_same(target.bytes, expected, target.size, target_size);
        passed &= fenced_release(&source);
        passed &= fenced_release(&target);
    }
    if (!passed)
        printf("converting %zu elements of type %d %s f32\n", count, (int)type->dtype, from_f32 ? "from" : "to");
    return passed;
}

static bool narrows(const convert_variant *variant, const narrow_type *type, const affine *quantization, size_t count) {
    for (size_t index = 0; index < count; index++) {
        uint32_t bits = define_from_f32(type, channel_of(quantization, index), floats[index]);
        memcpy(expected + index * type->size, &bits, type->size);
    }
    return gives_expected(variant, type, quantization, count, true);
}

static bool widens(const convert_variant *variant, const narrow_type *type, const affine *quantization, size_t count) {
    for (size_t index = 0; index < count; index++) {
        uint32_t bits = define_to_f32(type, channel_of(quantization, index), narrow + index * type->size);
        memcpy(expected + index * sizeof bits, &bits, sizeof bits);
    }
    return gives_expected(variant, type, quantization, count, false);
}

static bool converts_random_values(const convert_variant *variant, const narrow_type *type, const affine *quantization,
                                   size_t count) {
    for (size_t channel = 0; channel < quantization->channels; channel++) {
        scales[channel] = 0.01F + (float)check_random() * 0x1p-36F;
        zero_points[channel] = type->lowest + (int32_t)(check_random() % 256);
    }
    for (size_t index = 0; index < count; index++)
        floats[index] = index % 13 == 5 ? float_of(check_random()) : (float)check_random() * 0x1p-29F - 4;
    check_fill_randomly(narrow, count * type->size);
    return narrows(variant, type, quantization, count) && widens(variant, type, quantization, count);
}

/* Appends `value` between its two neighbours. */
static size_t add_neighbourhood(size_t count, float value) {
    floats[count++] = nextafterf(value, -INFINITY);
    floats[count++] = value;
    floats[count++] = nextafterf(value, INFINITY);
    return count;
}

static size_t add_extremes(size_t count) {
    static const float extremes[] = {0, FLT_TRUE_MIN, FLT_MIN, 32768, 65536, 0x1p31F, 0x1p32F, FLT_MAX, INFINITY};
    static const uint32_t nans[] = {0x7f800001, 0x7fbfffff, 0x7fc00000, 0x7fffffff, 0xff800001, 0xffffffff};
    for (size_t index = 0; index < COUNT_OF(extremes); index++)
        count = add_neighbourhood(add_neighbourhood(count, extremes[index]), -extremes[index]);
    for (size_t index = 0; index < COUNT_OF(nans); index++)
        floats[count++] = float_of(nans[index]);
    return count;
}

static bool test_all_16_bit_values_convert_both_ways(const convert_variant *variant) {
    for (const narrow_type *type = types; type < first_integer; type++) {
        for (size_t bits = 0; bits < PATTERNS; bits++) {
            memcpy(narrow + 2 * bits, &bits, 2);
            floats[bits] = float_of(define_widening(type, (uint32_t)bits));
        }
        if (!widens(variant, type, NULL, PATTERNS) || !narrows(variant, type, NULL, PATTERNS))
            return false;
    }
    return true;
}

static bool test_every_float_tie_rounds_to_even(const convert_variant *variant) {
    for (const narrow_type *type = types; type < first_integer; type++) {
        size_t count = add_extremes(0);
        for (uint32_t bits = 0; bits < infinity_of(type); bits++) {
            float tie = (float)((magnitude_of(type, bits) + magnitude_of(type, bits + 1)) / 2);
            count = add_neighbourhood(add_neighbourhood(count, tie), -tie);
        }
        if (!narrows(variant, type, NULL, count))
            return false;
    }
    return true;
}

static bool test_floats_of_every_exponent_narrow(const convert_variant *variant) {
    check_fill_randomly(floats, PATTERNS * sizeof *floats);
    return narrows(variant, &types[0], NULL, PATTERNS) && narrows(variant, &types[1], NULL, PATTERNS);
}

/* Beside a tie is where multiplying by the reciprocal would give another level. */
static bool test_integers_round_and_saturate_as_onnx(const convert_variant *variant) {
    static const float hard_scales[] = {1, 0.1F, 1.0F / 255, 3, 0.0471F, -0.7F, 1e-40F, 1e37F};
    static const int32_t zero_point_offsets[] = {0, 1, 127, 128, 255};
    for (size_t level = 0; level < 256; level++)
        narrow[level] = (uint8_t)level;
    for (size_t scale = 0; scale < COUNT_OF(hard_scales); scale++) {
        scales[0] = hard_scales[scale];
        size_t count = add_extremes(0);
        for (int halves = -520; halves <= 520; halves++)
            count = add_neighbourhood(count, (float)halves / 2 * scales[0]);
        for (const narrow_type *type = first_integer; type < types_end; type++) {
            for (size_t offset = 0; offset < COUNT_OF(zero_point_offsets); offset++) {
                zero_points[0] = type->lowest + zero_point_offsets[offset];
                if (!narrows(variant, type, &per_tensor, count) || !widens(variant, type, &per_tensor, 256))
                    return false;
            }
        }
    }
    return true;
}

static bool test_every_tail_stays_in_bounds(const convert_variant *variant) {
    for (const narrow_type *type = types; type < types_end; type++)
        for (size_t count = 0; count <= 3 * variant->tile + 1; count++)
            if (!converts_random_values(variant, type, &per_tensor, count))
                return false;
    return true;
}

static bool test_each_channel_has_its_own_mapping(const convert_variant *variant) {
    static const size_t patterns[][2] = {{2, 1},  {3, 1},   {33, 1}, {256, 1},          {257, 1}, {MAX_CHANNELS, 1},
                                         {5, 2},  {40, 7},  {57, 9}, {MAX_CHANNELS, 3}, {40, 31}, {3, 32},
                                         {7, 49}, {2, 1000}};
    for (size_t index = 0; index < COUNT_OF(patterns); index++) {
        affine quantization = {patterns[index][0], patterns[index][1], scales, zero_points};
        size_t period = quantization.channels * quantization.run_length;
        const size_t counts[] = {0, period - 1, period, 3 * period + 1100};
        for (const narrow_type *type = first_integer; type < types_end; type++)
            for (size_t count = 0; count < COUNT_OF(counts); count++)
                if (!converts_random_values(variant, type, &quantization, counts[count]))
                    return false;
    }
    return true;
}

static bool test_dispatch_gives_known_answers(void) {
    const float values[] = {1, -2.5F, 65520, NAN}, restored[] = {1, -2, 245, 0};
    const uint16_t f16[] = {0x3c00, 0xc100, 0x7c00, 0x7e00}, bf16[] = {0x3f80, 0xc020, 0x4780, 0x7fc0};
    const uint8_t levels[] = {11, 8, 255, 10};
    affine quantization = {1, 0, &(float){1}, &(int32_t){10}};
    convert_from_f32(RABBET_FLOAT16, NULL, values, narrow, 4);
    convert_from_f32(RABBET_BFLOAT16, NULL, values, narrow + 8, 4);
    convert_from_f32(RABBET_UINT8, &quantization, values, narrow + 16, 4);
    convert_to_f32(RABBET_UINT8, &quantization, levels, floats, 4);
    return check_same(narrow, f16, sizeof f16, 2) && check_same(narrow + 8, bf16, sizeof bf16, 2) &&
           check_same(narrow + 16, levels, sizeof levels, 1) && check_same(floats, restored, sizeof restored, 4) &&
           convert_supports(RABBET_INT8) && !convert_supports(RABBET_FLOAT32);
}

static const struct {
    const char *name;
    bool (*run)(const convert_variant *variant);
} tests[] = {
    {NAMED(test_all_16_bit_values_convert_both_ways)}, {NAMED(test_every_float_tie_rounds_to_even)},
    {NAMED(test_floats_of_every_exponent_narrow)},     {NAMED(test_integers_round_and_saturate_as_onnx)},
    {NAMED(test_every_tail_stays_in_bounds)},          {NAMED(test_each_channel_has_its_own_mapping)},
};

int main(void) {
    for (const convert_variant *const *variant = convert_variants; *variant; variant++)
        for (size_t index = 0; index < COUNT_OF(tests); index++)
            if (check_can_run((*variant)->isa, tests[index].name))
                check_record((*variant)->isa, tests[index].name, tests[index].run(*variant));
    check_record(ISA_PLAIN, "test_dispatch_gives_known_answers", test_dispatch_gives_known_answers());
    return check_finish();
}
