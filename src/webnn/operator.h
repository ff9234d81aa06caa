/* The table of operators, and what their bodies share. */
#ifndef RABBET_WEBNN_OPERATOR_H
#define RABBET_WEBNN_OPERATOR_H

#include "base/error.h"
#include "onnx/emit.h"
#include "tensor/tensor.h"

#include <inttypes.h>

#define NIBBLE_TYPES (DTYPE_BIT(RABBET_INT4) | DTYPE_BIT(RABBET_UINT4))
#define SIGNED_TYPES (FLOAT_TYPES | DTYPE_BIT(RABBET_INT8) | DTYPE_BIT(RABBET_INT32) | DTYPE_BIT(RABBET_INT64))
#define SUM_TYPES (FLOAT_TYPES | WORD_TYPES | LONG_TYPES)
#define ALL_TYPES (SUM_TYPES | BYTE_TYPES)
#define INDEX_TYPES (WORD_TYPES | DTYPE_BIT(RABBET_INT64))
#define PLACE_TYPES (DTYPE_BIT(RABBET_INT32) | DTYPE_BIT(RABBET_INT64))
/** In a rule: the type of the operator's first operand. */
#define SAME_TYPE 0

#define ANY_RANK 0, GRAPH_MOST_AXES
#define RANK(rank) rank, rank
#define RANK_FROM(rank) rank, GRAPH_MOST_AXES

/** The origin of the nodes that keep indices in range. */
#define ORIGIN_INDICES "indices"

enum {
    /** Two fewer than ONNX_MOST_AXES, since a formula may split an axis in two. */
    GRAPH_MOST_AXES = 8,
    /** The specification's limit on a list of operands. */
    MOST_OPERANDS = 8192
};

/** What the caller holds of a value. */
typedef struct operand {
    rabbet_operand info;
    onnx_value *value;
    const onnx_model *owner;
    /** For the first result of an operator: all of its results, which follow one another. */
    size_t result_count;
} operand;

/** Makes an array of operands for values of this model. NULL when memory has run out. */
operand *operands_make(onnx_model *model, onnx_value *const *values, size_t count);

typedef struct operand_rule {
    const char *name;
    dtype_set types;
    size_t min_rank;
    size_t max_rank;
} operand_rule;

/** One use of an operator. Its operands have passed their rules, and its options are ones that it takes. */
typedef struct call {
    onnx_model *model;
    const struct operator_kind *kind;
    onnx_value **operands;
    size_t count;
    const rabbet_operator_options *options;
    /** The first operand's type, as the caller has it. */
    rabbet_dtype dtype;
    rabbet_error *error;
    onnx_values results;
} call;

/** Checks the operator's own rules, and lowers it. */
typedef rabbet_status operator_body(call *op);

typedef struct operator_kind {
    const char *name;
    operator_body *body;
    /** What does the work in ONNX. */
    const char *op_type;
    /** The operands, then those that are options, then "output". */
    const operand_rule *rules;
    /** 0 for a list, all under the first rule. */
    size_t arity;
    /** As options_check takes them. */
    const char *options;
    /** It takes several steps, so the body gets float32 for float16, and the results are rounded once. */
    bool widens;
} operator_kind;

/* Each family ends with a row of zeros. */
extern const operator_kind activation_operators[], convolution_operators[], elementwise_operators[],
    indexing_operators[], matrix_operators[], movement_operators[], normalization_operators[], pooling_operators[],
    quantization_operators[], recurrent_operators[], reduction_operators[], resampling_operators[];

/** NULL for an unknown name. */
const operator_kind *operator_find(const char *name);
/** `options` is the builder's own copy. The results are new operands. */
rabbet_status operator_apply(onnx_model *model, const operator_kind *kind, const rabbet_operand *const *operands,
                             size_t count, rabbet_operator_options *options, onnx_values *out_results,
                             rabbet_error *error);

/** Fails unless it is an operand of this model. */
rabbet_status check_owner(const onnx_model *model, const rabbet_operand *given, const char *name, rabbet_error *error);
rabbet_status check_type(rabbet_dtype dtype, dtype_set allowed, const char *name, rabbet_error *error);
/** Against the limits on a rank, a size and a number of elements. */
rabbet_status check_sizes(const int64_t *sizes, size_t rank, const char *name, onnx_shape *out_shape,
                          rabbet_error *error);

/* For the bodies. */

#define REQUIRE(op, condition, ...)                                         \
    do {                                                                    \
        if (!(condition))                                                   \
            return fail((op)->error, RABBET_INVALID_ARGUMENT, __VA_ARGS__); \
    } while (0)

/** Adds a result. */
rabbet_status give(call *op, onnx_value *result);
/** NULL for an option that is not set. */
static inline onnx_value *optional(const rabbet_operand *given) {
    return given ? ((const operand *)given)->value : NULL;
}

type_text describe(const onnx_value *x);
/** Passes NULL. */
rabbet_status require_shape(const call *op, const onnx_value *x, const char *name, onnx_shape shape);
/** For a body whose work grows with its result. */
rabbet_status require_valid_result(const call *op, onnx_shape shape);

int64_t integer_or(rabbet_number given, int64_t otherwise);
/** Rounded to the operator's type, as the specification has it. */
double real_or(const call *op, rabbet_number given, double otherwise);
rabbet_status take_axis(const call *op, int64_t otherwise, size_t *out_axis);
/** Distinct axes of the first operand. The default is all from `first` on. */
rabbet_status take_axes(const call *op, rabbet_sizes given, const char *name, size_t first, onnx_shape *out_axes);
/** Exactly `count` values of at least `least`, which is also the default. */
rabbet_status take_list(const call *op, rabbet_sizes given, const char *name, size_t count, int64_t least,
                        int64_t *out_values);
/** The place of `given` among `words`, which end with NULL. The first is the default. */
rabbet_status take_word(const call *op, const char *given, const char *name, const char *const *words,
                        size_t *out_index);
/** The transposition from the option `layout` to NCHW. */
rabbet_status take_layout(const call *op, const int64_t **out_order);

#endif
