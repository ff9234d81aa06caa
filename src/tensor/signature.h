/* A model's inputs and outputs. All of a signature's memory is in an arena that its owner keeps. */
#ifndef RABBET_TENSOR_SIGNATURE_H
#define RABBET_TENSOR_SIGNATURE_H

#include "base/arena.h"
#include "base/json.h"
#include "tensor/tensor.h"

/** What happens if an input and an output are one buffer. */
typedef enum sharing {
    SHARING_NONE,
    /** The output replaces the input. */
    SHARING_OVERWRITES,
    /** The buffer may be longer than the input, and the output is written after it. */
    SHARING_APPENDS,
    /**
     * The output is the input and further positions on axis 2. Each has its true shape, but the buffer has room for
     * grown_room positions on that axis. This holds only if the input is not empty.
     */
    SHARING_GROWS,
} sharing;

enum {
    MOST_PIXEL_CHANNELS = 4
};

/** It doubles, so that moving a cache to a larger buffer costs a constant for each position. */
static inline size_t grown_room(size_t positions) {
    size_t room = 64;
    while (room < positions)
        room *= 2;
    return room;
}

/** The public description, with arrays that can be written while it is built. */
typedef struct port {
    rabbet_port info;
    int64_t *shape;
    const char **symbols;
    float *scales;
    int32_t *zero_points;
    /** For an input whose only reader allows it, with the output's name. */
    sharing shared;
    const char *shared_with;
    /** For a cache that holds only the latest positions: the fewest that it must have room for. Otherwise 0. */
    int64_t window;
    /** For an input: the model's attention takes the sums of its rows for the lengths of the sequences. */
    bool is_summed_mask;
    /** For an input of TFLite that holds indices: the rows of the smallest table that it indexes. Otherwise 0. */
    int64_t table_size;
    /** For an input with a `mean`: its channels are its last axis, and not its second. */
    bool is_channels_last;
    /** For an input without one: how else the backend can take pixels, as the end of a message. Or NULL. */
    const char *pixels_hint;
    /** The model may expect a mean and a deviation that rabbet cannot read, so no scaling of an image is sure. */
    bool hides_mean;
    /** The name that callers are to see in place of the one that the vendor does; or NULL. */
    const char *alias;
} port;

typedef struct port_list {
    /** Each points at the `info` of a port. */
    const rabbet_port **ports;
    size_t count;
    /** The last so many are a rewrite's own, and callers do not see them. */
    size_t hidden;
    /** Sorted, once the signature is finished. */
    struct port_name *names;
} port_list;

/** What a model rounds on purpose, which decides how close two correct runs of it can be. */
enum {
    ROUNDS_WEIGHTS = 1,
    /** To integers. */
    ROUNDS_ACTIVATIONS = 2,
    ROUNDS_TO_FLOAT16 = 4,
    ROUNDS_TO_BFLOAT16 = 8,
    /** It comes with ROUNDS_WEIGHTS. */
    ROUNDS_WEIGHTS_BELOW_BYTES = 16
};

/** One entry of a model. */
typedef struct signature {
    /** NULL in a format without entries, where an output that has an input's name is that input. */
    const char *name;
    /** Why it cannot be run, such as an input of strings; otherwise NULL. */
    const char *obstacle;
    port_list inputs;
    port_list outputs;
    /** The model keeps state of its own from run to run. */
    bool has_variables;
    /** Its attention takes only the sum of each row of the mask. */
    bool sums_mask;
    /** The model takes other rotary tables for a sequence that is longer than this; 0 if it never does. */
    int64_t rotary_switch;
    /** It measures the longest row's real tokens for that, and not the padded length. */
    bool switch_counts_positions;
    /** Flags from the enumeration above. */
    unsigned rounding;
    /** An input can be fixed to any shape, whatever the model declares. */
    bool resizable;
    /** The public view, once the signature is finished. */
    rabbet_entry info;
} signature;

typedef struct entry_list {
    signature *items;
    size_t count;
    /** The one that was asked for. */
    size_t chosen;
} entry_list;

static inline const signature *signature_of(const rabbet_entry *entry) {
    return (const signature *)((const char *)entry - offsetof(signature, info));
}

static inline const port *port_of_info(const rabbet_port *info) {
    return (const port *)info;
}

static inline port *port_at(const port_list *list, size_t index) {
    return (port *)list->ports[index];
}

/** Adds a port whose dimensions are all dynamic. `rank` may be RABBET_UNKNOWN_RANK. */
rabbet_status port_list_add(port_list *list, arena *memory, const char *name, rabbet_dtype dtype, size_t rank,
                            port **out_port, rabbet_error *error);

/** A negative size means dynamic. `symbol` may be NULL or empty. */
rabbet_status port_set_dimension(port *target, arena *memory, size_t axis, int64_t size, const char *symbol,
                                 rabbet_error *error);

/** Makes room for the scales and zero points, which start at 0. */
rabbet_status port_set_channels(port *target, arena *memory, size_t count, size_t axis, rabbet_error *error);

/** Notes how an input of rank 4 is made from pixels. It does nothing unless both arrays hold finite numbers, one for
 * each channel of an image, and no deviation is 0. */
rabbet_status port_set_pixels(port *input, arena *memory, const json_t *mean, const json_t *std, bool is_bgr,
                              bool is_channels_last, rabbet_error *error);

/** What to add to a message about a tensor that does not fit, if that looks like pixels. Otherwise "". */
const char *port_explain_pixels(const rabbet_port *info, const rabbet_tensor *tensor);

rabbet_status port_set_sharing(port *input, arena *memory, sharing kind, const char *output, rabbet_error *error);

/** `alias` may be NULL. */
rabbet_status port_set_alias(port *target, arena *memory, const char *alias, rabbet_error *error);

/** Gives the ports their aliases for names, once the vendor has no more use for the others. */
rabbet_status signature_show_aliases(signature *ports, arena *memory, rabbet_error *error);

/** Notes that a port is of a `kind`, such as "a sequence", that keeps the model from running. The first one counts. */
rabbet_status signature_add_obstacle(signature *ports, arena *memory, const char *port_name, const char *kind,
                                     rabbet_error *error);

/** Makes the names searchable. */
rabbet_status signature_finish(signature *ports, arena *memory, rabbet_error *error);

/** An error lists the names that there are. */
rabbet_status entry_list_find(const entry_list *entries, const char *name, size_t *out_index, rabbet_error *error);

#define PORT_NOT_FOUND SIZE_MAX
size_t port_list_find(const port_list *list, const char *name);

/** Like port_list_find, for a name from a caller, with an error that lists what there is. `role` is "input" or
 * "output". */
rabbet_status port_list_require(const port_list *list, const char *role, const char *name, size_t *out_index,
                                rabbet_error *error);

/** The input that an output merely repeats, or PORT_NOT_FOUND. */
size_t signature_echoed_input(const signature *ports, size_t output);

type_text port_format(const rabbet_port *info);
bool port_accepts_shape(const rabbet_port *info, size_t rank, const int64_t *shape);

/** Whether the port is a scalar and the tensor has one element, so that it stands for that scalar whatever its rank. */
bool port_takes_as_scalar(const rabbet_port *info, const rabbet_tensor *tensor);

/**
 * The symbol that makes this dimension equal to the others that have it, or NULL. A placeholder such as "?" only says
 * that a size is unknown, so it gives NULL. Use this, and not `symbols`, wherever one size is inferred from another.
 */
const char *port_shared_symbol(const rabbet_port *info, size_t axis);
/** The same for the name of a dimension, which may be NULL. */
const char *symbol_if_shared(const char *symbol);

/** Whether an image, of rank 3 or more, seems to be NHWC and not NCHW. */
bool port_has_channels_last(const rabbet_port *info);

/** The port's shape with `dynamic_size` wherever it is dynamic. Returns the rank, taking an unknown one for 1. */
size_t port_sample_shape(const rabbet_port *info, int64_t dynamic_size, int64_t out_shape[RABBET_MAX_RANK]);

/**
 * Fixes inputs to `shapes`, an object of names and arrays of sizes. A shared symbol that this gives one size gets it in
 * every input. A fixed dimension keeps its symbol only if every input's dimension of that name now has its size.
 */
rabbet_status signature_fix_shapes(signature *ports, arena *memory, json_t *shapes, rabbet_error *error);
/** `sizes` gives a size for each of some symbols, or is NULL. */
void signature_fix_sizes(signature *ports, const json_t *sizes);

/** NULL when memory has run out. */
json_t *signature_to_json(const signature *ports);
rabbet_status signature_from_json(const json_t *json, arena *memory, signature *out_ports, rabbet_error *error);

json_t *entry_list_to_json(const entry_list *entries);
rabbet_status entry_list_from_json(const json_t *json, arena *memory, entry_list *out_entries, rabbet_error *error);

#endif
