/* What a core can do at best: multiply-adds that never leave their registers, and one pass over memory. */
#include "gdn.h"

enum {
    ROUNDS = 100000
};

#define UNROLLED _Pragma("GCC unroll 24")

/* `chains` must exceed the multiply-adds in flight, which is their latency times the pipes. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* clang-format off */
#define DEFINE_PEAKS(isa, target, lanes, chains)                                      \
    typedef float vector_##isa __attribute__((vector_size((lanes) * sizeof(float)))); \
                                                                                      \
    static target double saturate_##isa(void) {                                       \
        volatile vector_##isa unknown = (vector_##isa){0} + 0.5F;                     \
        vector_##isa factor = unknown, term = unknown, sums[chains];                  \
        UNROLLED for (int chain = 0; chain < (chains); chain++)                       \
            sums[chain] = unknown;                                                    \
        for (int round = 0; round < ROUNDS; round++)                                  \
            UNROLLED for (int chain = 0; chain < (chains); chain++)                   \
                sums[chain] = sums[chain] * factor + term;                            \
        UNROLLED for (int chain = 0; chain < (chains); chain++)                       \
            unknown = sums[chain];                                                    \
        return (double)ROUNDS * (chains) * (lanes);                                   \
    }                                                                                 \
                                                                                      \
    static target void negate_##isa(vector_##isa *vectors, size_t count) {            \
        UNROLLED for (size_t index = 0; index < count / (lanes); index++)             \
            vectors[index] = -vectors[index];                                         \
    }
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

#if defined(__x86_64__)
DEFINE_PEAKS(avx512, TARGET_AVX512, 16, 24)
DEFINE_PEAKS(avx2, TARGET_AVX2, 8, 12)
DEFINE_PEAKS(baseline, , 4, 12)
#define FOR_ISA(isa, name, ...)                       \
    ((isa) == ISA_AVX512 ? name##_avx512(__VA_ARGS__) \
     : (isa) == ISA_AVX2 ? name##_avx2(__VA_ARGS__)   \
                         : name##_baseline(__VA_ARGS__))
#else
DEFINE_PEAKS(baseline, , 4, 24)
#define FOR_ISA(isa, name, ...) ((void)(isa), name##_baseline(__VA_ARGS__))
#endif

double saturate_fma(isa_level isa) {
    return FOR_ISA(isa, saturate, );
}

void negate_floats(isa_level isa, float *floats, size_t count) {
    FOR_ISA(isa, negate, (void *)floats, count);
}
