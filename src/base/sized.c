/* Reading the structs that lead with their own size. */
#include "base/sized.h"

#include "base/checked.h"
#include "base/error.h"

#include <string.h>

enum {
    SMALLEST_STRUCT = 8,
    LARGEST_STRUCT = 4096
};

rabbet_status sized_copy(void *copy, size_t size, const void *given, const char *type_name, rabbet_error *error) {
    memset(copy, 0, size);
    if (!given)
        return RABBET_OK;
    uint32_t given_size = *(const uint32_t *)given;
    if (given_size < SMALLEST_STRUCT || given_size > LARGEST_STRUCT)
        return fail(error, RABBET_INVALID_ARGUMENT, "struct_size is %u; set it to sizeof(%s)", given_size, type_name);
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i])
            return fail(error, RABBET_UNSUPPORTED, "this %s sets a field that rabbet %s does not have", type_name,
                        RABBET_VERSION);
    memcpy(copy, given, size_min(size, given_size));
    return RABBET_OK;
}
