/* What is to happen at one node of the graph. Only the editor's own files use this. */
#ifndef RABBET_REWRITE_NODE_EDIT_H
#define RABBET_REWRITE_NODE_EDIT_H

#include "rewrite/editor.h"

struct node_edit {
    const Onnx__Node *node;
    size_t position;
    bool removed;
    Onnx__Node **inserted;
    size_t inserted_count;
};

/** NULL for a node of a subgraph. */
struct node_edit *edit_of(const editor *edit, const Onnx__Node *node);

#endif
