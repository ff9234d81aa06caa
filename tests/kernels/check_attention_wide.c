/* The AVX-512 kernel's own width in baseline instructions, so that its logic is checked on any CPU. */
#define TARGET
#define ANY_CPU
#define LANES 16
#include "kernels/attention/template.h"

const attention_variant attention_wide = {ISA_PLAIN, attend_block, attend_span, softmax};
