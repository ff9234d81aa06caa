/* A signature as the worker reports it and a manifest stores it. */
#include "tensor/signature.h"

#include "base/error.h"
#include "tensor/dtype.h"

static json_t *port_to_json(const rabbet_port *info) {
    json_t *json = json_pack("{s:s, s:s}", "name", info->name, "dtype", rabbet_dtype_name(info->dtype));
    if (info->rank == RABBET_UNKNOWN_RANK)
        return json;
    json_t *dimensions = json_array();
    for (size_t axis = 0; axis < info->rank; axis++)
        dimensions = json_push(dimensions, json_pack("[I, s?]", (json_int_t)info->shape[axis], info->symbols[axis]));
    if (json_object_set_new(json, "dimensions", dimensions) == 0)
        return json;
    json_decref(json);
    return NULL;
}

static json_t *list_to_json(const port_list *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        array = json_push(array, port_to_json(list->ports[i]));
    return array;
}

json_t *signature_to_json(const signature *ports) {
    return json_pack("{s:o, s:o}", "inputs", list_to_json(&ports->inputs), "outputs", list_to_json(&ports->outputs));
}

static rabbet_status list_from_json(const json_t *array, arena *memory, port_list *list, rabbet_error *error) {
    if (!json_is_array(array))
        return fail(error, RABBET_CORRUPT_METADATA, "the list of inputs or outputs is missing");
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *json = json_array_get(array, i);
        const json_t *dimensions = json_object_get(json, "dimensions");
        size_t rank = json_array_size(dimensions);
        port *added;
        TRY(port_list_add(list, memory, json_text_at(json, "name"), dtype_from_name(json_text_at(json, "dtype")),
                          dimensions ? rank : RABBET_UNKNOWN_RANK, &added, error));
        for (size_t axis = 0; axis < rank; axis++) {
            const json_t *pair = json_array_get(dimensions, axis);
            TRY(port_set_dimension(added, memory, axis, json_integer_value(json_array_get(pair, 0)),
                                   json_string_value(json_array_get(pair, 1)), error));
        }
    }
    return RABBET_OK;
}

rabbet_status signature_from_json(const json_t *json, arena *memory, signature *out_ports, rabbet_error *error) {
    *out_ports = (signature){0};
    TRY(list_from_json(json_object_get(json, "inputs"), memory, &out_ports->inputs, error));
    TRY(list_from_json(json_object_get(json, "outputs"), memory, &out_ports->outputs, error));
    return signature_finish(out_ports, memory, error);
}
