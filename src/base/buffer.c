/* A buffer that doubles. */
#include "base/buffer.h"

#include "base/checked.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 256
};

/* A chain of replacements in a tokenizer could otherwise take all of the machine's memory. */
#define LARGEST_BUFFER ((size_t)1 << 31)

void *buffer_extend(buffer *self, size_t size) {
    /* One byte always stays free, for buffer_view's zero. */
    if (size >= self->capacity - self->size) {
        size_t capacity = size_max(size_max(2 * self->capacity, FIRST_CAPACITY), self->size + size + 1);
        char *bytes = size < LARGEST_BUFFER - self->size ? realloc(self->bytes, capacity) : NULL;
        self->failed |= !bytes;
        if (!bytes)
            return NULL;
        self->bytes = bytes;
        self->capacity = capacity;
    }
    self->size += size;
    return self->bytes + self->size - size;
}

text_view buffer_view(buffer *self) {
    if (!self->bytes)
        return view_of("");
    self->bytes[self->size] = '\0';
    return (text_view){self->bytes, self->size};
}

void buffer_drop_front(buffer *self, size_t size) {
    self->size -= size;
    if (size)
        memmove(self->bytes, self->bytes + size, self->size);
}

void buffer_free(buffer *self) {
    free(self->bytes);
    *self = (buffer){0};
}
