/* What the fuzzers share. */
#include "harness.h"

#include "platform/folder.h"
#include "platform/scratch.h"
#include "tensor/dtype.h"
#include "text/unicode.h"

#include <stdlib.h>
#include <unistd.h>

void require(bool condition) {
    if (!condition)
        abort();
}

bool check_status(rabbet_status status, const rabbet_error *error) {
    require(status == RABBET_OK || (error->status == status && error->message[0]));
    return status == RABBET_OK;
}

void check_tensor(rabbet_status status, rabbet_tensor *tensor, const rabbet_error *error) {
    require(check_status(status, error) == (tensor != NULL));
    rabbet_tensor accepted;
    if (tensor)
        require(tensor_accept(tensor, &accepted, NULL) == RABBET_OK && accepted.byte_size == tensor->byte_size);
    rabbet_tensor_release(tensor);
}

void check_signature(const signature *ports) {
    arena memory = {0};
    signature copy;
    json_auto_t *written = signature_to_json(ports);
    require(written && signature_from_json(written, &memory, &copy, NULL) == RABBET_OK);
    json_auto_t *rewritten = signature_to_json(&copy);
    require(json_equal(written, rewritten));
    arena_free(&memory);
}

void check_model(const model_format *format, mapping file) {
    arena memory = {0};
    rabbet_error error = {0};
    const model_format *found;
    description model;
    if (check_status(format_recognise(file, &found, &error), &error) && found == format &&
        check_status(format_describe(format, file, &memory, &model, &error), &error))
        for (size_t i = 0; i < model.entries.count; i++)
            check_signature(&model.entries.items[i]);
    arena_free(&memory);
}

rabbet_dtype pick_dtype(uint8_t choice) {
    rabbet_dtype dtype = (rabbet_dtype)(choice % DTYPE_END);
    return dtype_traits_of(dtype) ? dtype : RABBET_FLOAT32;
}

static scratch_folder folder;

static void remove_folder(void) {
    scratch_remove(&folder);
}

const char *fuzz_folder(void) {
    if (!folder.path) {
        require(scratch_make(&folder, NULL) == RABBET_OK);
        atexit(remove_folder);
    }
    return folder.path;
}

const char *fuzz_file(const char *name, const void *bytes, size_t size) {
    static path_buffer path;
    require(path_format(&path, NULL, "%s/%s", fuzz_folder(), name) == RABBET_OK);
    unlink(path.text);
    require(file_create(path.text, bytes, size, NULL) == RABBET_OK);
    return path.text;
}

static void check_text(const rabbet_tokenizer *tokenizer, text_view text, unsigned flags) {
    rabbet_error error = {0};
    rabbet_tensor *ids;
    rabbet_tensor *decoded;
    if (!check_status(rabbet_tokenizer_encode(tokenizer, text.bytes, text.size, flags, &ids, &error), &error))
        return;
    rabbet_status status =
        rabbet_tokenizer_decode(tokenizer, ids->data, (size_t)ids->shape[1], flags, &decoded, &error);
    require(status != RABBET_INVALID_ARGUMENT);
    if (check_status(status, &error))
        require(unicode_valid_size((text_view){decoded->data, decoded->byte_size}) == decoded->byte_size);
    rabbet_tensor_release(decoded);
    rabbet_tensor_release(ids);
}

void check_tokenizer(const rabbet_tokenizer *tokenizer, mapping input) {
    check_text(tokenizer,
               view_of(" ab  abc<s> Ca\xcc\x81"
                       "b 12 \xe4\xb8\x96\xf0\x9f\x99\x82\n"),
               RABBET_TEXT_KEEP_SPECIAL);
    check_text(tokenizer, (text_view){(const char *)input.bytes, input.size}, RABBET_TEXT_PLAIN);
}
