/* Copying a model's metadata, and its form in JSON. */
#include "formats/metadata.h"

#include "base/error.h"

static const char *or_empty(const char *text) {
    return text ? text : "";
}

rabbet_status metadata_copy(const rabbet_metadata *given, arena *memory, rabbet_metadata *out_metadata,
                            rabbet_error *error) {
    json_auto_t *json = metadata_to_json(given);
    return json ? metadata_from_json(json, memory, out_metadata, error) : fail_memory(error);
}

rabbet_status metadata_add(rabbet_metadata *metadata, arena *memory, const char *key, const char *value,
                           rabbet_error *error) {
    rabbet_option *pairs = arena_grow(memory, (void *)metadata->pairs, metadata->pair_count, sizeof *pairs);
    if (!pairs)
        return fail_memory(error);
    pairs[metadata->pair_count++] = (rabbet_option){key, value};
    metadata->pairs = pairs;
    return RABBET_OK;
}

static json_t *text_to_json(const char *text) {
    return json_readable(or_empty(text));
}

json_t *metadata_to_json(const rabbet_metadata *metadata) {
    json_t *pairs = json_array();
    for (size_t i = 0; i < metadata->pair_count; i++)
        pairs = json_push(pairs, json_pack("{s:o, s:o}", "key", text_to_json(metadata->pairs[i].key), "value",
                                           text_to_json(metadata->pairs[i].value)));
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:I, s:b, s:o}", "producer", text_to_json(metadata->producer), "domain",
                     text_to_json(metadata->domain), "description", text_to_json(metadata->description), "graph_name",
                     text_to_json(metadata->graph_name), "graph_description", text_to_json(metadata->graph_description),
                     "version", (json_int_t)metadata->version, "has_version", metadata->has_version, "pairs", pairs);
}

static const char *copy_text(const json_t *json, const char *key, arena *memory, bool *complete) {
    const char *copy = arena_string(memory, json_text_at(json, key));
    *complete &= copy != NULL;
    return copy;
}

rabbet_status metadata_from_json(json_t *json, arena *memory, rabbet_metadata *out_metadata, rabbet_error *error) {
    bool complete = true;
    *out_metadata = (rabbet_metadata){.struct_size = sizeof *out_metadata,
                                      .version = json_integer_value(json_object_get(json, "version")),
                                      .has_version = json_is_true(json_object_get(json, "has_version"))};
    out_metadata->producer = copy_text(json, "producer", memory, &complete);
    out_metadata->domain = copy_text(json, "domain", memory, &complete);
    out_metadata->description = copy_text(json, "description", memory, &complete);
    out_metadata->graph_name = copy_text(json, "graph_name", memory, &complete);
    out_metadata->graph_description = copy_text(json, "graph_description", memory, &complete);
    const json_t *pairs = json_object_get(json, "pairs");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const char *key = copy_text(json_array_get(pairs, i), "key", memory, &complete);
        const char *value = copy_text(json_array_get(pairs, i), "value", memory, &complete);
        TRY(metadata_add(out_metadata, memory, key, value, error));
    }
    return complete ? RABBET_OK : fail_memory(error);
}
