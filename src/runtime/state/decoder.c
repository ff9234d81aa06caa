/* A decoder's position, and the inputs that follow from it. */
#include "runtime/state/decoder.h"

#include "base/checked.h"
#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/element.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t least_rank;
    size_t most_rank;
} fillable[DECODER_INPUT_COUNT] = {
    [DECODER_MASK] = {"attention_mask", 2, 2},
    /* Multimodal models have a set of positions for each of time, height and width. For text the three are equal. */
    [DECODER_POSITIONS] = {"position_ids", 2, 3},
    [DECODER_CACHE_POSITIONS] = {"cache_position", 1, 1},
    [DECODER_CACHE_SWITCH] = {"use_cache_branch", 0, 1},
};

static size_t find_input(const port_list *inputs, const genai_config *config, const char *name, size_t least_rank,
                         size_t most_rank) {
    size_t index = port_list_find(inputs, genai_config_input(config, name));
    if (index == PORT_NOT_FOUND)
        return index;
    const rabbet_port *info = inputs->ports[index];
    return info->rank >= least_rank && info->rank <= most_rank && dtype_traits_of(info->dtype)->kind != DTYPE_COMPLEX
               ? index
               : PORT_NOT_FOUND;
}

static size_t find_summed_mask(const port_list *inputs) {
    for (size_t i = 0; i < inputs->count; i++)
        if (port_at(inputs, i)->is_summed_mask && dtype_traits_of(inputs->ports[i]->dtype)->kind != DTYPE_COMPLEX)
            return i;
    return PORT_NOT_FOUND;
}

void decoder_init(decoder *self, const port_list *inputs, const genai_config *config, bool has_cache) {
    static const char *const token_names[] = {"decoder_input_ids", "input_ids", "inputs_embeds"};
    *self = (decoder){.tokens = PORT_NOT_FOUND, .mask_has_past = has_cache};
    size_t spelling = 0;
    for (; spelling < COUNT_OF(token_names) && !is_decoder(self); spelling++)
        self->tokens = find_input(inputs, config, token_names[spelling], 2, 3);
    for (size_t i = 0; i < DECODER_INPUT_COUNT; i++)
        self->inputs[i] = is_decoder(self) ? find_input(inputs, config, fillable[i].name, fillable[i].least_rank,
                                                        fillable[i].most_rank)
                                           : PORT_NOT_FOUND;
    /* Beside decoder_input_ids, the plain mask is the encoder's. */
    if (spelling == 1)
        self->inputs[DECODER_MASK] = find_input(inputs, config, "decoder_attention_mask", 2, 2);
    if (is_decoder(self) && self->inputs[DECODER_MASK] == PORT_NOT_FOUND)
        self->inputs[DECODER_MASK] = find_summed_mask(inputs);
    if (has_cache || self->inputs[DECODER_MASK] == PORT_NOT_FOUND)
        return;
    /* With no cache to go by, only the symbol tells what a mask covers. One of a fixed size is left to the caller. */
    const rabbet_port *mask = inputs->ports[self->inputs[DECODER_MASK]];
    self->mask_has_past = mask->symbols[1] && (strstr(mask->symbols[1], "total") || strstr(mask->symbols[1], "past"));
    if (mask->shape[1] != RABBET_DYNAMIC && !mask->symbols[1])
        self->inputs[DECODER_MASK] = PORT_NOT_FOUND;
}

void decoder_destroy(decoder *self) {
    rabbet_tensor_release(self->hidden);
    rabbet_tensor_release(self->next_hidden);
    rabbet_tensor_release(self->own_positions);
    rabbet_tensor_release(self->history.tokens);
}

/* What the caller bound; NULL if the model lacks the input or it is ours to fill. */
static const rabbet_tensor *given(const decoder *self, const rabbet_session *session, decoder_input which) {
    const session_input *input = self->inputs[which] == PORT_NOT_FOUND ? NULL : &session->inputs[self->inputs[which]];
    return input && input->value.bound && !input->filled ? &input->value.tensor : NULL;
}

static int64_t mask_start(const decoder *self) {
    return self->mask_has_past ? 0 : self->position;
}

static rabbet_status check_given(const decoder *self, const rabbet_session *session, rabbet_error *error) {
    const rabbet_port *const *ports = session->ports->inputs.ports;
    const rabbet_tensor *mask = given(self, session, DECODER_MASK);
    int64_t length = self->position + self->count - mask_start(self);
    if (mask && (mask->shape[0] != self->batch || mask->shape[1] != length))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "input '%s' is %s, but at position %" PRId64 " with %" PRId64 " new tokens it must be [%" PRId64
                    ", %" PRId64 "]; unbind it to have it filled",
                    ports[self->inputs[DECODER_MASK]]->name, tensor_format(mask).text, self->position, self->count,
                    self->batch, length);
    for (decoder_input which = DECODER_POSITIONS; which <= DECODER_CACHE_POSITIONS; which++) {
        const rabbet_tensor *positions = given(self, session, which);
        if (positions && positions->shape[positions->rank - 1] != self->count)
            return fail(error, RABBET_TENSOR_MISMATCH,
                        "input '%s' is %s, but there are %" PRId64 " new tokens; unbind it to have it filled",
                        ports[self->inputs[which]]->name, tensor_format(positions).text, self->count);
    }
    const rabbet_tensor *use_cache = given(self, session, DECODER_CACHE_SWITCH);
    if (use_cache && use_cache->byte_size &&
        (element_load(use_cache->dtype, use_cache->data, 0).real != 0) != (self->position > 0))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "input '%s' must be %s at position %" PRId64 "; unbind it to have it filled",
                    ports[self->inputs[DECODER_CACHE_SWITCH]]->name, self->position ? "true" : "false", self->position);
    return RABBET_OK;
}

/* Padding is remembered, so that a caller who masks the prompt can leave the later masks to us. */
static rabbet_status note_hidden(decoder *self, const rabbet_tensor *mask, rabbet_error *error) {
    self->hides = false;
    if (!mask && !self->hidden)
        return RABBET_OK;
    int64_t shape[] = {self->position + self->count, self->batch};
    TRY(tensor_reserve(&self->next_hidden, &(rabbet_tensor){.dtype = RABBET_UINT8, .rank = 2, .shape = shape}, error));
    uint8_t *hidden = memset(self->next_hidden->data, 0, self->next_hidden->byte_size);
    if (self->hidden)
        memcpy(hidden, self->hidden->data, self->hidden->byte_size);
    for (int64_t row = 0; mask && row < self->batch; row++)
        for (int64_t i = 0; i < mask->shape[1]; i++)
            hidden[(mask_start(self) + i) * self->batch + row] =
                element_load(mask->dtype, mask->data, (size_t)(row * mask->shape[1] + i)).real == 0;
    self->hides = memchr(hidden, 1, self->next_hidden->byte_size);
    return RABBET_OK;
}

bool decoder_hides(const decoder *self, int64_t row, int64_t position) {
    return self->hides && ((const uint8_t *)self->next_hidden->data)[position * self->batch + row];
}

static rabbet_status refuse_padding(int64_t row, int64_t position, rabbet_error *error) {
    return fail(error, RABBET_UNSUPPORTED,
                "this model's attention only counts the mask's ones: pad the first run on the right, and hide nothing "
                "else (row %" PRId64 ", position %" PRId64 ")",
                row, position);
}

/* A caller who feeds the caches back has the first run's padding in the middle of every later mask, and that is sound.
 * So in a later run, which has more mask than tokens, only padding at the very start is known to be wrong. */
rabbet_status decoder_check_padding(const rabbet_session *session, rabbet_error *error) {
    decoder found;
    decoder_init(&found, &session->ports->inputs, &(genai_config){0}, true);
    if (!is_decoder(&found))
        found.inputs[DECODER_MASK] = find_summed_mask(&session->ports->inputs);
    const rabbet_tensor *mask = given(&found, session, DECODER_MASK);
    if (!mask)
        return RABBET_OK;
    int64_t length = mask->shape[1];
    bool is_first_run = is_decoder(&found) && length == session->inputs[found.tokens].value.shape[1];
    for (int64_t row = 0; row < mask->shape[0]; row++) {
        bool after_padding = false;
        for (int64_t i = 0; i < length && (is_first_run || i == 0 || after_padding); i++) {
            bool hidden = element_load(mask->dtype, mask->data, (size_t)(row * length + i)).real == 0;
            if (after_padding && !hidden)
                return refuse_padding(row, i, error);
            after_padding = hidden;
        }
    }
    return RABBET_OK;
}

/* Such a model takes the first tokens of a row for the real ones, however the mask places them. */
static rabbet_status check_summed_mask(const decoder *self, rabbet_error *error) {
    bool history_known = !(self->unfillable & 1U << DECODER_MASK);
    for (int64_t row = 0; row < self->batch; row++) {
        for (int64_t i = history_known ? 0 : self->position; i < self->position + self->count; i++) {
            bool hidden = decoder_hides(self, row, i);
            bool hidden_before =
                i < self->position && self->hidden && ((const uint8_t *)self->hidden->data)[i * self->batch + row];
            if (self->position ? hidden != hidden_before : i && !hidden && decoder_hides(self, row, i - 1))
                return refuse_padding(row, i, error);
        }
    }
    return RABBET_OK;
}

static void store(const rabbet_tensor *tensor, int64_t index, int64_t value) {
    if (tensor->dtype == RABBET_INT64)
        ((int64_t *)tensor->data)[index] = value;
    else
        element_store(tensor->dtype, tensor->data, (size_t)index, number_from_integer(value));
}

static void fill_mask(const decoder *self, const rabbet_tensor *mask) {
    for (int64_t row = 0; row < self->batch; row++)
        for (int64_t i = 0; i < mask->shape[1]; i++)
            store(mask, row * mask->shape[1] + i, !decoder_hides(self, row, mask_start(self) + i));
}

/* As transformers counts them: hidden tokens take no position. */
static void fill_positions(const decoder *self, const rabbet_tensor *positions) {
    int64_t rows = self->batch * (positions->rank == 3 ? positions->shape[0] : 1);
    for (int64_t row = 0; row < rows; row++) {
        int64_t next = self->position;
        for (int64_t i = 0; self->hides && i < self->position; i++)
            next -= decoder_hides(self, row % self->batch, i);
        for (int64_t i = 0; i < self->count; i++)
            store(positions, row * self->count + i,
                  decoder_hides(self, row % self->batch, self->position + i) ? 0 : next++);
    }
}

/* Once the caller has counted in another way, as for the patches of an image, our count would be wrong. */
static rabbet_status compare_positions(decoder *self, rabbet_session *session, rabbet_error *error) {
    const rabbet_tensor *theirs = given(self, session, DECODER_POSITIONS);
    self->positions_differ =
        self->unfillable & 1U << DECODER_POSITIONS || (theirs && theirs->shape[theirs->rank - 2] != self->batch);
    if (!theirs || self->positions_differ)
        return RABBET_OK;
    TRY(tensor_reserve(&self->own_positions, theirs, error));
    fill_positions(self, self->own_positions);
    for (int64_t i = 0; i < (int64_t)tensor_element_count(theirs); i++)
        self->positions_differ |=
            !decoder_hides(self, i / self->count % self->batch, self->position + i % self->count) &&
            element_load(theirs->dtype, theirs->data, (size_t)i).real !=
                element_load(theirs->dtype, self->own_positions->data, (size_t)i).real;
    return RABBET_OK;
}

static rabbet_status fill(const decoder *self, rabbet_session *session, decoder_input which, rabbet_error *error) {
    const rabbet_port *info = session->ports->inputs.ports[self->inputs[which]];
    if (self->unfillable & 1U << which)
        return fail(error, RABBET_TENSOR_MISMATCH, "input '%s' must be given, because %s", info->name,
                    which == DECODER_MASK
                        ? "the caches of a padded batch were set"
                        : "an earlier run was given positions that the session would not have chosen");
    int64_t last = which == DECODER_CACHE_SWITCH
                       ? 1
                       : self->count + (which == DECODER_MASK ? self->position - mask_start(self) : 0);
    int64_t sizes[] = {info->rank == 3 && info->shape[0] != RABBET_DYNAMIC ? info->shape[0] : 3, self->batch, last};
    rabbet_tensor wanted = {.dtype = info->dtype, .rank = info->rank, .shape = sizes + COUNT_OF(sizes) - info->rank};
    if (!port_accepts_shape(info, wanted.rank, wanted.shape))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "input '%s' would be %s at position %" PRId64 ", but the model expects %s", info->name,
                    tensor_format(&wanted).text, self->position, port_format(info).text);
    session_input *input = &session->inputs[self->inputs[which]];
    TRY(tensor_reserve(&input->buffer, &wanted, error));
    if (which == DECODER_MASK)
        fill_mask(self, input->buffer);
    else if (which == DECODER_POSITIONS)
        fill_positions(self, input->buffer);
    else
        for (int64_t i = 0; i < last; i++)
            store(input->buffer, i, which == DECODER_CACHE_SWITCH ? self->position > 0 : self->position + i);
    binding_set(&input->value, input->buffer);
    input->filled = true;
    return RABBET_OK;
}

/* The length by which the model chooses its rotary tables. */
static int64_t measured_length(const decoder *self, const rabbet_session *session) {
    size_t index = self->inputs[DECODER_POSITIONS];
    int64_t length = self->position + self->count;
    if (!session->ports->switch_counts_positions)
        return length;
    if (index == PORT_NOT_FOUND) {
        int64_t longest = self->hides ? 0 : length;
        for (int64_t row = 0; self->hides && row < self->batch; row++) {
            int64_t shown = 0;
            for (int64_t i = 0; i < length; i++)
                shown += !decoder_hides(self, row, i);
            longest = shown > longest ? shown : longest;
        }
        return longest;
    }
    const rabbet_tensor *positions = &session->inputs[index].value.tensor;
    double highest = 0;
    for (size_t i = 0; i < tensor_element_count(positions); i++)
        highest = fmax(highest, element_load(positions->dtype, positions->data, i).real);
    return (int64_t)fmin(highest, INT32_MAX) + 1;
}

rabbet_status decoder_check_room(const decoder *self, const rabbet_session *session, rabbet_error *error) {
    const rabbet_tensor *tokens = &session->inputs[self->tokens].value.tensor;
    if (self->batch == 0 || self->count == 0)
        return fail(error, RABBET_TENSOR_MISMATCH, "a decoder needs at least one token, but '%s' is %s",
                    session->ports->inputs.ports[self->tokens]->name, tensor_format(tokens).text);
    if (self->count > (self->max_length ? self->max_length : INT64_MAX) - self->position)
        return fail(error, RABBET_LIMIT_EXCEEDED,
                    "%" PRId64 " tokens at position %" PRId64 " would pass the maximum length of %" PRId64, self->count,
                    self->position, self->max_length);
    return RABBET_OK;
}

rabbet_status decoder_prepare(decoder *self, rabbet_session *session, rabbet_error *error) {
    self->batch = session->inputs[self->tokens].value.shape[0];
    self->count = session->inputs[self->tokens].value.shape[1];
    TRY(decoder_check_room(self, session, error));
    if (self->hidden && self->hidden->shape[1] != self->batch)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "the batch is %" PRId64 ", but the state's is %" PRId64 "; reset the session first", self->batch,
                    self->hidden->shape[1]);
    TRY(check_given(self, session, error));
    TRY(note_hidden(self, given(self, session, DECODER_MASK), error));
    if (session->ports->sums_mask && given(self, session, DECODER_MASK))
        TRY(check_summed_mask(self, error));
    TRY(compare_positions(self, session, error));
    for (decoder_input which = 0; which < DECODER_INPUT_COUNT; which++)
        if (self->inputs[which] != PORT_NOT_FOUND && !given(self, session, which))
            TRY(fill(self, session, which, error));
    self->takes_long_tables = self->rotary_switch && measured_length(self, session) > self->rotary_switch;
    return RABBET_OK;
}

void decoder_commit(decoder *self) {
    rabbet_tensor *former = self->hidden;
    self->position += self->count;
    self->long_tables = self->takes_long_tables;
    self->unfillable = self->positions_differ ? 1U << DECODER_POSITIONS : 0;
    self->hidden = self->hides ? self->next_hidden : NULL;
    if (self->hides)
        self->next_hidden = former;
    else
        rabbet_tensor_release(former);
}

void decoder_rewind(decoder *self, int64_t position) {
    self->position = position;
    if (self->hidden) {
        tensor_reshape(self->hidden, 2, (int64_t[]){position, self->hidden->shape[1]});
        self->hidden->byte_size = tensor_element_count(self->hidden);
    }
}

void decoder_jump(decoder *self, int64_t position, rabbet_tensor *hidden, unsigned unfillable) {
    self->unfillable = unfillable;
    rabbet_tensor_release(self->hidden);
    self->hidden = hidden;
    self->position = position;
    self->long_tables = self->rotary_switch && position > self->rotary_switch;
    self->history.length = 0;
}

void decoder_follow_cache(decoder *self, int64_t length) {
    decoder_jump(self, length, NULL, length ? self->unfillable | (self->hidden ? 1U << DECODER_MASK : 0) : 0);
}
