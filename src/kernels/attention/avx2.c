/* Attention with AVX2. */
#include "kernels/attention/attention.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX2
#define LANES 8
#include "kernels/attention/template.h"

const attention_variant attention_avx2 = {ISA_AVX2, attend_block, attend_span, softmax};
#endif
