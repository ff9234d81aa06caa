/* The inside of a graph, and lowering it. */
#ifndef RABBET_WEBNN_GRAPH_H
#define RABBET_WEBNN_GRAPH_H

#include "onnx/file.h"
#include "rabbet/graph.h"

struct rabbet_graph {
    arena memory;
    /** Every call is lowered into this at once, so each of its values has a type and a static shape. */
    onnx_model model;
    /* The sets of names that the caller has given. */
    name_map input_names;
    name_map output_names;
    /** The first failure. */
    rabbet_error outcome;
};

/** Well under protobuf's limit, which leaves room for rewrites. */
#define GRAPH_LARGEST_MODEL ((size_t)1 << 30)

/** A model of over `limit` bytes names `data_name` as the file that holds its larger constants. */
rabbet_status graph_lower(const rabbet_graph *graph, size_t limit, const char *data_name, arena *memory,
                          onnx_written *out_lowered, rabbet_error *error);
rabbet_status graph_write_data(const onnx_written *lowered, const char *path, rabbet_error *error);
/** rabbet_graph_save, with another limit. */
rabbet_status graph_save(const rabbet_graph *graph, const char *path, size_t limit, rabbet_error *error);

#endif
