/* Many small allocations that are freed together. */
#ifndef RABBET_BASE_ARENA_H
#define RABBET_BASE_ARENA_H

#include <stddef.h>

/** Zero is an empty arena. */
typedef struct arena {
    struct arena_block *newest;
} arena;

/* Each of these returns NULL only when memory has run out. */

/** Zeroed, and aligned for any type. */
void *arena_array(arena *memory, size_t count, size_t element_size);
void *arena_copy(arena *memory, const void *bytes, size_t size);
char *arena_string(arena *memory, const char *text);
__attribute__((format(printf, 2, 3))) char *arena_format(arena *memory, const char *format, ...);

/**
 * Makes room for one more in an array of `count` elements that only this function has grown. Returns the array, which
 * may have moved.
 */
void *arena_grow(arena *memory, void *array, size_t count, size_t element_size);

void arena_free(arena *memory);

#endif
