/* The floating-point mode that the kernel runs in: round to nearest, no traps, and denormals taken as zero. */
#ifndef RABBET_KERNELS_GDN_FLOAT_MODE_H
#define RABBET_KERNELS_GDN_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t float_mode;

#if defined(__x86_64__)
#include <xmmintrin.h>

/* Flush to zero, every exception masked, and denormals are zero. */
#define KERNEL_FLOAT_MODE (0x8000 | 0x1f80 | 0x40)

static inline float_mode float_mode_get(void) {
    return _mm_getcsr();
}

static inline void float_mode_set(float_mode mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
/* Flush to zero, which covers inputs too. */
#define KERNEL_FLOAT_MODE (1 << 24)

static inline float_mode float_mode_get(void) {
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_set(float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
/* Elsewhere the kernel runs in the caller's mode. */
#define KERNEL_FLOAT_MODE 0

static inline float_mode float_mode_get(void) {
    return 0;
}

static inline void float_mode_set(float_mode mode) {
    (void)mode;
}
#endif

#endif
