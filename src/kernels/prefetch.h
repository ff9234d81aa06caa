/* Asking for memory before it is needed. */
#ifndef RABBET_KERNELS_PREFETCH_H
#define RABBET_KERNELS_PREFETCH_H

#include "kernels/isa.h"

#include <stddef.h>
#include <stdint.h>

enum {
    CACHE_LINE = 64
};

/** A hint that never faults, so it may reach past the buffer. The sum is an integer because a pointer may not. */
static ALWAYS_INLINE void prefetch(const void *base, size_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + offset)); /* NOLINT(performance-no-int-to-ptr) */
}

/** The same, but only into the second-level cache, which can have more requests under way. It is for long streams. */
static ALWAYS_INLINE void prefetch_far(const void *base, size_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + offset), 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
