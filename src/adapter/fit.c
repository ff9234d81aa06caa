/* Fitting by module: transposing, scaling, padding and joining an adapter's factors. */
#include "adapter/fit.h"

#include "base/error.h"
#include "tensor/tensor.h"

#include <stdlib.h>

typedef struct placed_change {
    const lora_change *change;
    const lora_module *module;
} placed_change;

/** An input that is being filled, in float32. */
typedef struct draft {
    const rabbet_tensor *tensor;
    rabbet_tensor *floats;
} draft;

static size_t slot_port(const fitting *work, const lora_module *module, slot_input input) {
    const rabbet_port *prepared = input == SLOT_A ? module->a_input : module->b_input;
    return port_list_find(work->ports, prepared ? prepared->name : slot_name_of(module->branch, input).text);
}

static rabbet_status outside_slots(const lora_change *change, const char *what, rabbet_error *error) {
    return fail(error, RABBET_ADAPTER_MISMATCH,
                "module '%s': the model has no slot %s; open it with this adapter, or with wider slots", change->path,
                what);
}

/* Makes the input's tensor, of zeros, with `rank` where its shape is dynamic. */
static rabbet_status begin_draft(fitting *work, size_t index, size_t rank, draft *out_draft, rabbet_error *error) {
    const rabbet_port *info = work->ports->ports[index];
    int64_t shape[RABBET_MAX_RANK];
    size_t axes = port_sample_shape(info, (int64_t)rank, shape);
    if (!values_are_floats(info->dtype) || work->inputs[index].tensor)
        return fail(error, RABBET_ADAPTER_MISMATCH, "input '%s' is %s, which it cannot fill", info->name,
                    port_format(info).text);
    TRY(tensor_create(info->dtype, axes, shape, &work->inputs[index].tensor, error));
    *out_draft = (draft){work->inputs[index].tensor, work->inputs[index].tensor};
    return info->dtype == RABBET_FLOAT32 ? RABBET_OK
                                         : tensor_create(RABBET_FLOAT32, axes, shape, &out_draft->floats, error);
}

static void end_draft(const draft *done) {
    values_write(done->tensor, done->floats->data);
    if (done->floats != done->tensor)
        rabbet_tensor_release(done->floats);
}

/* The factors of a branch's modules follow one another along the rank. What is left of a fixed rank stays zero. */
static rabbet_status fill_factor(fitting *work, const placed_change *group, size_t count, slot_input side,
                                 rabbet_error *error) {
    const lora_module *first = group[0].module;
    size_t index = slot_port(work, first, side);
    if (index == PORT_NOT_FOUND)
        return outside_slots(group[0].change, "for it", error);
    size_t needed = 0;
    for (size_t i = 0; i < count; i++)
        needed += group[i].change->rank;
    bool is_convolution = first->kind == LORA_CONVOLUTION;
    bool rank_first = first->a_input ? (side == SLOT_A ? first->a_rank_first : first->b_rank_first)
                                     : (side == SLOT_A) == is_convolution;
    draft target;
    TRY(begin_draft(work, index, needed, &target, error));
    size_t rank = target.tensor->rank < 2 ? 0
                                          : (size_t)target.tensor->shape[rank_first       ? 0
                                                                         : is_convolution ? 1
                                                                                          : target.tensor->rank - 1];
    size_t width = rank ? tensor_element_count(target.tensor) / rank : 0;
    matrix_view whole = {target.floats->data, rank_first ? width : 1, rank_first ? 1 : rank};
    bool fits = needed <= rank;
    for (size_t i = 0, row = 0; i < count && fits; row += group[i++].change->rank) {
        const lora_change *change = group[i].change;
        lora_factor factor = side == SLOT_A ? change->a : change->b;
        size_t column = side == SLOT_A ? 0 : group[i].module->offset;
        fits = column <= width && factor_width(factor, change->rank) <= width - column;
        if (fits)
            factor_scatter(factor, change->rank, side == SLOT_A ? 1 : (float)change->scale,
                           (matrix_view){whole.start + row * whole.row_step + column * whole.column_step,
                                         whole.row_step, whole.column_step});
    }
    end_draft(&target);
    work->inputs[index].is_scaled = side == SLOT_B;
    return fits ? RABBET_OK
                : fail(error, RABBET_ADAPTER_MISMATCH, "module '%s': it has rank %zu, but the model's input '%s' is %s",
                       group[0].change->path, needed, work->ports->ports[index]->name,
                       port_format(work->ports->ports[index]).text);
}

static rabbet_status fill_whole(fitting *work, const placed_change *placed, slot_input input,
                                const rabbet_tensor *source, rabbet_error *error) {
    size_t index = slot_port(work, placed->module, input);
    if (index == PORT_NOT_FOUND)
        return outside_slots(placed->change, "that replaces it", error);
    draft target;
    TRY(begin_draft(work, index, 1, &target, error));
    size_t count = tensor_element_count(source);
    bool fits = count == tensor_element_count(target.tensor);
    if (fits && input == SLOT_WEIGHT && placed->module->kind == LORA_LINEAR)
        values_scatter(source, module_inputs(placed->module), 1,
                       (matrix_view){target.floats->data, 1, module_outputs(placed->module)});
    else if (fits)
        values_read(source, 0, count, target.floats->data);
    end_draft(&target);
    return fits ? RABBET_OK : outside_slots(placed->change, "of its size", error);
}

static rabbet_status fill_head(fitting *work, const placed_change *placed, rabbet_error *error) {
    TRY(fill_whole(work, placed, SLOT_WEIGHT, placed->change->weight, error));
    if (placed->change->bias)
        TRY(fill_whole(work, placed, SLOT_BIAS, placed->change->bias, error));
    size_t index = slot_port(work, placed->module, SLOT_REPLACED);
    if (index == PORT_NOT_FOUND)
        return outside_slots(placed->change, "that replaces it", error);
    TRY(tensor_create(RABBET_BOOL, 0, NULL, &work->inputs[index].tensor, error));
    *(bool *)work->inputs[index].tensor->data = true;
    return RABBET_OK;
}

static int compare_branches(const void *left, const void *right) {
    const lora_module *a = ((const placed_change *)left)->module;
    const lora_module *b = ((const placed_change *)right)->module;
    return a->branch != b->branch ? (a->branch > b->branch) - (a->branch < b->branch) : (a > b) - (a < b);
}

rabbet_status lora_fit_modules(fitting *work, const module_table *table, rabbet_error *error) {
    const rabbet_adapter *adapter = work->adapter;
    lora_matches matches;
    TRY(lora_match_all(adapter, table, &work->scratch, &matches, error));
    TRY(lora_check_matches(adapter, &matches, work->sink, error));
    placed_change *products = arena_array(&work->scratch, adapter->change_count, sizeof *products);
    if (!products)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < adapter->change_count; i++) {
        placed_change placed = {&adapter->changes[i], matches.items[i].module};
        if (placed.change->magnitude)
            return fail(error, RABBET_ADAPTER_MISMATCH,
                        "it uses DoRA, which can only be merged: open an ONNX model with this adapter alone");
        if (placed.module && matches.items[i].replaces)
            TRY(fill_head(work, &placed, error));
        else if (placed.module && placed.change->rank)
            products[count++] = placed;
    }
    qsort(products, count, sizeof *products, compare_branches);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && products[end].module->branch == products[first].module->branch)
            end++;
        TRY(fill_factor(work, products + first, end - first, SLOT_A, error));
        TRY(fill_factor(work, products + first, end - first, SLOT_B, error));
    }
    return RABBET_OK;
}
