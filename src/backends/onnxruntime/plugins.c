/* ONNX Runtime's plugin providers: finding their libraries and registering them. */
#include "backends/onnxruntime/plugins.h"

#include "backends/locate.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/library.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char providers_variable[] = "RABBET_ONNXRUNTIME_PROVIDERS";

__attribute__((format(printf, 2, 0))) static int print_or_log(FILE *stream, const char *format, va_list arguments) {
    /* Only Dawn's log, which is a severity and a message. The last words before an abort must still be seen. */
    if ((stream != stderr && stream != stdout) || strcmp(format, "%s: %s\n") != 0)
        return vfprintf(stream, format, arguments);
    char message[1024];
    int length = vsnprintf(message, sizeof message, format, arguments);
    for (size_t end = strlen(message); end && message[end - 1] == '\n'; end--)
        message[end - 1] = '\0';
    ort_log(NULL, ORTC_LOG_ERROR, "", "", "", message);
    return length;
}

__attribute__((format(printf, 2, 3))) static int captured_fprintf(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = print_or_log(stream, format, arguments);
    va_end(arguments);
    return length;
}

__attribute__((format(printf, 3, 4))) static int captured_fortified_fprintf(FILE *stream, int level, const char *format,
                                                                            ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int length = print_or_log(stream, format, arguments);
    va_end(arguments);
    return length;
}

void ort_capture_printing(void *handle) {
    library_redirect_import(handle, "fprintf", (ortc_function)captured_fprintf);
    library_redirect_import(handle, "__fprintf_chk", (ortc_function)captured_fortified_fprintf);
}

void ort_add_reason(rabbet_error *note, const char *subject, const char *reason) {
    /* The vendor starts with source files and C++ signatures, and ends with the cause. */
    enum {
        KEPT_BYTES = 160
    };
    size_t length = strlen(reason);
    while (length && reason[length - 1] == '\n')
        length--;
    size_t start = length > KEPT_BYTES ? length - KEPT_BYTES : 0;
    while (start && start < length && reason[start - 1] != ' ')
        start++;
    text_append(note->message, sizeof note->message, "%s%s: %s%.*s", note->message[0] ? "; " : "", subject,
                start ? "..." : "", (int)(length - start), reason + start);
}

/* Some plugins give their provider the name that they were registered under, and work only with the usual one. */
static const char *registration_name(const char *path) {
    static const struct {
        const char *pattern;
        const char *name;
    } usual[] = {
        {"libonnxruntime_providers_cuda*", "CUDAExecutionProvider"},
        {"libonnxruntime_providers_nv_tensorrt_rtx*", "NvTensorRTRTXExecutionProvider"},
        {"libonnxruntime_providers_openvino*", "OpenVINOExecutionProvider"},
        {"libonnxruntime_providers_qnn*", "QNNExecutionProvider"},
        {"libonnxruntime_providers_webgpu*", "WebGpuExecutionProvider"},
    };
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (fnmatch(usual[i].pattern, path_last_part(path), 0) == 0)
            return usual[i].name;
    return path_last_part(path);
}

static bool is_registered(const ort_library *library, const char *name) {
    for (size_t i = 0; i < library->plugin_count; i++)
        if (strcmp(library->plugins[i], name) == 0)
            return true;
    return false;
}

/* The first of a name stays. It must not be offered twice: refusing that, the vendor tears down the first one's state.
 */
static rabbet_status register_once(ort_library *library, const char *name, const char *path, rabbet_error *error) {
    if (is_registered(library, name))
        return RABBET_OK;
    const char **names = arena_grow(&library->plugin_memory, library->plugins, library->plugin_count, sizeof *names);
    if (!names)
        return fail_memory(error);
    library->plugins = names;
    names[library->plugin_count] = arena_string(&library->plugin_memory, name);
    if (!names[library->plugin_count])
        return fail_memory(error);
    TRY(ort_check(&library->api, library->api.RegisterExecutionProviderLibrary(library->environment, name, path),
                  RABBET_BACKEND_UNAVAILABLE, error));
    library->plugin_count++;
    return RABBET_OK;
}

static rabbet_status register_plugin(ort_library *library, const char *path, rabbet_error *error) {
    path_buffer absolute;
    path_buffer loaded;
    void *handle;
    TRY(path_make_absolute(&absolute, path, error));
    TRY(library_open(absolute.text, &handle, &loaded, error));
    if (!dlsym(handle, "CreateEpFactories"))
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is not a plugin provider: CreateEpFactories is missing");
    ort_stop_telemetry(handle);
    ort_capture_printing(handle);
    return register_once(library, registration_name(path), loaded.text, error);
}

static rabbet_status register_named(ort_library *library, arena *memory, rabbet_error *error) {
    const char *value = secure_getenv(providers_variable);
    char *rest = arena_string(memory, value ? value : "");
    if (!rest)
        return fail_memory(error);
    for (const char *path; (path = strsep(&rest, ":"));)
        if (path[0] && register_plugin(library, path, error) != RABBET_OK)
            return fail_within(error, RABBET_BACKEND_UNAVAILABLE, "%s names '%s'", providers_variable, path);
    return RABBET_OK;
}

/* The paths of what matches in a folder, ending with NULL. A folder that cannot be listed has none. */
static const char *const *list_matches(const char *folder, const char *pattern, arena *memory) {
    static const char *const none[] = {NULL};
    const char **names;
    size_t count;
    if (folder_list(folder, SIZE_MAX, memory, &names, &count, NULL) != RABBET_OK)
        return none;
    const char **paths = arena_array(memory, count + 1, sizeof *paths);
    size_t found = 0;
    for (size_t i = 0; paths && i < count; i++)
        if (fnmatch(pattern, names[i], 0) == 0)
            paths[found++] = arena_format(memory, "%s/%s", folder, names[i]);
    return paths ? paths : none;
}

static void register_wheels(ort_library *library, arena *memory, rabbet_error *note) {
    Dl_info symbol;
    path_buffer packages;
    if (!dladdr(dlsym(library->handle, "OrtGetApiBase"), &symbol) ||
        path_resolve(&packages, symbol.dli_fname, NULL) != RABBET_OK || !path_to_packages(&packages))
        return;
    for (const char *const *wheel = list_matches(packages.text, "onnxruntime_*", memory); *wheel; wheel++) {
        for (const char *const *path = list_matches(*wheel, "libonnxruntime_providers_*" LIBRARY_SUFFIX, memory); *path;
             path++) {
            rabbet_error cause;
            if (register_plugin(library, *path, &cause) != RABBET_OK)
                ort_add_reason(note, path_last_part(*path), cause.message);
        }
    }
}

rabbet_status ort_register_plugins(const rabbet_backend_runtime *runtime, rabbet_error *error) {
    arena memory = {0};
    rabbet_status status = register_named(runtime->library, &memory, error);
    if (status == RABBET_OK)
        register_wheels(runtime->library, &memory, error);
    else
        ort_log((void *)runtime->listener.host, ORTC_LOG_WARNING, "", "", "", error->message);
    arena_free(&memory);
    return status;
}
