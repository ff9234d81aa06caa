/* Locating a disagreement: by exposing every tensor, and where that hides the fault, by bisecting the graph. */
#include "analysis/locate.h"

#include "analysis/onnx_parts.h"
#include "base/error.h"
#include "base/json.h"
#include "formats/onnx_make.h"

enum {
    MOST_LISTED_NODES = 32
};

typedef struct search {
    study *work;
    json_t *settings;
    const standard *rule;
    const Onnx__Graph *graph;
    const tensor_set *inputs;
    /** The inputs, and what each node of the reference gives. */
    tensor_set truth;
    arena memory;
} search;

/* A part has its own fixed shapes, and neither state nor an adapter. */
static rabbet_status run_model(search *hunt, json_t *settings, Onnx__Model *model, bool is_part,
                               const tensor_set *inputs, arena *memory, tensor_set *outputs, rabbet_error *error) {
    packed_onnx packed;
    trial_auto run = {0};
    TRY(onnx_pack(model, SIZE_MAX, memory, &packed, error));
    json_t *changes = json_pack("{s:b, s:b}", "no_cache", true, "quiet", true);
    if (is_part && json_object_update_new(changes, json_pack("{s:{}, s:[], s:n, s:b}", "shapes", "watch", "state",
                                                             "last_token", false)) != 0) {
        json_decref(changes);
        return fail_memory(error);
    }
    TRY(study_start(hunt->work, &run, settings, changes, packed.model, error));
    return trial_run(&run, inputs, outputs, NULL, error);
}

static bool differs(const search *hunt, const tensor_set *outputs, const char *name) {
    const rabbet_tensor *actual = name ? tensor_set_find(outputs, name) : NULL;
    const rabbet_tensor *expected = name ? tensor_set_find(&hunt->truth, name) : NULL;
    finding result;
    return actual && expected && judge_output(hunt->rule, NULL, actual, expected, &result, NULL) == RABBET_OK &&
           !result.passed;
}

/* Back from the outputs that differ, through values that differ, to the earliest node on the way. */
static rabbet_status trace_back(const search *hunt, const tensor_set *outputs, size_t *out_node, rabbet_error *error) {
    const Onnx__Graph *graph = hunt->graph;
    json_auto_t *wanted = json_object();
    *out_node = SIZE_MAX;
    for (size_t i = 0; i < graph->n_output; i++)
        if (json_object_set_new(wanted, graph->output[i]->name, json_true()) != 0)
            return fail_memory(error);
    for (size_t i = graph->n_node; i-- > 0;) {
        bool is_on_the_way = false;
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            is_on_the_way |=
                json_object_get(wanted, graph->node[i]->output[j]) && differs(hunt, outputs, graph->node[i]->output[j]);
        if (is_on_the_way && json_object_update_new(wanted, node_reads(graph->node[i])) != 0)
            return fail_memory(error);
        *out_node = is_on_the_way ? i : *out_node;
    }
    return RABBET_OK;
}

static rabbet_status run_part(search *hunt, size_t first, size_t last, arena *memory, bool *out_faulty,
                              rabbet_error *error) {
    Onnx__Model *part;
    tensor_set_auto inputs = {0};
    tensor_set_auto outputs = {0};
    TRY(onnx_cut(hunt->work->onnx, first, last, &hunt->truth, memory, &part, error));
    for (size_t i = 0; i < part->graph->n_input; i++) {
        const char *name = part->graph->input[i]->name;
        if (tensor_set_find(&hunt->truth, name))
            TRY(tensor_set_copy(&inputs, name, tensor_set_find(&hunt->truth, name), error));
    }
    if (part->graph->n_output)
        TRY(run_model(hunt, hunt->settings, part, true, &inputs, memory, &outputs, error));
    for (size_t i = 0; i < outputs.count; i++)
        *out_faulty |= differs(hunt, &outputs, outputs.items[i].name);
    return RABBET_OK;
}

/* A part that cannot be made or run tells nothing. */
static bool part_is_faulty(search *hunt, size_t first, size_t last) {
    arena memory = {0};
    rabbet_error error;
    bool is_faulty = false;
    rabbet_status status = run_part(hunt, first, last, &memory, &is_faulty, &error);
    arena_free(&memory);
    return is_faulty || status_is_finding(status);
}

/* The latest start of a faulty part that ends at `last`, given that the one from the first node is faulty. */
static size_t find_first(search *hunt, size_t last) {
    size_t low = 0;
    for (size_t high = last; low < high;) {
        size_t middle = high - (high - low) / 2;
        if (part_is_faulty(hunt, middle, last))
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static size_t find_last(search *hunt) {
    size_t high = hunt->graph->n_node - 1;
    for (size_t low = 0; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (part_is_faulty(hunt, 0, middle))
            high = middle;
        else
            low = middle + 1;
    }
    return high;
}

static rabbet_status find_part(search *hunt, size_t *out_first, size_t *out_last, const char **out_method,
                               rabbet_error *error) {
    Onnx__Model *exposed;
    tensor_set_auto outputs = {0};
    TRY(onnx_expose_all(hunt->work->onnx, &hunt->memory, &exposed, error));
    if (run_model(hunt, hunt->work->reference_settings, exposed, false, hunt->inputs, &hunt->memory, &hunt->truth,
                  error) != RABBET_OK)
        return fail_within(error, RABBET_NOT_FOUND, "the other side cannot show its tensors");
    TRY(tensor_set_copy_all(&hunt->truth, hunt->inputs, error));
    *out_last = SIZE_MAX;
    if (run_model(hunt, hunt->settings, exposed, false, hunt->inputs, &hunt->memory, &outputs, error) == RABBET_OK)
        TRY(trace_back(hunt, &outputs, out_last, error));
    bool survives = *out_last != SIZE_MAX;
    bool can_cut = !hunt->work->task.adapters.count;
    *out_method = survives ? "exposure" : "bisection";
    *out_first = *out_last;
    if (survives && (!can_cut || part_is_faulty(hunt, *out_last, *out_last) || !part_is_faulty(hunt, 0, *out_last)))
        return RABBET_OK;
    if (!survives && !(can_cut && part_is_faulty(hunt, 0, hunt->graph->n_node - 1)))
        return fail(error, RABBET_NOT_FOUND, "the two sides agree once the graph is taken apart");
    *out_last = survives ? *out_last : find_last(hunt);
    *out_first = find_first(hunt, *out_last);
    return RABBET_OK;
}

static rabbet_status locate(search *hunt, const char *repro_dir, json_t **out_found, rabbet_error *error) {
    size_t first;
    size_t last;
    const char *method;
    Onnx__Model *part;
    path_buffer folder;
    TRY(find_part(hunt, &first, &last, &method, error));
    rabbet_status status = onnx_cut(hunt->work->onnx, first, last, &hunt->truth, &hunt->memory, &part, error);
    json_t *nodes = json_array();
    for (size_t i = 0; status == RABBET_OK && i < part->graph->n_node && i < MOST_LISTED_NODES; i++)
        nodes = json_push(nodes, node_to_json(part->graph->node[i]));
    *out_found = node_to_json(hunt->graph->node[last]);
    if (json_object_update_new(*out_found, json_pack("{s:s, s:o}", "method", method, "part", nodes)) != 0)
        return fail_memory(error);
    if (repro_dir && status == RABBET_OK)
        status = onnx_save_test(part, study_folder(hunt->work, &folder), &hunt->truth, repro_dir, &hunt->memory, error);
    return repro_dir && status != RABBET_OK ? fail_within(error, RABBET_SYSTEM_ERROR, "the part cannot be saved")
                                            : RABBET_OK;
}

rabbet_status locate_divergence(study *work, json_t *settings, const standard *rule, const tensor_set *inputs,
                                const char *repro_dir, json_t **out_found, rabbet_error *error) {
    TRY(study_parse(work, error));
    if (!work->onnx || !work->onnx->graph->n_node)
        return fail(error, RABBET_NOT_FOUND, "only the nodes of an ONNX model can be told apart");
    if (!work->reference_settings)
        TRY(study_choose_reference(work, NULL, error));
    search hunt = {.work = work, .settings = settings, .rule = rule, .graph = work->onnx->graph, .inputs = inputs};
    rabbet_status status = locate(&hunt, repro_dir, out_found, error);
    /* Saving has changed the model's tensors to point into the search's memory. */
    work->onnx = NULL;
    tensor_set_clear(&hunt.truth);
    arena_free(&hunt.memory);
    return status;
}
