/* A signature as the worker reports it and a manifest stores it. */
#include "tensor/signature.h"

#include "base/error.h"
#include "base/text.h"
#include "tensor/dtype.h"

static json_t *dimensions_to_json(const rabbet_port *info) {
    if (info->rank == RABBET_UNKNOWN_RANK)
        return json_null();
    json_t *dimensions = json_array();
    for (size_t axis = 0; axis < info->rank; axis++)
        dimensions = json_push(dimensions, json_pack("[I, s?]", (json_int_t)info->shape[axis], info->symbols[axis]));
    return dimensions;
}

static json_t *pixels_to_json(const port *item) {
    const rabbet_port *info = &item->info;
    if (!info->mean_count)
        return json_null();
    return json_pack("{s:o, s:o, s:b, s:b}", "mean", json_floats(info->mean, info->mean_count), "std",
                     json_floats(info->std, info->mean_count), "is_bgr", text_equal(info->channel_order, "bgr"),
                     "is_channels_last", item->is_channels_last);
}

static json_t *port_to_json(const port *item) {
    const rabbet_port *info = &item->info;
    json_t *channels = json_array();
    for (size_t i = 0; i < info->channel_count; i++)
        channels = json_push(channels, json_pack("[f, i]", (double)info->scales[i], info->zero_points[i]));
    return json_pack("{s:s, s:s, s:o, s:o, s:i, s:i, s:s?, s:I, s:s?, s:b, s:I, s:o}", "name", info->name, "dtype",
                     rabbet_dtype_name(info->dtype), "dimensions", dimensions_to_json(info), "channels", channels,
                     "channel_axis", (int)info->channel_axis, "shared", item->shared, "shared_with", item->shared_with,
                     "window", (json_int_t)item->window, "alias", item->alias, "is_summed_mask", item->is_summed_mask,
                     "table_size", (json_int_t)item->table_size, "pixels", pixels_to_json(item));
}

static json_t *list_to_json(const port_list *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        array = json_push(array, port_to_json(port_at(list, i)));
    return array;
}

json_t *signature_to_json(const signature *ports) {
    return json_pack("{s:s?, s:o, s:o, s:o, s:b, s:b, s:I, s:b, s:i}", "name", ports->name, "obstacle",
                     ports->obstacle ? json_readable(ports->obstacle) : json_null(), "inputs",
                     list_to_json(&ports->inputs), "outputs", list_to_json(&ports->outputs), "has_variables",
                     ports->has_variables, "sums_mask", ports->sums_mask, "rotary_switch",
                     (json_int_t)ports->rotary_switch, "switch_counts_positions", ports->switch_counts_positions,
                     "rounding", (int)ports->rounding);
}

static rabbet_status channels_from_json(const json_t *json, arena *memory, port *target, rabbet_error *error) {
    const json_t *channels = json_object_get(json, "channels");
    if (json_array_size(channels))
        TRY(port_set_channels(target, memory, json_array_size(channels),
                              (size_t)json_integer_value(json_object_get(json, "channel_axis")), error));
    for (size_t i = 0; i < json_array_size(channels); i++) {
        target->scales[i] = (float)json_number_value(json_array_get(json_array_get(channels, i), 0));
        target->zero_points[i] = (int32_t)json_integer_value(json_array_get(json_array_get(channels, i), 1));
    }
    return RABBET_OK;
}

/* The worker's word is not trusted to be in range. */
static int64_t count_at(const json_t *json, const char *key) {
    json_int_t value = json_integer_value(json_object_get(json, key));
    return value > 0 && value <= INT32_MAX ? value : 0;
}

static rabbet_status port_from_json(const json_t *json, arena *memory, port_list *list, rabbet_error *error) {
    const json_t *dimensions = json_object_get(json, "dimensions");
    size_t rank = json_array_size(dimensions);
    port *added;
    TRY(port_list_add(list, memory, json_text_at(json, "name"), dtype_from_name(json_text_at(json, "dtype")),
                      json_is_array(dimensions) ? rank : RABBET_UNKNOWN_RANK, &added, error));
    for (size_t axis = 0; axis < rank; axis++) {
        const json_t *pair = json_array_get(dimensions, axis);
        TRY(port_set_dimension(added, memory, axis, json_integer_value(json_array_get(pair, 0)),
                               json_string_value(json_array_get(pair, 1)), error));
    }
    json_int_t shared = json_integer_value(json_object_get(json, "shared"));
    if (shared > SHARING_NONE && shared <= SHARING_GROWS)
        TRY(port_set_sharing(added, memory, (sharing)shared, json_text_at(json, "shared_with"), error));
    added->table_size = count_at(json, "table_size");
    added->window = count_at(json, "window");
    added->is_summed_mask = json_is_true(json_object_get(json, "is_summed_mask")) && rank == 2;
    TRY(port_set_alias(added, memory, json_text_at(json, "alias"), error));
    const json_t *pixels = json_object_get(json, "pixels");
    TRY(port_set_pixels(added, memory, json_object_get(pixels, "mean"), json_object_get(pixels, "std"),
                        json_is_true(json_object_get(pixels, "is_bgr")),
                        json_is_true(json_object_get(pixels, "is_channels_last")), error));
    return channels_from_json(json, memory, added, error);
}

static rabbet_status list_from_json(const json_t *array, arena *memory, port_list *list, rabbet_error *error) {
    if (!json_is_array(array))
        return fail(error, RABBET_CORRUPT_METADATA, "the list of inputs or outputs is missing");
    for (size_t i = 0; i < json_array_size(array); i++)
        TRY(port_from_json(json_array_get(array, i), memory, list, error));
    return RABBET_OK;
}

static rabbet_status text_from_json(const json_t *json, arena *memory, const char **out_text, rabbet_error *error) {
    *out_text = json_is_string(json) ? arena_string(memory, json_string_value(json)) : NULL;
    return *out_text || !json_is_string(json) ? RABBET_OK : fail_memory(error);
}

rabbet_status signature_from_json(const json_t *json, arena *memory, signature *out_ports, rabbet_error *error) {
    *out_ports = (signature){.has_variables = json_is_true(json_object_get(json, "has_variables")),
                             .sums_mask = json_is_true(json_object_get(json, "sums_mask")),
                             .rounding = (unsigned)count_at(json, "rounding"),
                             .rotary_switch = count_at(json, "rotary_switch"),
                             .switch_counts_positions = json_is_true(json_object_get(json, "switch_counts_positions"))};
    TRY(text_from_json(json_object_get(json, "name"), memory, &out_ports->name, error));
    TRY(text_from_json(json_object_get(json, "obstacle"), memory, &out_ports->obstacle, error));
    TRY(list_from_json(json_object_get(json, "inputs"), memory, &out_ports->inputs, error));
    TRY(list_from_json(json_object_get(json, "outputs"), memory, &out_ports->outputs, error));
    return signature_finish(out_ports, memory, error);
}

json_t *entry_list_to_json(const entry_list *entries) {
    json_t *array = json_array();
    for (size_t i = 0; i < entries->count; i++)
        array = json_push(array, signature_to_json(&entries->items[i]));
    return json_pack("{s:o, s:I}", "items", array, "chosen", (json_int_t)entries->chosen);
}

rabbet_status entry_list_from_json(const json_t *json, arena *memory, entry_list *out_entries, rabbet_error *error) {
    const json_t *array = json_object_get(json, "items");
    *out_entries = (entry_list){.items = arena_array(memory, json_array_size(array), sizeof(signature)),
                                .count = json_array_size(array),
                                .chosen = (size_t)json_integer_value(json_object_get(json, "chosen"))};
    if (!out_entries->items)
        return fail_memory(error);
    if (out_entries->chosen >= out_entries->count)
        return fail(error, RABBET_CORRUPT_METADATA, "the list of entries is missing");
    for (size_t i = 0; i < out_entries->count; i++)
        TRY(signature_from_json(json_array_get(array, i), memory, &out_entries->items[i], error));
    return RABBET_OK;
}
