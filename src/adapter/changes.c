/* Gathering tensors by module, and checking that they go together. */
#include "adapter/changes.h"

#include "base/error.h"
#include "base/text.h"
#include "tensor/tensor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define refuse(reason, ...) fail(reason, RABBET_UNSUPPORTED, __VA_ARGS__)

rabbet_status adapter_note_flaw(rabbet_adapter *adapter, const char **flaw, rabbet_error *error, const char *format,
                                ...) {
    if (*flaw)
        return RABBET_OK;
    char text[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    *flaw = arena_string(&adapter->memory, text);
    return *flaw ? RABBET_OK : fail_memory(error);
}

static const rabbet_tensor *tensor_of(const module_part *part) {
    return part ? part->stored->tensor : NULL;
}

static rabbet_status refuse_part(const module_part *part, const char *rule, rabbet_error *reason) {
    return refuse(reason, "tensor '%.500s' is %s; %s", part->stored->name, tensor_format(part->stored->tensor).text,
                  rule);
}

static rabbet_status check_values(const module_part *part, rabbet_error *reason) {
    const rabbet_tensor *tensor = part->stored->tensor;
    if (tensor->dtype != RABBET_FLOAT32 && tensor->dtype != RABBET_FLOAT16 && tensor->dtype != RABBET_BFLOAT16)
        return refuse_part(part, "it must be float32, float16 or bfloat16", reason);
    return tensor->byte_size ? RABBET_OK : refuse_part(part, "it must not be empty", reason);
}

static rabbet_status read_factor(const module_part *part, lora_factor *out_factor, size_t *out_rank,
                                 rabbet_error *reason) {
    const rabbet_tensor *tensor = part->stored->tensor;
    if (tensor->rank < 2)
        return refuse_part(part, "a LoRA factor needs a shape with two axes or more", reason);
    for (size_t axis = 2; axis < tensor->rank && !part->rank_first; axis++)
        if (part->kind != LORA_CONVOLUTION || tensor->shape[axis] != 1)
            return refuse_part(part, "it must be a matrix, or a convolution's with a kernel of 1", reason);
    *out_factor = (lora_factor){tensor, part->rank_first};
    *out_rank = (size_t)tensor->shape[part->rank_first ? 0 : 1];
    return RABBET_OK;
}

static rabbet_status read_product(const module_part *a, const module_part *b, lora_change *change,
                                  rabbet_error *reason) {
    if (!a || !b)
        return refuse(reason, "tensor '%.500s' has no %s to go with it", (a ? a : b)->stored->name, a ? "B" : "A");
    size_t rank_of_b = 0;
    TRY(read_factor(a, &change->a, &change->rank, reason));
    TRY(read_factor(b, &change->b, &rank_of_b, reason));
    change->kind = a->kind;
    if (a->kind != b->kind || (a->kind == LORA_CONVOLUTION && change->a.tensor->rank != change->b.tensor->rank))
        return refuse(reason, "tensors '%.500s' and '%.500s' are for different kinds of layer", a->stored->name,
                      b->stored->name);
    if (change->rank != rank_of_b)
        return refuse(reason, "tensor '%.500s' has rank %zu, but '%.500s' has rank %zu%s", a->stored->name,
                      change->rank, b->stored->name, rank_of_b,
                      a->kind == LORA_CONVOLUTION ? "; grouped convolutions are not supported" : "");
    return RABBET_OK;
}

static rabbet_status read_magnitude(const module_part *magnitude, lora_change *change, rabbet_error *reason) {
    change->magnitude = magnitude->stored->tensor;
    if (!change->rank)
        return refuse(reason, "tensor '%.500s' has no A and B to go with it", magnitude->stored->name);
    if (tensor_element_count(change->magnitude) != tensor_element_count(change->b.tensor) / change->rank)
        return refuse_part(magnitude, "it must have an element for each of B's outputs", reason);
    return RABBET_OK;
}

static rabbet_status read_weights(const module_part *const *by_role, lora_change *change, rabbet_error *reason) {
    static const char rule[] = "only the weight and bias of a linear, convolution or embedding layer can be replaced";
    change->weight = tensor_of(by_role[PART_WEIGHT]);
    change->bias = tensor_of(by_role[PART_BIAS]);
    change->base_weight = tensor_of(by_role[PART_BASE_WEIGHT]);
    if (change->weight && change->weight->rank < 2)
        return refuse_part(by_role[PART_WEIGHT], rule, reason);
    if (change->bias && change->bias->rank != 1)
        return refuse_part(by_role[PART_BIAS], rule, reason);
    if (change->bias && !change->weight)
        return refuse_part(by_role[PART_BIAS], "a bias can be replaced only together with its weight", reason);
    return RABBET_OK;
}

static rabbet_status read_module(const module_part *parts, size_t count, lora_change *out_change,
                                 rabbet_error *reason) {
    *out_change = (lora_change){.path = parts->path, .target = parts->target, .scale = 1};
    const module_part *by_role[PART_ROLE_COUNT] = {0};
    for (const module_part *part = parts; part < parts + count; part++) {
        if (by_role[part->role])
            return refuse(reason, "tensors '%.500s' and '%.500s' are the same part of one module",
                          by_role[part->role]->stored->name, part->stored->name);
        TRY(check_values(part, reason));
        by_role[part->role] = part;
        if (part->role == PART_WEIGHT || part->role == PART_BASE_WEIGHT)
            out_change->kind = part->kind;
    }
    if (by_role[PART_A] || by_role[PART_B])
        TRY(read_product(by_role[PART_A], by_role[PART_B], out_change, reason));
    if (by_role[PART_MAGNITUDE])
        TRY(read_magnitude(by_role[PART_MAGNITUDE], out_change, reason));
    return read_weights(by_role, out_change, reason);
}

rabbet_status changes_assemble(rabbet_adapter *adapter, module_part *parts, size_t count, const char **flaw,
                               rabbet_error *error) {
    qsort(parts, count, sizeof *parts, text_compare);
    adapter->changes = arena_array(&adapter->memory, count, sizeof *adapter->changes);
    if (!adapter->changes)
        return fail_memory(error);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(parts[end].path, parts[first].path) == 0)
            end++;
        rabbet_error reason;
        if (read_module(parts + first, end - first, &adapter->changes[adapter->change_count], &reason) == RABBET_OK)
            adapter->change_count++;
        else
            TRY(adapter_note_flaw(adapter, flaw, error, "%s", reason.message));
    }
    return RABBET_OK;
}
