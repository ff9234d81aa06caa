/* Reading a graph for a pass, and applying its edits. */
#include "rewrite/editor.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/own_operators.h"
#include "rewrite/node_edit.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

struct declared_value {
    const char *name;
    Onnx__TensorType *type;
};

static bool is_other_float(int64_t type) {
    return type == RABBET_FLOAT16 || type == RABBET_BFLOAT16 || type == RABBET_FLOAT64;
}

/* Floats come from declared values, from constants, and from operators that name a type. */
static rabbet_status note_float(ProtobufCMessage *message, void *user, rabbet_error *error) {
    (void)error;
    int64_t type = 0;
    if (message->descriptor == &onnx__tensor_type__descriptor)
        type = ((Onnx__TensorType *)message)->elem_type;
    else if (message->descriptor == &onnx__tensor__descriptor)
        type = ((Onnx__Tensor *)message)->data_type;
    else if (((Onnx__Attribute *)message)->name &&
             text_in_list(((Onnx__Attribute *)message)->name,
                          (const char *const[]){"to", "dtype", "output_dtype", NULL}))
        type = ((Onnx__Attribute *)message)->i;
    *(bool *)user |= is_other_float(type);
    return RABBET_OK;
}

static void declare(editor *edit, Onnx__ValueInfo *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i]->name && values[i]->type && values[i]->type->tensor_type)
            edit->declared[edit->declared_count++] =
                (struct declared_value){values[i]->name, values[i]->type->tensor_type};
}

static int compare_nodes(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const struct node_edit *)left)->node;
    uintptr_t b = (uintptr_t)((const struct node_edit *)right)->node;
    return (a > b) - (a < b);
}

rabbet_status editor_resurvey(editor *edit, rabbet_error *error) {
    const Onnx__Graph *graph = edit->graph;
    edit->changed = false;
    edit->declared_count = 0;
    edit->declared =
        arena_array(edit->memory, graph->n_input + graph->n_output + graph->n_value_info, sizeof *edit->declared);
    edit->edits = arena_array(edit->memory, graph->n_node, sizeof *edit->edits);
    if (!edit->declared || !edit->edits)
        return fail_memory(error);
    declare(edit, graph->input, graph->n_input);
    declare(edit, graph->output, graph->n_output);
    declare(edit, graph->value_info, graph->n_value_info);
    qsort(edit->declared, edit->declared_count, sizeof *edit->declared, text_compare);
    for (size_t i = 0; i < graph->n_node; i++)
        edit->edits[i] = (struct node_edit){.node = graph->node[i], .position = i};
    qsort(edit->edits, graph->n_node, sizeof *edit->edits, compare_nodes);
    return onnx_index_build(edit->graph, edit->memory, &edit->index, error);
}

rabbet_status editor_begin(editor *edit, Onnx__Model *model, arena *memory, rabbet_error *error) {
    *edit = (editor){.model = model, .graph = model->graph, .memory = memory};
    const ProtobufCMessageDescriptor *typed[] = {&onnx__tensor_type__descriptor, &onnx__tensor__descriptor,
                                                 &onnx__attribute__descriptor, NULL};
    for (size_t i = 0; typed[i]; i++)
        TRY(onnx_visit(&model->base, typed[i], note_float, &edit->has_other_floats, error));
    return editor_resurvey(edit, error);
}

rabbet_status editor_enter(editor *inner, const editor *outer, Onnx__Graph *graph, rabbet_error *error) {
    *inner = (editor){.model = outer->model,
                      .graph = graph,
                      .memory = outer->memory,
                      .settings = outer->settings,
                      .has_other_floats = outer->has_other_floats};
    return editor_resurvey(inner, error);
}

struct node_edit *edit_of(const editor *edit, const Onnx__Node *node) {
    return bsearch(&(struct node_edit){.node = node}, edit->edits, edit->graph->n_node, sizeof *edit->edits,
                   compare_nodes);
}

size_t editor_position(const editor *edit, const Onnx__Node *node) {
    const struct node_edit *found = edit_of(edit, node);
    return found ? found->position : SIZE_MAX;
}

int64_t editor_opset(const editor *edit, const char *domain) {
    for (size_t i = 0; i < edit->model->n_opset_import; i++) {
        const Onnx__OperatorSet *set = edit->model->opset_import[i];
        if (strcmp(set->domain && strcmp(set->domain, "ai.onnx") != 0 ? set->domain : "", domain) == 0)
            return set->version;
    }
    return 0;
}

Onnx__TensorType *editor_declared(const editor *edit, const char *name) {
    const struct declared_value *found =
        bsearch(&name, edit->declared, edit->declared_count, sizeof *found, text_compare);
    return found ? found->type : NULL;
}

bool editor_is_float32(const editor *edit, const Onnx__Node *node) {
    for (size_t i = 0; edit->has_other_floats && i < node->n_input + node->n_output; i++) {
        const char *name = i < node->n_input ? node->input[i] : node->output[i - node->n_input];
        const Onnx__TensorType *declared = editor_declared(edit, name);
        const Onnx__Tensor *constant = onnx_constant(&edit->index, name);
        int32_t type = constant ? constant->data_type : declared ? declared->elem_type : 0;
        /* An output whose type is not declared follows from the inputs. */
        if (is_other_float(type) || (!type && name[0] && i < node->n_input))
            return false;
    }
    return true;
}

bool editor_constant(const editor *edit, const char *name, size_t count, double *out_values) {
    const Onnx__Tensor *constant = onnx_constant(&edit->index, name);
    rabbet_tensor *tensor = NULL;
    bool small = constant && constant->n_dims <= 1 && (constant->n_dims ? (size_t)constant->dims[0] : 1) == count;
    bool found = small && onnx_tensor_load(constant, &tensor, NULL) == RABBET_OK &&
                 dtype_traits_of(tensor->dtype)->kind != DTYPE_COMPLEX;
    for (size_t i = 0; found && i < count; i++)
        out_values[i] = element_load(tensor->dtype, tensor->data, i).real;
    rabbet_tensor_release(tensor);
    return found;
}

static rabbet_status import_own_domain(editor *edit, rabbet_error *error) {
    Onnx__Model *model = edit->model;
    Onnx__OperatorSet **sets = arena_array(edit->memory, model->n_opset_import + 1, sizeof(Onnx__OperatorSet *));
    Onnx__OperatorSet *own = arena_array(edit->memory, 1, sizeof *own);
    if (!sets || !own)
        return fail_memory(error);
    onnx__operator_set__init(own);
    own->domain = OWN_DOMAIN;
    own->has_version = true;
    own->version = 1;
    memcpy(sets, model->opset_import, model->n_opset_import * sizeof(Onnx__OperatorSet *));
    sets[model->n_opset_import++] = own;
    model->opset_import = sets;
    return RABBET_OK;
}

static rabbet_status reorder_nodes(editor *edit, rabbet_error *error) {
    Onnx__Graph *graph = edit->graph;
    size_t count = graph->n_node;
    for (size_t i = 0; i < graph->n_node; i++)
        count += edit->edits[i].inserted_count;
    Onnx__Node **nodes = arena_array(edit->memory, count, sizeof(Onnx__Node *));
    if (!nodes)
        return fail_memory(error);
    count = 0;
    for (size_t i = 0; i < graph->n_node; i++) {
        const struct node_edit *change = edit_of(edit, graph->node[i]);
        if (change->goes_first)
            nodes[count++] = graph->node[i];
        for (size_t j = 0; j < change->inserted_count; j++) {
            nodes[count++] = change->inserted[j];
            if (text_equal(change->inserted[j]->domain, OWN_DOMAIN) && !editor_opset(edit, OWN_DOMAIN))
                TRY(import_own_domain(edit, error));
        }
        if (!change->removed && !change->goes_first)
            nodes[count++] = graph->node[i];
    }
    graph->node = nodes;
    graph->n_node = count;
    return RABBET_OK;
}

/* Vendors warn of constants that nothing uses, and of declarations of values that nothing makes. */
static void drop_orphans(editor *edit) {
    Onnx__Graph *graph = edit->graph;
    size_t kept = 0;
    for (size_t i = 0; i < graph->n_node; i++) {
        size_t uses;
        if (!onnx_node_is(graph->node[i], "", "Constant") ||
            onnx_uses(&edit->index, onnx_output(graph->node[i], 0), &uses))
            graph->node[kept++] = graph->node[i];
    }
    graph->n_node = kept;
    kept = 0;
    for (size_t i = 0; i < graph->n_value_info; i++) {
        size_t uses;
        if (graph->value_info[i]->name && onnx_uses(&edit->index, graph->value_info[i]->name, &uses))
            graph->value_info[kept++] = graph->value_info[i];
    }
    graph->n_value_info = kept;
}

rabbet_status editor_apply(editor *edit, rabbet_error *error) {
    if (edit->exhausted)
        return fail_memory(error);
    if (!edit->changed)
        return RABBET_OK;
    TRY(reorder_nodes(edit, error));
    TRY(editor_apply_additions(edit, error));
    TRY(onnx_index_build(edit->graph, edit->memory, &edit->index, error));
    drop_orphans(edit);
    return editor_resurvey(edit, error);
}

rabbet_status editor_replace_graph(editor *edit, Onnx__Graph *graph, rabbet_error *error) {
    if (!graph)
        return fail_memory(error);
    edit->model->graph = edit->graph = graph;
    for (size_t i = 0; i < graph->n_node; i++)
        if (text_equal(graph->node[i]->domain, OWN_DOMAIN) && !editor_opset(edit, OWN_DOMAIN))
            TRY(import_own_domain(edit, error));
    TRY(editor_resurvey(edit, error));
    edit->changed = true;
    return RABBET_OK;
}
