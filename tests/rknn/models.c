/* Writing .rknn files that the stand-in can run. */
#include "rknn/models.h"

#include "base/checked.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_t *describe_tensor(const tensor_spec *spec, size_t id) {
    json_auto_t *shape = json_loads(spec->shape, 0, NULL);
    bool listed = json_is_array(json_array_get(shape, 0));
    return json_pack("{s:s, s:i, s:O, s:O*, s:{s:s}, s:f, s:i, s:b}", "url", spec->name, "tensor_id", (int)id, "size",
                     listed ? json_array_get(shape, 0) : shape, "sizes", listed ? shape : NULL, "dtype", "vx_type",
                     spec->type ? spec->type : "", "scale", spec->scale != 0 ? spec->scale : 1, "zero_point",
                     spec->zero_point, "channels_last", spec->channels_last);
}

static json_t *describe_model(const model_spec *spec) {
    json_t *tensors = json_array();
    json_t *links = json_array();
    size_t count = 0;
    for (; count < COUNT_OF(spec->tensors) && spec->tensors[count].name; count++) {
        bool is_input = count < spec->input_count;
        json_array_append_new(tensors, describe_tensor(&spec->tensors[count], count));
        json_array_append_new(links, json_pack("{s:s, s:i, s:i}", "left", is_input ? "input" : "output",
                                               "left_tensor_id", (int)(is_input ? count : count - spec->input_count),
                                               "right_tensor_id", (int)count));
    }
    return json_pack("{s:o, s:o, s:i, s:i, s:s, s:[s], s:s, s:i, s:o*}", "norm_tensor", tensors, "graph", links,
                     "input_num", (int)spec->input_count, "output_num", (int)(count - spec->input_count), "version",
                     "2.3.2", "target_platform", "rk3588", "ori_network_platform",
                     spec->framework ? spec->framework : "ONNX", "batches", spec->batches ? spec->batches : 1,
                     "program", spec->program ? json_loads(spec->program, 0, NULL) : NULL);
}

static void put(FILE *file, const void *bytes, size_t size, bool is_encrypted) {
    for (size_t i = 0; i < size; i++)
        fputc(((const uint8_t *)bytes)[i] ^ (is_encrypted ? 0xff : 0), file);
}

bool write_model(const char *path, const model_spec *spec) {
    json_auto_t *trailer = describe_model(spec);
    char *text = json_dumps(trailer, JSON_COMPACT);
    FILE *file = text ? fopen(path, "wb") : NULL;
    if (file) {
        const char *body = spec->body ? spec->body : "";
        uint64_t header[8] = {0, 6, spec->body_size ? spec->body_size : strlen(body)};
        uint64_t text_size = strlen(text);
        memcpy(header, "RKNN", sizeof "RKNN");
        put(file, (char[sizeof header]){"CYPTRKNN"}, spec->is_encrypted ? sizeof header : 0, false);
        put(file, header, sizeof header, spec->is_encrypted);
        put(file, body, header[2], spec->is_encrypted);
        put(file, &text_size, sizeof text_size, spec->is_encrypted);
        put(file, text, text_size, spec->is_encrypted);
    }
    free(text);
    return file && fclose(file) == 0;
}
