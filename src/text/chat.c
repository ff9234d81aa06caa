/* Conversations: finding a tokenizer's chat template, and rendering messages with it. */
#include "text/tokenizer.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "formats/companion.h"
#include "formats/impostor.h"

/* Each is a string, or an object with that as its "content". */
static rabbet_status take_special_tokens(rabbet_tokenizer *self, json_t *config, rabbet_error *error) {
    const char *name;
    json_t *entry;
    json_object_foreach (config, name, entry) {
        json_t *text = json_is_object(entry) ? json_object_get(entry, "content") : entry;
        if (text_ends_with(name, "_token") && json_is_string(text) &&
            json_object_set(self->special_tokens, name, text) != 0)
            return fail_memory(error);
    }
    return RABBET_OK;
}

/* One source, or a list of {name, template}. */
static rabbet_status take_templates(rabbet_tokenizer *self, json_t *given, rabbet_error *error) {
    bool failed = json_is_string(given) && json_object_set(self->templates, "default", given) != 0;
    for (size_t i = 0; i < json_array_size(given); i++) {
        json_t *source = json_object_get(json_array_get(given, i), "template");
        failed |= json_is_string(source) &&
                  json_object_set(self->templates, json_text_at(json_array_get(given, i), "name"), source) != 0;
    }
    return failed ? fail_memory(error) : RABBET_OK;
}

static rabbet_status read_template_file(rabbet_tokenizer *self, const char *path, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    mapping content = file_skip_byte_order_mark(file);
    text_view source = {content.size ? (const char *)content.bytes : "", content.size};
    rabbet_status status = memchr(source.bytes, '\0', source.size)
                               ? fail(error, RABBET_CORRUPT_METADATA, "%s has a zero byte; save it as UTF-8", path)
                               : unicode_require(source, path, error);
    if (status == RABBET_OK &&
        json_object_set_new(self->templates, "default", json_stringn(source.bytes, source.size)) != 0)
        status = fail_memory(error);
    file_unmap(&file);
    return status;
}

rabbet_status tokenizer_read_companions(rabbet_tokenizer *self, const char *path, rabbet_error *error) {
    static const char *const configs[] = {"special_tokens_map.json", "chat_template.json", "tokenizer_config.json"};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        json_auto_t *config = NULL;
        TRY(companion_read(path, configs[i], &config, error));
        TRY(take_special_tokens(self, config, error));
        TRY(take_templates(self, json_object_get(config, "chat_template"), error));
    }
    path_buffer file;
    return companion_find(path, "chat_template.jinja", &file) ? read_template_file(self, file.text, error) : RABBET_OK;
}

const char *rabbet_tokenizer_chat_template(const rabbet_tokenizer *tokenizer) {
    return tokenizer ? json_string_value(json_object_get(tokenizer->templates, "default")) : NULL;
}

static rabbet_status read_json(const char *text, const char *name, json_t **out_json, rabbet_error *error) {
    TRY(unicode_require(view_of(text), name, error));
    rabbet_status status =
        json_malformed_as(json_read(text, strlen(text), JSON_ALLOW_NUL, out_json, error), RABBET_INVALID_ARGUMENT);
    return status == RABBET_OK ? status : fail_within(error, status, "%s cannot be read", name);
}

rabbet_status chat_read_messages(const char *text, json_t **out_messages, rabbet_error *error) {
    json_auto_t *messages = NULL;
    *out_messages = NULL;
    TRY(read_json(text ? text : "[]", "the JSON of the messages", &messages, error));
    if (!json_is_array(messages))
        return fail(error, RABBET_INVALID_ARGUMENT, "the messages must be a JSON list of {role, content}");
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!json_text_at(json_array_get(messages, i), "role")[0])
            return fail(error, RABBET_INVALID_ARGUMENT, "message %zu has no role", i + 1);
    *out_messages = json_incref(messages);
    return RABBET_OK;
}

rabbet_status chat_read_variables(const char *text, json_t **out_variables, rabbet_error *error) {
    json_auto_t *variables = NULL;
    *out_variables = NULL;
    TRY(read_json(text ? text : "{}", "the JSON of the template's variables", &variables, error));
    if (!json_is_object(variables))
        return fail(error, RABBET_INVALID_ARGUMENT, "the template's variables must be a JSON object");
    *out_variables = json_incref(variables);
    return RABBET_OK;
}

rabbet_status tokenizer_encode_chat(const rabbet_tokenizer *self, json_t *messages, json_t *variables,
                                    const char *source, buffer *out_ids, buffer *out_text, rabbet_error *error) {
    if (!source && json_array_size(json_object_get(variables, "tools")))
        source = json_string_value(json_object_get(self->templates, "tool_use"));
    source = source ? source : rabbet_tokenizer_chat_template(self);
    if (!source)
        return fail(error, RABBET_NOT_FOUND,
                    "the tokenizer has no chat template, so give one, or give text without one");
    json_auto_t *all = json_pack("{s:b, s:n, s:n}", "add_generation_prompt", true, "tools", "documents");
    if (json_object_update(all, self->special_tokens) || (variables && json_object_update(all, variables)) ||
        json_object_set(all, "messages", messages))
        return fail_memory(error);
    arena memory = {0};
    traced_text rendered;
    rabbet_status status = template_render(view_of(source), all, &memory, &rendered, error);
    if (status == RABBET_OK && out_text)
        buffer_add_view(out_text, rendered.text);
    if (status == RABBET_OK && out_ids)
        status = tokenizer_encode_rendered(self, rendered, view_of(source), out_ids, error);
    arena_free(&memory);
    return status;
}

rabbet_status rabbet_tokenizer_encode_chat(const rabbet_tokenizer *tokenizer, const rabbet_chat *chat,
                                           rabbet_tensor **out_ids, rabbet_tensor **out_text, rabbet_error *error) {
    rabbet_tensor **results[] = {out_ids, out_text};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (results[i])
            *results[i] = NULL;
    if (!tokenizer || !chat)
        return fail(error, RABBET_INVALID_ARGUMENT, "the tokenizer or the chat is NULL");
    rabbet_chat given;
    json_auto_t *messages = NULL;
    json_auto_t *variables = NULL;
    buffer_auto ids = {0};
    buffer_auto text = {0};
    TRY(sized_copy(&given, sizeof given, chat, "rabbet_chat", error));
    TRY(chat_read_messages(given.messages, &messages, error));
    TRY(chat_read_variables(given.variables, &variables, error));
    TRY(tokenizer_encode_chat(tokenizer, messages, variables, given.chat_template, out_ids ? &ids : NULL, &text,
                              error));
    TRY(out_ids ? ids_to_tensor(&ids, out_ids, error) : RABBET_OK);
    rabbet_status status = out_text ? text_to_tensor(&text, out_text, error) : RABBET_OK;
    if (status != RABBET_OK && out_ids) {
        rabbet_tensor_release(*out_ids);
        *out_ids = NULL;
    }
    return status;
}
