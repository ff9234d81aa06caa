/* Reference counts. */
#ifndef RABBET_BASE_REFERENCES_H
#define RABBET_BASE_REFERENCES_H

#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_size_t reference_count;

static inline void reference_add(reference_count *count) {
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/** True for the caller that dropped the last reference. */
static inline bool reference_drop(reference_count *count) {
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

#endif
