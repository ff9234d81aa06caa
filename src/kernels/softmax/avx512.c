/* The softmax kernels with AVX-512. */
#include "kernels/softmax/softmax.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX512
#define LANES 16
#include "kernels/softmax/template.h"

const softmax_variant softmax_avx512 = {ISA_AVX512, find_maxima, find_masses};
#endif
