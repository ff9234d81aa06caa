/* Putting nodes in an order in which each follows what it reads. ONNX requires that, but runtimes do not. */
#include "onnx/messages.h"

enum {
    UNSEEN,
    WAITING,
    PLACED
};

/* A depth-first search, with a stack of its own because a chain of nodes may be very long. It ignores an edge that
 * closes a cycle. */
static void sort_graph(onnx_graph *graph, onnx_node **stack) {
    size_t depth = 0;
    ONNX_EACH_BACKWARDS (node, graph)
        stack[depth++] = node;
    onnx_node *last = NULL;
    onnx_node *first = graph->exit;
    while (depth) {
        onnx_node *node = stack[depth - 1];
        if (node->mark == UNSEEN) {
            node->mark = WAITING;
            ONNX_EACH_WITHIN (inner, node)
                for (size_t i = inner->input_count; i-- > 0;) {
                    onnx_node *source = onnx_producer(inner->inputs[i]);
                    if (source && source->graph == graph && source->mark == UNSEEN)
                        stack[depth++] = source;
                }
            continue;
        }
        if (node->mark == WAITING) {
            node->previous = last;
            *(last ? &last->next : &first) = node;
            last = node;
        }
        node->mark = PLACED;
        depth--;
    }
    graph->first = first;
    graph->exit->previous = last;
    if (last)
        last->next = graph->exit;
    ONNX_EACH_IN_GRAPH (node, graph)
        for (onnx_graph *subgraph = node->subgraphs; subgraph; subgraph = subgraph->sibling)
            sort_graph(subgraph, stack);
}

void onnx_sort(onnx_model *model) {
    size_t most_pushes = 0;
    ONNX_EACH_NODE (node, model)
        most_pushes += 1 + node->input_count;
    onnx_node **stack = onnx_array(model, most_pushes, sizeof(onnx_node *));
    if (stack)
        sort_graph(model->graph, stack);
}
