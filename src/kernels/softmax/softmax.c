/* The softmax kernels in plain C, which is NEON on Arm; and picking a variant. */
#include "kernels/softmax/softmax.h"

#define TARGET
#define LANES 4
#include "kernels/softmax/template.h"

const softmax_variant softmax_plain = {ISA_PLAIN, find_maxima, find_masses};

const softmax_variant *const softmax_variants[] = {
#if defined(__x86_64__)
    &softmax_avx512,
    &softmax_avx2,
#endif
    &softmax_plain,
    NULL,
};

const softmax_variant *softmax_best_variant(void) {
    const softmax_variant *const *variant = softmax_variants;
    while (variant[1] && !isa_available((*variant)->isa))
        variant++;
    return *variant;
}
