/* A bump allocator over a list of blocks. */
#include "base/arena.h"

#include "base/checked.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BLOCK_BYTES = 4096,
    LARGEST_BLOCK_BYTES = 1 << 20
};

struct arena_block {
    struct arena_block *older;
    size_t capacity;
    size_t used;
    alignas(max_align_t) unsigned char bytes[];
};

void *arena_array(arena *memory, size_t count, size_t element_size) {
    size_t size;
    if (!size_mul(count, element_size, &size) || size > SIZE_MAX / 2)
        return NULL;
    size = round_up(size, alignof(max_align_t));
    struct arena_block *block = memory->newest;
    if (!block || block->capacity - block->used < size) {
        size_t capacity =
            size_max(size, block ? size_min(block->capacity, LARGEST_BLOCK_BYTES / 2) * 2 : FIRST_BLOCK_BYTES);
        block = calloc(1, sizeof *block + capacity);
        if (!block)
            return NULL;
        block->older = memory->newest;
        block->capacity = capacity;
        memory->newest = block;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

void *arena_copy(arena *memory, const void *bytes, size_t size) {
    void *copy = arena_array(memory, size, 1);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

char *arena_string(arena *memory, const char *text) {
    return arena_copy(memory, text, strlen(text) + 1);
}

char *arena_format(arena *memory, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : arena_array(memory, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(arena *memory, void *array, size_t count, size_t element_size) {
    /* The capacity is the next power of two, so it need not be stored. */
    if (count & (count - 1))
        return array;
    void *larger = arena_array(memory, size_max(2 * count, 1), element_size);
    if (larger && count)
        memcpy(larger, array, count * element_size);
    return larger;
}

void arena_free(arena *memory) {
    while (memory->newest) {
        struct arena_block *block = memory->newest;
        memory->newest = block->older;
        free(block);
    }
}
