/* Reading a program's plan. */
#include "executorch/plan.h"

#include "base/error.h"
#include "base/limits.h"
#include "formats/json_file.h"
#include "platform/folder.h"
#include "tensor/dtype.h"

#include <stdio.h>

#define fail_damaged(error) fail(error, RABBET_CORRUPT_METADATA, "the plan of the program is damaged")

blob_name plan_blob_name(size_t index) {
    blob_name name;
    snprintf(name.text, sizeof name.text, "delegate-%zu", index);
    return name;
}

/* -1 becomes PLAN_NONE. */
static size_t size_at(const json_t *array, size_t index) {
    return (size_t)json_integer_value(json_array_get(array, index));
}

static rabbet_status read_cells(program_plan *plan, const json_t *cells, rabbet_error *error) {
    plan->cells = arena_array(&plan->memory, json_array_size(cells), sizeof *plan->cells);
    if (!plan->cells)
        return fail_memory(error);
    for (; plan->cell_count < json_array_size(cells); plan->cell_count++) {
        const json_t *cell = json_array_get(cells, plan->cell_count);
        size_t kind = size_at(cell, 0);
        size_t size = size_at(cell, 1);
        size_t offset = size_at(cell, 2);
        bool stored = offset != PLAN_NONE;
        if (kind > CELL_VARIABLE ||
            (stored ? offset > plan->data.size || size > plan->data.size - offset : kind == CELL_CONSTANT && size))
            return fail_damaged(error);
        mapping first_value = stored && size ? (mapping){plan->data.bytes + offset, size} : (mapping){0};
        plan->cells[plan->cell_count] = (plan_cell){(cell_kind)kind, size, first_value, PLAN_NONE, 0};
    }
    return RABBET_OK;
}

static rabbet_status read_operand(program_plan *plan, const json_t *json, operand *item, rabbet_error *error) {
    const json_t *sizes = json_array_get(json, 3);
    size_t rank = json_array_size(sizes);
    int64_t *shape = arena_array(&plan->memory, rank, sizeof *shape);
    if (!shape)
        return fail_memory(error);
    for (size_t axis = 0; axis < rank; axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    rabbet_dtype dtype = dtype_from_onnx((int64_t)size_at(json, 1));
    *item = (operand){size_at(json, 0),
                      json_is_true(json_array_get(json, 2)),
                      {.struct_size = sizeof item->type, .dtype = dtype, .rank = rank, .shape = shape}};
    bool valid = item->cell < plan->cell_count && dtype && rank <= RABBET_MAX_RANK &&
                 shape_byte_size(dtype, rank, shape, &item->type.byte_size);
    return valid ? RABBET_OK : fail_damaged(error);
}

static rabbet_status read_operands(program_plan *plan, const json_t *owner, const char *key, operand_list *list,
                                   rabbet_error *error) {
    const json_t *array = json_object_get(owner, key);
    list->items = arena_array(&plan->memory, json_array_size(array), sizeof *list->items);
    if (!list->items)
        return fail_memory(error);
    for (; list->count < json_array_size(array); list->count++)
        TRY(read_operand(plan, json_array_get(array, list->count), &list->items[list->count], error));
    return RABBET_OK;
}

static rabbet_status read_step(program_plan *plan, const json_t *json, plan_step *step, rabbet_error *error) {
    step->blob = (size_t)json_integer_value(json_object_get(json, "blob"));
    TRY(read_operands(plan, json, "inputs", &step->inputs, error));
    TRY(read_operands(plan, json, "outputs", &step->outputs, error));
    bool is_copy = step->blob == PLAN_NONE;
    if (is_copy ? step->inputs.count != 1 || step->outputs.count != 1 : step->blob >= plan->blob_count)
        return fail_damaged(error);
    for (size_t i = 0; i < step->outputs.count; i++)
        if (plan->cells[step->outputs.items[i].cell].kind != (is_copy ? CELL_VARIABLE : CELL_TRANSIENT))
            return fail_damaged(error);
    return RABBET_OK;
}

static rabbet_status read_method(program_plan *plan, const json_t *json, plan_method *method, rabbet_error *error) {
    TRY(read_operands(plan, json, "inputs", &method->inputs, error));
    TRY(read_operands(plan, json, "outputs", &method->outputs, error));
    for (size_t i = 0; i < method->outputs.count; i++) {
        plan_cell *cell = &plan->cells[method->outputs.items[i].cell];
        cell->output = cell->kind == CELL_TRANSIENT && !cell->output_count++ ? i : PLAN_NONE;
    }
    const json_t *steps = json_object_get(json, "steps");
    method->steps = arena_array(&plan->memory, json_array_size(steps), sizeof *method->steps);
    if (!method->steps)
        return fail_memory(error);
    for (; method->step_count < json_array_size(steps); method->step_count++)
        TRY(read_step(plan, json_array_get(steps, method->step_count), &method->steps[method->step_count], error));
    return RABBET_OK;
}

rabbet_status plan_read(program_plan *plan, const char *folder, rabbet_error *error) {
    *plan = (program_plan){0};
    path_buffer path;

    TRY(path_format(&path, error, "%s/" PLAN_DATA_FILE, folder));
    TRY(file_map_path(path.text, &plan->data, error));
    TRY(path_format(&path, error, "%s/" PLAN_FILE, folder));
    json_auto_t *json = NULL;
    TRY(json_file_read(path.text, &json, error));
    size_t blob_count = (size_t)json_integer_value(json_object_get(json, "blobs"));
    if (blob_count > LIMIT_ARTEFACTS)
        return fail_damaged(error);
    plan->blob_count = blob_count;
    TRY(read_cells(plan, json_object_get(json, "cells"), error));
    const json_t *methods = json_object_get(json, "methods");
    plan->methods = arena_array(&plan->memory, json_array_size(methods), sizeof *plan->methods);
    if (!plan->methods)
        return fail_memory(error);
    for (; plan->method_count < json_array_size(methods); plan->method_count++)
        TRY(read_method(plan, json_array_get(methods, plan->method_count), &plan->methods[plan->method_count], error));
    return RABBET_OK;
}

void plan_destroy(program_plan *plan) {
    file_unmap(&plan->data);
    arena_free(&plan->memory);
}
