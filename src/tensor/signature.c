/* Building and searching a model's inputs and outputs. */
#include "tensor/signature.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/name_map.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct port_name {
    const char *name;
    size_t index;
};

static rabbet_status copy_name(arena *memory, const char *name, const char **out_copy, rabbet_error *error) {
    if (strlen(name) > LIMIT_NAME_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the name '%.40s...' has %zu bytes; the limit is %d", name,
                    strlen(name), LIMIT_NAME_BYTES);
    if (!text_is_utf8(name))
        return fail(error, RABBET_CORRUPT_MODEL, "the name '%s' is not UTF-8", name);
    *out_copy = arena_string(memory, name);
    return *out_copy ? RABBET_OK : fail_memory(error);
}

static rabbet_status set_rank(port *target, arena *memory, size_t rank, rabbet_error *error) {
    size_t count = rank == RABBET_UNKNOWN_RANK ? 0 : rank;
    if (count > RABBET_MAX_RANK)
        return fail(error, RABBET_LIMIT_EXCEEDED, "'%s' has rank %zu; the limit is %d", target->info.name, rank,
                    RABBET_MAX_RANK);
    target->info.rank = rank;
    target->info.shape = target->shape = arena_array(memory, count, sizeof *target->shape);
    target->info.symbols = target->symbols = arena_array(memory, count, sizeof *target->symbols);
    if (!target->shape || !target->symbols)
        return fail_memory(error);
    for (size_t axis = 0; axis < count; axis++)
        target->shape[axis] = RABBET_DYNAMIC;
    return RABBET_OK;
}

rabbet_status port_list_add(port_list *list, arena *memory, const char *name, rabbet_dtype dtype, size_t rank,
                            port **out_port, rabbet_error *error) {
    if (list->count == LIMIT_PORTS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model has more than %d inputs or outputs", LIMIT_PORTS);
    if (!name || !name[0])
        return fail(error, RABBET_CORRUPT_MODEL, "an input or output has no name");
    port *added = arena_array(memory, 1, sizeof *added);
    list->ports = arena_grow(memory, list->ports, list->count, sizeof(const rabbet_port *));
    if (!added || !list->ports)
        return fail_memory(error);
    added->info = (rabbet_port){.struct_size = sizeof added->info, .dtype = dtype};
    TRY(copy_name(memory, name, &added->info.name, error));
    TRY(set_rank(added, memory, rank, error));
    list->ports[list->count++] = &added->info;
    *out_port = added;
    return RABBET_OK;
}

rabbet_status port_set_dimension(port *target, arena *memory, size_t axis, int64_t size, const char *symbol,
                                 rabbet_error *error) {
    target->shape[axis] = size < 0 ? RABBET_DYNAMIC : size;
    return symbol && symbol[0] ? copy_name(memory, symbol, &target->symbols[axis], error) : RABBET_OK;
}

rabbet_status port_set_channels(port *target, arena *memory, size_t count, size_t axis, rabbet_error *error) {
    target->info.channel_count = count;
    target->info.channel_axis = axis;
    target->info.scales = target->scales = arena_array(memory, count, sizeof *target->scales);
    target->info.zero_points = target->zero_points = arena_array(memory, count, sizeof *target->zero_points);
    return target->scales && target->zero_points ? RABBET_OK : fail_memory(error);
}

rabbet_status port_set_pixels(port *input, arena *memory, const json_t *mean, const json_t *std, bool is_bgr,
                              bool is_channels_last, rabbet_error *error) {
    size_t count = json_array_size(mean);
    if (input->info.rank != 4 || !count || count > MOST_PIXEL_CHANNELS || json_array_size(std) != count ||
        input->shape[is_channels_last ? 3 : 1] != (int64_t)count)
        return RABBET_OK;
    float *numbers = arena_array(memory, 2 * count, sizeof *numbers);
    if (!numbers)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        numbers[i] = (float)json_number_value(json_array_get(mean, i));
        numbers[count + i] = (float)json_number_value(json_array_get(std, i));
        if (!isfinite(numbers[i]) || !isnormal(numbers[count + i]))
            return RABBET_OK;
    }
    input->is_channels_last = is_channels_last;
    input->info.mean_count = count;
    input->info.mean = numbers;
    input->info.std = numbers + count;
    input->info.channel_order = count < 3 ? NULL : is_bgr ? "bgr" : "rgb";
    return RABBET_OK;
}

const char *port_explain_pixels(const rabbet_port *info, const rabbet_tensor *tensor) {
    if (tensor->dtype != RABBET_UINT8 || tensor->rank != 4)
        return "";
    const char *hint = info->mean_count ? ", or uint8 pixels of that size in NHWC" : port_of_info(info)->pixels_hint;
    return hint ? hint : "";
}

rabbet_status port_set_sharing(port *input, arena *memory, sharing kind, const char *output, rabbet_error *error) {
    TRY(copy_name(memory, output, &input->shared_with, error));
    input->shared = kind;
    return RABBET_OK;
}

rabbet_status port_set_alias(port *target, arena *memory, const char *alias, rabbet_error *error) {
    return alias && alias[0] ? copy_name(memory, alias, &target->alias, error) : RABBET_OK;
}

static rabbet_status index_names(port_list *list, arena *memory, rabbet_error *error) {
    list->names = arena_array(memory, list->count, sizeof *list->names);
    if (!list->names)
        return fail_memory(error);
    for (size_t i = 0; i < list->count; i++)
        list->names[i] = (struct port_name){list->ports[i]->name, i};
    qsort(list->names, list->count, sizeof *list->names, text_compare);
    return RABBET_OK;
}

/* A repeated output is the same tensor twice. The first stays. */
static bool drop_repeats(port_list *list) {
    for (size_t i = 1; i < list->count; i++) {
        struct port_name *pair = &list->names[i - 1];
        if (strcmp(pair[0].name, pair[1].name) == 0) {
            list->ports[size_max(pair[0].index, pair[1].index)] = NULL;
            pair[1].index = size_min(pair[0].index, pair[1].index);
        }
    }
    size_t before = list->count;
    list->count = 0;
    for (size_t i = 0; i < before; i++)
        if (list->ports[i])
            list->ports[list->count++] = list->ports[i];
    return list->count < before;
}

rabbet_status signature_finish(signature *ports, arena *memory, rabbet_error *error) {
    TRY(index_names(&ports->outputs, memory, error));
    if (drop_repeats(&ports->outputs))
        TRY(index_names(&ports->outputs, memory, error));
    TRY(index_names(&ports->inputs, memory, error));
    const struct port_name *names = ports->inputs.names;
    for (size_t i = 1; i < ports->inputs.count; i++)
        if (strcmp(names[i - 1].name, names[i].name) == 0)
            return fail(error, RABBET_CORRUPT_MODEL, "two inputs are named '%s'", names[i].name);
    ports->info = (rabbet_entry){sizeof ports->info,  ports->name ? ports->name : "", ports->inputs.ports,
                                 ports->inputs.count, ports->outputs.ports,           ports->outputs.count};
    return RABBET_OK;
}

static bool show_aliases(const port_list *list) {
    bool any = false;
    for (size_t i = 0; i < list->count; i++) {
        port *item = port_at(list, i);
        any |= item->alias != NULL;
        item->info.name = item->alias ? item->alias : item->info.name;
    }
    return any;
}

rabbet_status signature_show_aliases(signature *ports, arena *memory, rabbet_error *error) {
    bool renamed = show_aliases(&ports->inputs);
    if (!show_aliases(&ports->outputs) && !renamed)
        return RABBET_OK;
    /* An output may now have an input's name without being that input. */
    ports->name = ports->info.name;
    size_t count = ports->outputs.count;
    TRY(signature_finish(ports, memory, error));
    return count == ports->outputs.count ? RABBET_OK : fail(error, RABBET_CORRUPT_MODEL, "two outputs have one name");
}

rabbet_status entry_list_find(const entry_list *entries, const char *name, size_t *out_index, rabbet_error *error) {
    char known[1024] = "";
    for (*out_index = 0; *out_index < entries->count; ++*out_index) {
        const char *own = entries->items[*out_index].info.name;
        if (text_equal(own, name))
            return RABBET_OK;
        if (own[0])
            text_append_item(known, sizeof known, own);
    }
    return fail(error, RABBET_NOT_FOUND, "the model has no entry '%.200s'; it has %s", name ? name : "(null)",
                known[0] ? known : "only one, without a name");
}

size_t port_list_find(const port_list *list, const char *name) {
    const struct port_name *found = name ? bsearch(&name, list->names, list->count, sizeof *found, text_compare) : NULL;
    return found ? found->index : PORT_NOT_FOUND;
}

rabbet_status port_list_require(const port_list *list, const char *role, const char *name, size_t *out_index,
                                rabbet_error *error) {
    *out_index = port_list_find(list, name);
    if (*out_index < list->count - list->hidden)
        return RABBET_OK;
    char known[1024] = "";
    for (size_t i = 0; i < list->count - list->hidden; i++)
        text_append(known, sizeof known, "%s'%s' %s", i ? ", " : "", list->ports[i]->name,
                    port_format(list->ports[i]).text);
    return fail(error, RABBET_NOT_FOUND, "the model has no %s '%.200s'; it has %s", role, name ? name : "(null)",
                list->count ? known : "none");
}

size_t signature_echoed_input(const signature *ports, size_t output) {
    return ports->name ? PORT_NOT_FOUND : port_list_find(&ports->inputs, ports->outputs.ports[output]->name);
}

type_text port_format(const rabbet_port *info) {
    return type_format(info->dtype, info->rank, info->shape, info->symbols);
}

bool port_accepts_shape(const rabbet_port *info, size_t rank, const int64_t *shape) {
    if (info->rank != rank)
        return info->rank == RABBET_UNKNOWN_RANK;
    for (size_t axis = 0; axis < rank; axis++)
        if (info->shape[axis] != RABBET_DYNAMIC && info->shape[axis] != shape[axis])
            return false;
    return true;
}

bool port_takes_as_scalar(const rabbet_port *info, const rabbet_tensor *tensor) {
    return info->rank == 0 && tensor_element_count(tensor) == 1;
}

const char *symbol_if_shared(const char *symbol) {
    /* A numbered name, such as unk__12, is made for one size, and so is a true symbol. */
    static const char *const placeholders[] = {"", "?", "*", "-1", "none", "null", "unk", "unknown", "dyn", "dynamic"};
    for (size_t i = 0; symbol && i < COUNT_OF(placeholders); i++)
        if (strcasecmp(symbol, placeholders[i]) == 0)
            return NULL;
    return symbol;
}

const char *port_shared_symbol(const rabbet_port *info, size_t axis) {
    return symbol_if_shared(info->symbols[axis]);
}

rabbet_status signature_add_obstacle(signature *ports, arena *memory, const char *port_name, const char *kind,
                                     rabbet_error *error) {
    if (!ports->obstacle)
        ports->obstacle =
            arena_format(memory, "'%s' is %s; inputs and outputs must be tensors of numbers or bools", port_name, kind);
    return ports->obstacle ? RABBET_OK : fail_memory(error);
}

size_t port_sample_shape(const rabbet_port *info, int64_t dynamic_size, int64_t out_shape[RABBET_MAX_RANK]) {
    bool ranked = info->rank != RABBET_UNKNOWN_RANK;
    size_t rank = ranked ? info->rank : 1;
    for (size_t axis = 0; axis < rank; axis++)
        out_shape[axis] = ranked && info->shape[axis] != RABBET_DYNAMIC ? info->shape[axis] : dynamic_size;
    return rank;
}

/* Stands for the size of a symbol whose axes disagree, as they may when an exporter reuses a name such as "length". */
static const int64_t no_one_size = RABBET_DYNAMIC;

/* Also maps each of the input's symbols to its size in `symbols`. */
static rabbet_status fix_input(signature *ports, port *input, arena *memory, const json_t *sizes, name_map *symbols,
                               rabbet_error *error) {
    size_t rank = json_array_size(sizes);
    int64_t shape[RABBET_MAX_RANK];
    for (size_t axis = 0; axis < rank && axis < RABBET_MAX_RANK; axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    bool overrides = ports->resizable && (rank > RABBET_MAX_RANK || !port_accepts_shape(&input->info, rank, shape));
    if (overrides || input->info.rank == RABBET_UNKNOWN_RANK)
        TRY(set_rank(input, memory, rank, error));
    for (size_t i = 0; overrides && i < ports->outputs.count; i++)
        TRY(set_rank(port_at(&ports->outputs, i), memory, RABBET_UNKNOWN_RANK, error));
    if (rank > RABBET_MAX_RANK || !port_accepts_shape(&input->info, rank, shape))
        return fail(error, RABBET_TENSOR_MISMATCH, "input '%s' is %s, and cannot be fixed to %s", input->info.name,
                    port_format(&input->info).text,
                    rank > RABBET_MAX_RANK ? "that rank" : type_format(input->info.dtype, rank, shape, NULL).text);
    for (size_t axis = 0; axis < rank; axis++) {
        input->shape[axis] = shape[axis];
        const char *symbol = input->symbols[axis];
        const int64_t *earlier = name_map_get(symbols, symbol);
        const int64_t *size = !earlier || *earlier == shape[axis] ? &input->shape[axis] : &no_one_size;
        if (symbol && !name_map_put(symbols, memory, symbol, size))
            return fail_memory(error);
    }
    return RABBET_OK;
}

/* A placeholder that stays dynamic somewhere has no one size, so a vendor must not be told to fix it by name. */
static rabbet_status note_open_placeholders(const rabbet_port *input, arena *memory, name_map *symbols,
                                            rabbet_error *error) {
    for (size_t axis = 0; input->rank != RABBET_UNKNOWN_RANK && axis < input->rank; axis++)
        if (input->shape[axis] == RABBET_DYNAMIC && input->symbols[axis] && !port_shared_symbol(input, axis) &&
            !name_map_put(symbols, memory, input->symbols[axis], &no_one_size))
            return fail_memory(error);
    return RABBET_OK;
}

static void spread_symbols(port *input, const name_map *symbols) {
    for (size_t axis = 0; input->info.rank != RABBET_UNKNOWN_RANK && axis < input->info.rank; axis++) {
        const int64_t *size = name_map_get(symbols, input->symbols[axis]);
        if (size && size != &no_one_size)
            input->shape[axis] = *size;
        else if (size && (input->shape[axis] != RABBET_DYNAMIC || port_shared_symbol(&input->info, axis)))
            input->symbols[axis] = NULL;
    }
}

void signature_fix_sizes(signature *ports, const json_t *sizes) {
    for (size_t i = 0; i < ports->inputs.count; i++) {
        port *input = port_at(&ports->inputs, i);
        for (size_t axis = 0; input->info.rank != RABBET_UNKNOWN_RANK && axis < input->info.rank; axis++) {
            const json_t *size = input->symbols[axis] ? json_object_get(sizes, input->symbols[axis]) : NULL;
            input->shape[axis] = size ? json_integer_value(size) : input->shape[axis];
        }
    }
}

rabbet_status signature_fix_shapes(signature *ports, arena *memory, json_t *shapes, rabbet_error *error) {
    name_map symbols = {0};
    const char *name;
    json_t *sizes;
    json_object_foreach (shapes, name, sizes) {
        size_t index;
        TRY(port_list_require(&ports->inputs, "input", name, &index, error));
        TRY(fix_input(ports, port_at(&ports->inputs, index), memory, sizes, &symbols, error));
    }
    for (size_t i = 0; i < ports->inputs.count; i++)
        TRY(note_open_placeholders(ports->inputs.ports[i], memory, &symbols, error));
    for (size_t i = 0; i < ports->inputs.count; i++)
        spread_symbols(port_at(&ports->inputs, i), &symbols);
    return RABBET_OK;
}

/* Grey and RGB are the likeliest. */
static int likeness_to_channels(int64_t size) {
    return (size >= 1 && size <= 4) + (size == 1 || size == 3);
}

bool port_has_channels_last(const rabbet_port *info) {
    if (info->mean_count)
        return port_of_info(info)->is_channels_last;
    return likeness_to_channels(info->shape[info->rank - 1]) > likeness_to_channels(info->shape[info->rank - 3]);
}
