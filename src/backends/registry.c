/* The backends that a context knows, and starting their runtimes. */
#include "backends/registry.h"

#include "backends/locate.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "platform/library.h"

#include <dlfcn.h>
#include <string.h>

static const rabbet_backend *const built_in[] = {&onnxruntime_backend, &litert_backend, &openvino_backend,
                                                 &coreml_backend, &rknn_backend};

static bool is_complete(const rabbet_backend *table) {
    return table->name && table->name[0] &&
           !table->name[strspn(table->name, "abcdefghijklmnopqrstuvwxyz0123456789_")] &&
           strcmp(table->name, "auto") != 0 && table->formats && table->create_runtime && table->destroy_runtime &&
           table->compile && table->load_model && table->destroy_model && table->create_session &&
           table->destroy_session && table->bind_input && table->bind_output && table->run && table->get_output &&
           !table->detach_output == !table->free_output;
}

static void discard_log(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    (void)level;
    (void)message;
}

static rabbet_status add_backend(registry *known, const rabbet_backend *table, const char *plugin_path,
                                 const rabbet_context_options *options, rabbet_error *error) {
    if (!table || table->version != RABBET_BACKEND_VERSION)
        return fail(error, RABBET_UNSUPPORTED, "its table is not version %d", RABBET_BACKEND_VERSION);
    backend *added = &known->backends[known->count];
    backend *twin;
    TRY(sized_copy(&added->table, sizeof added->table, table, "rabbet_backend", error));
    if (!is_complete(&added->table))
        return fail(error, RABBET_INVALID_ARGUMENT, "its table lacks a valid name or a required function");
    if (registry_find(known, table->name, &twin, NULL) == RABBET_OK)
        return fail(error, RABBET_INVALID_ARGUMENT, "there is already a backend named '%s'", table->name);
    added->plugin_path = plugin_path;
    added->host = (rabbet_backend_host){
        .struct_size = sizeof added->host,
        .log_level = options->log ? options->log_level : RABBET_LOG_ERROR,
        .log = options->log ? options->log : discard_log,
        .log_user = options->user,
        .library_path = added->library_path.text,
    };
    pthread_mutex_init(&added->lock, NULL);
    added->forks = (fork_watch){.lock = &added->lock};
    fork_watch_start(&added->forks);
    known->count++;
    return RABBET_OK;
}

static rabbet_status add_plugin(registry *known, const char *path, const rabbet_context_options *options,
                                rabbet_error *error) {
    path_buffer absolute;
    path_buffer loaded;
    void *library;
    TRY(path_make_absolute(&absolute, path, error));
    TRY(library_open(absolute.text, &library, &loaded, error));
    const rabbet_backend *(*entry)(void) = (const rabbet_backend *(*)(void))dlsym(library, "rabbet_backend_entry");
    if (!entry)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it does not export rabbet_backend_entry");
    const char *kept_path = arena_string(&known->memory, loaded.text);
    return kept_path ? add_backend(known, entry(), kept_path, options, error) : fail_memory(error);
}

static rabbet_status set_hint(registry *known, const rabbet_option *runtime, rabbet_error *error) {
    if (!runtime->key || !runtime->value)
        return fail(error, RABBET_INVALID_ARGUMENT, "a runtime needs a backend's name and a path");
    backend *vendor;
    path_buffer absolute;
    TRY(registry_find(known, runtime->key, &vendor, error));
    TRY(path_make_absolute(&absolute, runtime->value, error));
    vendor->runtime_hint = arena_string(&known->memory, absolute.text);
    return vendor->runtime_hint ? RABBET_OK : fail_memory(error);
}

rabbet_status registry_create(registry *known, const rabbet_context_options *options, rabbet_error *error) {
    *known = (registry){0};
    TRY(list_check(options->backend_paths, options->backend_path_count, "backend_paths", error));
    TRY(list_check(options->runtimes, options->runtime_count, "runtimes", error));
    known->backends = arena_array(&known->memory, COUNT_OF(built_in) + options->backend_path_count, sizeof(backend));
    if (!known->backends)
        return fail_memory(error);
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        TRY(add_backend(known, built_in[i], NULL, options, error));
    for (size_t i = 0; i < options->backend_path_count; i++) {
        const char *path = options->backend_paths[i] ? options->backend_paths[i] : "";
        rabbet_status status = add_plugin(known, path, options, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "cannot add the backend '%s'", path);
    }
    for (size_t i = 0; i < options->runtime_count; i++)
        TRY(set_hint(known, &options->runtimes[i], error));
    return RABBET_OK;
}

void registry_destroy(registry *known) {
    for (size_t i = 0; i < known->count; i++) {
        backend *vendor = &known->backends[i];
        if (vendor->runtime) {
            fork_delay_begin();
            vendor->table.destroy_runtime(vendor->runtime);
            fork_delay_end();
        }
        fork_watch_stop(&vendor->forks);
        pthread_mutex_destroy(&vendor->lock);
        arena_free(&vendor->memory);
    }
    arena_free(&known->memory);
}

rabbet_status registry_find(const registry *known, const char *name, backend **out_backend, rabbet_error *error) {
    char names[512] = "";
    for (size_t i = 0; i < known->count; i++) {
        *out_backend = &known->backends[i];
        if (strcmp(known->backends[i].table.name, name) == 0)
            return RABBET_OK;
        text_append_item(names, sizeof names, known->backends[i].table.name);
    }
    return fail(error, RABBET_NOT_FOUND, "there is no backend '%.200s'; there are %s", name, names);
}

static rabbet_status start_runtime(backend *vendor, rabbet_error *error) {
    if (vendor->table.library_name)
        TRY(runtime_locate(&vendor->table, vendor->runtime_hint, &vendor->host.library, &vendor->library_path, error));
    rabbet_status status = vendor->table.create_runtime(&vendor->host, &vendor->runtime, &vendor->identity, error);
    if (status != RABBET_OK)
        return vendor->table.library_name ? fail_within(error, status, "'%s'", vendor->library_path.text) : status;
    return RABBET_OK;
}

rabbet_status backend_start(backend *vendor, rabbet_error *error) {
    pthread_mutex_lock(&vendor->lock);
    if (!vendor->tried) {
        fork_delay_begin();
        rabbet_status status = start_runtime(vendor, &vendor->outcome);
        vendor->tried = status != RABBET_OUT_OF_MEMORY;
        vendor->outcome.status = status;
        if (status != RABBET_OK && vendor->tried)
            error_prefix(&vendor->outcome, RABBET_BACKEND_UNAVAILABLE, "%s is not available", vendor->table.name);
        fork_delay_end();
    }
    rabbet_status status = error_forward(error, vendor->outcome.status, &vendor->outcome);
    pthread_mutex_unlock(&vendor->lock);
    return status;
}
