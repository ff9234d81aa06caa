/* Recognising a decoder with a static cache, and filling its positions and mask. */
#include "runtime/state/static_cache.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "runtime/fitted.h"
#include "tensor/element.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

static bool has_fixed_shape(const rabbet_port *info, size_t rank) {
    size_t size;
    return info->rank == rank && shape_byte_size(info->dtype, rank, info->shape, &size) && size;
}

static size_t find_input(const port_list *inputs, const char *name, const char *other_name, size_t rank) {
    size_t index = port_list_find(inputs, name);
    index = index == PORT_NOT_FOUND && other_name ? port_list_find(inputs, other_name) : index;
    return index != PORT_NOT_FOUND && has_fixed_shape(inputs->ports[index], rank) ? index : PORT_NOT_FOUND;
}

static bool is_cache_of(const rabbet_port *input, const char *letter) {
    return has_fixed_shape(input, 4) && strstr(input->name, "cache") && name_has_word(input->name, letter);
}

bool static_cache_is_port(const rabbet_port *input, int64_t length) {
    return (is_cache_of(input, "k") || is_cache_of(input, "v")) &&
           (input->shape[1] == length || input->shape[2] == length || input->shape[3] == length);
}

bool static_entry_find(const signature *ports, static_entry *out) {
    const port_list *inputs = &ports->inputs;
    *out = (static_entry){.tokens = find_input(inputs, "tokens", "token_ids", 2),
                          .positions = find_input(inputs, "input_pos", "positions", 1),
                          .mask = find_input(inputs, "mask", "attn_mask", 4)};
    if (out->tokens == PORT_NOT_FOUND)
        out->tokens = find_input(inputs, "embeddings", NULL, 3);
    if (!ports->name || ports->has_variables || out->tokens == PORT_NOT_FOUND || out->positions == PORT_NOT_FOUND)
        return false;
    const rabbet_port *tokens = inputs->ports[out->tokens];
    const rabbet_port *positions = inputs->ports[out->positions];
    out->count = tokens->shape[1];
    /* Keys are [1, heads, length, size] or [1, length, heads, size]. */
    for (size_t i = 0; i < inputs->count; i++)
        for (size_t axis = 1; axis <= 2 && is_cache_of(inputs->ports[i], "k"); axis++)
            out->length = (int64_t)size_max((size_t)out->length, (size_t)inputs->ports[i]->shape[axis]);
    const rabbet_port *mask = out->mask == PORT_NOT_FOUND ? NULL : inputs->ports[out->mask];
    if (mask && out->length && mask->shape[0] == 1 && mask->shape[1] == 1 && mask->shape[2] == out->count &&
        (mask->dtype == RABBET_FLOAT32 || mask->dtype == RABBET_FLOAT16 || mask->dtype == RABBET_BOOL))
        out->length = mask->shape[3];
    else
        out->mask = PORT_NOT_FOUND;
    return out->count <= out->length && tokens->shape[0] == 1 && rabbet_dtype_bits(tokens->dtype) % 8 == 0 &&
           positions->shape[0] == out->count && (positions->dtype == RABBET_INT32 || positions->dtype == RABBET_INT64);
}

static bool takes_adapters(const signature *entry) {
    for (size_t i = 0; i < entry->inputs.count; i++)
        if (input_is_for_adapters(entry->inputs.ports[i]->name))
            return true;
    return false;
}

static bool decodes(const rabbet_model *model, const signature *entry, const rabbet_fitted_adapter *fitted) {
    static_entry found;
    return static_entry_find(entry, &found) && found.count == 1 && !entry->obstacle &&
           port_list_find(&entry->outputs, "logits") != PORT_NOT_FOUND &&
           !(fitted && fitted->model == model && fitted->entries[entry - model->entries.items].refusal);
}

const signature *model_decoding_entry(const rabbet_model *model, const rabbet_fitted_adapter *fitted) {
    const entry_list *entries = &model->entries;
    const signature *best = decodes(model, model->ports, fitted) ? model->ports : NULL;
    /* An entry with LoRA inputs works without an adapter too, but multiplies by their zeros. */
    for (size_t i = 0; best != model->ports && i < entries->count; i++)
        if (decodes(model, &entries->items[i], fitted) &&
            (!best || (takes_adapters(best) && !takes_adapters(&entries->items[i]))))
            best = &entries->items[i];
    return best;
}

const rabbet_port *static_cache_widen(const rabbet_port *tokens, widened_port *storage) {
    *storage = (widened_port){*port_of_info(tokens), {1, RABBET_DYNAMIC, tokens->rank == 3 ? tokens->shape[2] : 0}};
    storage->tokens.info.shape = storage->shape;
    return &storage->tokens.info;
}

static bool is_given(const rabbet_session *session, size_t index) {
    return index != PORT_NOT_FOUND && session->inputs[index].value.bound && !session->inputs[index].filled;
}

static rabbet_status begin_filling(rabbet_session *session, size_t index, rabbet_error *error) {
    const rabbet_port *info = session->ports->inputs.ports[index];
    session_input *input = &session->inputs[index];
    TRY(tensor_reserve(&input->buffer, &(rabbet_tensor){.dtype = info->dtype, .rank = info->rank, .shape = info->shape},
                       error));
    binding_set(&input->value, input->buffer);
    input->filled = true;
    return RABBET_OK;
}

static int64_t position_at(const rabbet_tensor *positions, int64_t index) {
    return positions->dtype == RABBET_INT32 ? ((const int32_t *)positions->data)[index]
                                            : ((const int64_t *)positions->data)[index];
}

/* Makes `count` copies of the first element, twice as many at each step. */
static void repeat_first(char *elements, size_t width, size_t count) {
    for (size_t done = 1; done < count; done *= 2)
        memcpy(elements + done * width, elements, size_min(done, count - done) * width);
}

/* What is hidden gets a finite value, as LiteRT-LM gives it, since these graphs turn -infinity into NaN. */
static void fill_mask(const rabbet_tensor *mask, const rabbet_tensor *positions) {
    enum {
        LARGEST_FLOAT16 = 65504
    };
    bool is_bool = mask->dtype == RABBET_BOOL;
    double hidden = is_bool ? 0 : -0.7 * (mask->dtype == RABBET_FLOAT16 ? LARGEST_FLOAT16 : FLT_MAX);
    size_t width = rabbet_dtype_bits(mask->dtype) / 8;
    size_t length = (size_t)mask->shape[3];
    for (int64_t i = 0; i < mask->shape[2]; i++) {
        char *row = (char *)mask->data + (size_t)i * length * width;
        size_t shown = (size_t)position_at(positions, i) + 1;
        memset(row, is_bool, shown * width);
        if (shown < length)
            element_store(mask->dtype, row, shown, number_from_real(hidden));
        repeat_first(row + shown * width, width, length - shown);
    }
}

/* The model writes all of a run's rows from the first position on, and moves them back if they would not fit. Only a
 * mask tells the cache's length for sure, and the later positions matter only to a mask that is filled from them. */
static rabbet_status follow_positions(decoder *self, const rabbet_session *session, rabbet_error *error) {
    size_t index = self->inputs[DECODER_POSITIONS];
    size_t mask = self->inputs[DECODER_MASK];
    const rabbet_tensor *positions = &session->inputs[index].value.tensor;
    int64_t last = 0;
    for (int64_t i = 0; i < self->count; i++) {
        int64_t position = position_at(positions, i);
        bool is_bounded = mask != PORT_NOT_FOUND && (i == 0 || !is_given(session, mask));
        if (position > INT32_MAX ||
            (is_bounded && (position < 0 || position > self->static_length - (i ? 1 : self->count))))
            return fail(error, RABBET_LIMIT_EXCEEDED,
                        "input '%s' has the position %" PRId64 " in a run of %" PRId64
                        " tokens, which does not fit the cache of %" PRId64 "; unbind it to have it filled",
                        session->ports->inputs.ports[index]->name, position, self->count, self->static_length);
        last = position > last ? position : last;
    }
    self->count = last + 1 - self->position;
    return last >= self->max_length && self->max_length < self->static_length ? decoder_check_room(self, session, error)
                                                                              : RABBET_OK;
}

rabbet_status static_cache_prepare(decoder *self, rabbet_session *session, rabbet_error *error) {
    const rabbet_port *info = session->ports->inputs.ports[self->tokens];
    size_t positions = self->inputs[DECODER_POSITIONS];
    size_t mask = self->inputs[DECODER_MASK];
    bool gives_positions = is_given(session, positions);
    self->batch = 1;
    self->count = session->inputs[self->tokens].value.shape[1];
    self->is_chunked = self->count != info->shape[1];
    if (self->is_chunked && (gives_positions || is_given(session, mask)))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "input '%s' must be %s while '%s' is given; unbind that to give any number of tokens", info->name,
                    port_format(info).text, session->ports->inputs.ports[gives_positions ? positions : mask]->name);
    if (!gives_positions && self->unfillable)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "input '%s' must be given, because caches that were set do not tell their position",
                    session->ports->inputs.ports[positions]->name);
    TRY(gives_positions ? follow_positions(self, session, error) : decoder_check_room(self, session, error));
    if (self->is_chunked)
        return RABBET_OK;
    if (!gives_positions)
        TRY(begin_filling(session, positions, error));
    const rabbet_tensor *places = &session->inputs[positions].value.tensor;
    for (int64_t i = 0; !gives_positions && i < self->count; i++)
        element_store(places->dtype, places->data, (size_t)i, number_from_integer(self->position + i));
    if (mask != PORT_NOT_FOUND && !is_given(session, mask)) {
        TRY(begin_filling(session, mask, error));
        fill_mask(session->inputs[mask].buffer, places);
    }
    return RABBET_OK;
}
