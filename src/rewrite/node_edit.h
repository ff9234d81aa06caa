/* What is to happen at one node of the graph. Only the editor's own files use this. */
#ifndef RABBET_REWRITE_NODE_EDIT_H
#define RABBET_REWRITE_NODE_EDIT_H

#include "rewrite/editor.h"

struct node_edit {
    const Onnx__Node *node;
    size_t position;
    bool removed;
    /** It comes before the inserted nodes, and not after. */
    bool goes_first;
    Onnx__Node **inserted;
    size_t inserted_count;
};

/** NULL for a node of a subgraph. */
struct node_edit *edit_of(const editor *edit, const Onnx__Node *node);

rabbet_status editor_apply_additions(editor *edit, rabbet_error *error);
/** Forgets the edits, and indexes the graph as it is now. */
rabbet_status editor_resurvey(editor *edit, rabbet_error *error);

#endif
