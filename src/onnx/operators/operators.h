/* rabbet's own operators, which passes put into a graph and a backend runs on rabbet's kernels.
 *
 * Each is one own_operator in a file of this folder, and one line of the table in operators.c. Inference, the sharing
 * of state and the backends all read that table. An operator checks every shape when it runs, since a pass knows few.
 */
#ifndef RABBET_ONNX_OPERATORS_OPERATORS_H
#define RABBET_ONNX_OPERATORS_OPERATORS_H

#include "onnx/definition.h"
#include "tensor/dtype.h"

#include <stddef.h>

#define OWN_DOMAIN "rabbet"

enum {
    OWN_MOST_INPUTS = 16,
    OWN_MOST_ATTRIBUTES = 20
};

/** An input of one run. One that is left out has rank 0 and no elements. */
typedef struct own_tensor {
    bool present;
    rabbet_dtype dtype;
    void *data;
    size_t rank;
    size_t shape[ONNX_MOST_AXES];
    size_t count;
} own_tensor;

typedef void own_task(void *user, size_t index);

/** One run of one node. A backend fills it in, as the first member of a struct of its own. */
typedef struct own_call {
    /** The node's state. Sessions run at once, so a run only reads it. */
    const void *node;
    own_tensor inputs[OWN_MOST_INPUTS];
    /** Makes an output. It may be the same memory as the input that it is paired with as state. */
    rabbet_status (*output)(const struct own_call *call, size_t index, const size_t *shape, size_t rank,
                            float **out_data, rabbet_error *error);
    /** The same for one that only the caller reads, as the model's output `model_output`. It gives NULL for the data if
     * the caller has no use for it in this run. */
    rabbet_status (*optional_output)(const struct own_call *call, size_t index, size_t model_output,
                                     const size_t *shape, size_t rank, float **out_data, rabbet_error *error);
    /** Runs `count` tasks on the session's threads, and waits for them. */
    rabbet_status (*share)(const struct own_call *call, own_task *task, void *user, size_t count, rabbet_error *error);
    void *scratch;
} own_call;

typedef struct own_input {
    const char *name;
    dtype_set types;
    bool is_optional;
} own_input;

/** An attribute, and the field of the node's state that receives it. The field is 0 if a node lacks the attribute. */
typedef struct own_attribute {
    const char *name;
    size_t offset;
    /** Otherwise the field is an int64_t. */
    bool is_float;
} own_attribute;

#define OWN_INT(state, field) #field, offsetof(state, field), false
#define OWN_FLOAT(state, field) #field, offsetof(state, field), true
#define OWN_FLOAT32 DTYPE_BIT(RABBET_FLOAT32)

typedef struct own_operator {
    /** Its name, its outputs' shapes, and which of them alias state. `types` names the one type of all its outputs. */
    onnx_definition definition;
    /** Each list ends with a NULL name. */
    own_input inputs[OWN_MOST_INPUTS + 1];
    own_attribute attributes[OWN_MOST_ATTRIBUTES + 1];
    size_t output_count;
    /** A node may lack the last of those. */
    bool has_optional_output;
    /** The size of the state that a backend keeps for each node, from the load of a model to its release. */
    size_t node_size;
    /** Optional. Checks the attributes in a node's state and completes it, once, when the model is loaded. */
    rabbet_status (*prepare)(void *node, rabbet_error *error);
    rabbet_status (*run)(own_call *call, rabbet_error *error);
} own_operator;

/** Ends with NULL. */
extern const own_operator *const own_operators[];
/** NULL for an unknown name. */
const own_operator *own_operator_find(const char *name);

/** For a backend: checks the inputs' types, runs the operator, and adds the inputs' shapes to an error about them. */
rabbet_status own_operator_run(const own_operator *kind, own_call *call, rabbet_error *error);

/* For the operators. */

/** Whether the tensor has exactly the sizes that follow. */
#define HAS_SHAPE(value, ...) \
    own_has_shape(value, (const size_t[]){__VA_ARGS__}, sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t))
bool own_has_shape(const own_tensor *value, const size_t *shape, size_t rank);

/** The error for inputs that do not fit one another. */
rabbet_status own_refuse_shapes(rabbet_error *error);
/** Fails unless an attribute that counts heads, or their elements, is in a range that cannot overflow a size. */
rabbet_status own_check_count(const char *name, int64_t count, rabbet_error *error);

/** Memory that lasts until the run ends. A run may ask once. */
rabbet_status own_scratch(own_call *call, size_t floats, float **out_data, rabbet_error *error);

/** Whether a cache and what it grew from are one buffer, as SHARING_GROWS describes it. */
static inline bool own_grows_in_place(const own_tensor *past, const void *present) {
    return past->count && past->data == present;
}

/** Gives `floats` of state their starting values, from `offset` in `past`, which may be absent or the state itself. */
void own_start_state(float *state, const own_tensor *past, size_t offset, size_t floats);

#endif
