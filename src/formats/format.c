/* The table of model formats. */
#include "formats/format.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/impostor.h"

#include <stdlib.h>
#include <string.h>

enum {
    QUOTED_BYTES = 64
};

/* ONNX has no magic number, so it comes last. */
static const model_format *const formats[] = {&ort_format, &openvino_ir_format, &onnx_format};

rabbet_status format_recognise(mapping file, const model_format **out_format, rabbet_error *error) {
    const char *impostor = impostor_explain(file);
    if (impostor)
        return fail(error, RABBET_CORRUPT_MODEL, "%s", impostor);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        *out_format = formats[i];
        if (formats[i]->matches(file))
            return RABBET_OK;
    }
    /* A failed download often leaves the server's one-line answer. */
    mapping start = {file.bytes, size_min(file.size, QUOTED_BYTES)};
    char quote[2 * QUOTED_BYTES] = "";
    if (file_is_plain_text(start))
        text_append(quote, sizeof quote, "; it is text that starts '%.*s'", (int)start.size, (const char *)start.bytes);
    return fail(error, RABBET_UNSUPPORTED, "the file is %snot an ONNX, ORT-format or OpenVINO IR model%s",
                file.size < QUOTED_BYTES ? "cut short, or is " : "", quote);
}

const model_format *format_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(formats[i]->name, name) == 0)
            return formats[i];
    return NULL;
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

rabbet_status format_describe(const model_format *format, mapping file, arena *memory, description *out,
                              rabbet_error *error) {
    *out = (description){0};
    TRY(format->describe(file, memory, out, error));
    merge_files(out);
    if (out->file_count > LIMIT_PORTS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model names %zu files; the limit is %d", out->file_count,
                    LIMIT_PORTS);
    return signature_finish(&out->ports, memory, error);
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

rabbet_status description_add_obstacle(description *model, arena *memory, const char *port_name, const char *kind,
                                       rabbet_error *error) {
    if (!model->obstacle)
        model->obstacle =
            arena_format(memory, "'%s' is %s; inputs and outputs must be tensors of numbers or bools", port_name, kind);
    return model->obstacle ? RABBET_OK : fail_memory(error);
}
