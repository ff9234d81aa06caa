/* The softmax kernels with AVX2. */
#include "kernels/softmax/softmax.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX2
#define LANES 8
#include "kernels/softmax/template.h"

const softmax_variant softmax_avx2 = {ISA_AVX2, find_maxima, find_masses};
#endif
