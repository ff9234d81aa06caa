/* The table of passes, and running them. */
#include "rewrite/rewrite.h"

#include "base/checked.h"
#include "base/error.h"
#include "rewrite/editor.h"

static bool wants_gaps_filled(const rewrite_settings *settings) {
    return settings->gaps;
}

static bool wants_watch(const rewrite_settings *settings) {
    return json_array_size(settings->watch);
}

static bool wants_merge(const rewrite_settings *settings) {
    return settings->merge;
}

static bool wants_slots(const rewrite_settings *settings) {
    return settings->slots;
}

static bool wants_lora_inputs(const rewrite_settings *settings) {
    return settings->lora_inputs;
}

static bool wants_own_operators(const rewrite_settings *settings) {
    return settings->runs_own_operators && settings->speed_passes;
}

static bool wants_last_token(const rewrite_settings *settings) {
    return settings->last_token;
}

/* Adapters were matched to the graph as it came, so they go first. A whole layer goes before its parts, so that only
 * the recurrences that it leaves are taken singly. */
static const struct {
    const char *name;
    rewrite_pass *run;
    bool (*is_wanted)(const rewrite_settings *settings);
} passes[] = {
    {"vendor_gaps", fill_vendor_gaps, wants_gaps_filled},
    {"lora_merge", merge_adapter, wants_merge},
    {"lora_slots", graft_slots, wants_slots},
    {"lora_inputs", expose_lora_inputs, wants_lora_inputs},
    {"watch", expose_watched, wants_watch},
    {"gated_delta_layer", fuse_delta_layers, wants_own_operators},
    {"linear_attention", replace_linear_attention, wants_own_operators},
    {"gated_delta_net", replace_delta_nets, wants_own_operators},
    {"last_token", keep_last_token, wants_last_token},
};
_Static_assert(COUNT_OF(passes) <= MOST_REWRITES, "the result has room for every name");

rabbet_status rewrite_onnx(mapping source, const rewrite_settings *settings, arena *memory, rewritten *out,
                           rabbet_error *error) {
    *out = (rewritten){.packed.model = source};
    ProtobufCMessage *model = NULL;
    editor edit = {0};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        if (!passes[i].is_wanted(settings))
            continue;
        if (!model) {
            TRY(onnx_unpack(&onnx__model__descriptor, source, memory, &model, error));
            TRY(editor_begin(&edit, (Onnx__Model *)model, memory, error));
            edit.settings = settings;
        }
        TRY(passes[i].run(&edit, error));
        if (edit.changed)
            out->names[out->count++] = passes[i].name;
        TRY(editor_apply(&edit, error));
    }
    return out->count ? onnx_pack(edit.model, ONNX_LARGEST_MESSAGE, memory, &out->packed, error) : RABBET_OK;
}
