/* What the passes that pack weights share: the file that takes them, and the nodes that read them from it. */
#ifndef RABBET_REWRITE_FUSE_PACKER_H
#define RABBET_REWRITE_FUSE_PACKER_H

#include "kernels/matmul/matmul.h"
#include "onnx/pattern.h"
#include "rewrite/rewrite.h"

/** Weights that were packed, for the other nodes that read the same ones. */
typedef struct packing {
    const onnx_value *scales;
    const onnx_value *zero_points;
    size_t block_size;
    bool is_transposed;
    packed_format format;
    onnx_value *bank;
    size_t offset;
} packing;

typedef struct packer {
    const rewrite_settings *settings;
    /** By the id of the weights as the model had them. */
    packing **done;
    /** Float32 weights are stored in 16 bits where that is exact. */
    bool narrows;
    /** The last bank, or NULL, and its place in the packed file. */
    onnx_value *bank;
    onnx_range range;
    /** The first failure to read or write weights. */
    rabbet_status status;
    rabbet_error *error;
} packer;

/** NULL for NULL, after a failure, and if the settings say only to plan. The caller releases it. */
rabbet_tensor *packer_load(packer *work, const onnx_value *constant);
/** Zeroed memory to pack into, for packer_store. NULL likewise. */
uint8_t *packer_allocate(packer *work, const packed_format *format);
/** Writes and frees `bytes`, and gives the plan its place. False if anything has failed. */
bool packer_store(packer *work, onnx_model *model, uint8_t *bytes, packing *plan);

/** Takes the place of earlier weights if they were packed as the plan says. */
bool packer_recall(const packer *work, const onnx_value *weights, packing *plan);
void packer_remember(packer *work, onnx_model *model, const onnx_value *weights, const packing *plan);
bool have_one_layout(const packing *a, const packing *b);

/** Adds a PackedMatMul or a PackedGather, as the new producer of `result`. `bias` may be NULL. */
onnx_node *emit_packed(onnx_model *model, const char *op_type, onnx_value *input, const packing *plan, onnx_value *bias,
                       onnx_value *result);

/* From dense.c. */

/** The constant matrix behind casts from float16 and transposes, or NULL. Each transpose flips `is_transposed`. */
const onnx_value *stored_matrix(const onnx_value *weights, bool *is_transposed);
/** A matrix that is narrower than half a panel would mostly be padding. */
bool is_worth_packing(const onnx_value *weights);
void pack_dense_products(packer *work, onnx_model *model);

#endif
