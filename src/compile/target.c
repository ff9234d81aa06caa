/* Choosing the target of an open. */
#include "compile/target.h"

#include "base/error.h"
#include "base/text.h"

json_t *targets_to_json(const description *model) {
    if (!model->targets)
        return json_null();
    json_t *items = json_array();
    for (size_t i = 0; i < model->entries.count; i++) {
        const signature *entry = &model->entries.items[i];
        items = json_push(items,
                          json_pack("{s:s, s:s, s:o, s:o}", "entry", entry->info.name, "format",
                                    model->targets[i].format->name, "device", json_readable(model->targets[i].device),
                                    "obstacle", json_readable(entry->obstacle ? entry->obstacle : "")));
    }
    return json_pack("{s:o, s:I}", "items", items, "chosen", (json_int_t)model->entries.chosen);
}

/* A name that no entry has gets the usual one's target, and the compile then says which names there are. */
static const json_t *find_target(const json_t *targets, const char *entry) {
    const json_t *items = json_object_get(targets, "items");
    for (size_t i = 0; i < json_array_size(items); i++)
        if (text_equal(json_text_at(json_array_get(items, i), "entry"), entry))
            return json_array_get(items, i);
    return json_array_get(items, (size_t)json_integer_value(json_object_get(targets, "chosen")));
}

rabbet_status target_choose(const model_source *source, const json_t *choices, source_target *out_target,
                            rabbet_error *error) {
    const model_format *format = source->format;
    const char *entry = json_string_value(json_object_get(choices, "entry"));
    const json_t *target = find_target(source->targets, entry);
    if (!target) {
        const json_t *spec =
            format->device_spec ? json_object_get(json_object_get(choices, "options"), format->device_spec) : NULL;
        *out_target = (source_target){format->name, json_string_value(spec)};
        return RABBET_OK;
    }
    const char *device = json_text_at(target, "device");
    *out_target = (source_target){json_text_at(target, "format"), device[0] ? device : NULL};
    const char *obstacle = json_text_at(target, "obstacle");
    if (obstacle[0] && (!entry || text_equal(json_text_at(target, "entry"), entry)))
        return fail(error, RABBET_UNSUPPORTED, "%s", obstacle);
    if (!format_named(out_target->format))
        return fail(error, RABBET_CORRUPT_METADATA, "the list of the model's entries is damaged");
    return RABBET_OK;
}
