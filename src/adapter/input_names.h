/* The names that prepared models give their LoRA inputs, and that adapters for them give their tensors. */
#ifndef RABBET_ADAPTER_INPUT_NAMES_H
#define RABBET_ADAPTER_INPUT_NAMES_H

#include "base/arena.h"
#include "rabbet/error.h"

#include <stdbool.h>

typedef enum lora_side {
    /** The name is not a LoRA weight's. */
    LORA_NEITHER,
    LORA_A,
    LORA_B,
    /** It is one, of a family whose parts rabbet cannot tell apart. */
    LORA_EITHER,
} lora_side;

typedef struct input_name {
    lora_side side;
    /**
     * For A and B: the module as transformers would name it, such as "layers.3.self_attn.q_proj". NULL if the family
     * has no such equivalent.
     */
    const char *path;
    /** The family's layout; see lora_factor. */
    bool rank_first;
} input_name;

/** Allocates nothing. */
lora_side input_name_side(const char *name);

/** The path lives in `memory`. */
rabbet_status input_name_parse(const char *name, arena *memory, input_name *out_parsed, rabbet_error *error);

#endif
