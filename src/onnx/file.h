/* Reading a model from the bytes of a file, and writing one out. */
#ifndef RABBET_ONNX_FILE_H
#define RABBET_ONNX_FILE_H

#include "onnx/graph.h"
#include "rabbet/model.h"
#include "tensor/signature.h"

/**
 * The model lives in `memory`, and borrows its weights from `file`. Calls of the model's own functions are replaced by
 * their bodies, so that passes see inside them. Only inputs and constants have types until onnx_infer has run.
 *
 * A graph that breaks ONNX's rules is read as it is and written back as broken, for a vendor to judge.
 */
rabbet_status onnx_read(mapping file, arena *memory, onnx_model **out_model, rabbet_error *error);

/* These tell of the file that a model was read from, whatever edits followed. */

/** Adds the inputs that are not weights, and the outputs, with the types that the file declares. */
rabbet_status onnx_list_ports(const onnx_model *model, arena *memory, signature *ports, rabbet_error *error);

typedef struct onnx_header {
    /** Any of its texts may be NULL. */
    rabbet_metadata metadata;
    const char *producer_version;
    /** Of the main graph, where a call of a function is one node. */
    size_t node_count;
} onnx_header;

/** The header lives as long as the model. */
rabbet_status onnx_read_header(const onnx_model *model, onnx_header *out_header, rabbet_error *error);

typedef rabbet_status onnx_tensor_visitor(const onnx_tensor *tensor, void *user, rabbet_error *error);
/** Visits every stored tensor: those in subgraphs, attributes and functions too. A visitor may change it. */
rabbet_status onnx_each_tensor(const onnx_model *model, onnx_tensor_visitor *visit, void *user, rabbet_error *error);

/** Protobuf holds less than 2 GiB. */
#define ONNX_LARGEST_FILE ((size_t)2000 << 20)

/** Zero writes a model of up to ONNX_LARGEST_FILE bytes. */
typedef struct onnx_write_options {
    /** A model of more bytes than this has weights moved out of it. */
    size_t limit;
    /** The one file that takes all large weights then. If NULL, only the largest move, each to a file of its own. */
    const char *data_name;
    /** Every weight of a megabyte or more moves to a file of its own, whatever the size of the model. */
    bool moves_all;
    /** If not NULL, the external tensors that the written model needs are read from this folder into the model. */
    const char *inline_from;
} onnx_write_options;

/** A weight that was moved out of a model, and is not yet in any file. */
typedef struct onnx_piece {
    const char *file;
    uint64_t offset;
    /** Borrowed from the model. */
    mapping bytes;
} onnx_piece;

typedef struct onnx_written {
    mapping model;
    onnx_piece *pieces;
    size_t piece_count;
} onnx_written;

/**
 * Writes what the outputs depend on into `memory`. A model that was built declares the type of every value, and leaves
 * out inputs that it does not read. Without `inline_from` the model is only read, so threads may write it at once.
 */
rabbet_status onnx_write(const onnx_model *model, onnx_write_options options, arena *memory, onnx_written *out_written,
                         rabbet_error *error);

#endif
