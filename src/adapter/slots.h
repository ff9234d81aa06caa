/* What an open asks of the rewrite that prepares an ONNX model for adapters. */
#ifndef RABBET_ADAPTER_SLOTS_H
#define RABBET_ADAPTER_SLOTS_H

#include "adapter/match.h"

/**
 * The slots that the adapters and `pattern`, which may be NULL, call for: {branches, heads}, each a sorted array of
 * branch numbers. It says nothing of their values or ranks.
 */
rabbet_status lora_plan_slots(const module_table *table, const rabbet_adapter *const *adapters, size_t count,
                              const char *pattern, json_t **out_slots, rabbet_error *error);

/**
 * A merge is an array of {branch, offset, outputs, rank, magnitude, weight, bias}, and float32 values that are those of
 * each in turn: A [rank, inputs] with the scale in it, B [rank, outputs], and then the three that are true, as PyTorch
 * has them.
 */
rabbet_status lora_plan_merge(const module_table *table, const rabbet_adapter *adapter, double scale,
                              const observer *sink, json_t **out_merge, rabbet_tensor **out_values,
                              rabbet_error *error);

/** DoRA scales each output by a norm of the merged weight, so it has no side branch. */
bool adapter_must_be_merged(const rabbet_adapter *adapter);

#endif
