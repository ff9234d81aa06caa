/* Bytes that grow at the end, and views of them. */
#ifndef RABBET_BASE_BUFFER_H
#define RABBET_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/** Borrowed text, which may hold zeros and need not end with one. */
typedef struct text_view {
    const char *bytes;
    size_t size;
} text_view;

static inline text_view view_of(const char *text) {
    return (text_view){text, strlen(text)};
}

static inline text_view view_between(text_view text, size_t start, size_t end) {
    return (text_view){text.bytes + start, end - start};
}

static inline bool view_starts_with(text_view text, text_view start) {
    return text.size >= start.size && (!start.size || memcmp(text.bytes, start.bytes, start.size) == 0);
}

static inline bool view_equals(text_view text, const char *other) {
    return text.size == strlen(other) && view_starts_with(text, view_of(other));
}

/** Zero is an empty buffer. Its bytes are aligned for any type. */
typedef struct buffer {
    char *bytes;
    size_t size;
    size_t capacity;
    /** Something was left out because memory ran out, so a caller need only look once, at the end. */
    bool failed;
} buffer;

/** Makes the buffer longer by `size` undefined bytes, and returns those; or NULL. */
void *buffer_extend(buffer *self, size_t size);

static inline void buffer_add(buffer *self, const void *bytes, size_t size) {
    void *room = buffer_extend(self, size);
    if (room && size)
        memcpy(room, bytes, size);
}

static inline void buffer_add_view(buffer *self, text_view text) {
    buffer_add(self, text.bytes, text.size);
}

/** A zero follows the view, which lasts until the buffer next changes. */
text_view buffer_view(buffer *self);
void buffer_drop_front(buffer *self, size_t size);
void buffer_free(buffer *self);
#define buffer_auto buffer __attribute__((cleanup(buffer_free)))

#endif
