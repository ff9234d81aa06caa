/* Tensors from .npy files. Only programs that link the internal library can use this. */
#ifndef RABBET_TESTS_SUPPORT_ARRAYS_H
#define RABBET_TESTS_SUPPORT_ARRAYS_H

#include "support/tensors.h"

/** The tensor lasts as long as the program. */
__attribute__((format(printf, 1, 2))) const rabbet_tensor *read_array(const char *path_format, ...);

/** Fails unless the shapes are equal and no element is further off than `absolute`. */
void expect_close(const rabbet_tensor *actual, const rabbet_tensor *expected, double absolute);

#endif
