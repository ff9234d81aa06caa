/* The most multiply-adds that a core can do: independent sums that never leave their registers. */
#include "gdn.h"

enum {
    ROUNDS = 100000
};

/* `chains` must exceed the multiply-adds in flight, which is their latency times the pipes. */
#define DEFINE_SATURATE(name, target, lanes, chains)                                                   \
    target static double name(void) { /* NOLINT(bugprone-macro-parentheses) */                         \
        typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));                    \
        volatile vector unknown = (vector){0} + 0.5F;                                                  \
        vector factor = unknown, term = unknown, sums[chains];                                         \
        _Pragma("GCC unroll 24") for (int chain = 0; chain < (chains); chain++) sums[chain] = unknown; \
        for (int round = 0; round < ROUNDS; round++) {                                                 \
            _Pragma("GCC unroll 24") for (int chain = 0; chain < (chains); chain++) sums[chain] =      \
                sums[chain] * factor + term;                                                           \
        }                                                                                              \
        _Pragma("GCC unroll 24") for (int chain = 0; chain < (chains); chain++) unknown = sums[chain]; \
        return (double)ROUNDS * (chains) * (lanes);                                                    \
    }

#if defined(__x86_64__)
DEFINE_SATURATE(saturate_avx512, TARGET_AVX512, 16, 24)
DEFINE_SATURATE(saturate_avx2, TARGET_AVX2, 8, 12)
DEFINE_SATURATE(saturate_baseline, , 4, 12)
#else
DEFINE_SATURATE(saturate_baseline, , 4, 24)
#endif

double saturate_fma(isa_level isa) {
#if defined(__x86_64__)
    if (isa == ISA_AVX512)
        return saturate_avx512();
    if (isa == ISA_AVX2)
        return saturate_avx2();
#endif
    (void)isa;
    return saturate_baseline();
}
