/* Finding all of a model's sites, and listing them as modules. */
#include "adapter/input_names.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "onnx/infer.h"
#include "rewrite/lora/sites.h"
#include "rewrite/rewrite.h"
#include "tensor/tensor.h"

#include <string.h>

enum {
    FURTHEST_ATTENTION = 8
};

static bool is_transpose_of(const rabbet_tensor *a, const rabbet_tensor *b) {
    size_t width = rabbet_dtype_bits(a->dtype) / 8;
    if (!width || a->dtype != b->dtype || a->rank != 2 ||
        !shapes_equal(b->rank, b->shape, 2, (int64_t[]){a->shape[1], a->shape[0]}))
        return false;
    size_t rows = (size_t)a->shape[0];
    size_t columns = (size_t)a->shape[1];
    for (size_t i = 0; i < rows * columns; i++)
        if (memcmp((const char *)a->data + i * width,
                   (const char *)b->data + (i % columns * rows + i / columns) * width, width) != 0)
            return false;
    return true;
}

/* An export gives a linear layer a Gemm for a matrix, and a MatMul with a transposed copy for any other input. */
static rabbet_status same_weights(const lora_survey *survey, const lora_site *a, const lora_site *b, bool *out_same,
                                  rabbet_error *error) {
    bool same_layout = a->stored_transposed == b->stored_transposed;
    *out_same = same_layout && a->weight == b->weight;
    if (*out_same)
        return RABBET_OK;
    rabbet_tensor *first;
    rabbet_tensor *second = NULL;
    TRY(onnx_tensor_load(a->weight->constant, survey->folder, &first, error));
    rabbet_status status = onnx_tensor_load(b->weight->constant, survey->folder, &second, error);
    *out_same = second &&
                (same_layout ? tensors_alike(first, second) && memcmp(first->data, second->data, first->byte_size) == 0
                             : is_transpose_of(first, second));
    rabbet_tensor_release(first);
    rabbet_tensor_release(second);
    return status;
}

/* A quantiser may take one call and leave the other. Then only a shared bias tells that they are of one module. */
static bool join_unlike_calls(lora_site *first, const lora_site *site) {
    bool same = site->bias && first->bias == site->bias;
    if (same)
        first->module.is_quantised |= site->module.is_quantised;
    else if (!text_equal(first->module.path, site->module.path))
        first->module.obstacle = "a later layer may be another call of it, but their weights have different types";
    return same;
}

/* The earlier site under `key`, if it has the same weight. */
static rabbet_status find_twin(const lora_survey *survey, const name_map *earlier, const char *key,
                               const lora_site *site, const lora_site **out_twin, rabbet_error *error) {
    *out_twin = NULL;
    if (!key)
        return fail_memory(error);
    lora_site *first = name_map_get(earlier, key);
    if (!first || first->module.kind != site->module.kind || first->dtype != site->dtype ||
        !shapes_equal(first->module.rank, first->module.shape, site->module.rank, site->module.shape))
        return RABBET_OK;
    bool same;
    if (onnx_dtype(first->weight) == onnx_dtype(site->weight))
        TRY(same_weights(survey, first, site, &same, error));
    else
        same = join_unlike_calls(first, site);
    *out_twin = same ? first : NULL;
    return RABBET_OK;
}

/* A module that is called again has the same path, to which the TorchScript exporter adds _1, _2 and so on. */
static rabbet_status number_branches(lora_survey *survey, rabbet_error *error) {
    arena *memory = survey->model->memory;
    name_map earlier = {0};
    for (size_t i = 0; i < survey->site_count; i++) {
        lora_site *site = &survey->sites[i];
        const char *path = site->module.path;
        const char *key = path[0] ? path : arena_format(memory, "/%s", onnx_name(site->weight));
        const char *suffix = strrchr(path, '_');
        const lora_site *twin;
        TRY(find_twin(survey, &earlier, key, site, &twin, error));
        if (!twin && suffix && suffix[1] && !suffix[1 + strspn(suffix + 1, "0123456789")] &&
            !text_equal(path, site->module.alias))
            TRY(find_twin(survey, &earlier, arena_format(memory, "%.*s", (int)(suffix - path), path), site, &twin,
                          error));
        site->module.branch = twin ? twin->module.branch : survey->branch_count++;
        if (!name_map_get(&earlier, key) && !name_map_put(&earlier, memory, key, site))
            return fail_memory(error);
    }
    return survey->branch_count <= LIMIT_PORTS
               ? RABBET_OK
               : fail(error, RABBET_LIMIT_EXCEEDED, "the model has more than %d layers with weights", LIMIT_PORTS);
}

rabbet_status lora_survey_model(onnx_model *model, const char *folder, lora_survey *survey, rabbet_error *error) {
    *survey = (lora_survey){.model = model, .folder = folder};
    ONNX_EACH_NODE (node, model) {
        lora_site site;
        if (!lora_recognise(node, &site))
            continue;
        TRY(lora_name_site(model, &site, error));
        survey->sites = arena_grow(model->memory, survey->sites, survey->site_count, sizeof site);
        if (!survey->sites)
            return fail_memory(error);
        survey->sites[survey->site_count++] = site;
    }
    return number_branches(survey, error);
}

static const onnx_node *attention_after(const lora_site *site) {
    const onnx_node *node = site->last;
    for (size_t i = 0; node && i < FURTHEST_ATTENTION && !onnx_has_attribute(node, "num_heads"); i++) {
        const onnx_value *result = onnx_output(node, 0);
        node = result && result->uses ? result->uses->node : NULL;
    }
    return onnx_has_attribute(node, "num_heads") ? node : NULL;
}

/* onnxruntime-genai's builder joins the projections of queries, keys and values, in that order. */
static rabbet_status add_parts(const lora_site *site, arena *memory, module_table *table, rabbet_error *error) {
    static const char fused[] = "qkv_proj";
    const lora_module *whole = &site->module;
    const onnx_node *attention = text_ends_with(whole->path, fused) ? attention_after(site) : NULL;
    int64_t heads[3] = {attention ? onnx_int(attention, "num_heads", 0) : 0};
    heads[1] = heads[2] = attention ? onnx_int(attention, "kv_num_heads", heads[0]) : 0;
    if (heads[0] < 1 || heads[1] < 1 || heads[0] > whole->shape[0] || heads[1] > whole->shape[0] ||
        whole->shape[0] % (heads[0] + 2 * heads[1]))
        return RABBET_OK;
    for (size_t i = 0, offset = 0; i < 3; i++) {
        lora_module *part = &table->items[table->count++];
        *part = *whole;
        part->path =
            arena_format(memory, "%.*s%c_proj", (int)(strlen(whole->path) - strlen(fused)), whole->path, fused[i]);
        part->alias = "";
        part->is_part = true;
        part->offset = offset;
        part->shape[0] = whole->shape[0] / (heads[0] + 2 * heads[1]) * heads[i];
        offset += (size_t)part->shape[0];
        if (!part->path)
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status take_print(const lora_survey *survey, const lora_site *site, lora_module *module,
                                rabbet_error *error) {
    if (module->is_quantised || (module->kind != LORA_EMBEDDING && !text_ends_with(module->path, "lm_head")))
        return RABBET_OK;
    rabbet_tensor *weight;
    TRY(onnx_tensor_load(site->weight->constant, survey->folder, &weight, error));
    module->print = fingerprint_of(weight, site->stored_transposed);
    rabbet_tensor_release(weight);
    return RABBET_OK;
}

static rabbet_status list_modules(const lora_survey *survey, module_table *table, rabbet_error *error) {
    arena *memory = survey->model->memory;
    table->items = arena_array(memory, survey->branch_count, 4 * sizeof *table->items);
    if (!table->items || !table->traces)
        return fail_memory(error);
    for (size_t i = 0, next = 0; i < survey->site_count; i++) {
        const lora_site *site = &survey->sites[i];
        if (site->module.branch != next)
            continue;
        next++;
        table->items[table->count] = site->module;
        TRY(take_print(survey, site, &table->items[table->count++], error));
        if (lora_is_from_genai(survey->model))
            TRY(add_parts(site, memory, table, error));
    }
    return lora_add_traces(survey->model, table->traces, error);
}

rabbet_status survey_onnx(mapping source, const char *source_dir, arena *memory, json_t **out_survey,
                          rabbet_error *error) {
    onnx_model *model;
    lora_survey survey;
    json_auto_t *traces = json_object();
    module_table table = {.traces = traces};
    TRY(onnx_read(source, memory, &model, error));
    onnx_infer(model);
    TRY(model->exhausted ? fail_memory(error) : lora_survey_model(model, source_dir, &survey, error));
    TRY(list_modules(&survey, &table, error));
    bool prepared = false;
    for (size_t i = 0; i < model->graph->inputs.count; i++)
        prepared |= input_name_side(onnx_name(model->graph->inputs.items[i])) != LORA_NEITHER;
    json_auto_t *result = module_table_to_json(&table);
    if (json_object_set_new(result, "prepared", json_boolean(prepared)) != 0)
        return fail_memory(error);
    *out_survey = json_incref(result);
    return RABBET_OK;
}
