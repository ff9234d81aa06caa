/* Attention in plain C, which the compiler maps to whatever the baseline has. */
#include "kernels/attention/attention.h"

#define TARGET
#define LANES 4
#include "kernels/attention/template.h"

const attention_variant attention_plain = {ISA_PLAIN, attend_block, attend_span, softmax};
