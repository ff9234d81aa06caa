/* The command's use of state. */
#include "cli/state.h"

#include "base/error.h"
#include "runtime/session.h"

rabbet_status invocation_state_options(invocation *call, rabbet_state_options *out_options, rabbet_error *error) {
    const pair_list *named = &call->options.state_pairs;
    rabbet_state_pair *pairs = arena_array(&call->options.memory, named->count, sizeof *pairs);
    if (!pairs)
        return fail_memory(error);
    for (size_t i = 0; i < named->count; i++)
        pairs[i] = (rabbet_state_pair){named->items[i].key, named->items[i].value};
    *out_options = (rabbet_state_options){
        .struct_size = sizeof *out_options,
        .no_find = call->options.no_state,
        .pairs = pairs,
        .pair_count = named->count,
        .max_length = call->options.max_length,
    };
    return RABBET_OK;
}

rabbet_status invocation_keep_state(invocation *call, rabbet_error *error) {
    rabbet_state_options options;
    TRY(invocation_state_options(call, &options, error));
    TRY(rabbet_session_keep_state(call->session, &options, error));

    json_t *kept = json_array();
    size_t count = 0;
    for (const rabbet_state_pair *pair; (pair = rabbet_session_state_pair(call->session, count)); count++)
        kept = json_push(kept, json_pack("{s:s, s:s}", "output", pair->output, "input", pair->input));
    const rabbet_state_pair *first = rabbet_session_state_pair(call->session, 0);
    if (first)
        table_row(&call->rows, "state: %s feeds %s%s", first->output, first->input,
                  count > 1 ? table_text(&call->rows, ", and %zu more", count - 1) : "");
    return report_add(call, json_pack("{s:o}", "state", kept), error);
}
