/* Whether a change suits the module that has its name. */
#include "adapter/match.h"
#include "tensor/tensor.h"

#include <stdio.h>
#include <string.h>

static const char *const kind_names[] = {"a linear layer", "a convolution", "an embedding"};

static bool product_fits(const lora_change *change, const lora_module *module) {
    const rabbet_tensor *a = change->a.tensor;
    if (module->kind == LORA_CONVOLUTION &&
        !shapes_equal(a->rank - 1, a->shape + 1, module->rank - 1, module->shape + 1))
        return false;
    return factor_width(change->a, change->rank) == module_inputs(module) &&
           factor_width(change->b, change->rank) == module_outputs(module) &&
           (!change->magnitude || tensor_element_count(change->magnitude) == module_outputs(module));
}

static bool is_transposed(const rabbet_adapter *adapter, const lora_module *module, const rabbet_tensor *weight) {
    /* The setting describes the Conv1D layers of GPT-2, whose heads are ordinary linear layers. */
    bool is_head = !module->path[0] || !strpbrk(module->path, "0123456789");
    return adapter->fan_in_fan_out && module->kind == LORA_LINEAR && weight->rank == 2 && !is_head;
}

static const char *weight_misfit(const rabbet_adapter *adapter, const lora_module *module, const rabbet_tensor *weight,
                                 char *buffer, size_t capacity) {
    if (is_transposed(adapter, module, weight))
        return "replacing a Conv1D layer is not implemented";
    if (shapes_equal(weight->rank, weight->shape, module->rank, module->shape))
        return NULL;
    snprintf(buffer, capacity, "its weight is %s, but the model's is %s", tensor_format(weight).text,
             type_format(weight->dtype, module->rank, module->shape, NULL).text);
    return buffer;
}

static bool is_own_weight(const lora_module *module, const rabbet_tensor *weight) {
    if (!fingerprint_is_known(&module->print))
        return false;
    fingerprint print = fingerprint_of(weight, false);
    return fingerprints_agree(&print, &module->print);
}

static const char *replacement_misfit(const lora_change *change, const lora_module *module) {
    if (module->a_input || module->is_part)
        return module->a_input ? "a prepared model takes no replaced layer"
                               : "it cannot be replaced, since the export fused it with others";
    if (change->rank)
        return "it is both replaced and given a low-rank product";
    if (module->has_fused_bias)
        return "it cannot be replaced, since the export fused its bias into another operator";
    if (change->bias ? module->kind == LORA_EMBEDDING || tensor_element_count(change->bias) != module_outputs(module)
                     : module->has_bias)
        return "its replacement's bias does not fit the model's";
    return NULL;
}

const char *lora_misfit(const rabbet_adapter *adapter, const lora_change *change, const lora_module *module,
                        char *buffer, size_t capacity, bool *out_replaces) {
    if (module->obstacle)
        return module->obstacle;
    if (module->is_doubtful && !module->is_mapped)
        return "its weight has lost its name, so a BatchNorm may be folded into it; if none is, name it in a map";
    if (change->rank && change->kind != module->kind) {
        snprintf(buffer, capacity, "it is %s in the adapter, but %s in the model", kind_names[change->kind],
                 kind_names[module->kind]);
        return buffer;
    }
    if (change->rank && !product_fits(change, module)) {
        snprintf(buffer, capacity, "A is %s and B is %s, but the model's layer has %zu inputs and %zu outputs",
                 tensor_format(change->a.tensor).text, tensor_format(change->b.tensor).text, module_inputs(module),
                 module_outputs(module));
        return buffer;
    }
    const char *misfit =
        change->base_weight ? weight_misfit(adapter, module, change->base_weight, buffer, capacity) : NULL;
    if (!misfit && change->base_weight && !change->weight && fingerprint_is_known(&module->print) &&
        !is_own_weight(module, change->base_weight))
        misfit = "the adapter was trained on other weights than the model has";
    if (!misfit && change->weight)
        misfit = weight_misfit(adapter, module, change->weight, buffer, capacity);
    *out_replaces = !misfit && change->weight && (change->bias || !is_own_weight(module, change->weight));
    return *out_replaces ? replacement_misfit(change, module) : misfit;
}
