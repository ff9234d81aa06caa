/* A second session of the same model, for the extra runs that keeping a decoder right can take.
 *
 * They leave the caller's bindings and results alone, and the session's state changes only once they have succeeded.
 */
#include "base/error.h"
#include "runtime/state/state.h"

void helper_set(rabbet_session *session, rabbet_session *helper) {
    pthread_mutex_lock(&session->cancel_lock);
    session->helper = helper;
    pthread_mutex_unlock(&session->cancel_lock);
}

rabbet_status helper_begin(rabbet_session *session, rabbet_error *error) {
    rabbet_session *helper;
    TRY(rabbet_session_create(session->model, &helper, error));
    helper->abandoned = &session->cancelled;
    helper_set(session, helper);
    TRY(rabbet_session_set_entry(helper, session->ports->info.name, error));
    TRY(state_copy_plan(session, helper, error));
    for (size_t i = 0; i < session->ports->inputs.count; i++) {
        const session_input *input = &session->inputs[i];
        if (input->value.bound && (input->is_for_adapters || state_input_is_callers(session, i)))
            binding_set(&helper->inputs[i].value, &input->value.tensor);
    }
    return RABBET_OK;
}

rabbet_status helper_set_input(rabbet_session *session, size_t index, const rabbet_tensor *tensor,
                               rabbet_error *error) {
    rabbet_session *helper = session->helper;
    TRY(session_stage_input(helper, index, tensor, error));
    binding_set(&helper->inputs[index].value, helper->inputs[index].buffer);
    helper->inputs[index].filled = false;
    return RABBET_OK;
}

rabbet_status helper_hand_back(rabbet_session *session, int64_t length, rabbet_error *error) {
    rabbet_session *helper = session->helper;
    session->state_lost = "memory ran out while the caches were being replaced";
    for (size_t i = 0; i < session->state->count; i++) {
        state_slot *from = &helper->state->slots[i];
        const rabbet_tensor *value;
        if (from->role == ROLE_ENCODER)
            continue;
        if (from->role == ROLE_CACHE && slot_length(helper, from) > length)
            TRY(slot_truncate(helper, from, length, error));
        TRY(slot_view(helper, from, &value, error));
        TRY(slot_start(session, &session->state->slots[i], value, error));
        session->state->slots[i].from_run = true;
    }
    session->state_lost = NULL;
    return RABBET_OK;
}

void helper_end(rabbet_session *session) {
    rabbet_session *helper = session->helper;
    helper_set(session, NULL);
    rabbet_session_release(helper);
}
