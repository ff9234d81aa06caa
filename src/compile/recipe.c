/* Recipes. */
#include "compile/recipe.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/source_digest.h"
#include "base/text.h"
#include "platform/machine.h"

#include <stdlib.h>
#include <string.h>

static rabbet_status add_vendor_option(json_t *all, const rabbet_option *option, rabbet_error *error) {
    if (!option->key || !option->value || !text_is_utf8(option->key) || !text_is_utf8(option->value))
        return fail(error, RABBET_INVALID_ARGUMENT, "a vendor option needs a key and a value, in UTF-8");
    return json_object_set_new(all, option->key, json_string(option->value)) == 0 ? RABBET_OK : fail_memory(error);
}

static rabbet_status add_shape(json_t *all, const rabbet_fixed_shape *fixed, rabbet_error *error) {
    size_t size;
    if (!fixed->name || !text_is_utf8(fixed->name))
        return fail(error, RABBET_INVALID_ARGUMENT, "a fixed shape needs an input's name, in UTF-8");
    if (fixed->rank > RABBET_MAX_RANK || (fixed->rank && !fixed->shape) ||
        !shape_byte_size(RABBET_UINT8, fixed->rank, fixed->shape, &size))
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "the fixed shape of '%s' must have at most %d sizes, none negative or overflowing", fixed->name,
                    RABBET_MAX_RANK);
    return json_object_set_new(all, fixed->name, json_sizes(fixed->shape, fixed->rank)) == 0 ? RABBET_OK
                                                                                             : fail_memory(error);
}

/* The key is there only if it is used, since the names of tuned choices depend on it. */
static rabbet_status add_sizes(json_t *choices, const rabbet_open_options *options, rabbet_error *error) {
    TRY(list_check(options->sizes, options->size_count, "sizes", error));
    json_auto_t *sizes = json_object();
    for (size_t i = 0; i < options->size_count; i++) {
        const rabbet_fixed_size *fixed = &options->sizes[i];
        if (!fixed->symbol || !text_is_utf8(fixed->symbol) || fixed->size < 0)
            return fail(error, RABBET_INVALID_ARGUMENT, "a fixed size needs a symbol in UTF-8, and cannot be negative");
        if (json_object_set_new(sizes, fixed->symbol, json_integer(fixed->size)) != 0)
            return fail_memory(error);
    }
    return !options->size_count || json_object_set(choices, "sizes", sizes) == 0 ? RABBET_OK : fail_memory(error);
}

rabbet_status recipe_from_options(const rabbet_open_options *options, json_t **out_choices, rabbet_error *error) {
    static const char *const precisions[] = {"f32", "f16", "bf16", "int8", NULL};
    const char *precision = options->precision ? options->precision : precisions[0];
    if (!text_in_list(precision, precisions))
        return fail(error, RABBET_INVALID_ARGUMENT, "the precision is '%.200s'; it must be f32, f16, bf16 or int8",
                    precision);
    TRY(list_check(options->vendor_options, options->vendor_option_count, "vendor_options", error));
    TRY(list_check(options->shapes, options->shape_count, "shapes", error));
    TRY(list_check(options->watch, options->watch_count, "watch", error));
    json_auto_t *vendor_options = json_object();
    json_auto_t *shapes = json_object();
    for (size_t i = 0; i < options->vendor_option_count; i++)
        TRY(add_vendor_option(vendor_options, &options->vendor_options[i], error));
    for (size_t i = 0; i < options->shape_count; i++)
        TRY(add_shape(shapes, &options->shapes[i], error));
    for (size_t i = 0; i < options->watch_count; i++)
        if (!options->watch[i] || !options->watch[i][0] || !text_is_utf8(options->watch[i]))
            return fail(error, RABBET_INVALID_ARGUMENT, "a tensor to watch needs a name, in UTF-8");
    json_auto_t *choices =
        json_pack("{s:b, s:o, s:s, s:b, s:b, s:O, s:O, s:o}", "check", !options->no_check, "entry",
                  options->entry ? json_readable(options->entry) : json_null(), "precision", precision, "rewrite",
                  !options->no_rewrite, "last_token", options->last_token, "options", vendor_options, "shapes", shapes,
                  "watch", json_readable_array(options->watch, options->watch_count));
    TRY(choices ? add_sizes(choices, options, error) : fail_memory(error));
    *out_choices = json_incref(choices);
    return RABBET_OK;
}

json_t *recipe_for_backend(json_t *choices, const char *format, const backend *vendor,
                           const rabbet_backend_device *device, bool optimize) {
    json_t *recipe =
        json_pack("{s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:s, s:b}", "version", source_digest, "format", format,
                  "backend", vendor->table.name, "build", json_readable(vendor->identity->build), "device",
                  json_readable(device->name), "device_kind", json_readable(device->kind), "device_build",
                  json_readable(device->build), "cpu", machine_cpu_features().text, "optimize", optimize);
    if (json_object_update(recipe, choices) == 0)
        return recipe;
    json_decref(recipe);
    return NULL;
}

bool recipe_allows_int8(const json_t *recipe) {
    return strcmp(json_text_at(recipe, "precision"), "int8") == 0;
}

rabbet_status recipe_digest(const char *text, const json_t *recipe, digest *out_digest, rabbet_error *error) {
    char *written = json_write(recipe, JSON_COMPACT | JSON_SORT_KEYS);
    if (!written)
        return fail_memory(error);
    *out_digest = digest_of_pair(text, written);
    free(written);
    return RABBET_OK;
}

rabbet_status recipe_to_request(json_t *recipe, const entry_list *entries, arena *memory,
                                rabbet_backend_request *out_request, rabbet_error *error) {
    json_t *vendor_options = json_object_get(recipe, "options");
    rabbet_option *options = arena_array(memory, json_object_size(vendor_options), sizeof *options);
    const rabbet_entry **views = arena_array(memory, entries->count, sizeof(const rabbet_entry *));
    const json_t *names = json_object_get(recipe, "watch");
    const char **watch = arena_array(memory, json_array_size(names), sizeof *watch);
    if (!options || !views || !watch)
        return fail_memory(error);
    for (size_t i = 0; i < json_array_size(names); i++) {
        watch[i] = arena_string(memory, json_string_value(json_array_get(names, i)));
        if (!watch[i])
            return fail_memory(error);
    }
    for (size_t i = 0; i < entries->count; i++)
        views[i] = &entries->items[i].info;
    const signature *ports = &entries->items[entries->chosen];
    *out_request = (rabbet_backend_request){
        .struct_size = sizeof *out_request,
        .format = json_text_at(recipe, "format"),
        .device = json_text_at(recipe, "device"),
        /* Only rabbet's own operators have an int8 mode. */
        .precision = recipe_allows_int8(recipe) ? "f32" : json_text_at(recipe, "precision"),
        .options = options,
        .inputs = ports->inputs.ports,
        .input_count = ports->inputs.count,
        .outputs = ports->outputs.ports,
        .output_count = ports->outputs.count,
        .entries = views,
        .entry_count = entries->count,
        .entry = entries->chosen,
        .optimize = json_is_true(json_object_get(recipe, "optimize")),
        .plain_form = json_is_true(json_object_get(recipe, "plain_form")),
        .fixed_shapes = json_object_size(json_object_get(recipe, "shapes")) > 0 || json_object_get(recipe, "sizes"),
        .watch = watch,
        .watch_count = json_array_size(names),
    };
    const char *key;
    json_t *value;
    json_object_foreach (vendor_options, key, value)
        options[out_request->option_count++] = (rabbet_option){key, json_string_value(value)};
    return RABBET_OK;
}
