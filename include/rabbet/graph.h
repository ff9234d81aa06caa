/* Graphs: networks described in code, with the operators of the WebNN specification. One thread uses one at a time.
 *
 * Each call validates its arguments and gives the result's type and shape at once. The first error sticks: later calls
 * do nothing and give a placeholder, never NULL. Opening, saving or checking the graph returns that error.
 */
#ifndef RABBET_GRAPH_H
#define RABBET_GRAPH_H

#include "rabbet/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rabbet_graph rabbet_graph;

/** A value in a graph. It lives as long as the graph. A placeholder has no type, rank 0, and 8 sizes of 0. */
typedef struct rabbet_operand {
    uint32_t struct_size;
    rabbet_dtype dtype;
    size_t rank;
    const int64_t *shape;
} rabbet_operand;

typedef enum rabbet_number_kind {
    RABBET_NUMBER_ABSENT,
    RABBET_NUMBER_REAL,
    RABBET_NUMBER_SIGNED,
    RABBET_NUMBER_UNSIGNED,
} rabbet_number_kind;

/** A number that may be absent. Make one with the three functions below. */
typedef struct rabbet_number {
    rabbet_number_kind kind;
    double real;
    /** The bits of either kind of integer. */
    uint64_t integer;
} rabbet_number;

static inline rabbet_number rabbet_real(double value) {
    rabbet_number result = {RABBET_NUMBER_REAL, value, 0};
    return result;
}

static inline rabbet_number rabbet_integer(int64_t value) {
    rabbet_number result = {RABBET_NUMBER_SIGNED, 0, (uint64_t)value};
    return result;
}

static inline rabbet_number rabbet_unsigned(uint64_t value) {
    rabbet_number result = {RABBET_NUMBER_UNSIGNED, 0, value};
    return result;
}

/** A list that is absent while `items` is NULL. */
typedef struct rabbet_sizes {
    const int64_t *items;
    size_t count;
} rabbet_sizes;

/**
 * Whatever an operator takes beside its main operands, under the specification's names. What is left at zero has the
 * specification's default. Setting what the operator does not take is an error. All is copied.
 */
typedef struct rabbet_operator_options {
    uint32_t struct_size;
    /** The type that cast, argMin or argMax gives. */
    rabbet_dtype dtype;
    /** Names the operator in errors and profiles. */
    const char *label;

    const rabbet_operand *bias, *scale, *c;
    const rabbet_operand *recurrent_bias, *peephole_weight, *initial_hidden_state, *initial_cell_state;

    rabbet_sizes axes, new_shape, permutation, repetitions, starts, sizes, splits;
    rabbet_sizes strides, dilations, window_dimensions, output_sizes;
    rabbet_sizes padding, output_padding, beginning_padding, ending_padding;

    rabbet_number axis, groups, diagonal, steps, hidden_size;
    /** For split, in place of `splits`: so many equal parts. */
    rabbet_number split_count;
    rabbet_number alpha, beta, epsilon, min_value, max_value, value;
    float scales[2];

    /** The specification's words, such as "nhwc". `layout` is also a convolution's inputLayout. */
    const char *layout, *filter_layout, *mode, *direction, *output_shape_rounding;
    const char *activations[3];

    bool keep_dimensions, exclusive, reversed, a_transpose, b_transpose, return_sequence;
    /** The opposites of `upper` and `resetAfter`, which are true by default. */
    bool lower, reset_before;
} rabbet_operator_options;

#ifndef __cplusplus
/* These last until the end of the block. */
#define RABBET_SIZES(...) \
    ((rabbet_sizes){(const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)})
#define RABBET_NO_SIZES ((rabbet_sizes){(const int64_t[]){0}, 0})
#define RABBET_OPTIONS(...) (&(rabbet_operator_options){.struct_size = sizeof(rabbet_operator_options), __VA_ARGS__})
#endif

RABBET_API rabbet_status rabbet_graph_create(rabbet_graph **out_graph, rabbet_error *error);
RABBET_API void rabbet_graph_release(rabbet_graph *graph);

/** Any UTF-8 name will do. An input that no output depends on is left out of the model. */
RABBET_API const rabbet_operand *rabbet_graph_input(rabbet_graph *graph, const char *name, rabbet_dtype dtype,
                                                    rabbet_sizes shape);
/** Copies the data. */
RABBET_API const rabbet_operand *rabbet_graph_constant(rabbet_graph *graph, const rabbet_tensor *tensor);
/** Borrows the data, which need not be aligned, until the graph is released. */
RABBET_API const rabbet_operand *rabbet_graph_borrow_constant(rabbet_graph *graph, const rabbet_tensor *tensor);
/** A constant of rank 0: the nearest value that the type holds, less any fraction if that is an integer. */
RABBET_API const rabbet_operand *rabbet_graph_scalar(rabbet_graph *graph, rabbet_dtype dtype, rabbet_number value);
/** `operand` is an operator's result. It may have several names, and a name may also be an input's. */
RABBET_API void rabbet_graph_output(rabbet_graph *graph, const char *name, const rabbet_operand *operand);

/** Applies an operator by the specification's name, and gives its first result. `options` may be NULL. */
RABBET_API const rabbet_operand *rabbet_graph_apply(rabbet_graph *graph, const char *name,
                                                    const rabbet_operand *const *operands, size_t operand_count,
                                                    const rabbet_operator_options *options);
/** Another result of the split, gru, lstm or lstmCell whose first result is `first`. */
RABBET_API const rabbet_operand *rabbet_graph_result(rabbet_graph *graph, const rabbet_operand *first, size_t index);

/** The first error so far, if any. */
RABBET_API rabbet_status rabbet_graph_check(const rabbet_graph *graph, rabbet_error *error);
/** Writes an ONNX file. Constants of over 1 GiB in all go beside it, in `path` with ".data" added. */
RABBET_API rabbet_status rabbet_graph_save(const rabbet_graph *graph, const char *path, rabbet_error *error);
/** rabbet_model_open_source for a graph, which can be opened again, or added to. */
RABBET_API rabbet_status rabbet_model_open_graph(rabbet_context *context, const rabbet_graph *graph,
                                                 const rabbet_open_options *options, rabbet_model **out_model,
                                                 rabbet_error *error);

/** What one operand of an operator may be on one backend, as in opSupportLimits. */
typedef struct rabbet_operand_limits {
    uint32_t struct_size;
    /** The specification's name for it. The last one is "output". */
    const char *operand;
    /** Bit N stands for the rabbet_dtype N. */
    uint64_t dtypes;
    size_t min_rank;
    size_t max_rank;
    uint64_t max_elements;
    /** Of images: "nchw" or "nhwc". */
    const char *preferred_layout;
} rabbet_operand_limits;

/** The name of each operator; NULL past the last. */
RABBET_API const char *rabbet_operator_name(size_t index);
/**
 * Fills in `limits`, whose `struct_size` is set, for each operand in turn; RABBET_NOT_FOUND past the last. With NULL
 * for the operator, they are the graph's own "input", "constant" and "output". A library that has fewer fields lowers
 * `struct_size` to what it filled in.
 */
RABBET_API rabbet_status rabbet_context_operand_limits(rabbet_context *context, const char *backend,
                                                       const char *operator_name, size_t index,
                                                       rabbet_operand_limits *limits, rabbet_error *error);

#ifdef __cplusplus
}
#endif

#include "rabbet/operators.h"

#endif
