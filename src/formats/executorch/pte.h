/* An ExecuTorch program, as its .pte file has it. Every index and range in it has been checked. */
#ifndef RABBET_FORMATS_EXECUTORCH_PTE_H
#define RABBET_FORMATS_EXECUTORCH_PTE_H

#include "formats/executorch/delegate.h"
#include "formats/flatbuffer.h"
#include "platform/file.h"

typedef struct pte_value {
    /** For a value that rabbet cannot hold, what it is, such as "a string"; otherwise NULL. */
    const char *unusable;
    /** A number or a bool is a constant of rank 0. */
    rabbet_dtype dtype;
    size_t rank;
    const int64_t *shape;
    size_t byte_size;
    /** The shape is only an upper bound. */
    bool dynamic;
    /** The value of a constant, or the first one of a tensor that has a place. Otherwise its `bytes` are NULL. */
    mapping data;
    /** Its place in the exporter's plan of memory. Arena 0 is no place. */
    uint32_t arena;
    uint64_t offset;
    /** Of a mutated buffer, if the exporter was asked for it; otherwise "". */
    const char *name;
} pte_value;

/** Indices of a method's values. */
typedef struct pte_indices {
    const size_t *items;
    size_t count;
} pte_indices;

typedef struct pte_delegate {
    const char *id;
    const delegate_kind *kind;
    mapping blob;
    named_bytes *specs;
    size_t spec_count;
    /** What its specs name, if its kind has a format; otherwise NULL. */
    const char *device;
} pte_delegate;

/** An operator that no delegate took. */
typedef struct pte_kernel {
    const char *name;
    size_t uses;
} pte_kernel;

/** A call of a delegate, or with none a copy from the second argument to the first. */
typedef struct pte_step {
    const pte_delegate *delegate;
    /** A delegate's inputs, then its outputs. Only its blob knows how many there are of each. */
    pte_indices arguments;
} pte_step;

typedef struct pte_method {
    const char *name;
    /** Why rabbet cannot run it, in which case some steps are missing; otherwise NULL. */
    const char *obstacle;
    pte_value *values;
    size_t value_count;
    pte_indices inputs;
    pte_indices outputs;
    pte_delegate *delegates;
    size_t delegate_count;
    pte_kernel *kernels;
    size_t kernel_count;
    pte_step *steps;
    size_t step_count;
    size_t instruction_count;
    /** The first delegate that it calls, or NULL. */
    const pte_delegate *first_call;
    bool has_variables;
} pte_method;

typedef struct pte_program {
    pte_method *methods;
    size_t method_count;
    named_bytes *named_data;
    size_t named_data_count;
} pte_program;

/** The program lives in `memory`, and points into the file. */
rabbet_status pte_read(mapping file, arena *memory, pte_program *out_program, rabbet_error *error);

/* For the files of the reader. A bad index or range marks `buffer` as damaged. */

typedef struct pte_reader {
    flatbuffer buffer;
    arena *memory;
    mapping *segments;
    size_t segment_count;
    flat_vector inline_constants;
    flat_vector inline_blobs;
    flat_table constants;
    flat_vector initial_values;
} pte_reader;

mapping pte_segment(pte_reader *reader, uint64_t index);
mapping pte_slice(pte_reader *reader, mapping whole, uint64_t offset, uint64_t size);
rabbet_status pte_read_value(pte_reader *reader, flat_table table, pte_value *value, rabbet_error *error);
rabbet_status pte_read_method(pte_reader *reader, flat_table table, pte_method *method, rabbet_error *error);

#endif
