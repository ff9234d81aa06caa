/* A model's modules as the worker reports them, and the map that names those without a name. */
#include "adapter/modules.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "formats/impostor.h"
#include "tensor/tensor.h"

#include <stdio.h>
#include <string.h>

static const size_t flags[] = {offsetof(lora_module, is_part), offsetof(lora_module, is_quantised),
                               offsetof(lora_module, has_bias), offsetof(lora_module, has_fused_bias),
                               offsetof(lora_module, is_doubtful)};

slot_name slot_name_of(size_t branch, slot_input input) {
    static const char *const suffixes[] = {"a", "b", "weight", "bias", "replaced"};
    slot_name name;
    snprintf(name.text, sizeof name.text, SLOT_PREFIX "%zu.%s", branch, suffixes[input]);
    return name;
}

size_t module_inputs(const lora_module *module) {
    size_t count = 1;
    for (size_t axis = 0; axis < module->rank; axis++)
        count *= (size_t)module->shape[axis];
    return count / module_outputs(module);
}

static json_t *module_to_json(const lora_module *module) {
    json_t *shape = json_sizes(module->shape, module->rank);
    int bits = 0;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        bits |= *(const bool *)((const char *)module + flags[i]) << i;
    const uint64_t *sums = module->print.sums;
    return json_pack("{s:o, s:o, s:o, s:i, s:o, s:I, s:I, s:i, s:s?, s:[I, I, I]}", "path", json_readable(module->path),
                     "alias", json_readable(module->alias), "names",
                     json_readable_array(module->names, COUNT_OF(module->names)), "kind", module->kind, "shape", shape,
                     "branch", (json_int_t)module->branch, "offset", (json_int_t)module->offset, "flags", bits,
                     "obstacle", module->obstacle, "print", (json_int_t)sums[0], (json_int_t)sums[1],
                     (json_int_t)sums[2]);
}

json_t *module_table_to_json(const module_table *table) {
    json_t *modules = json_array();
    for (size_t i = 0; i < table->count; i++)
        modules = json_push(modules, module_to_json(&table->items[i]));
    return json_pack("{s:o, s:O}", "modules", modules, "traces", table->traces);
}

static uint64_t number_at(const json_t *json, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(json, key));
}

static bool module_from_json(const json_t *json, lora_module *module) {
    const json_t *shape = json_object_get(json, "shape");
    *module = (lora_module){.path = json_text_at(json, "path"),
                            .alias = json_text_at(json, "alias"),
                            .kind = (lora_kind)size_min(number_at(json, "kind"), LORA_EMBEDDING),
                            .rank = json_array_size(shape),
                            .branch = number_at(json, "branch"),
                            .offset = number_at(json, "offset"),
                            .obstacle = json_string_value(json_object_get(json, "obstacle"))};
    for (size_t axis = 0; axis < module->rank && axis < LORA_MOST_AXES; axis++)
        module->shape[axis] = json_integer_value(json_array_get(shape, axis));
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        *(bool *)((char *)module + flags[i]) = number_at(json, "flags") >> i & 1;
    for (size_t i = 0; i < COUNT_OF(module->names); i++) {
        const char *name = json_string_value(json_array_get(json_object_get(json, "names"), i));
        module->names[i] = name ? name : "";
        module->print.sums[i] = (uint64_t)json_integer_value(json_array_get(json_object_get(json, "print"), i));
    }
    size_t size;
    return module->rank >= 2 && module->rank <= LORA_MOST_AXES &&
           shape_byte_size(RABBET_FLOAT32, module->rank, module->shape, &size) && size;
}

const lora_module ambiguous_module = {0};

bool module_index_add(name_map *index, arena *memory, const char *name, const lora_module *module) {
    const lora_module *earlier = name_map_get(index, name);
    return name_map_put(index, memory, name, !earlier || earlier == module ? module : &ambiguous_module);
}

static rabbet_status apply_map(module_table *table, json_t *map, arena *memory, rabbet_error *error) {
    name_map index = {0};
    for (const lora_module *module = table->items; module < table->items + table->count; module++)
        for (size_t i = 0; i < COUNT_OF(module->names) && !module->is_part; i++)
            if (!module_index_add(&index, memory, module->names[i], module))
                return fail_memory(error);
    const char *path;
    json_t *name;
    json_object_foreach (map, path, name) {
        lora_module *found = name_map_get(&index, json_string_value(name));
        lora_module *module = found == &ambiguous_module ? NULL : found;
        if (!module || module->is_mapped)
            return fail(error, RABBET_ADAPTER_MISMATCH, "the map gives '%s' for '%s', but %s", json_string_value(name),
                        path,
                        module  ? "it has given that layer already"
                        : found ? "several layers have that name"
                                : "no layer has a node, an output or a weight of that name");
        module->path = path;
        module->alias = "";
        module->is_mapped = true;
    }
    return RABBET_OK;
}

rabbet_status module_table_from_json(const json_t *json, json_t *map, arena *memory, module_table *out_table,
                                     rabbet_error *error) {
    const json_t *modules = json_object_get(json, "modules");
    *out_table = (module_table){arena_array(memory, json_array_size(modules), sizeof(lora_module)),
                                json_array_size(modules), json_object_get(json, "traces")};
    if (!out_table->items)
        return fail_memory(error);
    for (size_t i = 0; i < out_table->count; i++)
        if (!module_from_json(json_array_get(modules, i), &out_table->items[i]) ||
            out_table->items[i].branch >= out_table->count)
            return fail(error, RABBET_CORRUPT_METADATA, "the list of the model's modules is damaged");
    return map ? apply_map(out_table, map, memory, error) : RABBET_OK;
}

static rabbet_status parse_map(mapping file, json_t **out_map, rabbet_error *error) {
    if (file.size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "it has more than %d bytes", LIMIT_RECORD_BYTES);
    file = file_skip_byte_order_mark(file);
    json_auto_t *map = NULL;
    rabbet_status status = json_read(file.bytes, file.size, JSON_REJECT_DUPLICATES, &map, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "it is not JSON in UTF-8");
    bool valid = json_is_object(map);
    const char *path;
    json_t *name;
    json_object_foreach (map, path, name)
        valid &= path[0] && json_string_length(name);
    if (!valid)
        return fail(error, RABBET_CORRUPT_DATA, "it must be an object such as {\"layers.0.q_proj\": \"MatMul_12\"}");
    *out_map = json_incref(map);
    return RABBET_OK;
}

rabbet_status module_map_read(const char *path, json_t **out_map, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    rabbet_status status = parse_map(file, out_map, error);
    file_unmap(&file);
    return status == RABBET_OK ? status : fail_within(error, status, "the map '%s'", path);
}
