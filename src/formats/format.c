/* The table of model formats. */
#include "formats/format.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/name_map.h"
#include "base/text.h"
#include "formats/executorch/delegate.h"
#include "formats/impostor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUOTED_BYTES = 64
};

/* ONNX has no magic number, so it comes last. */
static const model_format *const formats[] = {
    &ort_format,  &tflite_format,  &litertlm_format,  &executorch_format, &openvino_ir_format, &openvino_blob_format,
    &rknn_format, &mlmodel_format, &mlpackage_format, &mlmodelc_format,   &coreml_blob_format, &onnx_format};

rabbet_status format_recognise(mapping file, const model_format **out_format, rabbet_error *error) {
    const char *impostor = impostor_explain(file);
    if (impostor)
        return fail(error, RABBET_CORRUPT_MODEL, "%s", impostor);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        *out_format = formats[i];
        if (formats[i]->matches && formats[i]->matches(file))
            return RABBET_OK;
    }
    if (openvino_blob_origin(file).text[0])
        return fail(error, RABBET_UNSUPPORTED, "the file is a bare OpenVINO blob; open it with the format '%s'",
                    openvino_blob_format.name);
    /* A failed download often leaves the server's one-line answer. */
    mapping start = {file.bytes, size_min(file.size, QUOTED_BYTES)};
    char quote[2 * QUOTED_BYTES] = "";
    if (file_is_plain_text(start))
        text_append(quote, sizeof quote, "; it is text that starts '%.*s'", (int)start.size, (const char *)start.bytes);
    return fail(
        error, RABBET_UNSUPPORTED,
        "the file is %snot an ONNX, TFLite, LiteRT-LM, ExecuTorch, Core ML, RKNN, ORT-format or OpenVINO IR model%s",
        file.size < QUOTED_BYTES ? "cut short, or is " : "", quote);
}

const model_format *format_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(formats[i]->name, name) == 0)
            return formats[i];
    return NULL;
}

rabbet_status format_require(const char *name, const model_format **out_format, rabbet_error *error) {
    *out_format = format_named(name);
    if (*out_format)
        return RABBET_OK;
    char names[256] = "";
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        text_append_item(names, sizeof names, formats[i]->name);
    return fail(error, RABBET_INVALID_ARGUMENT, "there is no format '%.200s'; there are %s", name, names);
}

static void merge_files(description *model) {
    if (!model->file_count)
        return;
    qsort(model->files, model->file_count, sizeof *model->files, text_compare);
    external_file *last = model->files;
    for (size_t i = 1; i < model->file_count; i++) {
        if (strcmp(last->name, model->files[i].name) != 0)
            *++last = model->files[i];
        else if (model->files[i].needed_bytes > last->needed_bytes)
            last->needed_bytes = model->files[i].needed_bytes;
    }
    model->file_count = (size_t)(last - model->files) + 1;
}

static void merge_operators(description *model) {
    if (!model->operator_count)
        return;
    qsort(model->operators, model->operator_count, sizeof *model->operators, text_compare);
    operator_count *last = model->operators;
    for (size_t i = 1; i < model->operator_count; i++) {
        if (strcmp(last->name, model->operators[i].name) != 0)
            *++last = model->operators[i];
        else
            last->count += model->operators[i].count;
    }
    model->operator_count = (size_t)(last - model->operators) + 1;
}

bool entry_is_usual(const model_format *format, const signature *entry) {
    return text_equal(entry->name, format->usual_entry) || text_equal(entry->name, "serving_default") ||
           text_equal(entry->name, "forward");
}

static rabbet_status finish_entries(const model_format *format, entry_list *entries, arena *memory,
                                    rabbet_error *error) {
    if (!entries->count)
        return fail(error, RABBET_CORRUPT_MODEL, "the model has nothing to run");
    name_map names = {0};
    for (size_t i = 0; i < entries->count; i++) {
        signature *entry = &entries->items[i];
        TRY(signature_finish(entry, memory, error));
        if (name_map_get(&names, entry->info.name))
            return fail(error, RABBET_CORRUPT_MODEL, "two entries are named '%s'", entry->info.name);
        if (!name_map_add(&names, memory, entry->info.name))
            return fail_memory(error);
        if (entry_is_usual(format, entry))
            entries->chosen = i;
    }
    return RABBET_OK;
}

rabbet_status format_describe(const model_format *format, mapping file, arena *memory, description *out,
                              rabbet_error *error) {
    *out = (description){0};
    TRY(format->describe(file, memory, out, error));
    merge_files(out);
    merge_operators(out);
    if (out->file_count > LIMIT_PORTS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model names %zu files; the limit is %d", out->file_count,
                    LIMIT_PORTS);
    return finish_entries(format, &out->entries, memory, error);
}

rabbet_status description_add_file(description *model, arena *memory, const char *name, uint64_t needed_bytes,
                                   rabbet_error *error) {
    if (needed_bytes > INT64_MAX || strlen(name) > LIMIT_NAME_BYTES || !text_is_utf8(name))
        return fail(error, RABBET_CORRUPT_MODEL, "the name or range of the external data '%.200s' is not valid", name);
    const char *copy = arena_string(memory, name);
    model->files = arena_grow(memory, model->files, model->file_count, sizeof *model->files);
    if (!copy || !model->files)
        return fail_memory(error);
    model->files[model->file_count++] = (external_file){copy, needed_bytes};
    return RABBET_OK;
}

rabbet_status description_add_entry(description *model, arena *memory, const char *name, signature **out_entry,
                                    rabbet_error *error) {
    entry_list *entries = &model->entries;
    if (entries->count == LIMIT_ENTRIES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model has more than %d entries", LIMIT_ENTRIES);
    if (name && (strlen(name) > LIMIT_NAME_BYTES || !text_is_utf8(name)))
        return fail(error, RABBET_CORRUPT_MODEL, "the entry name '%.200s' is not valid", name);
    const char *copy = name ? arena_string(memory, name) : NULL;
    entries->items = arena_grow(memory, entries->items, entries->count, sizeof *entries->items);
    if (!entries->items || (name && !copy))
        return fail_memory(error);
    *out_entry = &entries->items[entries->count++];
    **out_entry = (signature){.name = copy};
    return RABBET_OK;
}

rabbet_status description_add_operator(description *model, arena *memory, const char *name, size_t count,
                                       rabbet_error *error) {
    model->operators = arena_grow(memory, model->operators, model->operator_count, sizeof *model->operators);
    if (!name || !model->operators)
        return fail_memory(error);
    model->operators[model->operator_count++] = (operator_count){name, count};
    return RABBET_OK;
}

rabbet_status port_list_add_numbered(port_list *list, arena *memory, const char *role, rabbet_dtype dtype, size_t rank,
                                     port **out_port, rabbet_error *error) {
    char name[64];
    snprintf(name, sizeof name, "%s_%zu", role, list->count);
    return port_list_add(list, memory, name, dtype, rank, out_port, error);
}

rabbet_status description_add_fact(description *model, arena *memory, const char *key, const char *value,
                                   rabbet_error *error) {
    const char *copy = arena_string(memory, value);
    model->facts = arena_grow(memory, model->facts, model->fact_count, sizeof *model->facts);
    if (!copy || !model->facts)
        return fail_memory(error);
    model->facts[model->fact_count++] = (rabbet_option){key, copy};
    return RABBET_OK;
}
