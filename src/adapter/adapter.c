/* Opening an adapter. */
#include "adapter/adapter.h"

#include "adapter/changes.h"
#include "adapter/files.h"
#include "adapter/input_layout.h"
#include "adapter/peft_config.h"
#include "adapter/peft_keys.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "formats/given_source.h"
#include "formats/impostor.h"
#include "formats/onnx/adapter.h"
#include "formats/tensors/safetensors.h"
#include "formats/tflite/adapter.h"
#include "formats/tflite/tflite.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct adapter_format {
    const char *name;
    bool (*matches)(mapping file);
    rabbet_status (*read)(mapping file, arena *memory, stored_tensors *out_tensors, rabbet_error *error);
    bool names_inputs;
} adapter_format;

/* Any TFLite file goes to the reader, which can tell a damaged one from a whole model. */
static bool is_tflite(mapping file) {
    return file_has_magic(file, 4, TFLITE_MAGIC);
}

static const adapter_format formats[] = {
    {"peft", safetensors_matches, safetensors_read, false},
    {"litert", is_tflite, tflite_adapter_read, true},
    {"onnx-adapter", onnx_adapter_matches, onnx_adapter_read, true},
};

bool adapter_matches(mapping file) {
    return safetensors_matches(file) || onnx_adapter_matches(file) || tflite_adapter_matches(file);
}

/** `path` is that of the weights, or NULL. The config is NULL if there is none. */
static rabbet_status load_config(const char *given, const char *path, json_t **out_config, rabbet_error *error) {
    if (given)
        return peft_config_parse((mapping){(const uint8_t *)given, strlen(given)}, out_config, error);
    path_buffer beside = {""};
    if (path)
        TRY(adapter_find_config(path, &beside, error));
    if (!beside.text[0])
        return RABBET_OK;
    mapping text;
    TRY(file_map_path(beside.text, &text, error));
    rabbet_status status = peft_config_parse(text, out_config, error);
    file_unmap(&text);
    return status;
}

static rabbet_status note_refusal(rabbet_adapter *adapter, rabbet_status status, const rabbet_error *reason,
                                  rabbet_error *error) {
    if (status == RABBET_OK)
        return RABBET_OK;
    if (status == RABBET_OUT_OF_MEMORY)
        return fail_memory(error);
    return adapter_note_flaw(adapter, &adapter->obstacle, error, "%s", reason->message);
}

/* Settings are judged before tensors, since one that is not implemented explains the strange tensors that it brings. */
static rabbet_status read_with_config(rabbet_adapter *adapter, json_t *config, rabbet_error *error) {
    rabbet_error reason;
    TRY(note_refusal(adapter, peft_config_check(config, &reason), &reason, error));
    TRY(peft_keys_read(adapter, error));
    if (adapter->obstacle)
        return RABBET_OK;
    return note_refusal(adapter, peft_config_apply(config, adapter, &reason), &reason, error);
}

static rabbet_status read_without_config(rabbet_adapter *adapter, double scale, rabbet_error *error) {
    if (!peft_keys_suggest_adapter(adapter))
        return fail(error, RABBET_UNSUPPORTED,
                    "the file is safetensors with no LoRA tensors: the weights of a whole model, not an adapter");
    TRY(peft_keys_read(adapter, error));
    if (scale == 0)
        return adapter_note_flaw(adapter, &adapter->obstacle, error,
                                 "there is no " PEFT_CONFIG_FILE " to tell its scale; put that file beside it, or "
                                 "give the scale, which is lora_alpha / r");
    for (size_t i = 0; i < adapter->change_count; i++)
        adapter->changes[i].scale = scale;
    return RABBET_OK;
}

static rabbet_status read_peft(rabbet_adapter *adapter, const char *path, const rabbet_adapter_options *options,
                               rabbet_error *error) {
    if (!adapter->config)
        TRY(load_config(options->config, path, &adapter->config, error));
    adapter->scale_without_config = options->scale_without_config;
    return adapter->config ? read_with_config(adapter, adapter->config, error)
                           : read_without_config(adapter, options->scale_without_config, error);
}

static rabbet_status read_file(rabbet_adapter *adapter, mapping file, const char *path,
                               const rabbet_adapter_options *options, rabbet_error *error) {
    const adapter_format *format = formats;
    while (!format->matches(file))
        if (++format == formats + COUNT_OF(formats))
            return adapter_refuse_file(file, error);
    stored_tensors stored;
    TRY(format->read(file, &adapter->memory, &stored, error));
    adapter->tensors = stored.items;
    adapter->info = (rabbet_adapter_info){
        .struct_size = sizeof adapter->info, .format = format->name, .tensor_count = stored.count};
    if (!stored.count) {
        adapter->names_inputs = format->names_inputs;
        return adapter_note_flaw(adapter, &adapter->obstacle, error, "it holds no tensors");
    }
    return format->names_inputs ? input_layout_read(adapter, stored.stated_rank, error)
                                : read_peft(adapter, path, options, error);
}

/* A file that is written twice within one tick of the clock keeps its stamp, so a fresh one is given that long. */
static rabbet_status take_stamp(rabbet_adapter *adapter, rabbet_error *error) {
    enum {
        MOST_PAUSES = 12,
        PAUSE_US = 5000
    };
    adapter_file *file = &adapter->file;
    TRY(file_get_stamp(file->descriptor, adapter->name, &file->stamp, error));
    for (int i = 0; i < MOST_PAUSES && !file_stamp_is_settled(&file->stamp); i++)
        usleep(PAUSE_US);
    return RABBET_OK;
}

static rabbet_status hold_file(rabbet_adapter *adapter, const rabbet_source *source, rabbet_error *error) {
    adapter_file *file = &adapter->file;
    if (source->kind == RABBET_SOURCE_DESCRIPTOR) {
        file->descriptor = fcntl(source->descriptor, F_DUPFD_CLOEXEC, 0);
        return file->descriptor < 0 ? fail_system(error, "cannot use descriptor %d", source->descriptor) : RABBET_OK;
    }
    return file_open(AT_FDCWD, source->path, 0, &file->descriptor, error);
}

/* The file is mapped only while its header is read. */
static rabbet_status read_header(rabbet_adapter *adapter, const char *path, const rabbet_adapter_options *options,
                                 rabbet_error *error) {
    mapping file;
    TRY(file_map(adapter->file.descriptor, adapter->name, &file, error));
    rabbet_status status = read_file(adapter, file, path, options, error);
    size_t *offsets = adapter->file.offsets = arena_array(&adapter->memory, adapter->info.tensor_count, sizeof(size_t));
    for (size_t i = 0; i < adapter->info.tensor_count; i++) {
        rabbet_tensor *tensor = (rabbet_tensor *)adapter->tensors[i].tensor;
        if (offsets && tensor->data)
            offsets[i] = (size_t)((const uint8_t *)tensor->data - file.bytes);
        tensor->data = NULL;
    }
    file_unmap(&file);
    TRY(status);
    return offsets ? adapter_check_unchanged(adapter, error) : fail_memory(error);
}

/* Where a write could go unnoticed, only a copy is sure to stay what was opened. */
static rabbet_status read_from_descriptor(rabbet_adapter *adapter, const char *path,
                                          const rabbet_adapter_options *options, rabbet_error *error) {
    adapter_file *file = &adapter->file;
    file->watch = write_watch_start(file->descriptor);
    TRY(take_stamp(adapter, error));
    if (file->watch && file_stamp_is_settled(&file->stamp) && file_watch_mapped_writes(file->descriptor))
        return read_header(adapter, path, options, error);
    void *bytes;
    TRY(adapter_read_range(adapter, 0, file->stamp.size, &bytes, error));
    write_watch_stop(file->watch);
    file->watch = NULL;
    file_close(&file->descriptor);
    adapter->bytes = (mapping){bytes, file->stamp.size};
    adapter->owns_bytes = true;
    return read_file(adapter, adapter->bytes, path, options, error);
}

static rabbet_status load(rabbet_adapter *adapter, const rabbet_source *given_source,
                          const rabbet_adapter_options *given_options, rabbet_error *error) {
    rabbet_source source;
    rabbet_adapter_options options;
    TRY(source_accept(given_source, &source, error));
    TRY(sized_copy(&options, sizeof options, given_options, "rabbet_adapter_options", error));
    if (!isfinite(options.scale_without_config))
        return fail(error, RABBET_INVALID_ARGUMENT, "scale_without_config is %g; it must be finite",
                    options.scale_without_config);
    adapter->name = arena_string(&adapter->memory, source.path ? source.path : "adapter");
    if (!adapter->name)
        return fail_memory(error);
    path_buffer weights;
    if (source.kind == RABBET_SOURCE_PATH && source.path) {
        TRY(adapter_find_weights(source.path, &weights, error));
        source.path = weights.text;
    }
    if (source.kind == RABBET_SOURCE_GRAPH)
        return fail(error, RABBET_INVALID_ARGUMENT, "an adapter cannot come from a graph");
    if (source.kind == RABBET_SOURCE_BYTES)
        adapter->bytes = (mapping){source.bytes, source.byte_size};
    else
        TRY(hold_file(adapter, &source, error));
    rabbet_status status = adapter_is_loaded(adapter) ? read_file(adapter, adapter->bytes, source.path, &options, error)
                                                      : read_from_descriptor(adapter, source.path, &options, error);
    return status == RABBET_OK ? status : fail_within(error, status, "'%s'", source.path ? source.path : adapter->name);
}

/* NULL when memory has run out. */
static rabbet_adapter *create(void) {
    rabbet_adapter *adapter = calloc(1, sizeof *adapter);
    if (adapter) {
        atomic_init(&adapter->references, 1);
        adapter->file.descriptor = -1;
    }
    return adapter;
}

static rabbet_status read_copy(const rabbet_adapter *original, rabbet_adapter *copy, rabbet_error *error) {
    void *bytes;
    TRY(adapter_read_range(original, 0, original->file.stamp.size, &bytes, error));
    copy->bytes = (mapping){bytes, original->file.stamp.size};
    copy->owns_bytes = true;
    copy->config = json_incref(original->config);
    copy->name = arena_string(&copy->memory, original->name);
    rabbet_adapter_options options = {.scale_without_config = original->scale_without_config};
    return copy->name ? read_file(copy, copy->bytes, NULL, &options, error) : fail_memory(error);
}

rabbet_status adapter_load(const rabbet_adapter *adapter, rabbet_adapter **out_loaded, rabbet_error *error) {
    *out_loaded = NULL;
    if (adapter_is_loaded(adapter)) {
        *out_loaded = (rabbet_adapter *)adapter;
        reference_add(&(*out_loaded)->references);
        return RABBET_OK;
    }
    rabbet_adapter *copy = create();
    rabbet_status status = copy ? read_copy(adapter, copy, error) : fail_memory(error);
    if (status == RABBET_OK)
        *out_loaded = copy;
    else
        rabbet_adapter_release(copy);
    return status;
}

rabbet_status rabbet_adapter_open_source(const rabbet_source *source, const rabbet_adapter_options *options,
                                         rabbet_adapter **out_adapter, rabbet_error *error) {
    if (!out_adapter)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_adapter is NULL");
    *out_adapter = NULL;
    rabbet_adapter *adapter = create();
    if (!adapter)
        return fail_memory(error);
    rabbet_status status = load(adapter, source, options, error);
    if (status == RABBET_OK)
        *out_adapter = adapter;
    else
        rabbet_adapter_release(adapter);
    return status;
}

rabbet_status rabbet_adapter_open(const char *path, const rabbet_adapter_options *options, rabbet_adapter **out_adapter,
                                  rabbet_error *error) {
    rabbet_source source = {.struct_size = sizeof source, .path = path};
    return rabbet_adapter_open_source(&source, options, out_adapter, error);
}

void rabbet_adapter_release(rabbet_adapter *adapter) {
    if (!adapter || !reference_drop(&adapter->references))
        return;
    for (size_t i = 0; !adapter_is_loaded(adapter) && i < adapter->info.tensor_count; i++)
        free(adapter->tensors[i].tensor->data);
    if (adapter->owns_bytes)
        free((void *)adapter->bytes.bytes);
    write_watch_stop(adapter->file.watch);
    file_close(&adapter->file.descriptor);
    json_decref(adapter->config);
    arena_free(&adapter->memory);
    free(adapter);
}

const rabbet_adapter_info *rabbet_adapter_get_info(const rabbet_adapter *adapter) {
    return adapter ? &adapter->info : NULL;
}
