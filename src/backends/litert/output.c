/* Catching what LiteRT prints.
 *
 * It has no log callback, and the cause of a failure is only ever printed. So its own imports of the functions that
 * print are redirected here. The rest of the process is not affected.
 */
#include "backends/litert/litert.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/library.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char line[1024];
static _Thread_local char complaints[1536];

static void end_line(void) {
    static const char prefix[] = "ERROR: ";
    bool is_error = strncmp(line, prefix, strlen(prefix)) == 0;
    const char *text = is_error ? line + strlen(prefix) : line;
    /* A place in the vendor's source, such as "[compiled_model.cc:12] ", tells a user nothing. */
    const char *after_place = text[0] == '[' ? strchr(text, ']') : NULL;
    text = after_place ? after_place + 1 + strspn(after_place + 1, " ") : text;
    if (is_error && text[0] && !strstr(complaints, text))
        text_append(complaints, sizeof complaints, "%s%s", complaints[0] ? " " : "", text);
    if (text[0])
        vendor_log_broadcast(is_error ? RABBET_LOG_INFO : RABBET_LOG_DEBUG, LITERT_NAME, text);
    line[0] = '\0';
}

static void take(const char *text, size_t size) {
    for (size_t i = 0, used = strlen(line); i < size; i++) {
        if (text[i] == '\n') {
            end_line();
            used = 0;
        } else if (used + 1 < sizeof line) {
            line[used++] = text[i];
            line[used] = '\0';
        }
    }
}

__attribute__((format(printf, 2, 0))) static int capture_vfprintf(FILE *stream, const char *format, va_list arguments) {
    if (stream != stderr)
        return vfprintf(stream, format, arguments);
    char text[sizeof line];
    int length = vsnprintf(text, sizeof text, format, arguments);
    take(text, length > 0 ? size_min((size_t)length, sizeof text - 1) : 0);
    return length;
}

__attribute__((format(printf, 2, 3))) static int capture_fprintf(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = capture_vfprintf(stream, format, arguments);
    va_end(arguments);
    return length;
}

static size_t capture_fwrite(const void *bytes, size_t size, size_t count, FILE *stream) {
    if (stream != stderr)
        return fwrite(bytes, size, count, stream);
    take(bytes, size * count);
    return count;
}

static int capture_fputc(int character, FILE *stream) {
    return capture_fwrite(&(char){(char)character}, 1, 1, stream) ? character : EOF;
}

static int capture_puts(const char *text) {
    take(text, strlen(text));
    take("\n", 1);
    return 0;
}

bool litert_capture_output(void *library) {
    library_redirect_import(library, "fprintf", (void (*)(void))capture_fprintf);
    library_redirect_import(library, "fwrite", (void (*)(void))capture_fwrite);
    library_redirect_import(library, "puts", (void (*)(void))capture_puts);
    library_redirect_import(library, "fputc", (void (*)(void))capture_fputc);
    return library_redirect_import(library, "vfprintf", (void (*)(void))capture_vfprintf);
}

void litert_forget_complaints(void) {
    complaints[0] = '\0';
}

rabbet_status litert_check(int result, rabbet_status status, rabbet_error *error) {
    if (result == 0)
        return RABBET_OK;
    status = result == LRT_OUT_OF_MEMORY ? RABBET_OUT_OF_MEMORY : status;
    /* A custom operator that only XNNPACK has is a stub without it. The vendor names its node in brackets. */
    const char *stub = strstr(complaints, "Stub operation invoked");
    const char *name = stub ? strchr(stub, '(') : NULL;
    status = name ? RABBET_UNSUPPORTED : status;
    if (name)
        error_set(error, status, "it lacks the custom operator '%.*s' when its optimiser is off",
                  (int)strcspn(name + 1, ")"), name + 1);
    else if (complaints[0])
        error_set(error, status, "%s", complaints);
    else
        error_set(error, status, "status %d", result);
    litert_forget_complaints();
    return never_ok(status);
}
