/* Locating a disagreement: by exposing every tensor, and where that hides the fault, by bisecting the graph. */
#include "analysis/locate.h"

#include "analysis/onnx_parts.h"
#include "analysis/onnx_test.h"
#include "base/error.h"
#include "base/json.h"
#include "formats/onnx_make.h"

#include <string.h>

enum {
    MOST_LISTED_NODES = 32
};

typedef struct search {
    study *work;
    const trial_settings *settings;
    const standard *rule;
    /** With its nodes in order. */
    Onnx__Model *model;
    const Onnx__Graph *graph;
    const fault_case *fault;
    /** The names of the outputs at fault and of all that they are computed from. Nothing else is evidence. */
    json_t *suspects;
    /** The inputs, and what each node of the reference gives. */
    tensor_set truth;
    arena memory;
} search;

/* A part has its own fixed shapes, and neither state nor an adapter. Every position is kept, so that parts fit. */
static rabbet_status run_model(const trial_settings *settings, Onnx__Model *model, bool is_part,
                               const tensor_set *inputs, arena *memory, tensor_set *outputs, rabbet_error *error) {
    packed_onnx packed;
    trial_auto run = {0};
    TRY(onnx_pack(model, SIZE_MAX, memory, &packed, error));
    trial_settings changed = *settings;
    changed.model = packed.model;
    changed.no_cache = changed.is_quiet = true;
    changed.open.last_token = false;
    if (is_part) {
        changed.open.shape_count = changed.open.watch_count = 0;
        changed.state = NULL;
    }
    TRY(trial_start(&run, &changed, error));
    return trial_run(&run, inputs, outputs, NULL, error);
}

static rabbet_status find_suspects(search *hunt, rabbet_error *error) {
    const Onnx__Graph *graph = hunt->graph;
    hunt->suspects = hunt->fault->outputs ? json_copy(hunt->fault->outputs) : json_object();
    for (size_t i = graph->n_node; hunt->fault->outputs && i-- > 0;) {
        bool is_suspect = false;
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            is_suspect |= json_object_get(hunt->suspects, graph->node[i]->output[j]) != NULL;
        if (is_suspect && json_object_update_new(hunt->suspects, node_reads(graph->node[i])) != 0)
            return fail_memory(error);
    }
    return hunt->suspects ? RABBET_OK : fail_memory(error);
}

static bool differs(const search *hunt, const tensor_set *outputs, const char *name) {
    const rabbet_tensor *actual = name ? tensor_set_find(outputs, name) : NULL;
    const rabbet_tensor *expected = name ? tensor_set_find(&hunt->truth, name) : NULL;
    finding result;
    return actual && expected && json_object_get(hunt->suspects, name) &&
           judge_output(hunt->rule, NULL, actual, expected, &result, NULL) == RABBET_OK && !result.passed;
}

/* Back from the outputs at fault, through values that differ, to the earliest node on the way. */
static rabbet_status trace_back(const search *hunt, const tensor_set *outputs, size_t *out_node, rabbet_error *error) {
    const Onnx__Graph *graph = hunt->graph;
    json_auto_t *wanted = json_copy(hunt->fault->outputs);
    *out_node = SIZE_MAX;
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

static rabbet_status run_part(search *hunt, const trial_settings *settings, size_t first, size_t last, arena *memory,
                              bool *out_faulty, rabbet_error *error) {
    Onnx__Model *part;
    tensor_set_auto inputs = {0};
    tensor_set_auto outputs = {0};
    TRY(onnx_cut(hunt->model, first, last, &hunt->truth, memory, &part, error));
    for (size_t i = 0; i < part->graph->n_input; i++) {
        const char *name = part->graph->input[i]->name;
        if (tensor_set_find(&hunt->truth, name))
            TRY(tensor_set_copy(&inputs, name, tensor_set_find(&hunt->truth, name), error));
    }
    if (part->graph->n_output)
        TRY(run_model(settings, part, true, &inputs, memory, &outputs, error));
    for (size_t i = 0; i < outputs.count; i++)
        *out_faulty |= differs(hunt, &outputs, outputs.items[i].name);
    return RABBET_OK;
}

/* A part that cannot be made or run tells nothing, unless a run that fails is the fault. */
static bool part_is_faulty(search *hunt, size_t first, size_t last) {
    arena memory = {0};
    rabbet_error error;
    bool is_faulty = false;
    rabbet_status status = run_part(hunt, hunt->settings, first, last, &memory, &is_faulty, &error);
    arena_free(&memory);
    return is_faulty || status_is_finding(status) || (status == RABBET_RUN_FAILED && !hunt->fault->outputs);
}

/* Whether the part alone shows the fault: it goes wrong here, and not on the reference. */
static bool part_reproduces(search *hunt, size_t first, size_t last) {
    rabbet_error error;
    bool is_faulty = false;
    return part_is_faulty(hunt, first, last) &&
           run_part(hunt, &hunt->work->reference_settings, first, last, &hunt->memory, &is_faulty, &error) ==
               RABBET_OK &&
           !is_faulty;
}

/* The latest start of a faulty part that ends at `last`, given that the one from the first node is faulty. Short parts
 * are the likeliest, and the quickest to compile. */
static size_t find_first(search *hunt, size_t last) {
    size_t low = 0;
    size_t high = last;
    for (size_t reach = 1; !low && reach < last; reach *= 4) {
        if (part_is_faulty(hunt, last - reach, last))
            low = last - reach;
        else
            high = last - reach - 1;
    }
    while (low < high) {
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

/* A part has no state, so it is given what the session filled in: a decoder's cache, mask and positions. */
static rabbet_status learn_truth(search *hunt, Onnx__Model *exposed, rabbet_error *error) {
    const tensor_set *inputs = &hunt->fault->inputs;
    if (run_model(&hunt->work->reference_settings, exposed, false, inputs, &hunt->memory, &hunt->truth, error) !=
        RABBET_OK)
        return fail_within(error, RABBET_NOT_FOUND, "the reference cannot show its tensors");
    for (size_t i = hunt->truth.count; i-- > 0;) {
        rabbet_named_tensor copy = hunt->truth.items[i];
        if (strncmp(copy.name, INPUT_COPY_PREFIX, strlen(INPUT_COPY_PREFIX)) == 0)
            TRY(tensor_set_copy(&hunt->truth, copy.name + strlen(INPUT_COPY_PREFIX), copy.tensor, error));
    }
    return tensor_set_copy_all(&hunt->truth, inputs, error);
}

static rabbet_status find_part(search *hunt, size_t *out_first, size_t *out_last, const char **out_method,
                               rabbet_error *error) {
    Onnx__Model *exposed;
    tensor_set_auto outputs = {0};
    const tensor_set *inputs = &hunt->fault->inputs;
    bool can_cut = !hunt->work->settings.open.adapter_count;
    TRY(onnx_expose_all(hunt->model, &hunt->memory, &exposed, error));
    if (can_cut)
        TRY(onnx_expose_inputs(exposed, inputs, &hunt->memory, error));
    TRY(learn_truth(hunt, exposed, error));
    *out_last = SIZE_MAX;
    if (hunt->fault->outputs &&
        run_model(hunt->settings, exposed, false, inputs, &hunt->memory, &outputs, error) == RABBET_OK)
        TRY(trace_back(hunt, &outputs, out_last, error));
    bool survives = *out_last != SIZE_MAX;
    *out_method = survives ? "exposure" : "bisection";
    *out_first = *out_last;
    if (survives && (!can_cut || part_is_faulty(hunt, *out_last, *out_last) || !part_is_faulty(hunt, 0, *out_last)))
        return RABBET_OK;
    if (!survives && !(can_cut && part_is_faulty(hunt, 0, hunt->graph->n_node - 1)))
        return fail(error, RABBET_NOT_FOUND, "it agrees with the reference once the graph is taken apart");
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
    TRY(onnx_sort_nodes(hunt->work->onnx, &hunt->memory, &hunt->model, error));
    hunt->graph = hunt->model->graph;
    TRY(find_suspects(hunt, error));
    TRY(find_part(hunt, &first, &last, &method, error));
    json_t *reproduces = repro_dir ? json_boolean(part_reproduces(hunt, first, last)) : json_null();
    rabbet_status status = onnx_cut(hunt->model, first, last, &hunt->truth, &hunt->memory, &part, error);
    json_t *nodes = json_array();
    for (size_t i = 0; status == RABBET_OK && i < part->graph->n_node && i < MOST_LISTED_NODES; i++)
        nodes = json_push(nodes, node_to_json(part->graph->node[i]));
    *out_found = node_to_json(hunt->graph->node[last]);
    if (json_object_update_new(
            *out_found, json_pack("{s:s, s:o, s:o}", "method", method, "part", nodes, "reproduces", reproduces)) != 0)
        return fail_memory(error);
    if (repro_dir && status == RABBET_OK)
        status = onnx_save_test(part, study_folder(hunt->work, &folder), &hunt->truth, repro_dir, &hunt->memory, error);
    return repro_dir && status != RABBET_OK ? fail_within(error, RABBET_SYSTEM_ERROR, "the part cannot be saved")
                                            : RABBET_OK;
}

rabbet_status locate_divergence(study *work, const trial_settings *settings, const standard *rule,
                                const fault_case *fault, const char *repro_dir, json_t **out_found,
                                rabbet_error *error) {
    TRY(study_parse(work, error));
    if (!work->onnx || !work->onnx->graph->n_node)
        return fail(error, RABBET_NOT_FOUND, "only the nodes of an ONNX model can be told apart");
    if (!work->reference_settings.context)
        study_choose_reference(work, NULL);
    search hunt = {.work = work, .settings = settings, .rule = rule, .fault = fault};
    rabbet_status status = locate(&hunt, repro_dir, out_found, error);
    /* Saving has changed the model's tensors to point into the search's memory. */
    work->onnx = NULL;
    json_decref(hunt.suspects);
    tensor_set_clear(&hunt.truth);
    arena_free(&hunt.memory);
    return status;
}
