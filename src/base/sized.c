/* A caller's structs that lead with their own size, and its lists. */
#include "base/sized.h"

#include "base/checked.h"
#include "base/error.h"

#include <string.h>

enum {
    /** Less would let the size of a pointer to the struct pass. */
    SMALLEST_STRUCT = 2 * sizeof(void *),
    LARGEST_STRUCT = 4096
};

static rabbet_status check_size(uint32_t size, const char *type_name, rabbet_error *error) {
    if (size < SMALLEST_STRUCT || size > LARGEST_STRUCT || size % sizeof(void *))
        return fail(error, RABBET_INVALID_ARGUMENT, "struct_size is %u; set it to sizeof(%s)", size, type_name);
    return RABBET_OK;
}

rabbet_status sized_copy(void *copy, size_t size, const void *given, const char *type_name, rabbet_error *error) {
    memset(copy, 0, size);
    if (!given)
        return RABBET_OK;
    uint32_t given_size = *(const uint32_t *)given;
    TRY(check_size(given_size, type_name, error));
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i])
            return fail(error, RABBET_UNSUPPORTED, "this %s sets a field that rabbet %s does not have", type_name,
                        RABBET_VERSION);
    memcpy(copy, given, size_min(size, given_size));
    return RABBET_OK;
}

rabbet_status sized_fill(void *given, const void *ours, const char *type_name, rabbet_error *error) {
    uint32_t *given_size = given;
    TRY(check_size(*given_size, type_name, error));
    size_t size = size_min(*given_size, *(const uint32_t *)ours);
    memcpy(given, ours, size);
    *given_size = (uint32_t)size;
    return RABBET_OK;
}

rabbet_status list_check(const void *items, size_t count, const char *name, rabbet_error *error) {
    return count && !items ? fail(error, RABBET_INVALID_ARGUMENT, "%s has a count, but is NULL", name) : RABBET_OK;
}
