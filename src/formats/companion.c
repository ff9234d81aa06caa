/* Finding and reading the files that come with a model. */
#include "formats/companion.h"

#include "base/buffer.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/impostor.h"

#include <ctype.h>
#include <unistd.h>

static bool holds(const char *folder, const char *name, path_buffer *out_path) {
    return path_format(out_path, NULL, "%s%s", folder, name) == RABBET_OK && access(out_path->text, F_OK) == 0;
}

bool companion_find(const char *path, const char *name, path_buffer *out_path) {
    path_buffer folder;
    bool is_folder = holds(path, "/.", &folder);
    if ((is_folder ? path_format(&folder, NULL, "%s%s", path, text_ends_with(path, "/") ? "" : "/")
                   : path_format(&folder, NULL, "%.*s", (int)(path_last_part(path) - path), path)) != RABBET_OK)
        return false;
    if (holds(folder.text, name, out_path))
        return true;
    if (holds(folder.text, TOKENIZER_FILE, out_path) || (is_folder && !text_ends_with(folder.text, "onnx/")))
        return false;
    text_append(folder.text, sizeof folder.text, "../");
    return holds(folder.text, name, out_path);
}

rabbet_status companion_read(const char *path, const char *name, json_t **out_json, rabbet_error *error) {
    path_buffer found;
    *out_json = NULL;
    return companion_find(path, name, &found) ? config_file_read(found.text, out_json, error) : RABBET_OK;
}

/* Python writes NaN, Infinity and integers of any size, which configs use for "no limit". Each becomes null. */
static void replace_python_numbers(text_view text, buffer *out) {
    enum {
        MOST_DIGITS = 18
    };
    for (size_t at = 0, end; at < text.size; at = end) {
        bool is_string = text.bytes[at] == '"';
        size_t digits = 0;
        for (end = at + is_string; is_string && end < text.size && text.bytes[end] != '"';)
            end += text.bytes[end] == '\\' ? 2 : 1;
        for (; !is_string && end < text.size && !strchr("\",:[]{} \t\r\n", text.bytes[end]); end++)
            digits += isdigit((unsigned char)text.bytes[end]) != 0;
        end = size_min(end + (is_string || end == at), text.size);
        text_view word = view_between(text, at + (text.bytes[at] == '-'), end);
        bool is_foreign = (digits == word.size && digits > MOST_DIGITS) || view_starts_with(word, view_of("NaN")) ||
                          view_starts_with(word, view_of("Infinity"));
        buffer_add_view(out, is_foreign ? view_of("null") : view_between(text, at, end));
    }
}

static rabbet_status parse(mapping file, json_t **out_json, rabbet_error *error) {
    if (impostor_explain(file))
        return fail(error, RABBET_CORRUPT_METADATA, "%s", impostor_explain(file));
    if (file.size > LIMIT_TEXT_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "it has %zu bytes; the limit is %d", file.size, LIMIT_TEXT_BYTES);
    file = file_skip_byte_order_mark(file);
    buffer_auto text = {0};
    replace_python_numbers((text_view){(const char *)file.bytes, file.size}, &text);
    if (text.failed)
        return fail_memory(error);
    return json_malformed_as(json_read(buffer_view(&text).bytes, text.size, JSON_ALLOW_NUL, out_json, error),
                             RABBET_CORRUPT_METADATA);
}

rabbet_status config_file_read(const char *path, json_t **out_json, rabbet_error *error) {
    mapping file;
    *out_json = NULL;
    TRY(file_map_path(path, &file, error));
    rabbet_status status = parse(file, out_json, error);
    file_unmap(&file);
    return status == RABBET_OK ? status : fail_within(error, status, "%s", path);
}
