/* Tensors from .npy files. */
#include "support/arrays.h"

#include "files/npy.h"
#include "tensor/compare.h"

#include <stdarg.h>
#include <stdio.h>

const rabbet_tensor *read_array(const char *path_format, ...) {
    static rabbet_tensor *kept[1024];
    static size_t count;
    char path[4200];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    mapping file;
    rabbet_error error = {0};
    expect(count < sizeof kept / sizeof(rabbet_tensor *));
    expect_that(file_map_path(path, &file, &error) == RABBET_OK && npy_read(file, &kept[count], &error) == RABBET_OK,
                "%s", error.message);
    file_unmap(&file);
    return kept[count++];
}

void expect_close(const rabbet_tensor *actual, const rabbet_tensor *expected, double absolute) {
    comparison found = tensor_compare(actual, expected, (tolerance){.absolute = absolute});
    expect_that(found.same_shape && !found.disagreeing, "the shapes %s, and the largest error is %g",
                found.same_shape ? "agree" : "differ", found.max_abs);
}
