/* The tokenizer of a LiteRT-LM bundle, with the start token and the chat format that the bundle's settings give it. */
#include "text/tokenizer.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/litertlm/litertlm.h"

static void add_literal(buffer *source, const json_t *affixes, const char *role, const char *side) {
    buffer_add_view(source, view_of("'"));
    for (const char *text = json_text_at(json_object_get(affixes, role), side); *text; text++) {
        buffer_add(source, "\\", strchr("\\'\n\r", *text) != NULL);
        buffer_add(source, *text == '\n' ? "n" : *text == '\r' ? "r" : text, 1);
    }
    buffer_add_view(source, view_of("'"));
}

/* Writes the template that puts each role's prefix and suffix around its messages. */
static json_t *template_from(const json_t *affixes) {
    static const char *const roles[][2] = {{"user", "{% if message.role == 'user' %}{{ "},
                                           {"system", "{% elif message.role == 'system' %}{{ "},
                                           {"model", "{% elif message.role in ['assistant', 'model'] %}{{ "}};
    buffer_auto source = {0};
    buffer_add_view(&source, view_of("{{ bos_token }}{% for message in messages %}"));
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        buffer_add_view(&source, view_of(roles[i][1]));
        add_literal(&source, affixes, roles[i][0], "prefix");
        buffer_add_view(&source, view_of(" + message.content + "));
        add_literal(&source, affixes, roles[i][0], "suffix");
        buffer_add_view(&source, view_of(" }}"));
    }
    buffer_add_view(&source, view_of("{% else %}{{ raise_exception('the bundle has no format for the role ' + "
                                     "message.role) }}{% endif %}{% endfor %}{% if add_generation_prompt %}{{ "));
    add_literal(&source, affixes, "model", "prefix");
    buffer_add_view(&source, view_of(" }}{% endif %}"));
    return source.failed ? NULL : json_stringn(source.bytes, source.size);
}

/* `given` is a string, an array of ids, or NULL. */
static rabbet_status add_ids_of(const rabbet_tokenizer *self, const json_t *given, buffer *out_ids,
                                rabbet_error *error) {
    for (size_t i = 0; i < json_array_size(given); i++) {
        int64_t id = json_integer_value(json_array_get(given, i));
        if ((uint64_t)id >= self->token_count || !self->tokens[id].text.bytes)
            return fail(error, RABBET_CORRUPT_DATA, "the bundle names the token %lld, which it lacks", (long long)id);
        buffer_add(out_ids, &id, sizeof id);
    }
    /* Encoding might put a space before it. */
    int64_t whole = trie_find(&self->added, json_view(given));
    buffer_add(out_ids, &whole, whole == NO_TOKEN ? 0 : sizeof whole);
    return tokenizer_encode(self, whole == NO_TOKEN ? json_view(given) : view_of(""), RABBET_TEXT_BARE, out_ids, error);
}

static bool is_marker(const rabbet_tokenizer *self, int64_t id) {
    text_view text = self->tokens[id].text;
    return trie_find(&self->added, text) == id &&
           (self->tokens[id].flags & TOKEN_SPECIAL || text.bytes[0] == '<' || text.bytes[0] == '[');
}

static rabbet_status name_token(rabbet_tokenizer *self, const char *name, text_view spelling, rabbet_error *error) {
    return json_object_set_new(self->special_tokens, name, json_stringn(spelling.bytes, spelling.size)) == 0
               ? RABBET_OK
               : fail_memory(error);
}

/* Exporters list a turn's end many times over, with the punctuation that may come before it. So a stop that holds a
 * marker stands for that marker. Any other of several tokens is matched as text. */
static rabbet_status take_stop(rabbet_tokenizer *self, const json_t *given, rabbet_error *error) {
    buffer_auto stop = {0};
    TRY(add_ids_of(self, given, &stop, error));
    const int64_t *ids = (const int64_t *)stop.bytes;
    size_t count = stop.size / sizeof *ids;
    for (size_t i = 0; i < count; i++) {
        if ((count > 1 && ids[i] == self->unknown) ||
            (!is_marker(self, ids[i]) && (count > 1 || json_is_string(given))))
            continue;
        if (json_array_append_new(json_object_get(self->generation, "end_tokens"), json_integer(ids[i])) != 0)
            return fail_memory(error);
        bool names_end = is_marker(self, ids[i]) && !json_text_at(self->special_tokens, "eos_token")[0];
        return names_end ? name_token(self, "eos_token", self->tokens[ids[i]].text, error) : RABBET_OK;
    }
    rabbet_tensor *text = NULL;
    if (!json_is_string(given))
        TRY(rabbet_tokenizer_decode(self, ids, count, 0, &text, error));
    text_view spelling = text ? (text_view){text->data, text->byte_size} : json_view(given);
    bool failed = spelling.size && json_array_append_new(json_object_get(self->generation, "stop_strings"),
                                                         json_stringn(spelling.bytes, spelling.size)) != 0;
    rabbet_tensor_release(text);
    return failed ? fail_memory(error) : RABBET_OK;
}

static rabbet_status take_settings(rabbet_tokenizer *self, rabbet_error *error) {
    json_t *settings = self->generation;
    const json_t *affixes = json_object_get(settings, "affixes");
    const json_t *stops = json_object_get(settings, "stop_tokens");
    json_t *source = json_object_get(settings, "chat_template");
    if (json_object_update_new(settings, json_pack("{s:[], s:[]}", "end_tokens", "stop_strings")) != 0 ||
        ((source || affixes) &&
         json_object_set_new(self->templates, "default", source ? json_incref(source) : template_from(affixes)) != 0))
        return fail_memory(error);
    /* LiteRT-LM adds the start token, and nothing that the tokenizer's own file asks for. */
    buffer_auto start = {0};
    TRY(add_ids_of(self, json_object_get(settings, "start_token"), &start, error));
    buffer_free(&self->after);
    buffer_free(&self->before);
    buffer_add_view(&self->before, buffer_view(&start));
    const int64_t *ids = (const int64_t *)start.bytes;
    bool is_spelt = start.size == sizeof *ids && is_marker(self, ids[0]);
    TRY(self->before.failed ? fail_memory(error)
                            : name_token(self, "bos_token", is_spelt ? self->tokens[ids[0]].text : view_of(""), error));
    for (size_t i = 0; i < json_array_size(stops); i++)
        TRY(take_stop(self, json_array_get(stops, i), error));
    return RABBET_OK;
}

static rabbet_status read_section(rabbet_tokenizer *self, const litertlm_section *section, rabbet_error *error) {
    buffer_auto text = {0};
    if (section->type == LITERTLM_SENTENCEPIECE)
        return tokenizer_read_sentencepiece(
            self, (text_view){(const char *)section->content.bytes, section->content.size}, error);
    TRY(litertlm_inflate(section->content, &text, error));
    return tokenizer_read_json(self, buffer_view(&text), error);
}

rabbet_status tokenizer_read_bundle(rabbet_tokenizer *self, text_view content, rabbet_error *error) {
    litertlm_bundle bundle;
    TRY(litertlm_read((mapping){(const uint8_t *)content.bytes, content.size}, &bundle, error));
    TRY(litertlm_read_settings(&bundle, &self->generation, error));
    const litertlm_section *section = litertlm_find(&bundle, LITERTLM_SENTENCEPIECE, NULL);
    section = section ? section : litertlm_find(&bundle, LITERTLM_HUGGING_FACE, NULL);
    if (!section)
        return fail(error, RABBET_NOT_FOUND, "the bundle has no tokenizer");
    rabbet_status status = read_section(self, section, error);
    status = status == RABBET_OK ? take_settings(self, error) : status;
    return status == RABBET_OK ? status : fail_within(error, status, "its tokenizer");
}
