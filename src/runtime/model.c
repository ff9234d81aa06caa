/* Models: loading one, and what can be asked of it. */
#include "runtime/model.h"

#include "adapter/modules.h"
#include "base/error.h"
#include "base/text.h"
#include "compile/recipe.h"
#include "executorch/program.h"
#include "formats/metadata.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

static rabbet_status copy_rewrites(rabbet_model *model, const json_t *names, rabbet_error *error) {
    /* NULL ends the list, for text_in_list. */
    const char **rewrites = arena_array(&model->memory, json_array_size(names) + 1, sizeof *rewrites);
    if (!rewrites)
        return fail_memory(error);
    model->info.rewrites = rewrites;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        rewrites[model->info.rewrite_count++] = arena_string(&model->memory, name ? name : "");
        if (!rewrites[i])
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status note_placement(rabbet_model *model, const model_plan *plan, rabbet_error *error) {
    rabbet_model_info *info = &model->info;
    info->left_on_cpu = model->table->left_on_cpu ? model->table->left_on_cpu(model->loaded) : NULL;
    if (info->left_on_cpu && plan->require_device)
        return fail(error, RABBET_UNSUPPORTED, "the whole graph was demanded on the %s, which leaves %s to the CPU",
                    info->device, info->left_on_cpu);
    if (info->left_on_cpu)
        observer_log(&model->context->sink, RABBET_LOG_WARNING,
                     "'%s' is only partly on the %s: %s leaves %s to the CPU", plan->source->name, info->device,
                     info->backend, info->left_on_cpu);
    return RABBET_OK;
}

static rabbet_status prepare_for_adapters(rabbet_model *model, const adapting *adapters, rabbet_error *error) {
    model->survey = json_incref(adapters->survey);
    model->map = json_incref(adapters->map);
    model->merged = adapters->merged;
    model->merged_scale = (float)adapters->scale;
    model->info.adapter_merged = adapters->merge;
    signature *entry = chosen_entry(&model->entries);
    port_list *inputs = &entry->inputs;
    while (inputs->hidden < inputs->count &&
           strncmp(inputs->ports[inputs->count - inputs->hidden - 1]->name, SLOT_PREFIX, strlen(SLOT_PREFIX)) == 0)
        inputs->hidden++;
    entry->info.input_count -= inputs->hidden;
    return model_make_zeros(model, error);
}

static void prepare_profile(rabbet_model *model, const model_plan *plan, rabbet_backend_request *request) {
    if (plan->profile && !backend_extension(model->table, PROFILE_EXTENSION))
        observer_log(&model->context->sink, RABBET_LOG_WARNING, "%s has no profiler for this format",
                     model->info.backend);
    model->profiles = request->profile = plan->profile && model->context->sink.event;
    model->watched = request->watch;
    model->watched_count = request->watch_count;
}

static void keep_files(rabbet_model *model, artefact *compiled) {
    model->own_folder = compiled->scratch;
    compiled->scratch = (scratch_folder){0};
    compiled->temporary = false;
}

static rabbet_status load(rabbet_model *model, rabbet_backend_runtime *runtime, const model_plan *plan,
                          artefact *compiled, rabbet_error *error) {
    if (compiled->temporary && capabilities_of(&plan->vendor->table).reads_artefacts_after_load)
        keep_files(model, compiled);
    const json_t *facts = compiled->entry.facts;
    rabbet_backend_request request;
    TRY(entry_list_from_json(json_object_get(facts, "entries"), &model->memory, &model->entries, error));
    model->ports = chosen_entry(&model->entries);
    TRY(recipe_to_request(plan->recipe, &model->entries, &model->memory, &request, error));
    if (plan->in_place_of_artefacts) {
        request = *plan->in_place_of_artefacts;
        request.loads_source = true;
    }
    request.optimize = !json_is_false(json_object_get(facts, "optimized"));
    request.threads = plan->threads;
    request.rewritten = json_array_size(json_object_get(facts, "rewrites")) > 0;
    request.plain_form = json_is_string(json_object_get(facts, "plain_form"));
    request.require_device = plan->require_device;
    request.spin = model->context->spin;
    request.artefact_dir = compiled->entry.folder.text;

    rabbet_model_info *info = &model->info;
    *info = (rabbet_model_info){
        .struct_size = sizeof *info,
        .threads = plan->threads,
        .id = plan->id,
        .format = arena_string(&model->memory, request.format),
        .backend = plan->vendor->table.name,
        .entry = model->ports->info.name,
        .device = arena_string(&model->memory, json_text_at(plan->recipe, "device_kind")),
        .device_name = arena_string(&model->memory, request.device),
        .isolation = arena_string(&model->memory, json_text_at(facts, "isolation")),
        .cache = compiled->outcome,
        .miss_reason = compiled->miss_reason,
        .optimized = request.optimize,
        .digest = model->content.hex,
        .check = arena_string(&model->memory, json_text_at(facts, "check")),
        .check_detail = arena_string(&model->memory, json_text_at(facts, "check_detail")),
    };
    model->content = plan->source->content;
    model->source_path = plan->source->path ? arena_string(&model->memory, plan->source->path) : NULL;
    if (!info->format || !info->device || !info->device_name || !info->isolation || !info->check ||
        !info->check_detail || (plan->source->path && !model->source_path))
        return fail_memory(error);
    const state_extension *extras = backend_extension(model->table, STATE_EXTENSION);
    if (extras)
        model->extras = *extras;
    /* Another device reads and writes copies of its own. */
    model->shares_state_buffers =
        capabilities_of(model->table).shares_state_buffers && strcmp(request.device, "cpu") == 0;
    prepare_profile(model, plan, &request);
    TRY(copy_rewrites(model, json_object_get(facts, "rewrites"), error));
    TRY(metadata_from_json(json_object_get(facts, "metadata"), &model->memory, &model->metadata, error));
    fork_delay_begin();
    rabbet_status status = model->table->load_model(runtime, &request, &model->loaded, &info->precision, error);
    fork_delay_end();
    TRY(status);
    const inference_extension *inference = backend_extension(model->table, INFERENCE_EXTENSION);
    if (inference)
        TRY(inference->describe_outputs(model->loaded, &model->memory, &model->inferred, error));
    const forms_extension *forms = backend_extension(model->table, FORMS_EXTENSION);
    if (json_object_get(facts, "stepped_down"))
        observer_log(&model->context->sink, RABBET_LOG_WARNING, "'%s' on %s: %s", plan->source->name, info->backend,
                     info->check_detail);
    else if (request.plain_form && forms)
        observer_log(&model->context->sink, RABBET_LOG_WARNING, "each open of '%s' has %s %s: %s", plan->source->name,
                     info->backend, forms->plain_form_cost, json_text_at(facts, "plain_form"));
    if (recipe_allows_int8(plan->recipe) && text_in_list("packed_products", info->rewrites))
        info->precision = "int8";
    if (strcmp(info->precision, json_text_at(plan->recipe, "precision")) != 0)
        observer_log(&model->context->sink, RABBET_LOG_WARNING, "%s computes this model in %s on this device, not %s",
                     info->backend, info->precision, json_text_at(plan->recipe, "precision"));
    TRY(signature_show_aliases(chosen_entry(&model->entries), &model->memory, error));
    TRY(note_placement(model, plan, error));
    return prepare_for_adapters(model, plan->adapters, error);
}

rabbet_status model_load(rabbet_context *context, const model_plan *plan, artefact *compiled, rabbet_model **out_model,
                         rabbet_error *error) {
    rabbet_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    reference_add(&context->references);
    model->references = 1;
    model->context = context;
    model_runner runner = runner_for(plan->vendor, plan->source->format);
    model->table = runner.table;
    model->claim.helpers = plan->threads - 1;
    model->entry_hold = compiled->entry.hold;
    compiled->entry.hold = -1;
    rabbet_status status = load(model, runner.runtime, plan, compiled, error);
    if (status == RABBET_OK)
        *out_model = model;
    else
        rabbet_model_release(model);
    return status;
}

void model_publish(rabbet_model *model) {
    rabbet_context *context = model->context;
    pthread_mutex_lock(&context->models_lock);
    model->link = &context->models;
    model->next = context->models;
    if (model->next)
        model->next->link = &model->next;
    context->models = model;
    pthread_mutex_unlock(&context->models_lock);
}

bool rabbet_context_model_is_live(rabbet_context *context, uint64_t model_id) {
    if (!context)
        return false;
    pthread_mutex_lock(&context->models_lock);
    const rabbet_model *model = context->models;
    while (model && model->info.id != model_id)
        model = model->next;
    pthread_mutex_unlock(&context->models_lock);
    return model != NULL;
}

void rabbet_model_release(rabbet_model *model) {
    if (!model || !reference_drop(&model->references))
        return;
    rabbet_context *context = model->context;
    pthread_mutex_lock(&context->models_lock);
    if (model->link)
        *model->link = model->next;
    if (model->next)
        model->next->link = model->link;
    pthread_mutex_unlock(&context->models_lock);
    if (model->loaded) {
        fork_delay_begin();
        model->table->destroy_model(model->loaded);
        fork_delay_end();
    }
    json_decref(model->survey);
    json_decref(model->map);
    rabbet_tensor_release(model->zeros);
    entry_end_use(&model->entry_hold);
    scratch_remove(&model->own_folder);
    arena_free(&model->memory);
    free(model);
    rabbet_context_release(context);
}

const rabbet_model_info *rabbet_model_get_info(const rabbet_model *model) {
    return model ? &model->info : NULL;
}

const rabbet_metadata *rabbet_model_get_metadata(const rabbet_model *model) {
    return model ? &model->metadata : NULL;
}

size_t rabbet_model_input_count(const rabbet_model *model) {
    return model ? model->ports->info.input_count : 0;
}

size_t rabbet_model_output_count(const rabbet_model *model) {
    return model ? model->ports->outputs.count : 0;
}

const rabbet_port *rabbet_model_input(const rabbet_model *model, size_t index) {
    return index < rabbet_model_input_count(model) ? model->ports->inputs.ports[index] : NULL;
}

const rabbet_port *rabbet_model_output(const rabbet_model *model, size_t index) {
    return index < rabbet_model_output_count(model) ? model->ports->outputs.ports[index] : NULL;
}

const rabbet_port *rabbet_model_inferred_output(const rabbet_model *model, size_t index) {
    const rabbet_port *declared = rabbet_model_output(model, index);
    const port_list *inferred = declared ? &model->inferred.outputs : NULL;
    /* A built graph's ports have aliases, and their shapes are declared in full. */
    bool is_known = inferred && index < inferred->count && strcmp(inferred->ports[index]->name, declared->name) == 0;
    return is_known ? inferred->ports[index] : declared;
}

const rabbet_entry *rabbet_model_entry(const rabbet_model *model, size_t index) {
    return model && index < model->entries.count ? &model->entries.items[index].info : NULL;
}
