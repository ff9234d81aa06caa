/* Loading, storing and converting elements of every type. */
#include "support/tensors.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <math.h>

static bool is_real_type(rabbet_dtype dtype) {
    return dtype_traits_of(dtype) && dtype_traits_of(dtype)->kind != DTYPE_COMPLEX;
}

static double decode(rabbet_dtype dtype, uint64_t bits) {
    return element_load(dtype, &bits, 0).real;
}

static bool fits(rabbet_dtype dtype, number value) {
    uint64_t place = 0;
    return element_store(dtype, &place, 0, value);
}

static uint64_t encode(rabbet_dtype dtype, double value) {
    uint64_t bits = 0;
    expect_that(element_store(dtype, &bits, 0, number_from_real(value)), "%s refuses %g", rabbet_dtype_name(dtype),
                value);
    return bits;
}

TEST(test_names_identify_types) {
    for (rabbet_dtype dtype = 0; dtype <= (rabbet_dtype)DTYPE_END; dtype++)
        assert_int_equal(dtype_from_name(rabbet_dtype_name(dtype)), rabbet_dtype_bits(dtype) ? dtype : 0);
}

TEST(test_every_code_survives_a_load_and_a_store_among_its_neighbours) {
    for (rabbet_dtype dtype = 0; dtype < (rabbet_dtype)DTYPE_END; dtype++) {
        size_t width = dtype == RABBET_BOOL ? 1 : rabbet_dtype_bits(dtype);
        for (uint64_t i = 0; is_real_type(dtype) && i < UINT64_C(1) << size_min(width, 16); i++) {
            _Alignas(8) uint8_t before[40];
            _Alignas(8) uint8_t after[sizeof before];
            size_t index = random_next(test) % 5;
            memset(before, (uint8_t)random_next(test), sizeof before);
            element_store_bits(dtype, before, index, width <= 16 ? i : random_next(test));
            memcpy(after, before, sizeof after);
            element_store_bits(dtype, after, index, random_next(test));
            number value = element_load(dtype, before, index);
            expect(element_store(dtype, after, index, value));
            expect_that(isnan(value.real) ? isnan(element_load(dtype, after, index).real)
                                          : memcmp(before, after, sizeof after) == 0,
                        "%s alters %g", rabbet_dtype_name(dtype), value.real);
        }
    }
}

static const struct {
    rabbet_dtype dtype;
    uint16_t largest_code;
    bool has_infinity;
    bool has_nan;
    double largest;
    double code_one;
} narrow_floats[] = {
    {RABBET_FLOAT16, 0x7bff, true, true, 65504, 0x1p-24},
    {RABBET_BFLOAT16, 0x7f7f, true, true, 0x1.fep127, 0x1p-133},
    {RABBET_FLOAT8_E4M3FN, 0x7e, false, true, 448, 0x1p-9},
    {RABBET_FLOAT8_E4M3FNUZ, 0x7f, false, true, 240, 0x1p-10},
    {RABBET_FLOAT8_E5M2, 0x7b, true, true, 57344, 0x1p-16},
    {RABBET_FLOAT8_E5M2FNUZ, 0x7f, false, true, 57344, 0x1p-17},
    {RABBET_FLOAT8_E8M0, 0xfe, false, true, 0x1p127, 0x1p-126},
    {RABBET_FLOAT6_E2M3, 0x1f, false, false, 7.5, 0.125},
    {RABBET_FLOAT6_E3M2, 0x1f, false, false, 28, 0.0625},
    {RABBET_FLOAT4_E2M1, 0x7, false, false, 6, 0.5},
};

TEST(test_narrow_floats_have_their_published_ranges) {
    for (size_t i = 0; i < COUNT_OF(narrow_floats); i++) {
        rabbet_dtype dtype = narrow_floats[i].dtype;
        expect(decode(dtype, narrow_floats[i].largest_code) == narrow_floats[i].largest);
        expect(decode(dtype, 1) == narrow_floats[i].code_one);
        expect(!fits(dtype, number_from_real(2.0 * narrow_floats[i].largest)));
        expect(!fits(dtype, number_from_real(-2.0 * narrow_floats[i].largest)));
        assert_int_equal(fits(dtype, number_from_real(INFINITY)), narrow_floats[i].has_infinity);
        assert_int_equal(fits(dtype, number_from_real(NAN)), narrow_floats[i].has_nan);
    }
}

TEST(test_narrow_floats_round_to_nearest_and_ties_to_even) {
    for (size_t i = 0; i < COUNT_OF(narrow_floats); i++) {
        rabbet_dtype dtype = narrow_floats[i].dtype;
        for (uint64_t code = 0; code < narrow_floats[i].largest_code; code++) {
            double middle = (decode(dtype, code) + decode(dtype, code + 1)) / 2;
            assert_int_equal(encode(dtype, nextafter(middle, 0)), code);
            assert_int_equal(encode(dtype, nextafter(middle, INFINITY)), code + 1);
            if (dtype_traits_of(dtype)->mantissa_bits)
                assert_int_equal(encode(dtype, middle), code + code % 2);
        }
    }
}

TEST(test_integers_fit_exactly_or_not_at_all) {
    static const struct {
        rabbet_dtype dtype;
        int64_t least;
        int64_t most;
    } ranges[] = {{RABBET_BOOL, 0, 1},
                  {RABBET_INT2, -2, 1},
                  {RABBET_UINT2, 0, 3},
                  {RABBET_INT4, -8, 7},
                  {RABBET_UINT4, 0, 15},
                  {RABBET_INT8, -128, 127},
                  {RABBET_UINT8, 0, 255},
                  {RABBET_INT16, INT16_MIN, INT16_MAX},
                  {RABBET_UINT16, 0, 65535},
                  {RABBET_INT32, INT32_MIN, INT32_MAX},
                  {RABBET_UINT32, 0, UINT32_MAX},
                  {RABBET_FLOAT32, -(1 << 24), 1 << 24}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        rabbet_dtype dtype = ranges[i].dtype;
        expect(fits(dtype, number_from_integer(ranges[i].least)) && fits(dtype, number_from_integer(ranges[i].most)));
        expect(!fits(dtype, number_from_integer(ranges[i].least - 1)));
        expect(!fits(dtype, number_from_integer(ranges[i].most + 1)));
    }
    expect(fits(RABBET_INT64, number_from_real(-0x1p63)) && !fits(RABBET_INT64, number_from_real(0x1p63)));
    expect(fits(RABBET_UINT64, number_from_real(0x1p63)) && !fits(RABBET_UINT64, number_from_real(0x1p64)));
    expect(!fits(RABBET_INT32, number_from_real(0.5)) && !fits(RABBET_INT32, number_from_real(NAN)));
    expect(!fits(RABBET_FLOAT64, number_from_integer(INT64_MAX)) && !fits(RABBET_FLOAT32, number_from_real(1e39)));
    assert_string_equal(number_format(number_from_integer(INT64_MIN), 6).text, "-9223372036854775808");
}

TEST(test_conversion_packs_lowest_bits_first_and_names_what_does_not_fit) {
    rabbet_tensor *converted;
    uint8_t packed[] = {0xe1, 0x03};
    expect_ok(tensor_convert(VECTOR(1, -2, 3), RABBET_INT4, &converted, &test->error));
    expect_tensor(converted, TENSOR(RABBET_INT4, packed, 3));
    rabbet_tensor_release(converted);
    expect_failure(tensor_convert(VECTOR(1, 300), RABBET_UINT8, &converted, &test->error), RABBET_TENSOR_MISMATCH,
                   "element 1 is 300");
}

TEST(test_complex_converts_only_to_complex) {
    rabbet_tensor *converted;
    double wide[] = {1, -2};
    float narrow[] = {1, -2};
    const rabbet_tensor *source = TENSOR(RABBET_COMPLEX128, wide, 1);
    expect_ok(tensor_convert(source, RABBET_COMPLEX64, &converted, &test->error));
    expect_tensor(converted, TENSOR(RABBET_COMPLEX64, narrow, 1));
    rabbet_tensor_release(converted);
    expect_failure(tensor_convert(source, RABBET_FLOAT64, &converted, &test->error), RABBET_TENSOR_MISMATCH, "complex");
}
