/* The one form of a Core ML model, and describing each format through it. */
#include "formats/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/coreml/schema.h"
#include "formats/impostor.h"
#include "formats/wire.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /** Features are found by name, one by one. */
    MOST_FEATURES = 4096
};

static const struct {
    rabbet_dtype dtype;
    uint32_t code;
} types[] = {{RABBET_FLOAT16, 0x10010},
             {RABBET_FLOAT32, 0x10020},
             {RABBET_FLOAT64, 0x10040},
             {RABBET_INT32, 0x20020},
             {RABBET_INT8, 0x20008}};

uint32_t coreml_type_of(rabbet_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].dtype == dtype)
            return types[i].code;
    return 0;
}

rabbet_dtype coreml_dtype_of(uint64_t code) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == code)
            return types[i].dtype;
    return RABBET_DTYPE_UNKNOWN;
}

rabbet_status coreml_add_function(coreml_model *model, arena *memory, const char *name, coreml_function **out_function,
                                  rabbet_error *error) {
    if (model->function_count == LIMIT_ENTRIES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model has more than %d functions", LIMIT_ENTRIES);
    const char *copy = name ? arena_string(memory, name) : NULL;
    model->functions = arena_grow(memory, model->functions, model->function_count, sizeof *model->functions);
    if (!model->functions || (name && !copy))
        return fail_memory(error);
    *out_function = &model->functions[model->function_count++];
    **out_function = (coreml_function){.name = copy};
    return RABBET_OK;
}

rabbet_status coreml_add_feature(coreml_features *features, arena *memory, const char *name,
                                 coreml_feature **out_feature, rabbet_error *error) {
    if (features->count == MOST_FEATURES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model has more than %d inputs, outputs or states",
                    MOST_FEATURES);
    if (!name[0] || coreml_find_feature(features, name))
        return fail(error, RABBET_CORRUPT_MODEL, "the feature name '%.200s' is empty or repeated", name);
    const char *copy = arena_string(memory, name);
    features->items = arena_grow(memory, features->items, features->count, sizeof *features->items);
    if (!features->items || !copy)
        return fail_memory(error);
    *out_feature = &features->items[features->count++];
    **out_feature = (coreml_feature){.name = copy};
    return RABBET_OK;
}

rabbet_status coreml_add_range(coreml_feature *feature, arena *memory, size_t rank, const int64_t *lower,
                               const int64_t *upper, rabbet_error *error) {
    if (!rank)
        return RABBET_OK;
    if (rank > RABBET_MAX_RANK)
        return fail(error, RABBET_LIMIT_EXCEEDED, "'%s' has rank %zu; the limit is %d", feature->name, rank,
                    RABBET_MAX_RANK);
    coreml_range range = {rank, arena_copy(memory, lower, rank * sizeof *lower),
                          arena_copy(memory, upper, rank * sizeof *upper)};
    feature->ranges = arena_grow(memory, feature->ranges, feature->range_count, sizeof *feature->ranges);
    if (!range.lower || !range.upper || !feature->ranges)
        return fail_memory(error);
    for (size_t axis = 0; axis < rank; axis++) {
        range.upper[axis] = upper[axis] < 0 ? INT64_MAX : upper[axis];
        if (lower[axis] < 0 || lower[axis] > range.upper[axis])
            return fail(error, RABBET_CORRUPT_MODEL, "axis %zu of '%s' runs from %" PRId64 " to %" PRId64, axis,
                        feature->name, lower[axis], upper[axis]);
    }
    feature->ranges[feature->range_count++] = range;
    return RABBET_OK;
}

const coreml_feature *coreml_find_feature(const coreml_features *features, const char *name) {
    for (size_t i = 0; i < features->count; i++)
        if (text_equal(features->items[i].name, name))
            return &features->items[i];
    return NULL;
}

rabbet_status coreml_find_function(const coreml_model *model, const char *name, const coreml_function **out_function,
                                   rabbet_error *error) {
    for (size_t i = 0; i < model->function_count; i++) {
        *out_function = &model->functions[i];
        if (!name || text_equal(model->functions[i].name, name))
            return RABBET_OK;
    }
    return fail(error, RABBET_CORRUPT_METADATA, "the model has no function '%.200s'", name ? name : "");
}

rabbet_status coreml_set_default_function(coreml_model *model, const char *name, rabbet_error *error) {
    const coreml_function *found;
    TRY(coreml_find_function(model, name[0] ? name : NULL, &found, error));
    coreml_function usual = *found;
    memmove(model->functions + 1, model->functions, (size_t)(found - model->functions) * sizeof usual);
    model->functions[0] = usual;
    return RABBET_OK;
}

static size_t common_rank(const coreml_feature *feature) {
    for (size_t i = 1; i < feature->range_count; i++)
        if (feature->ranges[i].rank != feature->ranges[0].rank)
            return RABBET_UNKNOWN_RANK;
    return feature->range_count ? feature->ranges[0].rank : RABBET_UNKNOWN_RANK;
}

static int64_t common_size(const coreml_feature *feature, size_t axis) {
    int64_t size = feature->ranges[0].lower[axis];
    for (size_t i = 0; i < feature->range_count; i++)
        if (feature->ranges[i].lower[axis] != size || feature->ranges[i].upper[axis] != size)
            return RABBET_DYNAMIC;
    return size;
}

static rabbet_status add_ports(const coreml_features *features, arena *memory, signature *entry, port_list *list,
                               rabbet_error *error) {
    for (size_t i = 0; i < features->count; i++) {
        const coreml_feature *feature = &features->items[i];
        size_t rank = common_rank(feature);
        port *added;
        TRY(port_list_add(list, memory, feature->name, feature->dtype, rank, &added, error));
        for (size_t axis = 0; rank != RABBET_UNKNOWN_RANK && axis < rank; axis++)
            added->shape[axis] = common_size(feature, axis);
        if (!feature->dtype)
            TRY(signature_add_obstacle(entry, memory, feature->name,
                                       feature->other_kind ? feature->other_kind : "an array of an unknown type",
                                       error));
    }
    return RABBET_OK;
}

rabbet_status coreml_describe_function(const coreml_model *model, const coreml_function *function, arena *memory,
                                       signature *entry, rabbet_error *error) {
    entry->obstacle = model->obstacle;
    entry->has_variables = function->states.count > 0;
    TRY(add_ports(&function->inputs, memory, entry, &entry->inputs, error));
    return add_ports(&function->outputs, memory, entry, &entry->outputs, error);
}

static rabbet_status add_facts(const coreml_model *model, arena *memory, description *out, rabbet_error *error) {
    static const char *const precisions[] = {
        [COREML_BY_DEVICE] = "by device", [COREML_SINGLE] = "f32", [COREML_HALF] = "f16"};
    char text[512];
    snprintf(text, sizeof text, "%" PRIu64, model->version);
    TRY(description_add_fact(out, memory, "specification_version", text, error));
    TRY(description_add_fact(out, memory, "model_type", model->kind, error));
    TRY(description_add_fact(out, memory, "compute_precision", precisions[model->precision], error));
    const coreml_function *usual = &model->functions[0];
    if (usual->name)
        TRY(description_add_fact(out, memory, "default_function", usual->name, error));
    text[0] = '\0';
    for (size_t i = 0; i < usual->states.count; i++)
        text_append_item(text, sizeof text, usual->states.items[i].name);
    return text[0] ? description_add_fact(out, memory, "states", text, error) : RABBET_OK;
}

static rabbet_status describe_model(const coreml_model *model, arena *memory, description *out, rabbet_error *error) {
    *out = model->notes;
    for (size_t i = 0; i < model->function_count; i++) {
        signature *entry;
        TRY(description_add_entry(out, memory, model->functions[i].name, &entry, error));
        TRY(coreml_describe_function(model, &model->functions[i], memory, entry, error));
    }
    return add_facts(model, memory, out, error);
}

static rabbet_status describe_spec(mapping file, arena *memory, description *out, rabbet_error *error) {
    coreml_model model;
    TRY(coreml_read_spec(file, memory, &model, error));
    return describe_model(&model, memory, out, error);
}

static rabbet_status describe_compiled(mapping file, arena *memory, description *out, rabbet_error *error) {
    coreml_model model;
    TRY(coreml_read_compiled(file, memory, &model, error));
    return describe_model(&model, memory, out, error);
}

static rabbet_status describe_blob(mapping file, arena *memory, description *out, rabbet_error *error) {
    coreml_blob blob;
    TRY(coreml_read_blob(file, memory, &blob, error));
    /* Its weights are within it. */
    blob.model.notes.file_count = 0;
    return describe_model(&blob.model, memory, out, error);
}

/* ONNX starts with the same two fields, but its second is text. Here that is a message, whose first item has a name. */
static bool matches_spec(mapping file) {
    enum {
        VERSION_TAG,
        DESCRIPTION_TAG = 2,
        FIRST_TAG = 4,
        NAME_TAG = 6,
        COUNT
    };
    bool damaged = false;
    wire_message rest = {.bytes = file.bytes, .size = file.size, .damaged = &damaged};
    uint64_t start[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        wire_take_varint(&rest, &start[i]);
    uint64_t first = start[FIRST_TAG] >> 3;
    return !damaged && start[VERSION_TAG] == 0x08 && start[DESCRIPTION_TAG] == 0x12 && start[NAME_TAG] == 0x0a &&
           start[FIRST_TAG] % 8 == 2 &&
           (first == DESCRIPTION_INPUTS || first == DESCRIPTION_OUTPUTS || first == DESCRIPTION_FUNCTIONS);
}

/* There is no magic number, but the exporter tends to put its metadata first. */
static bool matches_blob(mapping file) {
    return file_has_magic(file, 0, "{\"inputNames\"") || file_has_magic(file, 0, "{\"identifier\": \"executorch_");
}

const model_format mlmodel_format = {.name = "mlmodel", .matches = matches_spec, .describe = describe_spec};
const model_format mlpackage_format = {.name = "mlpackage", .describe = describe_spec};
const model_format mlmodelc_format = {.name = "mlmodelc", .describe = describe_compiled, .is_whole_folder = true};
const model_format coreml_blob_format = {
    .name = "coreml-blob", .matches = matches_blob, .may_not_match = true, .describe = describe_blob};
