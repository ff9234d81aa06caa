/* Opening a tokenizer, and its life. */
#include "text/tokenizer.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/companion.h"
#include "formats/format.h"
#include "formats/impostor.h"
#include "formats/model_folder.h"

#include <stdlib.h>
#include <unistd.h>

rabbet_status tokenizer_create(tokenizer_reader *reader, text_view content, rabbet_tokenizer **out_tokenizer,
                               rabbet_error *error) {
    rabbet_tokenizer *self = calloc(1, sizeof *self);
    *out_tokenizer = NULL;
    if (!self)
        return fail_memory(error);
    self->references = 1;
    self->templates = json_object();
    self->special_tokens = json_object();
    rabbet_status status = self->templates && self->special_tokens ? reader(self, content, error) : fail_memory(error);
    if (status == RABBET_OK)
        *out_tokenizer = self;
    else
        rabbet_tokenizer_release(self);
    return status;
}

static bool is_bundle(const char *path) {
    mapping file = {0};
    bool matches = file_map_path(path, &file, NULL) == RABBET_OK && litertlm_format.matches(file);
    file_unmap(&file);
    return matches;
}

/* A bundle's own tokenizer outranks any that lies beside it. */
static rabbet_status find_file(const char *path, path_buffer *out_file, rabbet_error *error) {
    const model_format *folder_format;
    if (access(path, F_OK) != 0)
        return fail_system(error, "cannot open '%s'", path);
    if (text_has_extension(path, ".json"))
        return path_format(out_file, error, "%s", path);
    if ((model_folder_recognise(path, &folder_format, out_file, NULL) == RABBET_OK && is_bundle(out_file->text)) ||
        companion_find(path, TOKENIZER_FILE, out_file))
        return RABBET_OK;
    return fail(error, RABBET_NOT_FOUND, "there is no " TOKENIZER_FILE " in or beside '%s'", path);
}

rabbet_status rabbet_tokenizer_open(const char *path, rabbet_tokenizer **out_tokenizer, rabbet_error *error) {
    if (!path || !out_tokenizer)
        return fail(error, RABBET_INVALID_ARGUMENT, "the path or out_tokenizer is NULL");
    *out_tokenizer = NULL;
    path_buffer found;
    mapping file;
    TRY(find_file(path, &found, error));
    TRY(file_map_path(found.text, &file, error));
    mapping content = file_skip_byte_order_mark(file);
    bool is_bundled = litertlm_format.matches(file);
    rabbet_status status =
        impostor_explain(file)
            ? fail(error, RABBET_CORRUPT_DATA, "%s", impostor_explain(file))
            : tokenizer_create(is_bundled ? tokenizer_read_bundle : tokenizer_read_json,
                               (text_view){(const char *)content.bytes, content.size}, out_tokenizer, error);
    file_unmap(&file);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s", found.text);
    status = is_bundled ? RABBET_OK : tokenizer_read_companions(*out_tokenizer, found.text, error);
    if (status != RABBET_OK) {
        rabbet_tokenizer_release(*out_tokenizer);
        *out_tokenizer = NULL;
    }
    return status;
}

rabbet_tokenizer *tokenizer_hold(const rabbet_tokenizer *self) {
    rabbet_tokenizer *held = (rabbet_tokenizer *)self;
    reference_add(&held->references);
    return held;
}

void rabbet_tokenizer_release(rabbet_tokenizer *tokenizer) {
    if (!tokenizer || !reference_drop(&tokenizer->references))
        return;
    steps_free(&tokenizer->normalizers);
    steps_free(&tokenizer->pre_tokenizers);
    steps_free(&tokenizer->decoders);
    buffer_free(&tokenizer->token_memory);
    buffer_free(&tokenizer->merged);
    buffer_free(&tokenizer->before);
    buffer_free(&tokenizer->after);
    trie_free(&tokenizer->vocabulary);
    trie_free(&tokenizer->added);
    trie_free(&tokenizer->normalized_added);
    pair_map_free(&tokenizer->merges);
    json_decref(tokenizer->templates);
    json_decref(tokenizer->special_tokens);
    json_decref(tokenizer->generation);
    arena_free(&tokenizer->memory);
    free(tokenizer);
}

size_t rabbet_tokenizer_size(const rabbet_tokenizer *tokenizer) {
    return tokenizer ? tokenizer->token_count : 0;
}

int64_t rabbet_tokenizer_find(const rabbet_tokenizer *tokenizer, const char *text) {
    if (!tokenizer || !text)
        return NO_TOKEN;
    int32_t id = trie_find(&tokenizer->added, view_of(text));
    return id != NO_TOKEN ? id : trie_find(&tokenizer->vocabulary, view_of(text));
}
