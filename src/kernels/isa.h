/* The instruction sets that kernels are written for, and which of them this CPU has. */
#ifndef RABBET_KERNELS_ISA_H
#define RABBET_KERNELS_ISA_H

#include <stdbool.h>

/**
 * Each kernel has one table of variants, best first, that ends with plain C. Dispatch takes the first one available;
 * tests and benchmarks walk the same table.
 */
typedef enum isa_level {
    ISA_PLAIN,
    /** With FMA and F16C. */
    ISA_AVX2,
    /** F, BW, DQ and VL, on top of ISA_AVX2. */
    ISA_AVX512,
    ISA_NEON,
} isa_level;

/* Every file is compiled for the baseline, so a function that needs more says so. */
#define TARGET_AVX2 __attribute__((target("avx2,fma,f16c")))
#define TARGET_AVX512 __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")))

/** For a body that is fast only once its caller's constants are folded into it. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/** Whether both the CPU and the operating system support `level`. Cheap, and callable from any thread. */
bool isa_available(isa_level level);

const char *isa_name(isa_level level);

#endif
