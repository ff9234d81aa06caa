/* The monotonic clock. */
#ifndef RABBET_BASE_CLOCK_H
#define RABBET_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)

static inline uint64_t timespec_to_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000 * NS_PER_MS + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return timespec_to_ns(now);
}

static inline double ns_to_ms(uint64_t ns) {
    return (double)ns / (double)NS_PER_MS;
}

#endif
