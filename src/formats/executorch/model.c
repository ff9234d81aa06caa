/* Describing an ExecuTorch program. Each method is an entry, whose ports are named by position. */
#include "base/checked.h"
#include "base/error.h"
#include "base/name_map.h"
#include "formats/executorch/pte.h"
#include "formats/impostor.h"

#include <stdio.h>

enum {
    SPEC_TEXT_BYTES = 64
};

typedef struct describer {
    arena *memory;
    description *model;
    /** The blobs that have a note, by their range in the file. */
    name_map noted;
    /** Blobs can overlap, so reading them is charged against the file's size. */
    size_t bytes_left;
} describer;

static bool matches(mapping file) {
    return file_has_magic(file, 4, "ET12");
}

static rabbet_status add_ports(arena *memory, const pte_method *method, pte_indices indices, const char *role,
                               port_list *list, rabbet_error *error) {
    for (size_t i = 0; i < indices.count; i++) {
        const pte_value *value = &method->values[indices.items[i]];
        port *added;
        TRY(port_list_add_numbered(list, memory, role, value->dtype, value->dtype ? value->rank : RABBET_UNKNOWN_RANK,
                                   &added, error));
        /* The file does not say which dimensions vary, and PyTorch fixes those of 0 and 1. */
        for (size_t axis = 0; axis < value->rank; axis++)
            added->shape[axis] = value->dynamic && value->shape[axis] > 1 ? RABBET_DYNAMIC : value->shape[axis];
    }
    return RABBET_OK;
}

/* As text if it is that, and otherwise in hexadecimal. */
static const char *format_spec(arena *memory, mapping value) {
    mapping shown = {value.bytes, size_min(value.size, SPEC_TEXT_BYTES)};
    const char *rest = shown.size < value.size ? "..." : "";
    if (file_is_plain_text(shown))
        return arena_format(memory, "%.*s%s", (int)shown.size, shown.size ? (const char *)shown.bytes : "", rest);
    char digits[2 * SPEC_TEXT_BYTES + 1] = "";
    for (size_t i = 0; i < shown.size; i++)
        snprintf(digits + 2 * i, 3, "%02x", shown.bytes[i]);
    return arena_format(memory, "0x%s%s", digits, rest);
}

static rabbet_status fill_note(describer *state, const pte_delegate *delegate, delegate_note *note,
                               rabbet_error *error) {
    blob_origin origin = {""};
    if (delegate->kind->read_origin && delegate->blob.size <= state->bytes_left) {
        state->bytes_left -= delegate->blob.size;
        origin = delegate->kind->read_origin(delegate->blob);
    }
    rabbet_option *specs = arena_array(state->memory, delegate->spec_count, sizeof *specs);
    *note =
        (delegate_note){arena_string(state->memory, delegate->id), delegate->blob.size,
                        origin.text[0] ? arena_string(state->memory, origin.text) : NULL, specs, delegate->spec_count};
    if (!specs || !note->id || (origin.text[0] && !note->written_by))
        return fail_memory(error);
    for (size_t i = 0; i < delegate->spec_count; i++) {
        specs[i] = (rabbet_option){arena_string(state->memory, delegate->specs[i].name),
                                   format_spec(state->memory, delegate->specs[i].bytes)};
        if (!specs[i].key || !specs[i].value)
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status note_delegate(describer *state, const pte_delegate *delegate, rabbet_error *error) {
    description *model = state->model;
    char range[48];
    snprintf(range, sizeof range, "%p %zu", (const void *)delegate->blob.bytes, delegate->blob.size);
    if (name_map_get(&state->noted, range))
        return RABBET_OK;
    const char *key = arena_string(state->memory, range);
    model->delegates = arena_grow(state->memory, model->delegates, model->delegate_count, sizeof *model->delegates);
    if (!model->delegates || !key || !name_map_add(&state->noted, state->memory, key))
        return fail_memory(error);
    return fill_note(state, delegate, &model->delegates[model->delegate_count++], error);
}

static rabbet_status add_method(describer *state, const pte_method *method, rabbet_error *error) {
    signature *entry;
    TRY(description_add_entry(state->model, state->memory, method->name, &entry, error));
    entry->has_variables = method->has_variables;
    entry->obstacle = method->obstacle ? arena_string(state->memory, method->obstacle) : NULL;
    if (method->obstacle && !entry->obstacle)
        return fail_memory(error);
    TRY(add_ports(state->memory, method, method->inputs, "input", &entry->inputs, error));
    TRY(add_ports(state->memory, method, method->outputs, "output", &entry->outputs, error));
    state->model->node_count += method->instruction_count;
    for (size_t i = 0; i < method->kernel_count; i++)
        if (method->kernels[i].uses)
            TRY(description_add_operator(state->model, state->memory,
                                         arena_string(state->memory, method->kernels[i].name), method->kernels[i].uses,
                                         error));
    for (size_t i = 0; i < method->delegate_count; i++)
        TRY(note_delegate(state, &method->delegates[i], error));
    return RABBET_OK;
}

/* A method that calls nothing goes with the main one, so that a session can turn from the one to the other. */
static rabbet_status add_targets(const pte_program *program, arena *memory, description *model, rabbet_error *error) {
    const pte_delegate *usual = NULL;
    for (size_t i = 0; i < program->method_count; i++) {
        const pte_method *method = &program->methods[i];
        if (method->first_call && !method->obstacle &&
            (!usual || entry_is_usual(&executorch_format, &model->entries.items[i])))
            usual = method->first_call;
    }
    model->targets = arena_array(memory, program->method_count, sizeof *model->targets);
    if (!model->targets)
        return fail_memory(error);
    for (size_t i = 0; i < program->method_count; i++) {
        const pte_delegate *call = program->methods[i].first_call ? program->methods[i].first_call : usual;
        model->targets[i] = (entry_target){call ? call->kind->format : &openvino_blob_format,
                                           arena_string(memory, call ? call->device : "CPU")};
        if (!model->targets[i].device)
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status describe_program(mapping file, arena *scratch, arena *memory, description *out,
                                      rabbet_error *error) {
    pte_program program;
    TRY(pte_read(file, scratch, &program, error));
    describer state = {.memory = memory, .model = out, .bytes_left = file.size};
    for (size_t i = 0; i < program.method_count; i++)
        TRY(add_method(&state, &program.methods[i], error));
    return add_targets(&program, memory, out, error);
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    arena scratch = {0};
    rabbet_status status = describe_program(file, &scratch, memory, out, error);
    arena_free(&scratch);
    return status;
}

const model_format executorch_format = {.name = "executorch", .matches = matches, .describe = describe};
