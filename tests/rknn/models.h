/* Writing .rknn files that the stand-in can run. */
#ifndef RABBET_TESTS_RKNN_MODELS_H
#define RABBET_TESTS_RKNN_MODELS_H
#include <stdbool.h>
#include <stddef.h>

typedef struct tensor_spec {
    const char *name;
    /** JSON: a shape, or a list of them. */
    const char *shape;
    /** NULL for float16, which the toolkit leaves unnamed. */
    const char *type;
    double scale;
    int zero_point;
    /** For an input: the source model has it as NHWC, though `shape` is NCHW. */
    bool channels_last;
} tensor_spec;

typedef struct model_spec {
    size_t input_count;
    /** JSON: for each output, what multiplies the first and the second input, and what is added. */
    const char *program;
    /** The inputs, then the outputs. */
    tensor_spec tensors[8];
    /** NULL for ONNX. */
    const char *framework;
    const char *body;
    /** Of `body`, if that holds zeros. */
    size_t body_size;
    /** As rknn_batch_size, or 0. */
    int batches;
    bool is_encrypted;
} model_spec;

bool write_model(const char *path, const model_spec *spec);

#endif
