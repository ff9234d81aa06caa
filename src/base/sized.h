/* A caller's structs that lead with their own size, and its lists. */
#ifndef RABBET_BASE_SIZED_H
#define RABBET_BASE_SIZED_H

#include "rabbet/error.h"

#include <stddef.h>

/**
 * Copies a caller's struct, older or newer than ours, into `copy`. Fields that the caller lacks, or all of them if
 * `given` is NULL, are zero. Fields that we lack must be zero, since ignoring them would change a result silently.
 */
rabbet_status sized_copy(void *copy, size_t size, const void *given, const char *type_name, rabbet_error *error);

/** The reverse, into a struct whose `struct_size` the caller has set. That becomes the size that was filled in. */
rabbet_status sized_fill(void *given, const void *ours, const char *type_name, rabbet_error *error);

/** For a list of the caller's, in the field `name`. */
rabbet_status list_check(const void *items, size_t count, const char *name, rabbet_error *error);

#endif
