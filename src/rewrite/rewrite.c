/* The table of passes, and running them. */
#include "rewrite/rewrite.h"

#include "base/checked.h"
#include "base/error.h"
#include "rewrite/editor.h"

/* A whole layer goes first, so that only the recurrences that it leaves are taken singly. */
static const struct {
    const char *name;
    rewrite_pass *run;
    size_t wanted;
} passes[] = {
    {"gated_delta_layer", fuse_delta_layers, offsetof(rewrite_settings, own_operators)},
    {"linear_attention", replace_linear_attention, offsetof(rewrite_settings, own_operators)},
    {"gated_delta_net", replace_delta_nets, offsetof(rewrite_settings, own_operators)},
    {"last_token", keep_last_token, offsetof(rewrite_settings, last_token)},
};
_Static_assert(COUNT_OF(passes) <= MOST_REWRITES, "the result has room for every name");

rabbet_status rewrite_onnx(mapping source, const rewrite_settings *settings, arena *memory, rewritten *out,
                           rabbet_error *error) {
    *out = (rewritten){.model = source};
    if (!settings->own_operators && !settings->last_token)
        return RABBET_OK;
    ProtobufCMessage *model;
    editor edit = {0};
    TRY(onnx_unpack(&onnx__model__descriptor, source, memory, &model, error));
    TRY(editor_begin(&edit, (Onnx__Model *)model, memory, error));
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        if (*(const bool *)((const char *)settings + passes[i].wanted))
            TRY(passes[i].run(&edit, error));
        if (edit.changed)
            out->names[out->count++] = passes[i].name;
        TRY(editor_apply(&edit, error));
    }
    if (!out->count)
        return RABBET_OK;
    uint8_t *bytes = arena_array(memory, protobuf_c_message_get_packed_size(model), 1);
    if (!bytes)
        return fail_memory(error);
    out->model = (mapping){bytes, protobuf_c_message_pack(model, bytes)};
    return RABBET_OK;
}
