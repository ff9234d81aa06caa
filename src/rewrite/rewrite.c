/* The table of passes, and running them. */
#include "rewrite/rewrite.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/matmul/matmul.h"
#include "onnx/cut.h"
#include "onnx/infer.h"
#include "onnx/operators/operators.h"
#include "rewrite/passes.h"

#include <string.h>

static rabbet_status expose_watched(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    name_map watchable = {0};
    for (const onnx_node *node = model->graph->first; node; node = node->next) {
        /* An output of the graph may be watched too, even if it is only an input or a weight. */
        bool is_exit = onnx_is_exit(node);
        for (size_t i = 0; i < (is_exit ? node->input_count : node->output_count); i++) {
            const onnx_value *value = is_exit ? node->inputs[i] : node->outputs[i];
            if (value && value->name && !name_map_put(&watchable, model->memory, value->name, value))
                return fail_memory(error);
        }
    }
    for (size_t i = 0; i < json_array_size(settings->watch); i++) {
        const char *name = json_string_value(json_array_get(settings->watch, i));
        onnx_value *value = name_map_get(&watchable, name);
        if (!value)
            return fail(error, RABBET_NOT_FOUND, "no node of the main graph gives a tensor '%.200s' to watch",
                        name ? name : "");
        onnx_expose(model, value);
    }
    return RABBET_OK;
}

/* The vendor infers nothing through rabbet's operators, so an output that comes from one would lose the sizes that
 * callers read from it. Those follow from the sizes that are fixed, too. */
static void declare_own_outputs(onnx_model *model, const json_t *sizes) {
    const onnx_graph *graph = model->graph;
    for (size_t i = 0; sizes && i < graph->inputs.count; i++) {
        onnx_value *input = graph->inputs.items[i];
        for (size_t axis = 0; onnx_shape_has_rank(&input->shape) && axis < input->shape.rank; axis++)
            if (input->shape.symbols[axis] && json_object_get(sizes, input->shape.symbols[axis]))
                onnx_declare_size(input, axis, json_integer_value(json_object_get(sizes, input->shape.symbols[axis])));
    }
    if (sizes)
        onnx_infer(model);
    for (size_t i = 0; i < graph->exit->input_count; i++) {
        onnx_value *output = graph->exit->inputs[i];
        bool is_own = onnx_producer(output) && strcmp(output->producer->domain, OWN_DOMAIN) == 0;
        for (size_t axis = 0; is_own && onnx_shape_has_rank(&output->shape) && axis < output->shape.rank; axis++)
            if (output->shape.sizes[axis] != RABBET_DYNAMIC)
                onnx_declare_size(output, axis, output->shape.sizes[axis]);
    }
}

static rabbet_status list_layers(onnx_model *model, rewritten *out, rabbet_error *error) {
    ONNX_EACH_NODE (node, model) {
        bool is_own = strcmp(node->domain, OWN_DOMAIN) == 0;
        if (!is_own && !node->near_miss)
            continue;
        out->layers = arena_grow(model->memory, out->layers, out->layer_count, sizeof *out->layers);
        if (!out->layers)
            return fail_memory(error);
        out->layers[out->layer_count++] = (layer_note){node->origin[0] ? node->origin : onnx_name(onnx_output(node, 0)),
                                                       node->op_type, is_own ? NULL : node->near_miss};
    }
    return RABBET_OK;
}

rabbet_status rewrite_onnx(mapping source, const rewrite_settings *settings, arena *memory, rewritten *out,
                           rabbet_error *error) {
    bool fuses = settings->runs_own_operators && settings->speed_passes;
    bool has_kernels = fuses && matmul_is_fast();
    /* Adapters were matched to the graph as it came, so they go first. A watched value has one more use, which keeps a
     * fusion from swallowing it. A whole layer goes before its parts, so that only what it leaves is taken singly.
     * Norms, attention and products go last, since the other passes know the vendor's operators and not ours. */
    const struct {
        const char *name;
        bool is_wanted;
        rewrite_pass *run;
        const onnx_pattern *pattern;
        bool is_for_speed;
    } passes[] = {
        {"lora_merge", settings->merge, .run = merge_adapter},
        {"lora_slots", settings->slots, .run = graft_slots},
        {"lora_inputs", settings->lora_inputs, .run = expose_lora_inputs},
        {"watch", json_array_size(settings->watch), .run = expose_watched},
        {"vendor_gaps", settings->workarounds, .run = apply_workarounds},
        {"gated_delta_layer", fuses, .pattern = &delta_layer_pattern, .is_for_speed = true},
        {"linear_attention", fuses, .pattern = &linear_attention_pattern, .is_for_speed = true},
        {"gated_delta_net", fuses, .pattern = &delta_net_pattern, .is_for_speed = true},
        {"rms_norm", fuses, .pattern = &rms_norm_pattern, .is_for_speed = true},
        {"pruned_head", fuses, .run = prune_before_head, .is_for_speed = true},
        {"last_token", settings->last_token, .run = keep_last_token},
        {"float16", has_kernels, .run = widen_float16, .is_for_speed = true},
        {"norms", fuses, .run = take_norms, .is_for_speed = true},
        {"attention", has_kernels, .pattern = &attention_pattern, .is_for_speed = true},
        {"attention_nodes", has_kernels, .run = fuse_attention_nodes, .is_for_speed = true},
        {"plain_attention", has_kernels, .run = fuse_plain_attention, .is_for_speed = true},
        {"growing_caches", has_kernels, .run = grow_caches_in_place, .is_for_speed = true},
        {"packed_products", has_kernels, .run = pack_products, .is_for_speed = true},
        {"around_products", fuses, .run = fuse_around_products, .is_for_speed = true},
    };
    _Static_assert(COUNT_OF(passes) <= MOST_REWRITES, "the result has room for every name");

    *out = (rewritten){.written.model = source};
    onnx_model *model;
    TRY(onnx_read(source, memory, &model, error));
    onnx_infer(model);
    for (size_t i = 0; i < COUNT_OF(passes) && !model->exhausted; i++) {
        if (!passes[i].is_wanted)
            continue;
        rabbet_status status = RABBET_OK;
        if (passes[i].pattern)
            onnx_replace_all(model, passes[i].pattern, settings->sink, NULL);
        else
            status = passes[i].run(model, settings, error);
        TRY(model->exhausted ? fail_memory(error) : status);
        if (model->changed) {
            out->names[out->count++] = passes[i].name;
            out->has_speed_passes |= passes[i].is_for_speed;
            model->changed = false;
            onnx_infer(model);
        }
    }
    if (out->has_speed_passes)
        declare_own_outputs(model, settings->sizes);
    if (model->exhausted)
        return fail_memory(error);
    if (settings->only_plans)
        return list_layers(model, out, error);
    /* The vendor is handed large weights where they lie, which saves two copies of them. */
    return out->count ? onnx_write(model, (onnx_write_options){.moves_all = true}, memory, &out->written, error)
                      : RABBET_OK;
}
