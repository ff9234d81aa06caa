/* Measuring how far one tensor is from another. */
#include "support/tensors.h"
#include "tensor/compare.h"

#include <math.h>

static const tolerance loose = {.absolute = 0.5, .relative = 0.1};

TEST(test_errors_are_measured) {
    comparison result = tensor_compare(VECTOR(4, 3), VECTOR(3, 4), (tolerance){0});
    expect(result.same_shape && result.count == 2 && result.disagreeing == 2);
    expect(result.max_abs == 1 && result.mean_abs == 1);
    expect(fabs(result.rel_l2 - sqrt(2) / 5) < 1e-12 && fabs(result.cosine - 0.96) < 1e-12);
}

TEST(test_worst_element_is_the_furthest_outside_its_tolerance) {
    comparison result = tensor_compare(VECTOR(110, 1, 3, 0.5F), VECTOR(100, 0, 1, 0), loose);
    expect(result.disagreeing == 2 && result.worst_index == 2 && result.max_abs == 10);
}

TEST(test_nan_and_infinity_match_only_themselves) {
    const rabbet_tensor *specials = VECTOR(NAN, INFINITY, -INFINITY, 1);
    comparison same = tensor_compare(specials, specials, loose);
    expect(same.disagreeing == 0 && same.max_abs == 0 && same.cosine == 1);
    comparison apart = tensor_compare(VECTOR(1, -INFINITY, 1, NAN), specials, loose);
    expect(apart.disagreeing == 4 && isinf(apart.max_abs) && isinf(apart.rel_l2) && apart.cosine == 0);
}

TEST(test_integers_must_be_equal_even_beyond_a_doubles_precision) {
    int64_t actual[] = {INT64_MAX, -5, 7};
    int64_t expected[] = {INT64_MAX - 1, 5, 7};
    comparison result = tensor_compare(TENSOR(RABBET_INT64, actual, 3), TENSOR(RABBET_INT64, expected, 3), loose);
    expect(result.disagreeing == 2 && result.max_abs == 10);
}

TEST(test_shapes_must_match_and_empty_tensors_agree) {
    float values[2] = {0};
    expect(!tensor_compare(FLOATS(values, 2), FLOATS(values, 1, 2), loose).same_shape);
    comparison empty = tensor_compare(FLOATS(values, 0), FLOATS(values, 0), loose);
    expect(empty.same_shape && empty.disagreeing == 0 && empty.mean_abs == 0 && empty.cosine == 1);
}
