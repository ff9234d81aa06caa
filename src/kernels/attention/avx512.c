/* Attention with AVX-512. */
#include "kernels/attention/attention.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX512
#define LANES 16
#include "kernels/attention/template.h"

const attention_variant attention_avx512 = {ISA_AVX512, attend_block, attend_span, softmax};
#endif
