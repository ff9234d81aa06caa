/* Reading any number of tokens with entries that each take a set number.
 *
 * Each chunk is run by a helper on its entry. That has the session's state and its vendor's session on loan, so nothing
 * is copied and the caller's bindings stay as they are.
 */
#include "base/checked.h"
#include "base/error.h"
#include "runtime/state/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    /** A run costs about as much as this many of its tokens do, whatever its length, since it reads all the weights. */
    RUN_COST_IN_TOKENS = 10
};

static bool is_driven(const static_entry *entry, size_t input) {
    return input == entry->tokens || input == entry->positions || input == entry->mask;
}

static size_t count_other_inputs(const signature *ports, const static_entry *entry) {
    return ports->inputs.count - 2 - (entry->mask != PORT_NOT_FOUND);
}

static bool ports_alike(const rabbet_port *one, const rabbet_port *other, size_t free_axis) {
    bool alike = one->dtype == other->dtype && one->rank == other->rank;
    for (size_t axis = 0; alike && one->rank != RABBET_UNKNOWN_RANK && axis < one->rank; axis++)
        alike = axis == free_axis || one->shape[axis] == other->shape[axis];
    return alike;
}

/* The tokens that an entry takes, if it has the same state and LoRA inputs as the session's own; otherwise 0. */
static int64_t count_of_sibling(const rabbet_session *session, const signature *ports) {
    const port_list *own_inputs = &session->ports->inputs;
    static_entry own;
    static_entry other;
    if (!static_entry_find(session->ports, &own) || (ports != session->ports && !session->table->set_entry) ||
        ports->obstacle || !static_entry_find(ports, &other) || other.length != own.length ||
        count_other_inputs(ports, &other) != count_other_inputs(session->ports, &own) ||
        !ports_alike(ports->inputs.ports[other.tokens], own_inputs->ports[own.tokens], 1))
        return 0;
    for (size_t i = 0; i < ports->inputs.count; i++) {
        size_t index = port_list_find(own_inputs, ports->inputs.ports[i]->name);
        if (!is_driven(&other, i) &&
            (index == PORT_NOT_FOUND || !ports_alike(ports->inputs.ports[i], own_inputs->ports[index], NO_AXIS)))
            return 0;
    }
    return other.count;
}

size_t session_best_run_length(const rabbet_session *session, size_t least) {
    const entry_list *entries = &session->model->entries;
    size_t longest = 0;
    for (size_t i = 0; i < entries->count; i++)
        longest = size_max(longest, (size_t)count_of_sibling(session, &entries->items[i]));
    return longest ? (least + longest - 1) / longest * longest : least;
}

/* The entry that reads the most tokens for its cost. Padding must fit the cache, and would spoil recurrent state. */
static const signature *choose_entry(const rabbet_session *session, const int64_t *counts, int64_t remaining) {
    const decoder *decoding = &session->state->decoding;
    const entry_list *entries = &session->model->entries;
    int64_t room = state_recurrent_slot(session->state) ? remaining : decoding->static_length - decoding->position;
    const signature *best = NULL;
    double best_yield = 0;
    for (size_t i = 0; i < entries->count; i++) {
        double yield =
            (double)(counts[i] < remaining ? counts[i] : remaining) / (double)(RUN_COST_IN_TOKENS + counts[i]);
        if (counts[i] <= room && yield > best_yield) {
            best = &entries->items[i];
            best_yield = yield;
        }
    }
    return best;
}

static bool is_result(const session_output *output) {
    return !output->slot && (!output->is_unselected || output_destination(output));
}

static rabbet_status prepare_helper(const rabbet_session *session, rabbet_session *helper, rabbet_error *error) {
    TRY(session_create_ports(helper, error));
    TRY(state_plan_like(session, helper, error));
    helper->state->decoding.max_length = helper->state->decoding.static_length;
    for (size_t i = 0; i < helper->ports->inputs.count; i++) {
        size_t index = port_list_find(&session->ports->inputs, helper->ports->inputs.ports[i]->name);
        if (helper->inputs[i].is_for_adapters)
            binding_set(&helper->inputs[i].value, &session->inputs[index].value.tensor);
    }
    session_forget_backend(helper);
    return RABBET_OK;
}

/* Reads `count` of the session's tokens from `first` on. Zeros fill the rest of the helper's run. */
static rabbet_status run_chunk(const rabbet_session *session, rabbet_session *helper, int64_t first, int64_t count,
                               rabbet_error *error) {
    decoder *decoding = &helper->state->decoding;
    const rabbet_tensor *all = &session->inputs[session->state->decoding.tokens].value.tensor;
    const rabbet_port *info = helper->ports->inputs.ports[decoding->tokens];
    session_input *input = &helper->inputs[decoding->tokens];
    size_t size = all->byte_size / (size_t)all->shape[1];
    TRY(tensor_reserve(&input->buffer, &(rabbet_tensor){.dtype = info->dtype, .rank = info->rank, .shape = info->shape},
                       error));
    memset(input->buffer->data, 0, input->buffer->byte_size);
    memcpy(input->buffer->data, (const char *)all->data + (size_t)first * size, (size_t)count * size);
    binding_set(&input->value, input->buffer);
    TRY(rabbet_session_run(helper, error));
    decoder_rewind(decoding, decoding->position - info->shape[1] + count);
    return RABBET_OK;
}

/* State that is rescaled shows the run's own result, and not the value that is kept. */
static rabbet_status give_results(rabbet_session *session, const rabbet_session *helper, rabbet_error *error) {
    for (size_t i = 0; i < session->ports->outputs.count; i++) {
        const session_output *output = &session->outputs[i];
        const rabbet_tensor *result = is_result(output) || (output->slot && output->slot->rescaling)
                                          ? rabbet_session_output(helper, session->ports->outputs.ports[i]->name)
                                          : NULL;
        if (result)
            TRY(session_give_result(session, i, result, error));
    }
    return RABBET_OK;
}

static rabbet_status run_on_entry(rabbet_session *session, const signature *entry, int64_t first, int64_t count,
                                  rabbet_error *error) {
    rabbet_session helper = {.model = session->model,
                             .table = session->table,
                             .vendor = session->vendor,
                             .vendors_entry = session->vendors_entry,
                             .ports = entry,
                             .cancel_lock = PTHREAD_MUTEX_INITIALIZER,
                             .abandoned = &session->cancelled};
    rabbet_status status = prepare_helper(session, &helper, error);
    if (status == RABBET_OK) {
        state_move(session, &helper);
        helper_set(session, &helper);
        status = run_chunk(session, &helper, first, count, error);
        helper_set(session, NULL);
        if (status == RABBET_OK && first + count == session->state->decoding.count)
            status = give_results(session, &helper, error);
        state_move(&helper, session);
        session->vendors_entry = helper.vendors_entry;
        session->state_lost = helper.state_lost;
    }
    session_destroy_ports(&helper);
    return status;
}

static rabbet_status run_chunks(rabbet_session *session, int64_t *counts, rabbet_error *error) {
    const decoder *decoding = &session->state->decoding;
    const entry_list *entries = &session->model->entries;
    const rabbet_port *tokens = session->ports->inputs.ports[decoding->tokens];
    /* Only the session's own entry gives its results, so that reads the last tokens. */
    int64_t reserved = 0;
    for (size_t i = 0; i < session->ports->outputs.count; i++)
        reserved = is_result(&session->outputs[i]) ? tokens->shape[1] : reserved;
    bool can_split = reserved <= decoding->count;
    for (size_t i = 0; i < session->ports->inputs.count; i++)
        can_split &= !state_input_is_callers(session, i);
    if (!can_split)
        return fail(error, RABBET_TENSOR_MISMATCH, "input '%s' has %" PRId64 " tokens, but this entry expects %s",
                    tokens->name, decoding->count, port_format(tokens).text);
    for (size_t i = 0; i < entries->count; i++)
        counts[i] = count_of_sibling(session, &entries->items[i]);
    int64_t done = 0;
    for (int64_t remaining; (remaining = decoding->count - reserved - done);) {
        const signature *entry = choose_entry(session, counts, remaining);
        if (!entry)
            return fail(error, RABBET_LIMIT_EXCEEDED,
                        "no entry of the model is short enough to read %" PRId64 " tokens at position %" PRId64,
                        remaining, decoding->position);
        int64_t count = counts[entry - entries->items] < remaining ? counts[entry - entries->items] : remaining;
        TRY(run_on_entry(session, entry, done, count, error));
        done += count;
    }
    return reserved ? run_on_entry(session, session->ports, done, reserved, error) : RABBET_OK;
}

rabbet_status state_run_in_chunks(rabbet_session *session, rabbet_error *error) {
    decoder *decoding = &session->state->decoding;
    int64_t start = decoding->position;
    int64_t *counts = calloc(session->model->entries.count, sizeof *counts);
    rabbet_status status = counts ? run_chunks(session, counts, error) : fail_memory(error);
    free(counts);
    session_forget_backend(session);
    if (status != RABBET_OK && decoding->position != start && state_recurrent_slot(session->state))
        session->state_lost = "a run failed after it had read some of its tokens";
    if (status != RABBET_OK)
        decoder_rewind(decoding, start);
    return status;
}
