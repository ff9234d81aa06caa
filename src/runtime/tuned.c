/* Storing and recalling tuned choices. */
#include "runtime/tuned.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "cache/layout.h"
#include "compile/recipe.h"
#include "platform/machine.h"
#include "runtime/opening_state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* Only what the caller chose, and only where it is set, so that options of later releases leave the key as it is. */
static rabbet_status find_path(const opening *task, path_buffer *out_path, rabbet_error *error) {
    static const char *const keys[] = {"entry",  "precision", "rewrite",      "last_token", "options",
                                       "shapes", "sizes",     "merge_values", NULL};
    json_auto_t *chosen = json_pack("{s:o, s:b}", "device", json_path(task->device_name), "optimize", task->optimize);
    for (size_t i = 0; keys[i]; i++)
        if (json_object_get(task->choices, keys[i]) &&
            json_object_set(chosen, keys[i], json_object_get(task->choices, keys[i])) != 0)
            return fail_memory(error);
    digest key;
    TRY(recipe_digest(task->source.content.hex, chosen, &key, error));
    return path_format(out_path, error, "%s/tuned/%s.json", task->environment.cache_dir, key.hex);
}

static json_t *describe_machine(uint32_t cores) {
    return json_pack("{s:s, s:i}", "cpu", machine_cpu_features().text, "cores", (int)cores);
}

/* By its size, so that a runtime need not be loaded to see that it is the same. */
static json_t *measure_library(const json_t *path_json) {
    arena memory = {0};
    const char *path = json_path_value(path_json, &memory);
    file_stamp stamp = {0};
    int file = -1;
    if (path && path[0] && file_open(AT_FDCWD, path, 0, &file, NULL) == RABBET_OK)
        file_get_stamp(file, path, &stamp, NULL);
    file_close(&file);
    arena_free(&memory);
    return json_integer((json_int_t)stamp.size);
}

static json_t *describe_runtimes(const backend *const *tried) {
    json_t *runtimes = json_array();
    for (; *tried; tried++) {
        const backend *vendor = *tried;
        json_t *path = json_path(vendor->plugin_path ? vendor->plugin_path : vendor->library_path.text);
        runtimes = json_push(runtimes, json_pack("{s:s, s:o, s:o, s:o}", "backend", vendor->table.name, "build",
                                                 json_readable(vendor->identity->build), "size", measure_library(path),
                                                 "path", path));
    }
    return runtimes;
}

rabbet_status tuned_store(opening *task, json_t *choice, const backend *const *tried, rabbet_error *error) {
    path_buffer path;
    const char *dir = task->environment.cache_dir;
    if (!dir)
        return fail(error, RABBET_CACHE_UNAVAILABLE, "there is no cache to store the choice in: %s",
                    task->cache_objection.message);
    TRY(find_path(task, &path, error));
    json_auto_t *record = json_pack("{s:i, s:o, s:O, s:o, s:o}", "version", TUNED_FORMAT_VERSION, "source",
                                    json_readable(task->source.name), "choice", choice, "machine",
                                    describe_machine(machine_core_count()), "runtimes", describe_runtimes(tried));
    char *text = json_write(record, JSON_INDENT(2));
    rabbet_status status =
        text ? cache_put_file(dir, "tuned", path_last_part(path.text), text, error) : fail_memory(error);
    free(text);
    return status;
}

/* The chosen runtime is about to be loaded anyway, so its own word on its build is taken too. */
static bool runtime_is_same(opening *task, const json_t *runtime, const char *chosen) {
    backend *vendor;
    json_auto_t *size = measure_library(json_object_get(runtime, "path"));
    if (!json_equal(size, json_object_get(runtime, "size")))
        return false;
    if (strcmp(json_text_at(runtime, "backend"), chosen) != 0)
        return true;
    uint64_t start_ns = clock_ns();
    bool started = registry_find(&task->context->backends, chosen, &vendor, NULL) == RABBET_OK &&
                   backend_start(vendor, NULL) == RABBET_OK;
    task->runtime_load_ns += clock_ns() - start_ns;
    json_auto_t *build = started ? json_readable(vendor->identity->build) : NULL;
    return json_equal(build, json_object_get(runtime, "build"));
}

static bool is_whole(json_t *choice) {
    const char *text;
    const char *key;
    json_t *options;
    json_t *value;
    int number;
    if (json_unpack(choice, "{s:s, s:s, s:s, s:i, s:b, s:o, s:{}}", "backend", &text, "device", &text, "precision",
                    &text, "threads", &number, "optimize", &number, "options", &options, "shapes") != 0)
        return false;
    json_object_foreach (options, key, value)
        if (!json_is_string(value))
            return false;
    return json_is_object(options);
}

/* A choice that was made with all the cores also holds under a quota, which caps its threads. Release 1.0.0 recorded
 * them all even where it ran under one. */
static bool machine_is_same(const json_t *recorded) {
    json_auto_t *with_quota = describe_machine(machine_core_count());
    json_auto_t *without_quota = describe_machine(machine_core_count_without_quota());
    return json_equal(recorded, with_quota) || json_equal(recorded, without_quota);
}

static const char *find_objection(opening *task, const json_t *record) {
    json_t *choice = json_object_get(record, "choice");
    const json_t *runtimes = json_object_get(record, "runtimes");
    if (json_integer_value(json_object_get(record, "version")) != TUNED_FORMAT_VERSION || !is_whole(choice))
        return "it is damaged, or from a later release";
    if (!machine_is_same(json_object_get(record, "machine")))
        return "the machine has changed";
    for (size_t i = 0; i < json_array_size(runtimes); i++)
        if (!runtime_is_same(task, json_array_get(runtimes, i), json_text_at(choice, "backend")))
            return "a runtime has changed";
    return NULL;
}

json_t *tuned_recall(opening *task) {
    path_buffer path;
    mapping file;
    if (!task->environment.cache_dir || find_path(task, &path, NULL) != RABBET_OK ||
        file_map_path(path.text, &file, NULL) != RABBET_OK)
        return NULL;
    json_auto_t *record = NULL;
    json_read(file.bytes, file.size, 0, &record, NULL);
    file_unmap(&file);
    const char *objection = find_objection(task, record);
    if (objection)
        observer_log(task->work.sink, RABBET_LOG_WARNING, "the tuned choice for '%s' is not used: %s; tune it again",
                     task->source.name, objection);
    return objection ? NULL : json_incref(json_object_get(record, "choice"));
}
