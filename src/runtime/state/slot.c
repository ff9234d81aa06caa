/* The memory behind one piece of state. */
#include "runtime/state/slot.h"

#include "base/error.h"

#include <inttypes.h>
#include <string.h>

static const rabbet_tensor *bound_value(const rabbet_session *session, const state_slot *slot) {
    return &session->inputs[slot->input].value.tensor;
}

bool slot_has_room_to_grow(const state_slot *slot) {
    return slot->method == METHOD_GROW || (slot->method == METHOD_IN_PLACE && slot->role == ROLE_CACHE);
}

bool slot_is_started(const rabbet_session *session, const state_slot *slot) {
    return session->inputs[slot->input].value.bound;
}

int64_t slot_length(const rabbet_session *session, const state_slot *slot) {
    if (!slot_is_started(session, slot) || slot->axis == NO_AXIS)
        return 0;
    return slot_has_room_to_grow(slot) ? slot->length : bound_value(session, slot)->shape[slot->axis];
}

bool slot_holds(const rabbet_session *session, const state_slot *slot, const rabbet_tensor *tensor) {
    return (slot_is_started(session, slot) &&
            tensors_overlap(slot_has_room_to_grow(slot) ? slot->current : bound_value(session, slot), tensor)) ||
           (slot->compact && tensors_overlap(slot->compact, tensor));
}

typedef struct resized {
    rabbet_tensor tensor;
    int64_t shape[RABBET_MAX_RANK];
} resized;

/* The type of `like`, with another size on one axis, and no data. */
static const rabbet_tensor *resize(resized *result, const rabbet_tensor *like, size_t axis, int64_t size) {
    memcpy(result->shape, like->shape, like->rank * sizeof *like->shape);
    result->shape[axis] = size;
    result->tensor = (rabbet_tensor){.dtype = like->dtype, .rank = like->rank, .shape = result->shape};
    return &result->tensor;
}

/* Copies positions `from` to `to` of one axis between tensors that differ only in its size. No source gives zeros. */
static void copy_positions(const rabbet_tensor *target, const rabbet_tensor *source, size_t axis, int64_t from,
                           int64_t to) {
    size_t blocks = 1;
    size_t row = rabbet_dtype_bits(target->dtype) / 8;
    for (size_t i = 0; i < target->rank; i++)
        if (i != axis)
            *(i < axis ? &blocks : &row) *= (size_t)target->shape[i];
    for (size_t block = 0; from < to && row && block < blocks; block++) {
        char *place = (char *)target->data + (block * (size_t)target->shape[axis] + (size_t)from) * row;
        if (source)
            memmove(place, (const char *)source->data + (block * (size_t)source->shape[axis] + (size_t)from) * row,
                    (size_t)(to - from) * row);
        else
            memset(place, 0, (size_t)(to - from) * row);
    }
}

static void drop(rabbet_tensor **tensor) {
    rabbet_tensor_release(*tensor);
    *tensor = NULL;
}

static void adopt(rabbet_session *session, state_slot *slot, void *detached) {
    if (slot->adopted)
        session->table->free_output(session->model->loaded, slot->adopted);
    slot->adopted = detached;
}

static void promote_spare(rabbet_session *session, state_slot *slot) {
    rabbet_tensor *former = slot->current;
    slot->current = slot->spare;
    slot->spare = former;
    binding_set(&session->inputs[slot->input].value, slot->current);
    adopt(session, slot, NULL);
}

rabbet_status slot_check(const rabbet_session *session, const state_slot *slot, const rabbet_tensor *value,
                         rabbet_error *error) {
    const rabbet_port *info = session->ports->inputs.ports[slot->input];
    if (value->dtype != info->dtype || !port_accepts_shape(info, value->rank, value->shape))
        return fail(error, RABBET_TENSOR_MISMATCH, "state '%s' is %s, but the model expects %s", info->name,
                    tensor_format(value).text, port_format(info).text);
    if (slot->method == METHOD_IN_PLACE && slot->role == ROLE_CACHE && value->shape[slot->axis] > slot->capacity)
        return fail(error, RABBET_LIMIT_EXCEEDED,
                    "state '%s' has %" PRId64 " positions; the maximum length is %" PRId64, info->name,
                    value->shape[slot->axis], slot->capacity);
    return RABBET_OK;
}

/* Binds a cache with room, which a port of SHARING_GROWS sees as only `length` long. */
static void bind_with_room(binding *port_value, const state_slot *slot, int64_t length) {
    resized seen;
    resize(&seen, slot->current, slot->axis, slot->method == METHOD_GROW ? length : slot->current->shape[slot->axis]);
    seen.tensor.data = slot->current->data;
    shape_byte_size(seen.tensor.dtype, seen.tensor.rank, seen.shape, &seen.tensor.byte_size);
    binding_set(port_value, &seen.tensor);
}

static void set_length(rabbet_session *session, state_slot *slot, int64_t length) {
    slot->length = length;
    bind_with_room(&session->inputs[slot->input].value, slot, length);
}

/* Makes the spare buffer one with the room for `length` positions of the shape of `like`. */
static rabbet_status reserve_room(state_slot *slot, const rabbet_tensor *like, int64_t length, rabbet_error *error) {
    resized roomy;
    resize(&roomy, like, slot->axis, (int64_t)grown_room((size_t)length));
    drop(&slot->spare);
    return tensor_create(like->dtype, like->rank, roomy.shape, &slot->spare, error);
}

static void move_to_spare(rabbet_session *session, state_slot *slot, const rabbet_tensor *source, int64_t length) {
    copy_positions(slot->spare, source, slot->axis, 0, length);
    drop(&slot->current);
    slot->current = slot->spare;
    slot->spare = NULL;
    set_length(session, slot, length);
}

/* The room is large and mostly untouched, so the buffer is kept and only what was used is cleared. */
static rabbet_status start_with_room(rabbet_session *session, state_slot *slot, const rabbet_tensor *value,
                                     rabbet_error *error) {
    resized roomy;
    int64_t length = value->shape[slot->axis];
    resize(&roomy, value, slot->axis,
           slot->method == METHOD_GROW ? (int64_t)grown_room((size_t)length) : slot->capacity);
    if (!slot->current || !tensors_alike(slot->current, &roomy.tensor)) {
        rabbet_tensor *fresh;
        TRY(tensor_create(value->dtype, value->rank, roomy.shape, &fresh, error));
        drop(&slot->current);
        slot->current = fresh;
        slot->length = 0;
    }
    copy_positions(slot->current, value->data ? value : NULL, slot->axis, 0, length);
    copy_positions(slot->current, NULL, slot->axis, length, slot->length);
    set_length(session, slot, length);
    return RABBET_OK;
}

rabbet_status slot_start(rabbet_session *session, state_slot *slot, const rabbet_tensor *value, rabbet_error *error) {
    TRY(slot_check(session, slot, value, error));
    if (slot_has_room_to_grow(slot)) {
        TRY(start_with_room(session, slot, value, error));
    } else {
        /* A static cache is large, and in place it needs no second buffer. */
        if (slot->is_static && slot->method == METHOD_IN_PLACE && !slot->spare) {
            slot->spare = slot->current;
            slot->current = NULL;
        }
        TRY(tensor_reserve(&slot->spare, value, error));
        if (value->data)
            memmove(slot->spare->data, value->data, slot->spare->byte_size);
        else
            slot_fill_with_zeros(session->ports->inputs.ports[slot->input], slot->spare);
        promote_spare(session, slot);
    }
    slot->guessed_axis = NO_AXIS;
    session->outputs[slot->output].has_result = false;
    return RABBET_OK;
}

void slot_clear(rabbet_session *session, state_slot *slot) {
    binding_set(&session->inputs[slot->input].value, NULL);
    session->outputs[slot->output].has_result = false;
    slot->provisional = slot->from_run = false;
    adopt(session, slot, NULL);
}

static rabbet_status copy_first(const rabbet_tensor *source, size_t axis, int64_t length, rabbet_tensor **target,
                                rabbet_error *error) {
    resized shorter;
    TRY(tensor_reserve(target, resize(&shorter, source, axis, length), error));
    copy_positions(*target, source, axis, 0, length);
    return RABBET_OK;
}

rabbet_status slot_view(const rabbet_session *session, state_slot *slot, const rabbet_tensor **out_value,
                        rabbet_error *error) {
    *out_value = slot_is_started(session, slot) ? bound_value(session, slot) : NULL;
    if (*out_value && slot_has_room_to_grow(slot)) {
        TRY(copy_first(slot->current, slot->axis, slot->length, &slot->compact, error));
        *out_value = slot->compact;
    }
    return RABBET_OK;
}

rabbet_status slot_truncate(rabbet_session *session, state_slot *slot, int64_t length, rabbet_error *error) {
    session->outputs[slot->output].has_result = false;
    if (slot_has_room_to_grow(slot)) {
        copy_positions(slot->current, NULL, slot->axis, length, slot->length);
        set_length(session, slot, length);
        return RABBET_OK;
    }
    TRY(copy_first(bound_value(session, slot), slot->axis, length, &slot->spare, error));
    promote_spare(session, slot);
    return RABBET_OK;
}

rabbet_status slot_bind_output(rabbet_session *session, state_slot *slot, int64_t tokens, rabbet_error *error) {
    binding *target = &session->outputs[slot->output].target;
    if (slot->method == METHOD_IN_PLACE) {
        binding_set(target, slot->current);
    } else if (slot->method == METHOD_GROW && !slot->length) {
        binding_set(target, NULL);
    } else if (slot->method == METHOD_GROW) {
        if (slot->current->shape[slot->axis] != (int64_t)grown_room((size_t)(slot->length + tokens))) {
            TRY(reserve_room(slot, slot->current, slot->length + tokens, error));
            move_to_spare(session, slot, slot->current, slot->length);
        }
        bind_with_room(target, slot, slot->length + tokens);
    } else if (slot->method == METHOD_SWAP) {
        const rabbet_port *info = session->ports->outputs.ports[slot->output];
        TRY(tensor_reserve(
            &slot->spare,
            &(rabbet_tensor){.dtype = bound_value(session, slot)->dtype, .rank = info->rank, .shape = info->shape},
            error));
        binding_set(target, slot->spare);
    }
    return RABBET_OK;
}

rabbet_status slot_reserve(rabbet_session *session, state_slot *slot, rabbet_error *error) {
    const rabbet_tensor *result = &session->outputs[slot->output].result;
    if (slot->method == METHOD_GROW && !slot->length) {
        TRY(slot_check(session, slot, result, error));
        return reserve_room(slot, result, result->shape[slot->axis], error);
    }
    return slot->method == METHOD_COPY ? tensor_reserve(&slot->spare, result, error) : RABBET_OK;
}

void slot_commit(rabbet_session *session, state_slot *slot, int64_t tokens) {
    const rabbet_tensor *result = &session->outputs[slot->output].result;
    slot->guessed_axis = NO_AXIS;
    slot->from_run = true;
    if (slot->method == METHOD_IN_PLACE) {
        slot->length += slot_has_room_to_grow(slot) ? tokens : 0;
    } else if (slot->method == METHOD_GROW && slot->length) {
        set_length(session, slot, slot->length + tokens);
    } else if (slot->method == METHOD_GROW) {
        move_to_spare(session, slot, result, result->shape[slot->axis]);
    } else if (slot->method == METHOD_ADOPT || slot->method == METHOD_BORROW) {
        binding_set(&session->inputs[slot->input].value, result);
        adopt(session, slot,
              slot->method == METHOD_ADOPT ? session->table->detach_output(session->vendor, slot->output) : NULL);
    } else {
        if (slot->method == METHOD_COPY)
            slot_copy_result(slot, result, slot->spare->data);
        promote_spare(session, slot);
    }
}

rabbet_status slot_trim(rabbet_session *session, state_slot *slot, rabbet_error *error) {
    bool started = slot_is_started(session, slot);
    if (started && slot->method == METHOD_BORROW)
        TRY(slot_start(session, slot, bound_value(session, slot), error));
    if (!started || slot->adopted)
        drop(&slot->current);
    drop(&slot->spare);
    drop(&slot->compact);
    binding_set(&session->outputs[slot->output].target, NULL);
    return RABBET_OK;
}

void slot_destroy(rabbet_session *session, state_slot *slot) {
    adopt(session, slot, NULL);
    drop(&slot->current);
    drop(&slot->spare);
    drop(&slot->compact);
}
