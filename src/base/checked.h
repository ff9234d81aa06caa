/* Arithmetic on sizes that come from outside. */
#ifndef RABBET_BASE_CHECKED_H
#define RABBET_BASE_CHECKED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline bool size_add(size_t a, size_t b, size_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool size_mul(size_t a, size_t b, size_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

static inline size_t size_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b) {
    return a > b ? a : b;
}

/** Here and in the next, `size` is far from overflowing. */
static inline size_t divide_up(size_t size, size_t divisor) {
    return (size + divisor - 1) / divisor;
}

static inline size_t round_up(size_t size, size_t multiple) {
    return divide_up(size, multiple) * multiple;
}

#endif
