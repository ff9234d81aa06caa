/* Setting a test up with the stand-in for librknnrt. */
#ifndef RABBET_TESTS_RKNN_RIG_H
#define RABBET_TESTS_RKNN_RIG_H
#include "doubles/rknn.h"
#include "rknn/models.h"
#include "support/arrays.h"

/** Loads one build of the stand-in as the fixture's runtime, and resets it. */
stand_in *use_stand_in(fixture *test, const char *library);

/** Writes the model and opens it. */
rabbet_status open_spec(fixture *test, const model_spec *spec);

/** Releases everything, and fails if the stand-in still holds anything or saw a rule broken. */
void expect_clean_end(fixture *test, const stand_in *npu);

/** A test whose body has the stand-in as `npu`, and must end cleanly. */
#define NPU_TEST(name)                                     \
    static void name##_body(fixture *test, stand_in *npu); \
    TEST(name) {                                           \
        stand_in *npu = use_stand_in(test, RKNN_STAND_IN); \
        name##_body(test, npu);                            \
        expect_clean_end(test, npu);                       \
    }                                                      \
    static void name##_body(fixture *test, __attribute__((unused)) stand_in *npu)

/** A model of one input "x" and one output "y", which is twice "x". */
#define DOUBLING(...) \
    (&(model_spec){   \
        .input_count = 1, .program = "[2,0,0]", .tensors = {{.name = "x", __VA_ARGS__}, {.name = "y", __VA_ARGS__}}})

/** What a ramp has at an index. It, and twice it, are exact in float16, and in int8 with a scale of 0.25. */
static inline float ramp_at(size_t index) {
    return (float)(index * 7 % 53) / 4 - 6;
}

/** Runs on a ramp of this shape, as float32, and fails unless "y" is twice that. */
#define expect_doubles(...) expect_doubles_shape(test, LIST_LENGTH(int64_t, __VA_ARGS__), (int64_t[]){__VA_ARGS__})
void expect_doubles_shape(fixture *test, size_t rank, const int64_t *shape);
/** The same, but it returns the status of a call that fails. */
rabbet_status try_doubling(fixture *test, size_t rank, const int64_t *shape);

#endif
