/* Attention with NEON. */
#include "kernels/attention/attention.h"

#if defined(__aarch64__)
#define TARGET
#define LANES 4
#include "kernels/attention/template.h"

const attention_variant attention_neon = {ISA_NEON, attend_block, attend_span, softmax};
#endif
