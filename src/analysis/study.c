/* Setting up a study, its reference and its samples. */
#include "analysis/study.h"

#include "analysis/generate.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "onnx/infer.h"
#include "tensor/tensor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_RUN_TIMEOUT_MS = 60000
};

void sample_clear(sample *item) {
    tensor_set_clear(&item->inputs);
    tensor_set_clear(&item->expected);
    *item = (sample){0};
}

static rabbet_status copy_tensors(const rabbet_named_tensor *given, size_t count, const port_list *ports,
                                  const char *role, tensor_set *set, rabbet_error *error) {
    for (size_t i = 0; i < count; i++) {
        size_t index;
        rabbet_tensor tensor;
        if (!given || !given[i].tensor)
            return fail(error, RABBET_INVALID_ARGUMENT, "a sample has a NULL list or tensor");
        TRY(port_list_require(ports, role, given[i].name, &index, error));
        TRY(tensor_accept(given[i].tensor, &tensor, error));
        TRY(tensor_set_copy(set, given[i].name, &tensor, error));
    }
    return RABBET_OK;
}

static rabbet_status load_given(void *user, size_t index, const trial *opened, sample *out_sample,
                                rabbet_error *error) {
    const rabbet_sample *const *samples = user;
    rabbet_sample given;
    if (!samples[index])
        return fail(error, RABBET_INVALID_ARGUMENT, "sample %zu is NULL", index);
    TRY(sized_copy(&given, sizeof given, samples[index], "rabbet_sample", error));
    text_append(out_sample->name, sizeof out_sample->name, "%s", given.name ? given.name : "");
    TRY(copy_tensors(given.inputs, given.input_count, &opened->ports.inputs, "input", &out_sample->inputs, error));
    return copy_tensors(given.expected, given.expected_count, &opened->ports.outputs, "output", &out_sample->expected,
                        error);
}

static rabbet_status take_check(study *work, const rabbet_check_options *given, const sample_supply *supply,
                                rabbet_error *error) {
    rabbet_check_options *check = &work->check;
    TRY(sized_copy(check, sizeof *check, given, "rabbet_check_options", error));
    TRY(list_check(check->samples, check->sample_count, "samples", error));
    const double *bounds[] = {check->atol, check->rtol, check->min_cosine};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        if (bounds[i] && !(*bounds[i] >= 0 && isfinite(*bounds[i])))
            return fail(error, RABBET_INVALID_ARGUMENT, "a tolerance is %g; it must be finite, and not negative",
                        *bounds[i]);
    check->run_timeout_ms =
        check->run_timeout_ms ? size_min(check->run_timeout_ms, UINT32_MAX) : DEFAULT_RUN_TIMEOUT_MS;
    work->supply = supply ? *supply : (sample_supply){check->sample_count, load_given, (void *)check->samples};
    return RABBET_OK;
}

/* Prefers a backend whose runtime is installed, since the absence of one says nothing about the model. */
static const char *first_backend(const study *work) {
    const registry *known = &work->context->backends;
    const char *first = NULL;
    for (size_t i = 0; i < known->count; i++) {
        backend *vendor = &known->backends[i];
        if (!text_in_list(opening_target(work->open)->format, vendor->table.formats))
            continue;
        first = first ? first : vendor->table.name;
        if (backend_start(vendor, NULL) == RABBET_OK)
            return vendor->table.name;
    }
    return first;
}

rabbet_status study_begin(study *work, rabbet_context *context, const rabbet_source *source,
                          const rabbet_open_options *options, const rabbet_check_options *check,
                          const sample_supply *supply, rabbet_error *error) {
    *work = (study){0};
    TRY(opening_create(context, source, options, &work->open, error));
    TRY(take_check(work, check, supply, error));
    work->context = context;
    work->source = opening_source(work->open);
    work->settings = (trial_settings){.context = context,
                                      .source = work->source,
                                      .state = work->check.state ? &work->state : NULL,
                                      .run_timeout_ms = work->check.run_timeout_ms};
    rabbet_open_options *open = &work->settings.open;
    TRY(sized_copy(open, sizeof *open, options, "rabbet_open_options", error));
    if (open->adapter_count > 1)
        return fail(error, RABBET_INVALID_ARGUMENT, "one adapter can be checked at a time, not %zu",
                    open->adapter_count);
    TRY(sized_copy(&work->state, sizeof work->state, work->check.state, "rabbet_state_options", error));
    rabbet_status status = opening_identify(work->open, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s", work->source->name);
    if (work->source->lowered.piece_count)
        return fail(error, RABBET_UNSUPPORTED, "a graph with constants this large must be saved to be checked");
    open->format = work->source->format->name;
    return RABBET_OK;
}

void study_end(study *work) {
    trial_end(&work->reference);
    for (size_t i = 0; i < JITTER_ROUNDS; i++)
        trial_end(&work->jittered[i]);
    file_unmap(&work->file);
    arena_free(&work->memory);
    opening_release(work->open);
}

void study_choose_reference(study *work, const char *backend_name) {
    work->reference_settings = work->settings;
    work->reference_settings.is_quiet = true;
    rabbet_open_options *open = &work->reference_settings.open;
    open->backend = backend_name ? backend_name : first_backend(work);
    open->device = NULL;
    open->require_device = false;
    open->precision = "f32";
    open->vendor_option_count = 0;
    open->no_optimize = open->no_rewrite = open->no_check = !backend_name;
}

rabbet_status study_start_reference(study *work, rabbet_error *error) {
    if (!work->reference_settings.context)
        study_choose_reference(work, NULL);
    rabbet_status status =
        trial_is_ready(&work->reference) ? RABBET_OK : trial_start(&work->reference, &work->reference_settings, error);
    return status == RABBET_OK ? status : fail_within(error, status, "the reference");
}

rabbet_status study_run_reference(study *work, const tensor_set *inputs, tensor_set *outputs, rabbet_error *error) {
    TRY(study_start_reference(work, error));
    rabbet_status status = trial_run(&work->reference, inputs, outputs, NULL, error);
    return status == RABBET_OK ? status : fail_within(error, status, "the reference");
}

rabbet_status study_read_onnx(study *work, arena *memory, onnx_model **out_model, rabbet_error *error) {
    const model_source *source = work->source;
    if (!source->bytes.bytes && !work->file.bytes)
        TRY(file_map(source->file, source->name, &work->file, error));
    TRY(onnx_read(source->bytes.bytes ? source->bytes : work->file, memory, out_model, error));
    onnx_infer(*out_model);
    return (*out_model)->exhausted ? fail_memory(error) : RABBET_OK;
}

json_t *node_to_json(const onnx_node *node) {
    return json_pack("{s:o, s:o}", "node",
                     json_readable(node->origin[0] ? node->origin : onnx_name(onnx_output(node, 0))), "op",
                     json_readable(node->op_type));
}

const char *study_folder(const study *work, path_buffer *buffer) {
    if (!work->source->file_count || path_format(buffer, NULL, "%s", work->source->path) != RABBET_OK)
        return NULL;
    path_to_parent(buffer);
    return buffer->text;
}

rabbet_status study_parse(study *work, rabbet_error *error) {
    if (work->onnx || work->source->format != &onnx_format)
        return RABBET_OK;
    onnx_model *model;
    TRY(study_read_onnx(work, &work->memory, &model, error));
    work->onnx = model;
    return RABBET_OK;
}

size_t study_sample_count(const study *work) {
    return work->supply.count > 1 ? work->supply.count : GENERATED_SETS;
}

static void list_missing(const trial *opened, const tensor_set *inputs, char *names, size_t capacity) {
    for (size_t i = 0; i < opened->ports.inputs.count; i++) {
        const rabbet_port *input = opened->ports.inputs.ports[i];
        if (!tensor_set_find(inputs, input->name) && !name_map_get(&opened->optional_inputs, input->name))
            text_append(names, capacity, "%s'%s' %s", names[0] ? ", " : "", input->name, port_format(input).text);
    }
}

/* A sample's shapes are also used to fix a model's, and to cut parts from it, so a scalar needs its declared rank. */
static void fit_scalars(const port_list *ports, tensor_set *tensors) {
    for (size_t i = 0; i < tensors->count; i++) {
        size_t index = port_list_find(ports, tensors->items[i].name);
        if (index != PORT_NOT_FOUND && port_takes_as_scalar(ports->ports[index], tensors->items[i].tensor))
            tensor_reshape((rabbet_tensor *)tensors->items[i].tensor, 0, NULL);
    }
}

rabbet_status study_load_sample(study *work, size_t index, const trial *opened, sample *out_sample,
                                rabbet_error *error) {
    char missing[1024] = "";
    bool has_many = work->supply.count > 1;
    sample_clear(out_sample);
    if (work->supply.count)
        TRY(work->supply.load(work->supply.user, has_many ? index : 0, opened, out_sample, error));
    fit_scalars(&opened->ports.inputs, &out_sample->inputs);
    list_missing(opened, &out_sample->inputs, missing, sizeof missing);
    if (!missing[0])
        return has_many || index == 0 ? RABBET_OK : SAMPLE_SKIPPED;
    if (out_sample->expected.count || (out_sample->inputs.count && !work->check.generate))
        return fail(error, RABBET_TENSOR_MISMATCH, "there is no value for %s", missing);
    out_sample->is_generated = true;
    text_append(out_sample->name, sizeof out_sample->name, "%s%s", out_sample->name[0] ? ", " : "",
                generated_set_name(index % GENERATED_SETS));
    return RABBET_OK;
}
