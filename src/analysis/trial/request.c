/* Writing and reading a trial's request, both from one table of its members. */
#include "analysis/trial/request.h"

#include "base/error.h"

#include <string.h>

/** One member of a struct. A table of them ends with a NULL name. */
typedef struct member {
    const char *name;
    size_t offset;
    /** The size of a number, which travels as its bits; or of a list's item; or 0 for a string. */
    size_t size;
    /** For a list: the members of an item, and where the struct keeps the number of items. */
    const struct member *item;
    size_t count_offset;
} member;

#define TEXT_IN(type, path) .name = #path, .offset = offsetof(type, path)
#define LIST_IN(type, path, count, members) \
    TEXT_IN(type, path), .size = sizeof *((type *)0)->path, .item = (members), .count_offset = offsetof(type, count)
#define TEXT(path) TEXT_IN(trial_request, path)
#define NUMBER(path) TEXT(path), .size = sizeof((trial_request *)0)->path
#define LIST(path, count, members) LIST_IN(trial_request, path, count, members)

static const member text_members[] = {{.name = "text"}, {0}};
static const member size_members[] = {{.name = "size", .size = sizeof(int64_t)}, {0}};
static const member option_members[] = {{TEXT_IN(rabbet_option, key)}, {TEXT_IN(rabbet_option, value)}, {0}};
static const member pair_members[] = {{TEXT_IN(rabbet_state_pair, output)}, {TEXT_IN(rabbet_state_pair, input)}, {0}};
static const member shape_members[] = {
    {TEXT_IN(rabbet_fixed_shape, name)}, {LIST_IN(rabbet_fixed_shape, shape, rank, size_members)}, {0}};
static const member fixed_size_members[] = {
    {TEXT_IN(rabbet_fixed_size, symbol)}, {TEXT_IN(rabbet_fixed_size, size), .size = sizeof(int64_t)}, {0}};

static const member request_members[] = {
    {NUMBER(context.threads)},
    {NUMBER(context.spin)},
    {NUMBER(context.no_cache)},
    {NUMBER(context.log_level)},
    {TEXT(context.cache_dir)},
    {NUMBER(context.cache_max_bytes)},
    {TEXT(context.worker_path)},
    {LIST(context.runtimes, context.runtime_count, option_members)},
    {LIST(context.backend_paths, context.backend_path_count, text_members)},
    {NUMBER(source.kind)},
    {TEXT(source.path)},
    {NUMBER(source.descriptor)},
    {NUMBER(open.threads)},
    {TEXT(open.backend)},
    {TEXT(open.device)},
    {TEXT(open.precision)},
    {TEXT(open.entry)},
    {TEXT(open.format)},
    {LIST(open.vendor_options, open.vendor_option_count, option_members)},
    {LIST(open.shapes, open.shape_count, shape_members)},
    {LIST(open.sizes, open.size_count, fixed_size_members)},
    {LIST(open.watch, open.watch_count, text_members)},
    {NUMBER(open.no_optimize)},
    {NUMBER(open.no_rewrite)},
    {NUMBER(open.no_check)},
    {NUMBER(open.last_token)},
    {NUMBER(open.require_device)},
    {NUMBER(open.sandbox)},
    {NUMBER(open.retry_compile)},
    {NUMBER(open.compile_timeout_ms)},
    {NUMBER(open.compile_memory_bytes)},
    {NUMBER(open.compile_output_bytes)},
    {TEXT(open.adapter_slots)},
    {TEXT(open.adapter_map)},
    {NUMBER(open.merge_adapter)},
    {NUMBER(ignores_tuning)},
    {TEXT(adapter.config)},
    {NUMBER(adapter.scale_without_config)},
    {NUMBER(adapter_scale)},
    {NUMBER(keeps_state)},
    {NUMBER(state.no_find)},
    {LIST(state.pairs, state.pair_count, pair_members)},
    {NUMBER(state.max_length)},
    {0},
};

static json_t *write_struct(const member *members, const char *base) {
    json_t *object = json_object();
    for (const member *field = members; field->name; field++) {
        const char *pointer = NULL;
        json_int_t bits = 0;
        size_t count = 0;
        if (field->size && !field->item)
            memcpy(&bits, base + field->offset, field->size);
        else
            memcpy(&pointer, base + field->offset, sizeof pointer);
        if (field->item && pointer)
            memcpy(&count, base + field->count_offset, sizeof count);
        json_t *value = field->item ? json_array() : field->size ? json_integer(bits) : json_path(pointer);
        for (size_t i = 0; i < count; i++)
            value = json_push(value, write_struct(field->item, pointer + i * field->size));
        if (json_object_set_new(object, field->name, value) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

/* Returns false when memory has run out. */
static bool read_struct(const member *members, const json_t *object, arena *memory, char *base) {
    for (const member *field = members; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        if (field->item) {
            size_t count = json_array_size(value);
            char *items = arena_array(memory, count, field->size);
            for (size_t i = 0; i < count; i++)
                if (!items || !read_struct(field->item, json_array_get(value, i), memory, items + i * field->size))
                    return false;
            memcpy(base + field->offset, &items, sizeof items);
            memcpy(base + field->count_offset, &count, sizeof count);
        } else if (field->size) {
            json_int_t bits = json_integer_value(value);
            memcpy(base + field->offset, &bits, field->size);
        } else {
            const char *text = json_path_value(value, memory);
            if (!text && json_is_string(value))
                return false;
            memcpy(base + field->offset, &text, sizeof text);
        }
    }
    return true;
}

json_t *trial_request_to_json(const trial_request *request) {
    return write_struct(request_members, (const char *)request);
}

rabbet_status trial_request_from_json(const json_t *json, arena *memory, trial_request *out_request,
                                      rabbet_error *error) {
    *out_request = (trial_request){.context.struct_size = sizeof out_request->context,
                                   .source.struct_size = sizeof out_request->source,
                                   .open.struct_size = sizeof out_request->open,
                                   .adapter.struct_size = sizeof out_request->adapter,
                                   .state.struct_size = sizeof out_request->state};
    return read_struct(request_members, json, memory, (char *)out_request) ? RABBET_OK : fail_memory(error);
}
