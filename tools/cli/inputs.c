/* Gathering a model's inputs from the command line. */
#include "cli/inputs.h"

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/data_dir.h"
#include "cli/media.h"
#include "cli/state.h"
#include "cli/text.h"
#include "files/literal.h"
#include "files/media.h"
#include "files/tensor_file.h"
#include "runtime/state/static_cache.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/staging.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

typedef struct reader {
    flags *options;
    const input_request *request;
    rabbet_tensor **tensors;
    /** Of the ports that callers see. */
    size_t count;
    bool *has_image;
} reader;

/* Names and paths may both hold '=', so the model's own names decide. */
rabbet_status input_argument_split(const port_list *inputs, const char *argument, arena *memory, size_t *out_index,
                                   const char **out_value, rabbet_error *error) {
    char *name = arena_string(memory, argument);
    if (!name)
        return fail_memory(error);
    *out_index = PORT_NOT_FOUND;
    *out_value = argument;
    for (char *equals = strrchr(name, '='); equals && *out_index == PORT_NOT_FOUND; equals = strrchr(name, '=')) {
        *equals = '\0';
        *out_index = port_list_find(inputs, name);
        *out_index = *out_index < inputs->count - inputs->hidden ? *out_index : PORT_NOT_FOUND;
        if (*out_index != PORT_NOT_FOUND)
            *out_value = argument + (equals - name) + 1;
    }
    if (*out_index == PORT_NOT_FOUND && strchr(argument, '=') && !exists(argument))
        return port_list_require(inputs, "input", name, out_index, error);
    return RABBET_OK;
}

static bool takes_tokens(const rabbet_port *target) {
    return (target->dtype == RABBET_INT64 || target->dtype == RABBET_INT32) && !target->channel_count &&
           target->rank != 4;
}

static rabbet_status read_file(const reader *state, size_t index, const char *path, rabbet_error *error) {
    const char *unused;
    rabbet_tensor **tensor = &state->tensors[index];
    media_request request = {
        path, {0}, state->request->entry->inputs.ports[index], state->options, state->request->keeps_types};
    TRY(file_map_path(path, &request.file, error));
    media_kind kind = media_recognise(path, request.file);
    *state->has_image |= kind == MEDIA_IMAGE;
    rabbet_status status =
        kind == MEDIA_NONE
            ? tensor_file_parse(path, request.file, request.target, &state->options->memory, tensor, &unused, error)
        : takes_tokens(request.target)
            ? fail(error, RABBET_TENSOR_MISMATCH, "it is %s, but the model takes tokens or other integers: %s",
                   kind == MEDIA_IMAGE ? "an image" : "a sound", port_format(request.target).text)
        : kind == MEDIA_IMAGE ? image_read(&request, tensor, error)
                              : sound_read(&request, tensor, error);
    file_unmap(&request.file);
    return status == RABBET_OK ? status : fail_within(error, status, "%s", path);
}

static rabbet_status read_value(const reader *state, size_t index, const char *value, rabbet_error *error) {
    const rabbet_port *target = state->request->entry->inputs.ports[index];
    if (state->tensors[index])
        return fail(error, RABBET_INVALID_ARGUMENT, "input '%s' is given twice", target->name);
    rabbet_status status = !exists(value) && literal_matches(value)
                               ? literal_read(value, target, &state->tensors[index], error)
                               : read_file(state, index, value, error);
    if (status != RABBET_OK && takes_tokens(target) &&
        (strcasestr(target->name, "ids") || strcasestr(target->name, "token")))
        return fail_within(error, status,
                           "input '%s' takes tokens, the integers that the model's tokenizer gives, as --text does",
                           target->name);
    return status == RABBET_OK ? status : fail_within(error, status, "input '%s'", target->name);
}

/* Those without a name take the places that are left, in order. */
static rabbet_status read_arguments(const reader *state, bool named, rabbet_error *error) {
    const text_list *arguments = &state->options->inputs;
    size_t count = state->count;
    size_t next = 0;
    for (size_t i = 0; i < arguments->count; i++) {
        size_t index;
        const char *value;
        TRY(input_argument_split(&state->request->entry->inputs, arguments->items[i], &state->options->memory, &index,
                                 &value, error));
        if (named != (index != PORT_NOT_FOUND))
            continue;
        while (next < count && state->tensors[next])
            next++;
        if (!named && next == count)
            return fail(error, RABBET_TENSOR_MISMATCH, "--input %s is one too many: the model has %zu", value, count);
        TRY(read_value(state, named ? index : next, value, error));
    }
    return RABBET_OK;
}

/* Only a warning, because exporters reuse names such as "length" for sizes that are not related. */
static rabbet_status note_symbol(json_t *symbols, const rabbet_port *target, size_t axis, int64_t size,
                                 rabbet_error *error) {
    const char *symbol = target->symbols[axis];
    const json_t *earlier = json_object_get(symbols, symbol);
    if (!earlier)
        return json_object_set_new(symbols, symbol, json_integer(size)) == 0 ? RABBET_OK : fail_memory(error);
    if (json_integer_value(earlier) != size)
        say_once("warning: input '%s' is %s and makes %s %" PRId64
                 ", but it was already given as %" JSON_INTEGER_FORMAT,
                 target->name, port_format(target).text, symbol, size, json_integer_value(earlier));
    return RABBET_OK;
}

/* Notes in `symbols` the size that the input gives each one. */
static rabbet_status fit_input(const reader *state, size_t index, json_t *symbols, rabbet_error *error) {
    const rabbet_port *target = state->request->entry->inputs.ports[index];
    static_entry decoder_ports;
    widened_port widened;
    if (!state->options->no_state && static_entry_find(state->request->entry, &decoder_ports) &&
        index == decoder_ports.tokens)
        target = static_cache_widen(target, &widened);
    type_text given = tensor_format(state->tensors[index]);
    if (state->request->keeps_types) {
        tensor_fit_rank(state->tensors[index], target);
        return RABBET_OK;
    }
    rabbet_status status = tensor_fit(&state->tensors[index], target, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "input '%s'", target->name);
    const rabbet_tensor *fitted = state->tensors[index];
    if (strcmp(given.text, tensor_format(fitted).text) != 0)
        say_once("input '%s': %s taken as %s", target->name, given.text, tensor_format(fitted).text);
    if (staging_takes_pixels(target, fitted, NULL))
        say_once("input '%s': normalised with the model's own mean and std", target->name);
    else if (fitted->dtype != target->dtype)
        say_once("input '%s': quantised to %s with the model's scale", target->name, rabbet_dtype_name(target->dtype));
    for (size_t axis = 0; target->rank == fitted->rank && !target->mean_count && axis < fitted->rank; axis++)
        if (symbols && port_shared_symbol(target, axis))
            TRY(note_symbol(symbols, target, axis, fitted->shape[axis], error));
    return RABBET_OK;
}

rabbet_status inputs_read(invocation *call, const input_request *request, rabbet_tensor **tensors, json_t *symbols,
                          rabbet_error *error) {
    const port_list *ports = &request->entry->inputs;
    const reader state = {&call->options, request, tensors, ports->count - ports->hidden, &(bool){false}};
    TRY(read_arguments(&state, true, error));
    if (call->options.texts.count)
        TRY(text_inputs_read(call, ports, tensors, error));
    TRY(read_arguments(&state, false, error));
    size_t free_place = 0;
    while (free_place < state.count && tensors[free_place])
        free_place++;
    if (request->file && free_place == state.count)
        return fail(error, RABBET_TENSOR_MISMATCH, "no input is left for '%s'", request->file);
    if (request->file)
        TRY(read_value(&state, free_place, request->file, error));
    if (request->folder)
        TRY(data_dir_read(request->folder, "input", ports, &call->options.memory, tensors, error));
    if ((call->options.mean.count || call->options.std.count) && !request->keeps_types && !*state.has_image)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "--mean, --std and --preprocess are for images, and no input is an image");
    if (call->options.bgr && !*state.has_image)
        return fail(error, RABBET_INVALID_ARGUMENT, "--bgr is for images, and no input is an image");
    for (size_t i = 0; i < ports->count; i++)
        if (tensors[i])
            TRY(fit_input(&state, i, symbols, error));
    return RABBET_OK;
}

/* Wide integers are usually indices, and only 0 and 1 are sure to be in range. */
static double random_value(rabbet_dtype dtype, uint64_t *state) {
    double fraction = next_fraction(state);
    if (dtype == RABBET_UINT8 || dtype == RABBET_INT8)
        return floor(fraction * 256) - (dtype == RABBET_INT8 ? 128 : 0);
    if (dtype_is_exact(dtype))
        return floor(fraction * 2);
    return dtype == RABBET_FLOAT8_E8M0 ? 1 + fraction : 2 * fraction - 1;
}

static rabbet_status fill_input(invocation *call, size_t index, const json_t *symbols, uint64_t *state,
                                rabbet_error *error) {
    const rabbet_port *target = rabbet_model_input(call->model, index);
    int64_t shape[RABBET_MAX_RANK];
    size_t rank = port_sample_shape(target, 1, shape);
    for (size_t axis = 0; target->rank == rank && axis < rank; axis++) {
        const json_t *size = target->symbols[axis] ? json_object_get(symbols, target->symbols[axis]) : NULL;
        if (size && target->shape[axis] == RABBET_DYNAMIC)
            shape[axis] = json_integer_value(size);
    }
    TRY(tensor_create(target->dtype, rank, shape, &call->inputs[index], error));
    rabbet_dtype dtype;
    size_t count = element_view(call->inputs[index], &dtype);
    bool is_mask = name_has_word(target->name, "mask");
    for (size_t i = 0; i < count; i++)
        element_store(dtype, call->inputs[index]->data, i, number_from_real(is_mask ? 1 : random_value(dtype, state)));
    return RABBET_OK;
}

static rabbet_status fill_missing(invocation *call, bool fill, const json_t *symbols, rabbet_error *error) {
    const port_list *inputs = &invocation_ports(call)->inputs;
    uint64_t state = call->options.seed;
    char missing[1024] = "";
    for (size_t i = 0; i < inputs->count; i++) {
        if (call->inputs[i] || rabbet_session_fills_input(call->session, inputs->ports[i]->name))
            continue;
        if (fill)
            TRY(fill_input(call, i, symbols, &state, error));
        text_append(missing, sizeof missing, "%s'%s' %s", missing[0] ? ", " : "", inputs->ports[i]->name,
                    (fill ? tensor_format(call->inputs[i]) : port_format(inputs->ports[i])).text);
    }
    if (missing[0] && !fill)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "there is no value for %s; give --input NAME=FILE, --data DIR or --random", missing);
    if (missing[0])
        say_once("random values for %s", missing);
    return RABBET_OK;
}

rabbet_status inputs_begin(invocation *call, rabbet_error *error) {
    call->inputs = arena_array(&call->options.memory, invocation_ports(call)->inputs.count, sizeof(rabbet_tensor *));
    return call->inputs ? invocation_keep_state(call, error) : fail_memory(error);
}

rabbet_status inputs_replace(invocation *call, bool fill, rabbet_error *error) {
    const port_list *inputs = &invocation_ports(call)->inputs;
    json_auto_t *symbols = json_object();
    if (!symbols)
        return fail_memory(error);
    for (size_t i = 0; i < inputs->count; i++) {
        if (call->inputs[i])
            TRY(rabbet_session_set_input(call->session, inputs->ports[i]->name, NULL, error));
        rabbet_tensor_release(call->inputs[i]);
        call->inputs[i] = NULL;
    }
    input_request request = {.entry = invocation_ports(call), .folder = call->options.data_dir};
    TRY(inputs_read(call, &request, call->inputs, symbols, error));
    TRY(fill_missing(call, fill, symbols, error));
    for (size_t i = 0; i < inputs->count; i++)
        if (call->inputs[i])
            TRY(rabbet_session_set_input(call->session, inputs->ports[i]->name, call->inputs[i], error));
    return RABBET_OK;
}

rabbet_status inputs_bind(invocation *call, bool fill, rabbet_error *error) {
    TRY(inputs_begin(call, error));
    return inputs_replace(call, fill, error);
}
