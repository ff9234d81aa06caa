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
    /** The dot product of bytes in 256 bits, on top of ISA_AVX2. */
    ISA_AVX_VNNI,
    /** F, BW, DQ and VL, on top of ISA_AVX2. */
    ISA_AVX512,
    ISA_AVX512_VNNI,
    ISA_NEON,
    ISA_NEON_DOT,
    /** The matrix multiplication of bytes, on top of ISA_NEON_DOT. */
    ISA_NEON_I8MM,
    ISA_LEVEL_COUNT
} isa_level;

/* Every file is compiled for the baseline, so a function that needs more says so. */
#define TARGET_AVX2 __attribute__((target("avx2,fma,f16c")))
#define TARGET_AVX512 __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")))
/* gcc has it from 11. */
#if defined(__clang__) || __GNUC__ >= 11
#define TARGET_AVX_VNNI __attribute__((target("avx2,fma,f16c,avxvnni")))
#endif
#define TARGET_AVX512_VNNI __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#if defined(__clang__)
#define TARGET_NEON_DOT __attribute__((target("dotprod")))
#define TARGET_NEON_I8MM __attribute__((target("dotprod,i8mm")))
#else
#define TARGET_NEON_DOT __attribute__((target("arch=armv8.2-a+dotprod")))
#define TARGET_NEON_I8MM __attribute__((target("arch=armv8.2-a+dotprod+i8mm")))
#endif

/** Names the highest level that kernels may use, as isa_name spells it. It is read once. */
#define ISA_CAP_VARIABLE "RABBET_MAX_ISA"

/** For a body that is fast only once its caller's constants are folded into it. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/** Whether both the CPU and the operating system support `level`. Cheap, and callable from any thread. */
bool isa_supported(isa_level level);
/** The same, and the cap allows it. */
bool isa_available(isa_level level);

/** The CPU multiplies bytes in pairs whose sum saturates at 16 bits. */
static inline bool isa_saturates_byte_products(void) {
    return isa_supported(ISA_AVX2) && !isa_supported(ISA_AVX_VNNI) && !isa_supported(ISA_AVX512_VNNI);
}

const char *isa_name(isa_level level);

/** False if the cap is set to something that is no level's name. It then has no effect. */
bool isa_cap_is_valid(void);

#endif
