/* Giving modules slots: side branches, and stand-ins for whole layers, whose weights are inputs of the graph.
 *
 * A branch joins before the bias, which keeps the vendors' fusions of that bias with what follows.
 */
#include "adapter/input_names.h"
#include "base/error.h"
#include "onnx/emit.h"
#include "rewrite/lora/sites.h"
#include "rewrite/passes.h"

/** What one module is given. All its calls read the same inputs. */
typedef struct slot {
    bool has_branch;
    bool has_head;
    /** By slot_input; NULL until its first call has been grafted. */
    onnx_value *inputs[SLOT_REPLACED + 1];
} slot;

typedef struct graft {
    onnx_model *model;
    const lora_site *site;
    slot *target;
    bool static_convolutions;
} graft;

/* With the stride and padding of the site's own. `bias` may be NULL. */
static onnx_value *convolve(const graft *work, onnx_value *weight, onnx_value *bias) {
    onnx_node *node = onnx_add_node(work->model, "", "Conv", ONNX_VALUES(work->site->input, weight, bias));
    onnx_copy_attributes(work->model, node, work->site->node);
    return emit_inferred(work->model, node);
}

static onnx_value *low_rank_product(const graft *work) {
    onnx_model *model = work->model;
    const lora_module *module = &work->site->module;
    onnx_value *a = work->target->inputs[SLOT_A];
    onnx_value *b = work->target->inputs[SLOT_B];
    if (module->kind == LORA_LINEAR)
        return EMIT(model, "MatMul", EMIT(model, "MatMul", work->site->input, a), b);
    if (module->kind == LORA_EMBEDDING)
        return EMIT(model, "MatMul", EMIT(model, "Gather", a, work->site->input), b);
    if (!work->static_convolutions)
        return EMIT(model, "Conv", convolve(work, a, NULL), b);
    a = EMIT(model, "Reshape", a, EMIT_INTEGERS(model, -1, (int64_t)module_inputs(module)));
    b = EMIT(model, "Reshape", b, EMIT_INTEGERS(model, module->shape[0], -1));
    onnx_value *change = EMIT(model, "MatMul", b, a);
    return convolve(work, EMIT(model, "Reshape", change, emit_integers(model, module->shape, module->rank)), NULL);
}

static onnx_value *replacement(const graft *work) {
    onnx_value *weight = work->target->inputs[SLOT_WEIGHT];
    onnx_value *bias = work->target->inputs[SLOT_BIAS];
    if (work->site->module.kind == LORA_EMBEDDING)
        return EMIT(work->model, "Gather", weight, work->site->input);
    if (work->site->module.kind == LORA_CONVOLUTION)
        return convolve(work, weight, bias);
    return EMIT(work->model, "Add", EMIT(work->model, "MatMul", work->site->input, weight), bias);
}

/* Adds the branch to a node's result, or has the head stand in for that result, or both. */
static void join(const graft *work, const onnx_node *node, bool adds_branch, bool adds_head) {
    onnx_model *model = work->model;
    onnx_value *result = node->outputs[0];
    if (!adds_branch && !adds_head)
        return;
    onnx_seek(model, node->next, node->origin);
    onnx_value *value = onnx_detach(model, result);
    if (adds_branch)
        value = EMIT(model, "Add", value, low_rank_product(work));
    if (adds_head)
        value = EMIT(model, "Where", work->target->inputs[SLOT_REPLACED], replacement(work), value);
    onnx_redefine(model, result, value);
}

/* Each branch has its own symbol for the rank, since ONNX Runtime takes equal symbols for equal sizes. */
static void add_input(const graft *work, slot_input which, rabbet_dtype dtype, size_t rank, const int64_t *shape) {
    onnx_model *model = work->model;
    onnx_value *input = work->target->inputs[which] = onnx_new_value(model, dtype, ONNX_UNKNOWN_SHAPE);
    input->name = onnx_checked(model, arena_string(model->memory, slot_name_of(work->site->module.branch, which).text));
    onnx_declare(model, input, dtype, rank, shape, onnx_name(work->target->inputs[SLOT_A]));
    onnx_add_graph_input(model, input);
}

static void add_factor_inputs(const graft *work) {
    const lora_module *module = &work->site->module;
    int64_t a[LORA_MOST_AXES] = {(int64_t)module_inputs(module), RABBET_DYNAMIC};
    int64_t b[LORA_MOST_AXES] = {RABBET_DYNAMIC, (int64_t)module_outputs(module)};
    for (size_t axis = 0; module->kind == LORA_CONVOLUTION && axis < module->rank; axis++) {
        a[axis] = axis == 0 ? RABBET_DYNAMIC : module->shape[axis];
        b[axis] = axis == 0 ? module->shape[0] : axis == 1 ? RABBET_DYNAMIC : 1;
    }
    add_input(work, SLOT_A, work->site->dtype, module->rank, a);
    add_input(work, SLOT_B, work->site->dtype, module->rank, b);
}

static void add_head_inputs(const graft *work) {
    const lora_module *module = &work->site->module;
    const int64_t transposed[] = {module->shape[1], module->shape[0]};
    add_input(work, SLOT_WEIGHT, work->site->dtype, module->rank,
              module->kind == LORA_LINEAR ? transposed : module->shape);
    if (module->kind != LORA_EMBEDDING)
        add_input(work, SLOT_BIAS, work->site->dtype, 1, module->shape);
    add_input(work, SLOT_REPLACED, RABBET_BOOL, 0, NULL);
}

static rabbet_status read_plan(const json_t *plan, slot *slots, size_t count, rabbet_error *error) {
    for (int heads = 0; heads < 2; heads++) {
        const json_t *numbers = json_object_get(plan, heads ? "heads" : "branches");
        for (size_t i = 0; i < json_array_size(numbers); i++) {
            uint64_t branch = (uint64_t)json_integer_value(json_array_get(numbers, i));
            if (branch >= count)
                return fail(error, RABBET_CORRUPT_METADATA, "a slot is for a layer that the model lacks");
            *(heads ? &slots[branch].has_head : &slots[branch].has_branch) = true;
        }
    }
    return RABBET_OK;
}

rabbet_status graft_slots(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    lora_survey survey;
    TRY(lora_survey_model(model, settings->source_dir, &survey, error));
    slot *slots = onnx_array(model, survey.branch_count, sizeof *slots);
    TRY(slots ? read_plan(settings->slots, slots, survey.branch_count, error) : fail_memory(error));
    for (const lora_site *site = survey.sites; site < survey.sites + survey.site_count; site++) {
        slot *target = &slots[site->module.branch];
        graft work = {model, site, target, settings->static_convolutions};
        if (target->has_branch && !target->inputs[SLOT_A])
            add_factor_inputs(&work);
        if (target->has_head && !target->inputs[SLOT_WEIGHT])
            add_head_inputs(&work);
        join(&work, site->last, target->has_branch, target->has_head && !site->adder);
        if (site->adder)
            join(&work, site->adder, false, target->has_head);
    }
    return RABBET_OK;
}

/* Olive gives each LoRA input an empty default, which would make it a weight. */
rabbet_status expose_lora_inputs(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    (void)settings;
    (void)error;
    for (size_t i = 0; i < model->graph->inputs.count; i++) {
        onnx_value *input = model->graph->inputs.items[i];
        if (input->constant && input_name_side(onnx_name(input)) != LORA_NEITHER) {
            input->constant = NULL;
            model->changed = true;
        }
    }
    return RABBET_OK;
}
