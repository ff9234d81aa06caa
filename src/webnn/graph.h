/* The inside of a graph, and lowering it. */
#ifndef RABBET_WEBNN_GRAPH_H
#define RABBET_WEBNN_GRAPH_H

#include "webnn/sketch.h"

#include <jansson.h>

struct rabbet_graph {
    arena memory;
    sketch draft;
    /* Objects whose keys are the caller's names. */
    json_t *input_names;
    json_t *output_names;
    /** The first failure. */
    rabbet_error outcome;
};

/** One constant's place in the file of external data. */
typedef struct data_piece {
    mapping bytes;
    uint64_t offset;
} data_piece;

typedef struct lowered_graph {
    mapping model;
    /** Borrowed from the graph. None if the model holds its constants. */
    data_piece *pieces;
    size_t piece_count;
} lowered_graph;

/** Well under protobuf's limit, which leaves room for rewrites. */
#define GRAPH_LARGEST_MODEL ((size_t)1 << 30)

/** A model of over `limit` bytes names `data_name` as the file that holds its larger constants. */
rabbet_status graph_lower(const rabbet_graph *graph, size_t limit, const char *data_name, arena *memory,
                          lowered_graph *out_lowered, rabbet_error *error);
rabbet_status graph_write_data(const lowered_graph *lowered, const char *path, rabbet_error *error);
/** rabbet_graph_save, with another limit. */
rabbet_status graph_save(const rabbet_graph *graph, const char *path, size_t limit, rabbet_error *error);

#endif
