/* Giving modules slots: side branches, and stand-ins for whole layers, whose weights are inputs of the graph.
 *
 * A branch joins before the bias, which keeps the vendors' fusions of that bias with what follows.
 */
#include "adapter/input_names.h"
#include "base/checked.h"
#include "base/error.h"
#include "rewrite/lora/sites.h"

#include <string.h>

enum {
    WANTS_BRANCH = 1,
    WANTS_HEAD = 2,
    HAS_INPUTS = 4
};

typedef struct graft {
    editor *edit;
    const lora_site *site;
    /** New nodes go after this one. */
    const Onnx__Node *place;
    size_t *names_made;
} graft;

static const char *keep(editor *edit, const char *text) {
    const char *copy = arena_string(edit->memory, text);
    edit->exhausted |= !copy;
    return copy ? copy : "";
}

static const char *input_of(const graft *work, slot_input input) {
    return keep(work->edit, slot_name_of(work->site->module.branch, input).text);
}

/* Subgraphs share their names with the graphs around them, so one count serves all. */
static const char *new_name(const graft *work) {
    const char *name = arena_format(work->edit->memory, SLOT_PREFIX "value.%zu", (*work->names_made)++);
    work->edit->exhausted |= !name;
    return name ? name : "";
}

static Onnx__Node *add_node(const graft *work, const char *op_type, const char *const *inputs, size_t count,
                            const char *output) {
    return editor_insert(work->edit, work->place, "", op_type, inputs, count, &output, 1);
}

static const char *apply(const graft *work, const char *op_type, const char *first, const char *second) {
    const char *output = new_name(work);
    add_node(work, op_type, (const char *[]){first, second}, 2, output);
    return output;
}

/* With the stride and padding of the site's own. */
static const char *convolve(const graft *work, const char *weight, const char *bias) {
    const char *output = new_name(work);
    Onnx__Node *node = add_node(work, "Conv", (const char *[]){work->site->input, weight, bias}, bias ? 3 : 2, output);
    node->attribute = work->site->node->attribute;
    node->n_attribute = work->site->node->n_attribute;
    return output;
}

static const char *reshape(const graft *work, const char *value, const int64_t *shape, size_t rank) {
    return apply(work, "Reshape", value, editor_insert_integers(work->edit, work->place, new_name(work), shape, rank));
}

static const char *low_rank_product(const graft *work) {
    const lora_module *module = &work->site->module;
    const char *a = input_of(work, SLOT_A);
    const char *b = input_of(work, SLOT_B);
    if (module->kind == LORA_LINEAR)
        return apply(work, "MatMul", apply(work, "MatMul", work->site->input, a), b);
    if (module->kind == LORA_EMBEDDING)
        return apply(work, "MatMul", apply(work, "Gather", a, work->site->input), b);
    if (!work->edit->settings->static_convolutions)
        return apply(work, "Conv", convolve(work, a, NULL), b);
    a = reshape(work, a, (int64_t[]){-1, (int64_t)module_inputs(module)}, 2);
    b = reshape(work, b, (int64_t[]){module->shape[0], -1}, 2);
    return convolve(work, reshape(work, apply(work, "MatMul", b, a), module->shape, module->rank), NULL);
}

static const char *replacement(const graft *work) {
    const char *weight = input_of(work, SLOT_WEIGHT);
    const char *bias = input_of(work, SLOT_BIAS);
    if (work->site->module.kind == LORA_EMBEDDING)
        return apply(work, "Gather", weight, work->site->input);
    if (work->site->module.kind == LORA_CONVOLUTION)
        return convolve(work, weight, bias);
    return apply(work, "Add", apply(work, "MatMul", work->site->input, weight), bias);
}

/* Has `node` write a new value, and makes its former output from that. */
static void join(graft *work, Onnx__Node *node, unsigned wants) {
    const char *result = node->output[0];
    const char *value = node->output[0] = (char *)new_name(work);
    work->place = node;
    editor_insert_after(work->edit, node);
    if (wants & WANTS_BRANCH) {
        const char *sum = wants & WANTS_HEAD ? new_name(work) : result;
        add_node(work, "Add", (const char *[]){value, low_rank_product(work)}, 2, sum);
        value = sum;
    }
    if (wants & WANTS_HEAD)
        add_node(work, "Where", (const char *[]){input_of(work, SLOT_REPLACED), replacement(work), value}, 3, result);
}

/* Each branch has its own symbol for the rank: ONNX Runtime takes equal symbols for equal sizes. */
static void declare_factors(const graft *work, editor *main) {
    const lora_module *module = &work->site->module;
    const char *symbol = input_of(work, SLOT_A);
    int64_t a[LORA_MOST_AXES] = {(int64_t)module_inputs(module), RABBET_DYNAMIC};
    int64_t b[LORA_MOST_AXES] = {RABBET_DYNAMIC, (int64_t)module_outputs(module)};
    for (size_t axis = 0; module->kind == LORA_CONVOLUTION && axis < module->rank; axis++) {
        a[axis] = axis == 0 ? RABBET_DYNAMIC : module->shape[axis];
        b[axis] = axis == 0 ? module->shape[0] : axis == 1 ? RABBET_DYNAMIC : 1;
    }
    editor_add_input(main, input_of(work, SLOT_A), work->site->dtype, module->rank, a, symbol);
    editor_add_input(main, input_of(work, SLOT_B), work->site->dtype, module->rank, b, symbol);
}

static void declare_head(const graft *work, editor *main) {
    const lora_module *module = &work->site->module;
    const int64_t transposed[] = {module->shape[1], module->shape[0]};
    editor_add_input(main, input_of(work, SLOT_WEIGHT), work->site->dtype, module->rank,
                     module->kind == LORA_LINEAR ? transposed : module->shape, NULL);
    if (module->kind != LORA_EMBEDDING)
        editor_add_input(main, input_of(work, SLOT_BIAS), work->site->dtype, 1, module->shape, NULL);
    editor_add_input(main, input_of(work, SLOT_REPLACED), RABBET_BOOL, 0, NULL, NULL);
}

static rabbet_status read_wants(const lora_survey *survey, const json_t *numbers, unsigned char *wants,
                                unsigned char flag, rabbet_error *error) {
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        uint64_t branch = (uint64_t)json_integer_value(json_array_get(numbers, i));
        if (branch >= survey->branch_count)
            return fail(error, RABBET_CORRUPT_METADATA, "a slot is for a layer that the model lacks");
        wants[branch] |= flag;
    }
    return RABBET_OK;
}

rabbet_status graft_slots(editor *edit, rabbet_error *error) {
    lora_survey survey;
    TRY(lora_survey_model(edit, edit->settings->source_dir, &survey, error));
    unsigned char *wants = arena_array(edit->memory, survey.branch_count, 1);
    if (!wants)
        return fail_memory(error);
    TRY(read_wants(&survey, json_object_get(edit->settings->slots, "branches"), wants, WANTS_BRANCH, error));
    TRY(read_wants(&survey, json_object_get(edit->settings->slots, "heads"), wants, WANTS_HEAD, error));
    size_t names_made = 0;
    for (const lora_site *site = survey.sites; site < survey.sites + survey.site_count; site++) {
        graft work = {site->scope->edit, site, NULL, &names_made};
        unsigned wanted = wants[site->module.branch];
        unsigned after_bias = site->adder ? wanted & WANTS_HEAD : 0;
        if ((wanted & (WANTS_BRANCH | HAS_INPUTS)) == WANTS_BRANCH)
            declare_factors(&work, edit);
        if ((wanted & (WANTS_HEAD | HAS_INPUTS)) == WANTS_HEAD)
            declare_head(&work, edit);
        wants[site->module.branch] |= HAS_INPUTS;
        if (wanted & ~after_bias & ~(unsigned)HAS_INPUTS)
            join(&work, site->last, wanted & ~after_bias);
        if (after_bias)
            join(&work, site->adder, after_bias);
    }
    for (size_t i = survey.scope_count; i-- > 1;)
        TRY(editor_apply(survey.scopes[i]->edit, error));
    return RABBET_OK;
}

/* Olive gives each LoRA input an empty default, which would make it a weight. */
rabbet_status expose_lora_inputs(editor *edit, rabbet_error *error) {
    (void)error;
    Onnx__Graph *graph = edit->graph;
    json_auto_t *inputs = json_object();
    for (size_t i = 0; i < graph->n_input; i++)
        if (graph->input[i]->name && input_name_side(graph->input[i]->name) != LORA_NEITHER)
            edit->exhausted |= json_object_set_new_nocheck(inputs, graph->input[i]->name, json_true()) != 0;
    size_t kept = 0;
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (!graph->initializer[i]->name || !json_object_get(inputs, graph->initializer[i]->name))
            graph->initializer[kept++] = graph->initializer[i];
    edit->changed = kept < graph->n_initializer;
    graph->n_initializer = kept;
    return RABBET_OK;
}
