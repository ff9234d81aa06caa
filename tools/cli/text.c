/* Reading prompts, messages and templates; and rabbet tokenize. */
#include "cli/text.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/impostor.h"
#include "tensor/dtype.h"
#include "text/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>

rabbet_status text_check_usage(const flags *options, bool generates, rabbet_error *error) {
    if (options->prompt && options->prompt_file)
        return fail(error, RABBET_INVALID_ARGUMENT, "give --prompt or --prompt-file, not both");
    if (options->raw && (options->system || options->messages_file || options->template_file ||
                         options->template_variables.count || options->prompt_cache))
        return fail(error, RABBET_INVALID_ARGUMENT, "--raw uses no template, so it takes only a prompt");
    if (!generates && !options->prompt && !options->prompt_file && !options->messages_file && !options->system)
        return fail(error, RABBET_INVALID_ARGUMENT, "give --prompt, --prompt-file or --messages");
    return RABBET_OK;
}

/* A pipe will do too, and "-" is the standard input. */
static rabbet_status read_whole(const char *path, arena *memory, text_view *out_text, rabbet_error *error) {
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(path, "rb");
    if (!file)
        return fail_system(error, "cannot open '%s'", path);
    buffer_auto content = {0};
    char part[1 << 16];
    for (size_t size; content.size <= LIMIT_TEXT_BYTES && (size = fread(part, 1, sizeof part, file));)
        buffer_add(&content, part, size);
    rabbet_status status = ferror(file) ? fail_system(error, "cannot read '%s'", path) : RABBET_OK;
    if (!is_stdin)
        fclose(file);
    TRY(status);
    mapping text = file_skip_byte_order_mark((mapping){(const uint8_t *)buffer_view(&content).bytes, content.size});
    *out_text = (text_view){arena_copy(memory, text.bytes, text.size + 1), text.size};
    if (content.failed || !out_text->bytes)
        return fail_memory(error);
    return unicode_require(*out_text, is_stdin ? "the standard input" : path, error);
}

json_t *json_text(text_view text) {
    return json_stringn(text.bytes, text.size);
}

static rabbet_status keep_json(const json_t *json, arena *memory, const char **out_text, rabbet_error *error) {
    char *text = json_write(json, 0);
    *out_text = text ? arena_string(memory, text) : NULL;
    free(text);
    return *out_text ? RABBET_OK : fail_memory(error);
}

static rabbet_status read_messages(flags *options, const char **out_messages, rabbet_error *error) {
    json_auto_t *messages = NULL;
    text_view text = view_of("[]");
    if (options->messages_file)
        TRY(read_whole(options->messages_file, &options->memory, &text, error));
    rabbet_status status = chat_read_messages(text.bytes, &messages, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s", options->messages_file);
    if (options->system) {
        TRY(unicode_require(view_of(options->system), "--system", error));
        if (json_array_insert_new(messages, 0, json_pack("{s:s, s:s}", "role", "system", "content", options->system)) !=
            0)
            return fail_memory(error);
    }
    return keep_json(messages, &options->memory, out_messages, error);
}

static rabbet_status read_variables(flags *options, const char **out_variables, rabbet_error *error) {
    json_auto_t *variables = json_object();
    for (size_t i = 0; i < options->template_variables.count; i++) {
        const rabbet_option *pair = &options->template_variables.items[i];
        json_t *content;
        rabbet_status status =
            json_read(pair->value, strlen(pair->value), JSON_DECODE_ANY | JSON_ALLOW_NUL, &content, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "--template-var %s is not JSON, in which a string needs double quotes",
                               pair->key);
        if (json_object_set_new(variables, pair->key, content) != 0)
            return fail(error, RABBET_INVALID_ARGUMENT, "--template-var %s has a name that cannot be used", pair->key);
    }
    return keep_json(variables, &options->memory, out_variables, error);
}

rabbet_status prompt_flags_read(flags *options, bool reads_stdin, prompt_flags *out, rabbet_error *error) {
    *out = (prompt_flags){0};
    const char *file = text_equal(options->prompt, "-") ||
                               (reads_stdin && !options->prompt && !options->prompt_file && !options->messages_file)
                           ? "-"
                           : options->prompt_file;
    if (file)
        TRY(read_whole(file, &options->memory, &out->prompt, error));
    else if (options->prompt)
        TRY(unicode_require(out->prompt = view_of(options->prompt), "--prompt", error));
    if (file && !out->prompt.size && !options->prompt && !options->prompt_file)
        return fail(error, RABBET_INVALID_ARGUMENT, "the standard input is empty; give --prompt");
    out->is_from_file = file;
    text_view source = {0};
    if (options->template_file)
        TRY(read_whole(options->template_file, &options->memory, &source, error));
    if (source.bytes && strlen(source.bytes) < source.size)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s has a zero byte; save it as UTF-8", options->template_file);
    out->chat_template = source.bytes;
    TRY(read_variables(options, &out->variables, error));
    return options->system || options->messages_file ? read_messages(options, &out->messages, error) : RABBET_OK;
}

void prompt_flags_as_typed(const prompt_flags *given, buffer *out) {
    text_view text = given->prompt;
    for (size_t i = 0; i < text.size; i++)
        buffer_add(out, text.bytes + i,
                   !(given->is_from_file && view_starts_with(view_between(text, i, text.size), view_of("\r\n"))));
    out->size -= given->is_from_file && out->size && out->bytes[out->size - 1] == '\n';
}

rabbet_status prompt_flags_add_message(flags *options, prompt_flags *given, rabbet_error *error) {
    json_auto_t *messages = NULL;
    buffer_auto content = {0};
    if (!given->prompt.bytes)
        return RABBET_OK;
    prompt_flags_as_typed(given, &content);
    TRY(chat_read_messages(given->messages, &messages, error));
    if (content.failed || json_array_append_new(messages, json_pack("{s:s, s:o}", "role", "user", "content",
                                                                    json_text(buffer_view(&content)))) != 0)
        return fail_memory(error);
    return keep_json(messages, &options->memory, &given->messages, error);
}

rabbet_status invocation_open_tokenizer(invocation *call, rabbet_error *error) {
    return call->tokenizer ? RABBET_OK
                           : rabbet_tokenizer_open(call->options.operands.items[0], &call->tokenizer, error);
}

static rabbet_status encode_given(invocation *call, buffer *ids, buffer *text, rabbet_error *error) {
    flags *options = &call->options;
    prompt_flags given;
    TRY(prompt_flags_read(options, false, &given, error));
    if (!given.messages && !given.chat_template && !options->template_variables.count) {
        buffer_add_view(text, given.prompt);
        return tokenizer_encode(call->tokenizer, given.prompt, 0, ids, error);
    }
    json_auto_t *messages = NULL;
    json_auto_t *variables = NULL;
    TRY(prompt_flags_add_message(options, &given, error));
    TRY(chat_read_messages(given.messages, &messages, error));
    TRY(chat_read_variables(given.variables, &variables, error));
    return tokenizer_encode_chat(call->tokenizer, messages, variables, given.chat_template, ids, text, error);
}

rabbet_status command_tokenize(invocation *call, rabbet_error *error) {
    buffer_auto ids = {0};
    buffer_auto text = {0};
    rabbet_tensor *decoded;
    TRY(invocation_open_tokenizer(call, error));
    TRY(encode_given(call, &ids, &text, error));
    const int64_t *tokens = (const int64_t *)ids.bytes;
    size_t count = ids.size / sizeof *tokens;
    TRY(text.failed ? fail_memory(error) : rabbet_tokenizer_decode(call->tokenizer, tokens, count, 0, &decoded, error));
    json_t *fields =
        json_pack("{s:o, s:o, s:o}", "tokens", json_sizes(tokens, count), "text", json_text(buffer_view(&text)),
                  "decoded", json_text((text_view){decoded->data, decoded->byte_size}));
    rabbet_tensor_release(decoded);
    table_row(&call->rows, "ID\tTOKEN");
    for (size_t i = 0; !call->options.json && i < count; i++) {
        text_view spelling = call->tokenizer->tokens[tokens[i]].text;
        table_row(&call->rows, "%s\t%s", table_text(&call->rows, "%lld", (long long)tokens[i]),
                  table_text(&call->rows, "%.*s", (int)spelling.size, spelling.bytes ? spelling.bytes : ""));
    }
    table_row(&call->rows, "%s", table_text(&call->rows, "%zu token%s", count, count == 1 ? "" : "s"));
    return report_add(call, fields, error);
}

typedef enum text_input {
    TEXT_IDS,
    TEXT_MASK,
    TEXT_TYPES,
    TEXT_OTHER
} text_input;

static text_input role_of(const rabbet_port *input) {
    bool is_sequence = dtype_is_exact(input->dtype) && !input->channel_count;
    if (name_has_word(input->name, "mask") && input->rank == 2)
        return TEXT_MASK;
    if (is_sequence && (name_has_word(input->name, "type") || name_has_word(input->name, "segment")))
        return TEXT_TYPES;
    bool has_ids = name_has_word(input->name, "ids") || name_has_word(input->name, "tokens");
    return is_sequence && has_ids && !name_has_word(input->name, "position") ? TEXT_IDS : TEXT_OTHER;
}

static int64_t padding_id(const rabbet_tokenizer *tokenizer) {
    const char *const names[] = {json_text_at(tokenizer->special_tokens, "pad_token"), "<pad>", "[PAD]"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (rabbet_tokenizer_find(tokenizer, names[i]) != NO_TOKEN)
            return rabbet_tokenizer_find(tokenizer, names[i]);
    return 0;
}

/* `rows` has the ids of each text. A port of fixed length is padded to that. */
static rabbet_status fill_text_inputs(invocation *call, const port_list *ports, const buffer *rows,
                                      rabbet_tensor **tensors, rabbet_error *error) {
    size_t count = ports->count - ports->hidden;
    size_t ids = 0;
    while (ids < count && (tensors[ids] || role_of(ports->ports[ids]) != TEXT_IDS))
        ids++;
    if (ids == count)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "--text needs an input for tokens, such as input_ids, that has no value yet");
    int64_t shape[] = {(int64_t)call->options.texts.count, 0};
    for (int64_t row = 0; row < shape[0]; row++)
        shape[1] = (int64_t)size_max((size_t)shape[1], rows[row].size / sizeof(int64_t));
    int64_t fixed = ports->ports[ids]->rank == 2 ? ports->ports[ids]->shape[1] : RABBET_DYNAMIC;
    if (fixed != RABBET_DYNAMIC && fixed < shape[1])
        return fail(error, RABBET_TENSOR_MISMATCH, "a text has %lld tokens, and the model takes %lld",
                    (long long)shape[1], (long long)fixed);
    shape[1] = fixed == RABBET_DYNAMIC ? shape[1] : fixed;
    int64_t padding = padding_id(call->tokenizer);
    for (size_t i = 0; i < count; i++) {
        text_input role = role_of(ports->ports[i]);
        if (tensors[i] || role == TEXT_OTHER || (role == TEXT_IDS && i != ids))
            continue;
        TRY(tensor_create(RABBET_INT64, 2, shape, &tensors[i], error));
        int64_t *values = tensors[i]->data;
        for (int64_t at = 0; role != TEXT_TYPES && at < shape[0] * shape[1]; at++) {
            const buffer *row = &rows[at / shape[1]];
            bool is_real = (size_t)(at % shape[1]) < row->size / sizeof(int64_t);
            values[at] = role == TEXT_MASK ? is_real : is_real ? ((const int64_t *)row->bytes)[at % shape[1]] : padding;
        }
    }
    return RABBET_OK;
}

rabbet_status text_inputs_read(invocation *call, const port_list *ports, rabbet_tensor **tensors, rabbet_error *error) {
    const text_list *texts = &call->options.texts;
    buffer *rows = arena_array(&call->options.memory, texts->count, sizeof *rows);
    rabbet_status status = rows ? invocation_open_tokenizer(call, error) : fail_memory(error);
    for (size_t i = 0; status == RABBET_OK && i < texts->count; i++)
        status = tokenizer_encode(call->tokenizer, view_of(texts->items[i]), 0, &rows[i], error);
    status = status == RABBET_OK ? fill_text_inputs(call, ports, rows, tensors, error) : status;
    for (size_t i = 0; rows && i < texts->count; i++)
        buffer_free(&rows[i]);
    return status;
}
