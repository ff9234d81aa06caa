/* The passes that rewrite.c runs. */
#ifndef RABBET_REWRITE_PASSES_H
#define RABBET_REWRITE_PASSES_H

#include "onnx/pattern.h"
#include "rewrite/rewrite.h"

/** Edits a model whose types have been inferred. The caller checks whether memory ran out. */
typedef rabbet_status rewrite_pass(onnx_model *model, const rewrite_settings *settings, rabbet_error *error);

rewrite_pass merge_adapter, graft_slots, expose_lora_inputs, apply_workarounds, keep_last_token;

extern const onnx_pattern delta_layer_pattern, linear_attention_pattern, delta_net_pattern, rms_norm_pattern;

#endif
