/* What Core ML's folders say of themselves: a package's manifest, and a compiled model's metadata. */
#include "formats/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/coreml/schema.h"
#include "formats/file_tree.h"
#include "formats/impostor.h"

#include <string.h>

static rabbet_status parse(mapping file, const char *name, json_t **out_json, rabbet_error *error) {
    *out_json = NULL;
    if (!file.size || file.size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_CORRUPT_METADATA, "%s is damaged: it is empty or too large", name);
    rabbet_status status = json_read(file.bytes, file.size, JSON_REJECT_DUPLICATES, out_json, error);
    if (status == RABBET_OK)
        return RABBET_OK;
    if (impostor_explain(file))
        return fail(error, RABBET_CORRUPT_METADATA, "%s is damaged: %s", name, impostor_explain(file));
    return fail_within(error, json_malformed_as(status, RABBET_CORRUPT_METADATA), "%s is damaged", name);
}

rabbet_status coreml_read_manifest(mapping file, arena *memory, const char **out_path, rabbet_error *error) {
    json_auto_t *manifest = NULL;
    TRY(parse(file, COREML_MANIFEST, &manifest, error));
    const json_t *root =
        json_object_get(json_object_get(manifest, "itemInfoEntries"), json_text_at(manifest, "rootModelIdentifier"));
    if (!root)
        return fail(error, RABBET_CORRUPT_METADATA, COREML_MANIFEST " names no root model");
    const char *path = json_text_at(root, "path");
    if (!tree_path_is_safe(path))
        return fail(error, RABBET_CORRUPT_METADATA, COREML_MANIFEST " puts the model at '%.200s', outside the package",
                    path);
    *out_path = arena_format(memory, "Data/%s", path);
    return *out_path ? RABBET_OK : fail_memory(error);
}

/* Reads each size, or with a `bound` of 0 or 1 that end of each pair. */
static bool read_sizes(const json_t *list, int bound, int64_t *out_sizes) {
    for (size_t axis = 0; axis < size_min(json_array_size(list), RABBET_MAX_RANK); axis++) {
        const json_t *size = json_array_get(list, axis);
        size = bound < 0 ? size : json_array_get(size, (size_t)bound);
        if (!json_is_integer(size))
            return false;
        out_sizes[axis] = json_integer_value(size);
    }
    return json_is_array(list);
}

static rabbet_status add_shapes(const json_t *list, bool is_range, arena *memory, coreml_feature *feature,
                                rabbet_error *error) {
    int64_t lower[RABBET_MAX_RANK];
    int64_t upper[RABBET_MAX_RANK];
    if (!read_sizes(list, is_range ? 0 : -1, lower) || !read_sizes(list, is_range ? 1 : -1, upper))
        return fail(error, RABBET_CORRUPT_METADATA, COREML_METADATA " gives '%s' a shape that is not one",
                    feature->name);
    return coreml_add_range(feature, memory, json_array_size(list), lower, upper, error);
}

/* JSON again, within a string. Anything else gives NULL. */
static rabbet_status read_inner_json(const json_t *item, const char *key, json_t **out_json, rabbet_error *error) {
    const char *text = json_text_at(item, key);
    return json_read(text, strlen(text), 0, out_json, NULL) == RABBET_OUT_OF_MEMORY ? fail_memory(error) : RABBET_OK;
}

static rabbet_status read_shapes(const json_t *item, arena *memory, coreml_feature *feature, rabbet_error *error) {
    json_auto_t *enumerated = NULL;
    json_auto_t *range = NULL;
    json_auto_t *shape = NULL;
    TRY(read_inner_json(item, "enumeratedShapes", &enumerated, error));
    TRY(read_inner_json(item, "shapeRange", &range, error));
    TRY(read_inner_json(item, "shape", &shape, error));
    for (size_t i = 0; i < json_array_size(enumerated); i++)
        TRY(add_shapes(json_array_get(enumerated, i), false, memory, feature, error));
    if (range)
        TRY(add_shapes(range, true, memory, feature, error));
    return text_equal(json_text_at(item, "hasShapeFlexibility"), "1") || feature->range_count
               ? RABBET_OK
               : add_shapes(shape, false, memory, feature, error);
}

static rabbet_dtype dtype_named(const char *name) {
    static const struct {
        const char *name;
        rabbet_dtype dtype;
    } types[] = {{"Float16", RABBET_FLOAT16},
                 {"Float32", RABBET_FLOAT32},
                 {"Double", RABBET_FLOAT64},
                 {"Int32", RABBET_INT32},
                 {"Int8", RABBET_INT8}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return types[i].dtype;
    return RABBET_DTYPE_UNKNOWN;
}

static rabbet_status read_schema(const json_t *schema, arena *memory, coreml_features *features, rabbet_error *error) {
    for (size_t i = 0; i < json_array_size(schema); i++) {
        const json_t *item = json_array_get(schema, i);
        const char *type = json_text_at(item, "type");
        coreml_feature *feature;
        TRY(coreml_add_feature(features, memory, json_text_at(item, "name"), &feature, error));
        if (strcmp(type, "MultiArray") == 0) {
            feature->dtype = dtype_named(json_text_at(item, "dataType"));
            TRY(read_shapes(item, memory, feature, error));
            continue;
        }
        feature->other_kind = arena_format(memory, "of the kind '%s'", type);
        if (!feature->other_kind)
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status read_function(const json_t *json, const char *name, arena *memory, coreml_model *model,
                                   rabbet_error *error) {
    coreml_function *function;
    if (!json_array_size(json_object_get(json, "outputSchema")))
        return fail(error, RABBET_CORRUPT_METADATA, COREML_METADATA " lists no outputs");
    TRY(coreml_add_function(model, memory, name, &function, error));
    TRY(read_schema(json_object_get(json, "inputSchema"), memory, &function->inputs, error));
    TRY(read_schema(json_object_get(json, "outputSchema"), memory, &function->outputs, error));
    if (strstr(json_text_at(json, "computePrecision"), "Float16"))
        model->precision = COREML_HALF;
    return read_schema(json_object_get(json, "stateSchema"), memory, &function->states, error);
}

static rabbet_status read_notes(const json_t *json, arena *memory, description *notes, rabbet_error *error) {
    const char *version = json_text_at(json_object_get(json, "userDefinedMetadata"), COREMLTOOLS_VERSION_KEY);
    notes->producer = version[0] ? arena_format(memory, "coremltools %s", version) : NULL;
    if (version[0] && !notes->producer)
        return fail_memory(error);
    json_t *histogram = json_object_get(json, "mlProgramOperationTypeHistogram");
    const char *type;
    json_t *uses;
    json_object_foreach (histogram, type, uses) {
        size_t count = (uint32_t)json_integer_value(uses);
        TRY(description_add_operator(notes, memory, arena_string(memory, type), count, error));
        notes->node_count += count;
    }
    return RABBET_OK;
}

static rabbet_status read_metadata(mapping file, arena *memory, coreml_model *model, rabbet_error *error) {
    json_auto_t *metadata = NULL;
    TRY(parse(file, COREML_METADATA, &metadata, error));
    const json_t *json = json_array_get(metadata, 0);
    const char *kind = json_text_at(json_object_get(json, "modelType"), "name");
    model->version = (uint64_t)json_integer_value(json_object_get(json, "specificationVersion"));
    model->kind = arena_string(memory, strchr(kind, '_') ? strchr(kind, '_') + 1 : "other");
    if (!model->kind)
        return fail_memory(error);
    if (strcmp(model->kind, "mlProgram") == 0)
        model->precision = COREML_SINGLE;
    const json_t *functions = json_object_get(json, "functions");
    for (size_t i = 0; i < json_array_size(functions); i++)
        TRY(read_function(json_array_get(functions, i), json_text_at(json_array_get(functions, i), "name"), memory,
                          model, error));
    TRY(model->function_count ? coreml_set_default_function(model, json_text_at(json, "defaultFunctionName"), error)
                              : read_function(json, NULL, memory, model, error));
    return read_notes(json, memory, &model->notes, error);
}

/* Little-endian. Past the end it gives what no size or code can be. */
static uint64_t integer_at(mapping file, uint64_t offset, size_t size) {
    uint64_t value = 0;
    if (offset > file.size || size > file.size - offset)
        return UINT64_MAX;
    memcpy(&value, file.bytes + offset, size);
    return value;
}

/* The layout is not documented. The kind of model is repeated after the description, which shows that it was found. */
static rabbet_status read_data(mapping file, arena *memory, coreml_model *model, rabbet_error *error) {
    enum {
        TARGET_LENGTH_AT = 28,
        AFTER_TARGET = 32
    };
    uint64_t kind = integer_at(file, 0, 4);
    uint64_t version_at = TARGET_LENGTH_AT + 8 + size_min(integer_at(file, TARGET_LENGTH_AT, 8), file.size);
    uint64_t start = version_at + AFTER_TARGET + 8;
    uint64_t size = integer_at(file, start - 8, 8);
    if (!size || size > file.size || integer_at(file, start + size, 4) != kind)
        return fail(error, RABBET_CORRUPT_METADATA,
                    "there is no " COREML_METADATA ", and " COREML_DATA
                    " is damaged or has a layout that rabbet does not know; open the package instead");
    model->version = integer_at(file, version_at, 4);
    model->kind = kind == MODEL_PROGRAM ? "mlProgram" : kind == MODEL_NETWORK ? "neuralNetwork" : "other";
    /* The file does not say, so the coarser one is reported. */
    model->precision = kind == MODEL_NETWORK ? COREML_BY_DEVICE : COREML_HALF;
    return coreml_read_description((mapping){file.bytes + start, size}, memory, model, error);
}

rabbet_status coreml_read_compiled(mapping file, arena *memory, coreml_model *out_model, rabbet_error *error) {
    *out_model = (coreml_model){0};
    if (impostor_is_placeholder(file))
        return fail(error, RABBET_CORRUPT_MODEL, "its " COREML_METADATA " or " COREML_DATA " is not there: %s",
                    impostor_explain(file));
    bool is_binary = file.size && memchr(file.bytes, 0, size_min(file.size, 4));
    return is_binary ? read_data(file, memory, out_model, error) : read_metadata(file, memory, out_model, error);
}
