/* Following the data through one method.
 *
 * The exporter says some things only by giving two values the same place in its arenas: that one is a view of the
 * other, or that a call writes straight into a buffer. So it is places that are followed here, not values. A place that
 * is used before anything has been put there is a variable.
 */
#include "executorch/lower.h"

#include "base/checked.h"
#include "base/error.h"
#include "executorch/plan.h"

#include <inttypes.h>
#include <stdlib.h>

/* Where the exporter's share_mutable_buffers puts the buffers that all methods see. */
enum {
    SHARED_ARENA = 2
};

typedef struct place {
    /** Of the values that start here, one with a first value if there is any. */
    const pte_value *owner;
    /** A value that starts elsewhere has some of the same bytes. */
    bool overlapped;
    /** What it holds at this point of the method, and the value that put it there; NULL if nothing has. */
    const pte_value *holds;
    size_t cell;
    cell_kind kind;
    /** For a transient: how many of the method's writes had been made when it was filled. */
    size_t filled_at;
} place;

typedef struct lowering {
    plan_builder *plan;
    const pte_method *method;
    /** For each value. */
    place **places;
    json_t *steps;
    /** The transients written so far, in order. */
    const pte_value **writes;
    size_t write_count;
} lowering;

static int compare_places(const void *left, const void *right) {
    const pte_value *a = *(const pte_value *const *)left;
    const pte_value *b = *(const pte_value *const *)right;
    if (a->arena != b->arena)
        return a->arena < b->arena ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void share_places(lowering *state, const pte_value **sorted, size_t count) {
    place *current = NULL;
    place *furthest = NULL;
    uint64_t furthest_end = 0;
    for (size_t i = 0; i < count; i++) {
        const pte_value *value = sorted[i];
        place **own = &state->places[value - state->method->values];
        if (!current || compare_places(&sorted[i - 1], &sorted[i]) != 0)
            current = *own;
        *own = current;
        if (value->data.bytes)
            current->owner = value;
        bool same_arena = furthest && furthest->owner->arena == value->arena;
        if (same_arena && furthest != current && value->offset < furthest_end)
            furthest->overlapped = current->overlapped = true;
        if (!same_arena || value->offset + value->byte_size > furthest_end) {
            furthest = current;
            furthest_end = value->offset + value->byte_size;
        }
    }
}

static rabbet_status find_places(lowering *state, rabbet_error *error) {
    const pte_method *method = state->method;
    arena *memory = &state->plan->memory;
    place *places = arena_array(memory, method->value_count, sizeof *places);
    const pte_value **sorted = arena_array(memory, method->value_count, sizeof(const pte_value *));
    state->places = arena_array(memory, method->value_count, sizeof(place *));
    if (!places || !sorted || !state->places)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < method->value_count; i++) {
        places[i].owner = &method->values[i];
        state->places[i] = &places[i];
        if (method->values[i].arena && method->values[i].byte_size)
            sorted[count++] = &method->values[i];
    }
    qsort(sorted, count, sizeof(const pte_value *), compare_places);
    share_places(state, sorted, count);
    return RABBET_OK;
}

static rabbet_status add_cell(plan_builder *plan, cell_kind kind, const pte_value *value, size_t *out_cell,
                              rabbet_error *error) {
    json_int_t offset = -1;
    if (kind != CELL_TRANSIENT && value->data.size) {
        plan->parts = arena_grow(&plan->memory, plan->parts, plan->part_count, sizeof *plan->parts);
        if (!plan->parts)
            return fail_memory(error);
        plan->parts[plan->part_count++] = value->data;
        offset = (json_int_t)plan->data_size;
        plan->data_size += round_up(value->data.size, PLAN_DATA_ALIGNMENT);
    }
    *out_cell = json_array_size(plan->cells);
    json_t *cell = json_pack("[i, I, I]", kind, (json_int_t)value->byte_size, offset);
    return json_array_append_new(plan->cells, cell) == 0 ? RABBET_OK : fail_memory(error);
}

static rabbet_status find_or_add_cell(plan_builder *plan, const char *identity, cell_kind kind, const pte_value *value,
                                      size_t *out_cell, rabbet_error *error) {
    if (!identity)
        return fail_memory(error);
    const size_t *known = name_map_get(&plan->known, identity);
    if (known) {
        *out_cell = *known;
        return RABBET_OK;
    }
    TRY(add_cell(plan, kind, value, out_cell, error));
    known = arena_copy(&plan->memory, out_cell, sizeof *out_cell);
    return known && name_map_put(&plan->known, &plan->memory, identity, known) ? RABBET_OK : fail_memory(error);
}

/* Gives a cell to a place that nothing has been put in. */
static rabbet_status settle(lowering *state, place *spot, rabbet_error *error) {
    plan_builder *plan = state->plan;
    const pte_value *value = spot->holds = spot->owner;
    if (!value->byte_size || (value->data.bytes && !value->arena)) {
        spot->kind = CELL_CONSTANT;
        const char *identity = arena_format(&plan->memory, "%p %zu", (const void *)value->data.bytes, value->byte_size);
        return find_or_add_cell(plan, identity, CELL_CONSTANT, value, &spot->cell, error);
    }
    if (!value->arena || value->dynamic || spot->overlapped)
        return fail(error, RABBET_UNSUPPORTED, "it reads value %td, %s, which no call has written",
                    value - state->method->values, type_format(value->dtype, value->rank, value->shape, NULL).text);
    spot->kind = CELL_VARIABLE;
    plan->has_variables = true;
    if (value->arena != SHARED_ARENA)
        return add_cell(plan, CELL_VARIABLE, value, &spot->cell, error);
    const char *identity =
        arena_format(&plan->memory, "shared %" PRIu64 " %zu %.200s", value->offset, value->byte_size, value->name);
    return find_or_add_cell(plan, identity, CELL_VARIABLE, value, &spot->cell, error);
}

/* A blob may have a number as a vector of one, where the method has a scalar. */
static bool is_one_element(rabbet_dtype dtype, size_t rank, const int64_t *shape) {
    size_t size;
    return rank != RABBET_UNKNOWN_RANK && shape_byte_size(dtype, rank, shape, &size) &&
           size == rabbet_dtype_bits(dtype) / 8;
}

/* Appends the operand, in the shape that `blob_port` takes, if there is one. */
static rabbet_status add_operand(json_t *list, size_t cell, const pte_value *value, const rabbet_port *blob_port,
                                 rabbet_error *error) {
    size_t rank = value->rank;
    const int64_t *shape = value->shape;
    if (blob_port && !value->dynamic && is_one_element(value->dtype, rank, shape) &&
        is_one_element(value->dtype, blob_port->rank, blob_port->shape)) {
        rank = blob_port->rank;
        shape = blob_port->shape;
    }
    /* A port without a type takes any: its backend converts. */
    if (blob_port &&
        ((blob_port->dtype && blob_port->dtype != value->dtype) || !port_accepts_shape(blob_port, rank, shape)))
        return fail(error, RABBET_TENSOR_MISMATCH, "it has %s where its delegate's %s is %s",
                    type_format(value->dtype, rank, shape, NULL).text, blob_port->name, port_format(blob_port).text);
    json_t *item = json_pack("[I, i, b, o]", (json_int_t)cell, value->dtype, value->dynamic, json_sizes(shape, rank));
    return json_array_append_new(list, item) == 0 ? RABBET_OK : fail_memory(error);
}

/* Places are reused, so a view into the middle of a result can start where an older value did. */
static bool is_overwritten(const lowering *state, const place *spot, const pte_value *view) {
    for (size_t i = spot->filled_at; spot->kind == CELL_TRANSIENT && view->arena && i < state->write_count; i++) {
        const pte_value *later = state->writes[i];
        if (later->arena == view->arena && later->byte_size && later->offset < view->offset + view->byte_size &&
            view->offset < later->offset + later->byte_size)
            return true;
    }
    return false;
}

static rabbet_status add_read(lowering *state, json_t *list, size_t index, const rabbet_port *blob_port,
                              rabbet_error *error) {
    const pte_value *value = &state->method->values[index];
    place *spot = state->places[index];
    if (!spot->holds)
        TRY(settle(state, spot, error));
    const pte_value *held = spot->holds;
    if (held != value &&
        (held->byte_size != value->byte_size || held->dynamic || value->dynamic || is_overwritten(state, spot, value)))
        return fail(error, RABBET_UNSUPPORTED, "its value %zu is a view of only a part of another", index);
    return add_operand(list, spot->cell, value, blob_port, error);
}

static rabbet_status add_step(lowering *state, json_int_t blob, json_t *inputs, json_t *outputs, rabbet_error *error) {
    json_t *step = json_pack("{s:I, s:O, s:O}", "blob", blob, "inputs", inputs, "outputs", outputs);
    return json_array_append_new(state->steps, step) == 0 ? RABBET_OK : fail_memory(error);
}

static rabbet_status add_copy(lowering *state, json_t *source, size_t destination, rabbet_error *error) {
    json_auto_t *outputs = json_array();
    TRY(add_read(state, outputs, destination, NULL, error));
    if (!state->method->values[destination].byte_size)
        return RABBET_OK;
    if (state->places[destination]->kind != CELL_VARIABLE)
        return fail(error, RABBET_UNSUPPORTED, "its aten::copy_ writes to an input or a result, not to a buffer");
    return add_step(state, -1, source, outputs, error);
}

/* The arguments are the destination, the source, a flag, and the destination again as the result. */
static rabbet_status lower_copy(lowering *state, pte_indices arguments, rabbet_error *error) {
    const pte_value *to = &state->method->values[arguments.items[0]];
    const pte_value *from = &state->method->values[arguments.items[1]];
    if (to->dtype != from->dtype || !shapes_equal(to->rank, to->shape, from->rank, from->shape))
        return fail(error, RABBET_UNSUPPORTED, "its aten::copy_ converts or broadcasts %s to %s",
                    type_format(from->dtype, from->rank, from->shape, NULL).text,
                    type_format(to->dtype, to->rank, to->shape, NULL).text);
    json_auto_t *source = json_array();
    TRY(add_read(state, source, arguments.items[1], NULL, error));
    TRY(add_copy(state, source, arguments.items[0], error));
    if (arguments.count > 3)
        state->places[arguments.items[3]] = state->places[arguments.items[0]];
    return RABBET_OK;
}

/* A result for a variable has a cell of its own too, and is copied afterwards: the call may be reading the variable. */
static rabbet_status add_write(lowering *state, json_t *list, size_t index, const rabbet_port *blob_port,
                               rabbet_error *error) {
    const pte_value *value = &state->method->values[index];
    place *spot = state->places[index];
    size_t cell;
    TRY(add_cell(state->plan, CELL_TRANSIENT, value, &cell, error));
    if (!spot->holds && value->arena == SHARED_ARENA && value->name[0])
        TRY(settle(state, spot, error));
    if (spot->kind != CELL_VARIABLE) {
        state->writes = arena_grow(&state->plan->memory, state->writes, state->write_count, sizeof(const pte_value *));
        if (!state->writes)
            return fail_memory(error);
        state->writes[state->write_count++] = value;
        *spot = (place){.owner = spot->owner,
                        .holds = value,
                        .cell = cell,
                        .kind = CELL_TRANSIENT,
                        .filled_at = state->write_count};
    }
    return add_operand(list, cell, value, blob_port, error);
}

static rabbet_status lower_call(lowering *state, pte_indices arguments, const imported_blob *blob,
                                rabbet_error *error) {
    const port_list *takes = &blob->ports.inputs;
    const port_list *gives = &blob->ports.outputs;
    if (arguments.count != takes->count + gives->count)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "it passes %zu arguments to a delegate of %zu inputs and %zu outputs", arguments.count,
                    takes->count, gives->count);
    const size_t *results = arguments.items + takes->count;
    json_auto_t *inputs = json_array();
    json_auto_t *outputs = json_array();
    for (size_t i = 0; i < takes->count; i++)
        TRY(add_read(state, inputs, arguments.items[i], takes->ports[i], error));
    for (size_t i = 0; i < gives->count; i++)
        TRY(add_write(state, outputs, results[i], gives->ports[i], error));
    TRY(add_step(state, (json_int_t)blob->index, inputs, outputs, error));
    for (size_t i = 0; i < gives->count; i++) {
        if (state->places[results[i]]->kind != CELL_VARIABLE)
            continue;
        json_auto_t *source = json_pack("[O]", json_array_get(outputs, i));
        TRY(add_copy(state, source, results[i], error));
    }
    return RABBET_OK;
}

rabbet_status lower_method(plan_builder *plan, const pte_method *method, const imported_blob *const *blobs,
                           json_t **out_method, rabbet_error *error) {
    plan->cells = plan->cells ? plan->cells : json_array();
    json_auto_t *inputs = json_array();
    json_auto_t *outputs = json_array();
    json_auto_t *steps = json_array();
    lowering state = {.plan = plan, .method = method, .steps = steps};
    TRY(find_places(&state, error));
    /* A number among the inputs is a constant: the export was made for that one value. */
    for (size_t i = 0; i < method->inputs.count; i++) {
        size_t index = method->inputs.items[i];
        TRY(method->values[index].data.bytes && !method->values[index].arena
                ? add_read(&state, inputs, index, NULL, error)
                : add_write(&state, inputs, index, NULL, error));
    }
    for (size_t i = 0; i < method->step_count; i++)
        TRY(blobs[i] ? lower_call(&state, method->steps[i].arguments, blobs[i], error)
                     : lower_copy(&state, method->steps[i].arguments, error));
    for (size_t i = 0; i < method->outputs.count; i++)
        TRY(add_read(&state, outputs, method->outputs.items[i], NULL, error));
    *out_method = json_pack("{s:O, s:O, s:O}", "inputs", inputs, "outputs", outputs, "steps", steps);
    return *out_method ? RABBET_OK : fail_memory(error);
}

void plan_builder_destroy(plan_builder *plan) {
    json_decref(plan->cells);
    arena_free(&plan->memory);
}
