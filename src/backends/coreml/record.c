/* The record beside a compiled model, as JSON. A feature is [name, type, [[lower bounds, upper bounds]]]. */
#include "backends/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "formats/file_tree.h"
#include "formats/json_file.h"

#include <stdlib.h>
#include <string.h>

static json_t *features_to_json(const coreml_features *features) {
    json_t *list = json_array();
    for (size_t i = 0; i < features->count; i++) {
        const coreml_feature *feature = &features->items[i];
        json_t *ranges = json_array();
        for (size_t j = 0; j < feature->range_count; j++) {
            const coreml_range *range = &feature->ranges[j];
            ranges = json_push(ranges, json_pack("[o, o]", json_sizes(range->lower, range->rank),
                                                 json_sizes(range->upper, range->rank)));
        }
        list = json_push(list, json_pack("[s, i, o]", feature->name, (int)coreml_type_of(feature->dtype), ranges));
    }
    return list;
}

rabbet_status ml_record_write(const char *artefact_dir, const char *name, const ml_record *record,
                              rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s.json", artefact_dir, name));
    json_auto_t *json = json_pack(
        "{s:s, s:s?, s:o, s:o, s:I, s:b, s:i}", "folder", record->folder, "function", record->function.name, "inputs",
        features_to_json(&record->function.inputs), "outputs", features_to_json(&record->function.outputs), "watched",
        (json_int_t)record->watched_count, "stateful", record->stateful, "precision", record->precision);
    rabbet_status status = json_file_create(path.text, json, error);
    return status == RABBET_OK || status == RABBET_OUT_OF_MEMORY ? status : RABBET_CACHE_WRITE_FAILED;
}

static rabbet_status fail_damaged(rabbet_error *error) {
    return fail(error, RABBET_CORRUPT_METADATA, "the record of the compiled model is damaged");
}

static rabbet_status read_range(const json_t *pair, arena *memory, coreml_feature *feature, rabbet_error *error) {
    int64_t bounds[2][RABBET_MAX_RANK];
    size_t rank = json_array_size(json_array_get(pair, 0));
    for (size_t end = 0; end < 2; end++)
        for (size_t axis = 0; axis < size_min(rank, RABBET_MAX_RANK); axis++)
            bounds[end][axis] = json_integer_value(json_array_get(json_array_get(pair, end), axis));
    return coreml_add_range(feature, memory, rank, bounds[0], bounds[1], error);
}

static rabbet_status read_features(const json_t *list, arena *memory, coreml_features *features, rabbet_error *error) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name;
        int code;
        json_t *ranges;
        coreml_feature *feature;
        if (json_unpack(json_array_get(list, i), "[s, i, o]", &name, &code, &ranges) != 0 ||
            !coreml_dtype_of((uint32_t)code))
            return fail_damaged(error);
        TRY(coreml_add_feature(features, memory, name, &feature, error));
        feature->dtype = coreml_dtype_of((uint32_t)code);
        for (size_t j = 0; j < json_array_size(ranges); j++)
            TRY(read_range(json_array_get(ranges, j), memory, feature, error));
    }
    return RABBET_OK;
}

rabbet_status ml_record_read(const char *artefact_dir, const char *name, arena *memory, ml_record *out_record,
                             rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s.json", artefact_dir, name));
    json_auto_t *json = NULL;
    TRY(json_file_read(path.text, &json, error));
    const char *function = json_string_value(json_object_get(json, "function"));
    *out_record = (ml_record){
        .folder = arena_string(memory, json_text_at(json, "folder")),
        .function.name = function ? arena_string(memory, function) : NULL,
        .watched_count = (size_t)json_integer_value(json_object_get(json, "watched")),
        .stateful = json_is_true(json_object_get(json, "stateful")),
        .precision = (coreml_precision)json_integer_value(json_object_get(json, "precision")),
    };
    if (!out_record->folder || (function && !out_record->function.name))
        return fail_memory(error);
    TRY(read_features(json_object_get(json, "inputs"), memory, &out_record->function.inputs, error));
    TRY(read_features(json_object_get(json, "outputs"), memory, &out_record->function.outputs, error));
    return tree_path_is_safe(out_record->folder) && out_record->watched_count <= out_record->function.outputs.count
               ? RABBET_OK
               : fail_damaged(error);
}
