/* Writing tensors down, and comparing results with them. */
#ifndef RABBET_TESTS_SUPPORT_TENSORS_H
#define RABBET_TESTS_SUPPORT_TENSORS_H

#include "support/suite.h"

#define LIST_LENGTH(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))

/* These give a pointer to a tensor that lasts until the end of the block. */
#define VIEW(dtype, data, size, ...)                                                               \
    (&(rabbet_tensor){sizeof(rabbet_tensor), dtype, data, size, LIST_LENGTH(int64_t, __VA_ARGS__), \
                      (int64_t[]){__VA_ARGS__}})
/** Over an array, with the shape that follows. */
#define TENSOR(dtype, array, ...) VIEW(dtype, array, sizeof(array), __VA_ARGS__)
#define FLOATS(array, ...) TENSOR(RABBET_FLOAT32, array, __VA_ARGS__)
/** A float vector of these values. */
#define VECTOR(...) FLOATS(((float[]){__VA_ARGS__}), LIST_LENGTH(float, __VA_ARGS__))
#define SCALAR(dtype, type, value) \
    (&(rabbet_tensor){sizeof(rabbet_tensor), dtype, &(type){value}, sizeof(type), 0, NULL})

/** Fails unless the type, the shape and every bit are equal. */
#define expect_tensor(actual, expected) expect_tensor_at(__FILE__, __LINE__, actual, expected)
void expect_tensor_at(const char *file, int line, const rabbet_tensor *actual, const rabbet_tensor *expected);

/** Runs the fixture's session, which must add one to "x" and call it "y". */
#define expect_increments()                                \
    do {                                                   \
        expect_ok(run_on(test, VECTOR(1, 2, 3)));          \
        expect_tensor(output(test, "y"), VECTOR(2, 3, 4)); \
    } while (0)

#endif
