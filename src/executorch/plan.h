/* The plan of a program: what the worker makes of a .pte file, and all that the application reads of it.
 *
 * Data lives in cells. A cell is a constant, a variable that each session keeps, or a transient: an input or the result
 * of one call, which stays where its owner has it. An operand is a cell seen with a type and a shape.
 *
 * The file is JSON:
 *     plan     {"blobs": count, "cells": [cell], "methods": [method, or null for an entry that cannot run]}
 *     cell     [kind, byte size, offset of its first value in the data file or -1 for zeros]
 *     method   {"inputs": [operand], "outputs": [operand], "steps": [step]}
 *     step     {"blob": index or -1 for a copy, "inputs": [operand], "outputs": [operand]}
 *     operand  [cell, type, whether the shape is only a bound, [size]]
 */
#ifndef RABBET_EXECUTORCH_PLAN_H
#define RABBET_EXECUTORCH_PLAN_H

#include "platform/file.h"
#include "tensor/signature.h"

#define PLAN_FILE "program.json"
#define PLAN_DATA_FILE "program.data"
#define PLAN_NONE SIZE_MAX

typedef enum cell_kind {
    CELL_TRANSIENT,
    CELL_CONSTANT,
    CELL_VARIABLE,
} cell_kind;

typedef struct plan_cell {
    cell_kind kind;
    size_t byte_size;
    /** Its `bytes` are NULL for zeros. */
    mapping first_value;
    /** Where it is among its method's outputs, if it is a transient that is there once; otherwise PLAN_NONE. */
    size_t output;
    size_t output_count;
} plan_cell;

typedef struct operand {
    size_t cell;
    bool dynamic;
    /** Without data. */
    rabbet_tensor type;
} operand;

typedef struct operand_list {
    operand *items;
    size_t count;
} operand_list;

typedef struct plan_step {
    /** PLAN_NONE for a copy, which has one input and one output. */
    size_t blob;
    operand_list inputs;
    operand_list outputs;
} plan_step;

typedef struct plan_method {
    operand_list inputs;
    operand_list outputs;
    plan_step *steps;
    size_t step_count;
} plan_method;

typedef struct program_plan {
    arena memory;
    mapping data;
    size_t blob_count;
    plan_cell *cells;
    size_t cell_count;
    /** One for each entry. */
    plan_method *methods;
    size_t method_count;
} program_plan;

/** The stem of the names of one blob's files. */
typedef struct blob_name {
    char text[32];
} blob_name;

blob_name plan_blob_name(size_t index);

/** Checks every index and range within the plan. Destroy the plan even after a failure. */
rabbet_status plan_read(program_plan *plan, const char *folder, rabbet_error *error);
void plan_destroy(program_plan *plan);

#endif
