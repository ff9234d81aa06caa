/* rabbet's own operators, as ONNX Runtime's custom operators. */
#ifndef RABBET_BACKENDS_ONNXRUNTIME_OPERATORS_OPERATOR_H
#define RABBET_BACKENDS_ONNXRUNTIME_OPERATORS_OPERATOR_H

#include "backends/onnxruntime/onnxruntime.h"
#include "formats/own_operators.h"
#include "rabbet/tensor.h"

/** Those of every operator. One that a node lacks is 0. */
typedef struct operator_attributes {
    int64_t query_heads;
    int64_t key_heads;
    int64_t value_heads;
    int64_t key_size;
    int64_t gate;
    int64_t sigmoid_beta;
    int64_t normalize;
    int64_t gelu;
    float scale;
    float epsilon;
    float lower_bound;
} operator_attributes;

enum {
    OPERAND_MOST_RANK = 8,
    MOST_OPERANDS = LAYER_INPUTS
};

/** One that is left out has rank 0 and no elements. */
typedef struct operand {
    bool present;
    void *data;
    size_t rank;
    size_t shape[OPERAND_MOST_RANK];
    size_t count;
} operand;

/** One run of one node. */
typedef struct operator_call {
    const ortc_api *api;
    OrtKernelContext *context;
    const operator_attributes *attributes;
    operand inputs[MOST_OPERANDS];
    /** Freed when the call ends. */
    void *scratch;
} operator_call;

typedef struct operator_type {
    const char *name;
    /** For messages; NULL past the last input. */
    const char *input_names[MOST_OPERANDS + 1];
    /** A bit for each input that may be left out, and for each that is int32. */
    unsigned optional_inputs;
    unsigned integer_inputs;
    size_t output_count;
    rabbet_status (*compute)(operator_call *call, rabbet_error *error);
} operator_type;

extern const operator_type linear_attention_operator, delta_net_operator, delta_layer_operator, activation_operator;

/** Whether the operand has exactly the `rank` sizes that follow. */
#define HAS_SHAPE(value, ...) \
    operand_has_shape(value, (const size_t[]){__VA_ARGS__}, sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t))
bool operand_has_shape(const operand *value, const size_t *shape, size_t rank);

/** The error for inputs that do not fit one another. The caller of `compute` adds their shapes. */
rabbet_status operator_refuse_shapes(rabbet_error *error);

rabbet_status operator_output(const operator_call *call, size_t index, const size_t *shape, size_t rank,
                              float **out_data, rabbet_error *error);

/** Once in a call. */
rabbet_status operator_scratch(operator_call *call, size_t floats, float **out_data, rabbet_error *error);

/** Runs `count` tasks on the session's threads. */
rabbet_status operator_share(const operator_call *call, void (*task)(void *user, size_t index), void *user,
                             size_t count, rabbet_error *error);

/** Gives `floats` of state their starting values, from `offset` in `past`, which may be absent or the state itself. */
void operator_start_state(float *state, const operand *past, size_t offset, size_t floats);

#endif
