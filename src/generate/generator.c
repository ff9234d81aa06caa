/* Making a generator, and keeping its conversation. */
#include "generate/generator.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "formats/model_folder.h"
#include "runtime/model.h"

#include <stdlib.h>

static rabbet_status null_argument(rabbet_error *error) {
    return fail(error, RABBET_INVALID_ARGUMENT, "an argument is NULL");
}

static rabbet_status find_tokenizer(rabbet_generator *self, const rabbet_tokenizer *given, rabbet_error *error) {
    const char *path = self->model->source_path;
    if (given) {
        self->tokenizer = tokenizer_hold(given);
        return RABBET_OK;
    }
    rabbet_status status =
        path ? rabbet_tokenizer_open(path, &self->tokenizer, &self->no_tokenizer)
             : fail(&self->no_tokenizer, RABBET_NOT_FOUND, "the model has no folder, so give a tokenizer");
    /* Ids need no tokenizer, so one that is missing or unsupported fails only the first call with text. */
    bool can_go_on = status == RABBET_OK || status == RABBET_NOT_FOUND || status == RABBET_UNSUPPORTED;
    return can_go_on ? RABBET_OK : error_forward(error, status, &self->no_tokenizer);
}

static rabbet_status set_up(rabbet_generator *self, const rabbet_generator_options *given, rabbet_error *error) {
    rabbet_generator_options options;
    TRY(sized_copy(&options, sizeof options, given, "rabbet_generator_options", error));
    TRY(chat_read_messages(NULL, &self->messages, error));
    TRY(chat_read_variables(options.variables, &self->variables, error));
    if (options.chat_template && !(self->chat_template = strdup(options.chat_template)))
        return fail_memory(error);
    TRY(find_tokenizer(self, options.tokenizer, error));
    /* The configs beside a bundle are some other model's. */
    bool is_bundle = strcmp(self->model->info.format, litertlm_format.name) == 0;
    TRY(defaults_read(is_bundle ? NULL : self->model->source_path, self->tokenizer, &self->defaults, error));
    uint64_t length = self->defaults.context_length;
    length = options.max_length && (!length || options.max_length < length) ? options.max_length : length;
    self->max_length = length ? length : SIZE_MAX;
    /* A length lets a session update its caches in place. A vendor's attention may then touch all of that room. */
    bool has_own_attention = text_in_list("attention", self->model->info.rewrites);
    TRY(reader_begin(&self->decoder, self->model, has_own_attention || options.max_length ? length : 0, error));
    self->max_length = size_min(self->max_length, self->decoder.room);
    return RABBET_OK;
}

rabbet_status rabbet_generator_create(rabbet_model *model, const rabbet_generator_options *options,
                                      rabbet_generator **out_generator, rabbet_error *error) {
    if (!model || !out_generator)
        return null_argument(error);
    *out_generator = NULL;
    rabbet_generator *self = calloc(1, sizeof *self);
    if (!self)
        return fail_memory(error);
    /* The session is what keeps the model alive. */
    self->model = model;
    reply_clear(self);
    rabbet_status status = set_up(self, options, error);
    if (status == RABBET_OK)
        *out_generator = self;
    else
        rabbet_generator_release(self);
    return status;
}

bool generator_wants_last_token(const char *path) {
    const model_format *format;
    path_buffer file;
    return model_folder_recognise(path, &format, &file, NULL) == RABBET_OK && text_has_extension(file.text, ".onnx");
}

rabbet_status generator_set_first_adapter(rabbet_generator *self, const rabbet_open_options *options,
                                          rabbet_error *error) {
    rabbet_fitted_adapter *fitted;
    if (!options->adapter_count || self->model->info.adapter_merged)
        return RABBET_OK;
    TRY(rabbet_model_fit_adapter(self->model, options->adapters[0], &fitted, error));
    rabbet_status status =
        rabbet_generator_set_adapter(self, fitted, options->adapter_scale ? *options->adapter_scale : 1, error);
    rabbet_fitted_adapter_release(fitted);
    return status;
}

rabbet_status rabbet_generator_open(rabbet_context *context, const char *path, const rabbet_open_options *open_options,
                                    const rabbet_generator_options *options, rabbet_generator **out_generator,
                                    rabbet_error *error) {
    if (!path || !out_generator)
        return null_argument(error);
    *out_generator = NULL;
    rabbet_open_options settings;
    rabbet_model *model;
    TRY(sized_copy(&settings, sizeof settings, open_options, "rabbet_open_options", error));
    settings.struct_size = sizeof settings;
    settings.last_token |= generator_wants_last_token(path);
    TRY(rabbet_model_open(context, path, &settings, &model, error));
    rabbet_status status = rabbet_generator_create(model, options, out_generator, error);
    rabbet_model_release(model);
    TRY(status);
    status = generator_set_first_adapter(*out_generator, &settings, error);
    if (status != RABBET_OK) {
        rabbet_generator_release(*out_generator);
        *out_generator = NULL;
    }
    return status;
}

void rabbet_generator_release(rabbet_generator *generator) {
    if (!generator)
        return;
    buffer *buffers[] = {&generator->defaults.end_tokens,
                         &generator->defaults.suppressed,
                         &generator->defaults.stops,
                         &generator->logits,
                         &generator->chooser.scratch,
                         &generator->end_tokens,
                         &generator->stops,
                         &generator->text,
                         &generator->piece,
                         &generator->held};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    reader_end(&generator->decoder);
    rabbet_detokenizer_release(generator->detokenizer);
    rabbet_tokenizer_release(generator->tokenizer);
    json_decref(generator->messages);
    json_decref(generator->variables);
    free(generator->chat_template);
    free(generator);
}

rabbet_model *rabbet_generator_model(const rabbet_generator *generator) {
    return generator ? generator->model : NULL;
}

rabbet_status generator_require_tokenizer(const rabbet_generator *self, rabbet_error *error) {
    return self->tokenizer ? RABBET_OK : error_forward(error, self->no_tokenizer.status, &self->no_tokenizer);
}

rabbet_status generator_add_message(rabbet_generator *self, const char *role, text_view content, rabbet_error *error) {
    TRY(unicode_require(view_of(role), "the role", error));
    TRY(unicode_require(content, "the message", error));
    json_t *message = json_pack("{s:s, s:s%}", "role", role, "content", content.bytes, content.size);
    return json_array_append_new(self->messages, message) == 0 ? RABBET_OK : fail_memory(error);
}

void generator_drop_messages_from(rabbet_generator *self, size_t count) {
    while (json_array_size(self->messages) > count)
        json_array_remove(self->messages, json_array_size(self->messages) - 1);
}

rabbet_status generator_encode_messages(const rabbet_generator *self, bool opens_reply, buffer *out_ids,
                                        rabbet_error *error) {
    TRY(generator_require_tokenizer(self, error));
    json_auto_t *variables = json_copy(self->variables);
    if (!variables || (!opens_reply && json_object_set(variables, "add_generation_prompt", json_false()) != 0))
        return fail_memory(error);
    return tokenizer_encode_chat(self->tokenizer, self->messages, variables, self->chat_template, out_ids, NULL, error);
}

rabbet_status generator_check_length(const rabbet_generator *self, const buffer *prompt, rabbet_error *error) {
    if (id_count(prompt) > self->max_length)
        return fail(error, RABBET_LIMIT_EXCEEDED,
                    "the context is full: the prompt has %zu tokens, and the model takes %zu", id_count(prompt),
                    self->max_length);
    return RABBET_OK;
}

rabbet_status rabbet_generator_set_messages(rabbet_generator *generator, const char *messages, rabbet_error *error) {
    json_t *list;
    TRY(generator ? reply_abandon(generator, error) : null_argument(error));
    TRY(chat_read_messages(messages, &list, error));
    json_decref(generator->messages);
    generator->messages = list;
    return RABBET_OK;
}

rabbet_status rabbet_generator_add_message(rabbet_generator *generator, const char *role, const char *content,
                                           rabbet_error *error) {
    TRY(generator && role && content ? reply_abandon(generator, error) : null_argument(error));
    if (!role[0])
        return fail(error, RABBET_INVALID_ARGUMENT, "the message has no role");
    return generator_add_message(generator, role, view_of(content), error);
}

rabbet_status rabbet_generator_get_messages(const rabbet_generator *generator, rabbet_tensor **out_json,
                                            rabbet_error *error) {
    if (!generator || !out_json)
        return null_argument(error);
    *out_json = NULL;
    buffer_auto text = {.bytes = json_write(generator->messages, 0)};
    text.failed = !text.bytes;
    text.size = text.bytes ? strlen(text.bytes) : 0;
    return text_to_tensor(&text, out_json, error);
}

rabbet_status rabbet_generator_set_adapter(rabbet_generator *generator, rabbet_fitted_adapter *fitted, float scale,
                                           rabbet_error *error) {
    TRY(generator ? reply_abandon(generator, error) : null_argument(error));
    return reader_set_adapter(&generator->decoder, fitted, scale, error);
}

/* A template may need a user's message, and may put the system's inside it. So two are tried, and what their prompts
 * share is read, less a token that the real message might join. */
static rabbet_status find_settled_tokens(rabbet_generator *self, buffer *out_ids, rabbet_error *error) {
    size_t count = json_array_size(self->messages);
    bool awaits_reply = count && strcmp(json_text_at(json_array_get(self->messages, count - 1), "role"), "user") == 0;
    buffer_auto other = {0};
    buffer *prompts[] = {out_ids, &other};
    for (size_t i = 0; i < COUNT_OF(prompts); i++) {
        rabbet_status status =
            awaits_reply ? RABBET_OK : generator_add_message(self, "user", view_of(i ? "1" : "A"), error);
        status = status == RABBET_OK ? generator_encode_messages(self, !awaits_reply || i, prompts[i], error) : status;
        generator_drop_messages_from(self, count);
        TRY(status);
    }
    out_ids->size = (size_max(common_start(out_ids, &other), 1) - 1) * sizeof(int64_t);
    return generator_check_length(self, out_ids, error);
}

rabbet_status rabbet_generator_prefill(rabbet_generator *generator, rabbet_error *error) {
    buffer_auto ids = {0};
    TRY(generator ? reply_abandon(generator, error) : null_argument(error));
    TRY(find_settled_tokens(generator, &ids, error));
    reader *decoder = &generator->decoder;
    reply_clear(generator);
    TRY(reader_turn_to(decoder, &ids, id_count(&ids), error));
    while (decoder->position < id_count(&ids))
        TRY(reader_advance(decoder, id_count(&ids), error));
    return reader_keep_checkpoint(decoder, CHECKPOINT_BASE, error);
}

rabbet_status rabbet_generator_save_state(rabbet_generator *generator, rabbet_tensor **out_saved, rabbet_error *error) {
    if (!generator || !out_saved)
        return null_argument(error);
    *out_saved = NULL;
    TRY(reply_abandon(generator, error));
    return reader_save(&generator->decoder, out_saved, error);
}

rabbet_status rabbet_generator_restore_state(rabbet_generator *generator, const void *bytes, size_t byte_size,
                                             rabbet_error *error) {
    TRY(generator && bytes ? reply_abandon(generator, error) : null_argument(error));
    reply_clear(generator);
    return reader_restore(&generator->decoder, (text_view){bytes, byte_size}, error);
}
