/* The saved form of a session's state: a preamble, a JSON header, the tensors' bytes, and a checksum of all that. */
#include "formats/tensors/saved_state.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/limits.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

typedef struct preamble {
    char magic[8];
    uint32_t version;
    uint32_t header_size;
} preamble;

static const char magic[8] = "RBSTATE";
enum {
    CHECKSUM_BYTES = sizeof(checksum) - 1
};

static json_t *describe(const rabbet_tensor *tensor) {
    if (!tensor)
        return json_null();
    return json_pack("{s:s, s:o}", "dtype", rabbet_dtype_name(tensor->dtype), "shape",
                     json_sizes(tensor->shape, tensor->rank));
}

/* The tensors in the order of their bytes: the state, the mask, and the tokens. */
static const rabbet_tensor *tensor_at(const saved_state *state, size_t index) {
    return index < state->count ? state->pairs[index].tensor : index == state->count ? state->hidden : state->tokens;
}

static rabbet_status assemble(const saved_state *state, const char *header, rabbet_tensor **out_bytes,
                              rabbet_error *error) {
    preamble start = {.version = SAVED_STATE_VERSION, .header_size = (uint32_t)strlen(header)};
    memcpy(start.magic, magic, sizeof magic);
    size_t size = sizeof start + start.header_size;
    for (size_t i = 0; i < state->count + 2; i++)
        size += tensor_at(state, i) ? tensor_at(state, i)->byte_size : 0;
    TRY(tensor_create(RABBET_UINT8, 1, &(int64_t){(int64_t)(size + CHECKSUM_BYTES)}, out_bytes, error));
    char *at = mempcpy(mempcpy((*out_bytes)->data, &start, sizeof start), header, start.header_size);
    for (size_t i = 0; i < state->count + 2; i++)
        if (tensor_at(state, i))
            at = mempcpy(at, tensor_at(state, i)->data, tensor_at(state, i)->byte_size);
    memcpy(at, checksum_of((*out_bytes)->data, size).hex, CHECKSUM_BYTES);
    return RABBET_OK;
}

rabbet_status saved_state_write(const saved_state *state, rabbet_tensor **out_bytes, rabbet_error *error) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < state->count; i++)
        tensors = json_push(tensors, json_pack("{s:s, s:s, s:o}", "input", state->pairs[i].input, "output",
                                               state->pairs[i].output, "tensor", describe(state->pairs[i].tensor)));
    json_auto_t *header = json_pack("{s:s, s:s?, s:s, s:b, s:I, s:b, s:b, s:o, s:o, s:o}", "model", state->model,
                                    "adapter", state->adapter, "encoder_inputs", state->encoder_inputs, "long_tables",
                                    state->long_tables, "position", (json_int_t)state->position, "needs_mask",
                                    state->needs_mask, "needs_positions", state->needs_positions, "state", tensors,
                                    "hidden", describe(state->hidden), "tokens", describe(state->tokens));
    char *text = json_write(header, JSON_COMPACT);
    rabbet_status status = text ? assemble(state, text, out_bytes, error) : fail_memory(error);
    free(text);
    return status;
}

/* Takes the tensor's bytes off the front of `rest`. */
static rabbet_status read_tensor(const json_t *json, mapping *rest, arena *memory, const rabbet_tensor **out_tensor,
                                 rabbet_error *error) {
    if (json_is_null(json))
        return RABBET_OK;
    const json_t *sizes = json_object_get(json, "shape");
    rabbet_tensor *tensor = arena_array(memory, 1, sizeof *tensor);
    int64_t *shape = arena_array(memory, json_array_size(sizes), sizeof *shape);
    if (!tensor || !shape)
        return fail_memory(error);
    *tensor = (rabbet_tensor){sizeof *tensor,         dtype_from_name(json_text_at(json, "dtype")),
                              (void *)rest->bytes,    0,
                              json_array_size(sizes), shape};
    for (size_t axis = 0; axis < tensor->rank; axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    if (!tensor->dtype || tensor->rank > RABBET_MAX_RANK ||
        !shape_byte_size(tensor->dtype, tensor->rank, shape, &tensor->byte_size) || tensor->byte_size > rest->size)
        return fail(error, RABBET_CORRUPT_METADATA, "the saved state describes a tensor that it does not hold");
    *rest = (mapping){rest->bytes + tensor->byte_size, rest->size - tensor->byte_size};
    *out_tensor = tensor;
    return RABBET_OK;
}

static rabbet_status read_contents(const json_t *header, mapping rest, arena *memory, saved_state *state,
                                   rabbet_error *error) {
    const json_t *tensors = json_object_get(header, "state");
    const json_t *adapter = json_object_get(header, "adapter");
    const json_t *tokens = json_object_get(header, "tokens");
    json_int_t position = json_integer_value(json_object_get(header, "position"));
    if (!json_is_array(tensors) || position < 0)
        return fail(error, RABBET_CORRUPT_METADATA, "the saved state's header is not valid");
    *state = (saved_state){
        .model = arena_string(memory, json_text_at(header, "model")),
        .adapter = json_is_string(adapter) ? arena_string(memory, json_string_value(adapter)) : NULL,
        .encoder_inputs = arena_string(memory, json_text_at(header, "encoder_inputs")),
        .long_tables = json_is_true(json_object_get(header, "long_tables")),
        .position = (uint64_t)position,
        .needs_mask = json_is_true(json_object_get(header, "needs_mask")),
        .needs_positions = json_is_true(json_object_get(header, "needs_positions")),
        .pairs = arena_array(memory, json_array_size(tensors), sizeof *state->pairs),
        .count = json_array_size(tensors),
    };
    if (!state->model || !state->pairs || !state->encoder_inputs || (json_is_string(adapter) && !state->adapter))
        return fail_memory(error);
    for (size_t i = 0; i < state->count; i++) {
        const json_t *item = json_array_get(tensors, i);
        state->pairs[i].input = arena_string(memory, json_text_at(item, "input"));
        state->pairs[i].output = arena_string(memory, json_text_at(item, "output"));
        if (!state->pairs[i].input || !state->pairs[i].output)
            return fail_memory(error);
        TRY(read_tensor(json_object_get(item, "tensor"), &rest, memory, &state->pairs[i].tensor, error));
    }
    TRY(read_tensor(json_object_get(header, "hidden"), &rest, memory, &state->hidden, error));
    if (tokens)
        TRY(read_tensor(tokens, &rest, memory, &state->tokens, error));
    return rest.size ? fail(error, RABBET_CORRUPT_METADATA, "the saved state holds more than it describes") : RABBET_OK;
}

rabbet_status saved_state_read(mapping file, arena *memory, saved_state *out_state, rabbet_error *error) {
    preamble start;
    if (file.size < sizeof start + CHECKSUM_BYTES || memcmp(file.bytes, magic, sizeof magic) != 0)
        return fail(error, RABBET_CORRUPT_DATA, "the bytes are not a state that rabbet saved, or are cut short");
    memcpy(&start, file.bytes, sizeof start);
    if (start.version < 1 || start.version > SAVED_STATE_VERSION)
        return fail(error, RABBET_UNSUPPORTED, "the saved state is version %u; this rabbet reads versions 1 to %d",
                    start.version, SAVED_STATE_VERSION);
    size_t size = file.size - CHECKSUM_BYTES;
    if (memcmp(file.bytes + size, checksum_of(file.bytes, size).hex, CHECKSUM_BYTES) != 0)
        return fail(error, RABBET_CORRUPT_DATA,
                    "the saved state is damaged or cut short: it does not match its checksum");
    if (start.header_size > size - sizeof start || start.header_size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_CORRUPT_METADATA, "the saved state's header is not valid");
    json_auto_t *header = NULL;
    if (json_read(file.bytes + sizeof start, start.header_size, 0, &header, NULL) == RABBET_OUT_OF_MEMORY)
        return fail_memory(error);
    size_t used = sizeof start + start.header_size;
    return read_contents(header, (mapping){file.bytes + used, size - used}, memory, out_state, error);
}
