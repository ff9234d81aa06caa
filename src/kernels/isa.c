/* Finding the CPU's instruction sets. */
#include "kernels/isa.h"

#include <stdatomic.h>

#if defined(__x86_64__)
#include <cpuid.h>

/* Older versions of clang do not know this name in __builtin_cpu_supports. */
static bool has_f16c(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static unsigned find_vector_levels(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
        return 0;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return 1U << ISA_AVX2;
    return 1U << ISA_AVX2 | 1U << ISA_AVX512;
}
#elif defined(__aarch64__)
static unsigned find_vector_levels(void) {
    return 1U << ISA_NEON;
}
#else
static unsigned find_vector_levels(void) {
    return 0;
}
#endif

bool isa_available(isa_level level) {
    /* Threads that race here store the same value. */
    static atomic_uint found;
    unsigned levels = atomic_load_explicit(&found, memory_order_relaxed);
    if (!levels) {
        levels = 1U << ISA_PLAIN | find_vector_levels();
        atomic_store_explicit(&found, levels, memory_order_relaxed);
    }
    return levels >> level & 1;
}

const char *isa_name(isa_level level) {
    static const char *const names[] = {
        [ISA_PLAIN] = "plain C", [ISA_AVX2] = "AVX2", [ISA_AVX512] = "AVX-512", [ISA_NEON] = "NEON"};
    return names[level];
}
