/* Applying the definitions of operators to a graph. */
#include "onnx/infer.h"

#include "base/text.h"
#include "onnx/definition.h"
#include "onnx/messages.h"
#include "onnx/symbols.h"
#include "tensor/dtype.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_WORD = 31
};

/* The last word stands for all that would follow it. */
static const char *word_at(const char *words, size_t index) {
    for (const char *space; index && (space = strchr(words, ' ')); index--)
        words = space + 1;
    return words;
}

static onnx_type type_from(const onnx_node *node, const char *word) {
    for (;;) {
        char choice[LONGEST_WORD + 1] = "";
        size_t length = strcspn(word, "| ");
        const onnx_value *input = isdigit((unsigned char)word[0]) ? onnx_input(node, strtoul(word, NULL, 10)) : NULL;
        if (input)
            return input->type;
        memcpy(choice, word, length < LONGEST_WORD ? length : LONGEST_WORD);
        int64_t number = choice[0] == '@'                ? onnx_int(node, choice + 1, 0)
                         : strcmp(choice, "string") == 0 ? ONNX_STRING_TYPE
                                                         : (int64_t)dtype_from_name(choice);
        if (number || word[length] != '|')
            return (onnx_type){dtype_from_onnx(number), number == ONNX_STRING_TYPE ? ONNX_STRINGS : 0};
        word += length + 1;
    }
}

static onnx_shape shape_from(const onnx_node *node, const char *word) {
    if (isdigit((unsigned char)word[0]))
        return onnx_shape_of(strtoul(word, NULL, 10), NULL);
    const onnx_value *input = word[0] == '?' ? NULL : onnx_input(node, strtoul(word + 1, NULL, 10));
    return !input ? ONNX_UNKNOWN_SHAPE : word[0] == '=' ? input->shape : onnx_shape_of(input->shape.rank, NULL);
}

static void read_declaration(const onnx_value *value, onnx_type *out_type, onnx_shape *out_shape) {
    const Onnx__ValueInfo *declaration = value->declaration;
    onnx_type_read(declaration ? declaration->type : NULL, out_type, out_shape);
}

static void complete_from_declaration(const onnx_model *model, onnx_value *value, bool trusts_sizes) {
    onnx_type type;
    onnx_shape shape;
    read_declaration(value, &type, &shape);
    if (!value->type.dtype && (type.dtype || type.form))
        value->type = type;
    if (!onnx_shape_has_rank(&value->shape))
        value->shape = onnx_shape_of(shape.rank, NULL);
    for (size_t axis = 0; onnx_shape_has_rank(&shape) && shape.rank == value->shape.rank && axis < shape.rank; axis++) {
        onnx_size declared = onnx_shape_at(&shape, axis);
        if (declared.symbol && model->names_sizes)
            declared.symbol = onnx_symbols_declared(model, value, declared.symbol);
        if (value->shape.sizes[axis] == RABBET_DYNAMIC && !value->shape.symbols[axis] &&
            (declared.symbol || trusts_sizes))
            onnx_shape_set(&value->shape, axis, declared);
    }
}

static void infer_graph(onnx_model *model, const onnx_graph *graph) {
    const onnx_node *owner = graph->owner;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        onnx_value *input = graph->inputs.items[i];
        if (input->constant)
            continue;
        read_declaration(input, &input->type, &input->shape);
        input->depends_on_data = true;
        if (!owner)
            continue;
        /* A value that a loop carries may change its sizes from one turn to the next. */
        input->shape = onnx_shape_of(input->shape.rank, NULL);
        if (!input->type.dtype && !input->type.form && onnx_is(owner, "", "Loop Scan") && onnx_input(owner, i))
            input->type = owner->inputs[i]->type;
    }
    for (size_t i = 0; model->names_sizes && i < graph->inputs.count; i++)
        onnx_symbols_name(model, graph->inputs.items[i]);
    ONNX_EACH_IN_GRAPH (node, graph)
        onnx_infer_node(model, node);
}

/* Whether the sizes of the node's results are the same in every run, so that a declaration of them cannot be stale. The
 * rules already find the static sizes of the operators that are not named here. */
static bool has_fixed_sizes(const onnx_node *node) {
    bool reads_sizes = onnx_is(node, "", "Pad Resize Tile TopK Upsample");
    bool is_fixed =
        reads_sizes || onnx_is(node, "", "AveragePool Conv ConvTranspose DepthToSpace GRU LSTM MaxPool RNN");
    for (size_t i = 0; is_fixed && i < node->input_count; i++) {
        const onnx_value *input = node->inputs[i];
        is_fixed = !input ||
                   (onnx_shape_count(&input->shape) != RABBET_DYNAMIC && (i == 0 || !reads_sizes || input->constant));
    }
    return is_fixed;
}

void onnx_infer_node(onnx_model *model, onnx_node *node) {
    for (const onnx_graph *subgraph = node->subgraphs; subgraph; subgraph = subgraph->sibling)
        infer_graph(model, subgraph);
    if (onnx_is(node, "", "Constant"))
        return;
    const onnx_definition *definition = node->definition;
    bool reads_data = node->subgraphs;
    for (size_t i = 0; i < node->input_count; i++)
        reads_data |= node->inputs[i] && node->inputs[i]->depends_on_data;
    for (size_t i = 0; i < node->output_count; i++) {
        onnx_value *output = node->outputs[i];
        if (!output)
            continue;
        output->type = definition ? type_from(node, word_at(definition->types, i)) : (onnx_type){0};
        output->shape =
            definition && definition->shapes ? shape_from(node, word_at(definition->shapes, i)) : ONNX_UNKNOWN_SHAPE;
        output->contents = NULL;
        output->depends_on_data = reads_data && !onnx_is(node, "", "Shape Size");
    }
    if (definition && definition->rule && node->output_count)
        definition->rule(model, node);
    if (model->names_sizes)
        onnx_symbols_refine(model, node);
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] && node->outputs[i]->declaration)
            complete_from_declaration(model, node->outputs[i], has_fixed_sizes(node));
        if (node->outputs[i] && model->names_sizes)
            onnx_symbols_name(model, node->outputs[i]);
    }
}

static void infer_model(onnx_model *model, bool names_sizes) {
    size_t order = 0;
    ONNX_EACH_NODE (node, model) {
        node->order = order++;
        node->mark = names_sizes ? node->mark : 0;
    }
    model->names_sizes = names_sizes;
    infer_graph(model, model->graph);
}

void onnx_infer(onnx_model *model) {
    infer_model(model, false);
}

void onnx_infer_symbols(onnx_model *model) {
    infer_model(model, true);
}
