/* Finding the CPU's instruction sets. */
#include "kernels/isa.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#if defined(__x86_64__)
#include <cpuid.h>

/* Older versions of clang do not know this name in __builtin_cpu_supports. */
static bool has_f16c(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx_vnni(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && eax >= 1 &&
           __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1);
}

static unsigned find_vector_levels(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
        return 0;
    unsigned levels = 1U << ISA_AVX2 | (has_avx_vnni() ? 1U << ISA_AVX_VNNI : 0);
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return levels;
    return levels | 1U << ISA_AVX512 | (__builtin_cpu_supports("avx512vnni") ? 1U << ISA_AVX512_VNNI : 0);
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static unsigned find_vector_levels(void) {
    /* Older C libraries lack the name HWCAP2_I8MM. */
    bool has_i8mm = getauxval(AT_HWCAP2) >> 13 & 1;
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP))
        return 1U << ISA_NEON;
    return 1U << ISA_NEON | 1U << ISA_NEON_DOT | (has_i8mm ? 1U << ISA_NEON_I8MM : 0);
}
#elif defined(__aarch64__)
#include <sys/sysctl.h>

/* Every Mac with an Arm core has the dot product. */
static unsigned find_vector_levels(void) {
    int has_i8mm = 0;
    sysctlbyname("hw.optional.arm.FEAT_I8MM", &has_i8mm, &(size_t){sizeof has_i8mm}, NULL, 0);
    return 1U << ISA_NEON | 1U << ISA_NEON_DOT | (has_i8mm ? 1U << ISA_NEON_I8MM : 0);
}
#else
static unsigned find_vector_levels(void) {
    return 0;
}
#endif

/* ISA_LEVEL_COUNT for a name that is no level's. */
static isa_level find_cap(void) {
    const char *name = getenv(ISA_CAP_VARIABLE);
    isa_level cap = name && name[0] ? ISA_PLAIN : ISA_LEVEL_COUNT - 1;
    while (name && name[0] && cap < ISA_LEVEL_COUNT && strcasecmp(name, isa_name(cap)) != 0)
        cap++;
    return cap;
}

bool isa_cap_is_valid(void) {
    return find_cap() != ISA_LEVEL_COUNT;
}

/* A bit for each level that is supported, and above those, a bit for each that the cap allows too. */
static unsigned known_levels(void) {
    /* Threads that race here store the same value. */
    static atomic_uint found;
    unsigned levels = atomic_load_explicit(&found, memory_order_relaxed);
    if (!levels) {
        levels = 1U << ISA_PLAIN | find_vector_levels();
        levels |= (levels & ((2U << find_cap()) - 1)) << ISA_LEVEL_COUNT;
        atomic_store_explicit(&found, levels, memory_order_relaxed);
    }
    return levels;
}

bool isa_supported(isa_level level) {
    return known_levels() >> level & 1;
}

bool isa_available(isa_level level) {
    return known_levels() >> ISA_LEVEL_COUNT >> level & 1;
}

const char *isa_name(isa_level level) {
    static const char *const names[] = {[ISA_PLAIN] = "plain",
                                        [ISA_AVX2] = "AVX2",
                                        [ISA_AVX_VNNI] = "AVX-VNNI",
                                        [ISA_AVX512] = "AVX-512",
                                        [ISA_AVX512_VNNI] = "AVX-512-VNNI",
                                        [ISA_NEON] = "NEON",
                                        [ISA_NEON_DOT] = "NEON-dotprod",
                                        [ISA_NEON_I8MM] = "NEON-i8mm"};
    return names[level];
}
