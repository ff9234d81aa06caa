/* Locating a disagreement: by exposing every tensor, and where that hides the fault, by bisecting the graph. */
#include "analysis/locate.h"

#include "analysis/onnx_test.h"
#include "base/error.h"
#include "base/json.h"
#include "onnx/cut.h"

#include <string.h>

enum {
    MOST_LISTED_NODES = 32
};

typedef struct search {
    study *work;
    const trial_settings *settings;
    const standard *rule;
    /** The whole model. Each part is cut from a copy. */
    const onnx_graph *graph;
    size_t node_count;
    const fault_case *fault;
    /** The names of the outputs at fault and of all that they are computed from. Nothing else is evidence. */
    name_map suspects;
    /** The inputs, and what each node of the reference gives. */
    tensor_set truth;
    arena memory;
} search;

rabbet_status run_variation(const trial_settings *settings, onnx_model *model, const tensor_set *inputs, arena *memory,
                            tensor_set *outputs, rabbet_error *error) {
    onnx_written written;
    trial_auto run = {0};
    TRY(onnx_write(model, (onnx_write_options){.limit = SIZE_MAX}, memory, &written, error));
    trial_settings changed = *settings;
    changed.model = written.model;
    changed.no_cache = changed.is_quiet = changed.open.no_check = true;
    changed.open.last_token = false;
    TRY(trial_start(&run, &changed, error));
    return trial_run(&run, inputs, outputs, NULL, error);
}

static bool differs(const search *hunt, const tensor_set *outputs, const char *name) {
    const rabbet_tensor *actual = tensor_set_find(outputs, name);
    const rabbet_tensor *expected = tensor_set_find(&hunt->truth, name);
    finding result;
    return actual && expected && name_map_get(&hunt->suspects, name) &&
           judge_output(hunt->rule, NULL, actual, expected, &result, NULL) == RABBET_OK && !result.passed;
}

/* Walks back from the outputs at fault, adding to `reached` what each node on the way reads. With `outputs`, the way
 * leads only through values that differ there. Gives the position of the earliest node on it, or SIZE_MAX. */
static rabbet_status trace_back(search *hunt, const tensor_set *outputs, name_map *reached, size_t *out_position,
                                rabbet_error *error) {
    size_t position = hunt->node_count;
    *out_position = SIZE_MAX;
    ONNX_EACH_BACKWARDS (node, hunt->graph) {
        bool is_on_the_way = false;
        position--;
        for (size_t i = 0; i < node->output_count; i++) {
            const char *name = onnx_name(node->outputs[i]);
            if (name_map_get(&hunt->fault->outputs, name) && !name_map_add(reached, &hunt->memory, name))
                return fail_memory(error);
            is_on_the_way |= name_map_get(reached, name) && (!outputs || differs(hunt, outputs, name));
        }
        if (!is_on_the_way)
            continue;
        *out_position = position;
        ONNX_EACH_WITHIN (inner, node)
            for (size_t i = 0; i < inner->input_count; i++)
                if (inner->inputs[i] && !name_map_add(reached, &hunt->memory, onnx_name(inner->inputs[i])))
                    return fail_memory(error);
    }
    return RABBET_OK;
}

/* Values from the body of a function have no names, and runs tell them apart by name. */
static rabbet_status read_model(const search *hunt, arena *memory, onnx_model **out_model, rabbet_error *error) {
    TRY(study_read_onnx(hunt->work, memory, out_model, error));
    for (size_t i = 0; i < (*out_model)->values.count; i++) {
        onnx_value *value = (*out_model)->values.items[i];
        if (!value->name && !(value->name = arena_format(memory, "rabbet/inlined/%zu", i)))
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status cut_part(const search *hunt, size_t first, size_t last, arena *memory, onnx_model **out_part,
                              rabbet_error *error) {
    TRY(read_model(hunt, memory, out_part, error));
    return onnx_cut(*out_part, first, last, &hunt->truth, error);
}

static rabbet_status run_part(search *hunt, const trial_settings *settings, size_t first, size_t last, arena *memory,
                              bool *out_faulty, rabbet_error *error) {
    onnx_model *part;
    tensor_set_auto inputs = {0};
    tensor_set_auto outputs = {0};
    TRY(cut_part(hunt, first, last, memory, &part, error));
    for (size_t i = 0; i < part->graph->inputs.count; i++) {
        const char *name = onnx_name(part->graph->inputs.items[i]);
        if (tensor_set_find(&hunt->truth, name))
            TRY(tensor_set_copy(&inputs, name, tensor_set_find(&hunt->truth, name), error));
    }
    /* A part has its own fixed shapes, and no state. */
    trial_settings alone = *settings;
    alone.open.shape_count = alone.open.size_count = alone.open.watch_count = 0;
    alone.state = NULL;
    if (part->graph->exit->input_count)
        TRY(run_variation(&alone, part, &inputs, memory, &outputs, error));
    for (size_t i = 0; i < outputs.count; i++)
        *out_faulty |= differs(hunt, &outputs, outputs.items[i].name);
    return RABBET_OK;
}

static bool reference_agrees(search *hunt, size_t first, size_t last) {
    arena memory = {0};
    rabbet_error error;
    bool is_faulty = false;
    rabbet_status status = run_part(hunt, &hunt->work->reference_settings, first, last, &memory, &is_faulty, &error);
    arena_free(&memory);
    return status == RABBET_OK && !is_faulty;
}

/* A part that cannot be made or run tells nothing, unless a run that fails is the fault. A part's shapes are fixed, so
 * what failed in a run may fail as the part compiles. */
static bool part_is_faulty(search *hunt, size_t first, size_t last) {
    arena memory = {0};
    rabbet_error error;
    bool is_faulty = false;
    rabbet_status status = run_part(hunt, hunt->settings, first, last, &memory, &is_faulty, &error);
    arena_free(&memory);
    if (is_faulty || status_is_finding(status) || hunt->fault->outputs.count)
        return is_faulty || status_is_finding(status);
    return status == RABBET_RUN_FAILED || (status == RABBET_COMPILE_FAILED && reference_agrees(hunt, first, last));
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
    size_t high = hunt->node_count - 1;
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
static rabbet_status learn_truth(search *hunt, onnx_model *exposed, rabbet_error *error) {
    const tensor_set *inputs = &hunt->fault->inputs;
    if (run_variation(&hunt->work->reference_settings, exposed, inputs, &hunt->memory, &hunt->truth, error) !=
        RABBET_OK)
        return fail_within(error, RABBET_NOT_FOUND, "the reference cannot show its tensors");
    for (size_t i = hunt->truth.count; i-- > 0;) {
        rabbet_named_tensor copy = hunt->truth.items[i];
        if (strncmp(copy.name, ONNX_INPUT_COPY_PREFIX, strlen(ONNX_INPUT_COPY_PREFIX)) == 0)
            TRY(tensor_set_copy(&hunt->truth, copy.name + strlen(ONNX_INPUT_COPY_PREFIX), copy.tensor, error));
    }
    return tensor_set_copy_all(&hunt->truth, inputs, error);
}

static rabbet_status find_part(search *hunt, size_t *out_first, size_t *out_last, const char **out_method,
                               rabbet_error *error) {
    onnx_model *exposed;
    tensor_set_auto outputs = {0};
    const tensor_set *inputs = &hunt->fault->inputs;
    bool can_cut = !hunt->work->settings.open.adapter_count;
    TRY(read_model(hunt, &hunt->memory, &exposed, error));
    onnx_expose_all(exposed);
    if (can_cut)
        onnx_expose_inputs(exposed, inputs);
    TRY(learn_truth(hunt, exposed, error));
    *out_last = SIZE_MAX;
    if (hunt->fault->outputs.count &&
        run_variation(hunt->settings, exposed, inputs, &hunt->memory, &outputs, error) == RABBET_OK)
        TRY(trace_back(hunt, &outputs, &(name_map){0}, out_last, error));
    /* A vendor may overwrite an exposed tensor that it has computed rightly, so a node counts only once a part that
     * ends in it goes wrong alone. */
    *out_first = *out_last;
    *out_method = "exposure";
    if (*out_last != SIZE_MAX && (!can_cut || part_is_faulty(hunt, *out_last, *out_last)))
        return RABBET_OK;
    if (*out_last == SIZE_MAX || !part_is_faulty(hunt, 0, *out_last)) {
        if (!can_cut || !part_is_faulty(hunt, 0, hunt->node_count - 1))
            return fail(error, RABBET_NOT_FOUND, "it agrees with the reference once the graph is taken apart");
        *out_method = "bisection";
        *out_last = find_last(hunt);
    }
    *out_first = find_first(hunt, *out_last);
    return RABBET_OK;
}

static rabbet_status locate(search *hunt, const char *repro_dir, json_t **out_found, rabbet_error *error) {
    size_t first;
    size_t last;
    const char *method;
    onnx_model *part;
    onnx_model *whole;
    path_buffer folder;
    TRY(read_model(hunt, &hunt->memory, &whole, error));
    hunt->graph = whole->graph;
    ONNX_EACH_IN_GRAPH (node, hunt->graph)
        hunt->node_count++;
    TRY(trace_back(hunt, NULL, &hunt->suspects, &first, error));
    TRY(find_part(hunt, &first, &last, &method, error));
    json_t *reproduces = repro_dir
                             ? json_boolean(part_is_faulty(hunt, first, last) && reference_agrees(hunt, first, last))
                             : json_null();
    rabbet_status status = cut_part(hunt, first, last, &hunt->memory, &part, error);
    json_t *nodes = json_array();
    json_int_t part_size = 0;
    for (const onnx_node *node = status == RABBET_OK ? part->graph->first : NULL; node && !onnx_is_exit(node);
         node = node->next)
        if (part_size++ < MOST_LISTED_NODES)
            nodes = json_push(nodes, node_to_json(node));
    const onnx_node *culprit = hunt->graph->first;
    for (size_t i = 0; i < last; i++)
        culprit = culprit->next;
    *out_found = node_to_json(culprit);
    if (json_object_update_new(*out_found, json_pack("{s:s, s:o, s:I, s:o}", "method", method, "part", nodes,
                                                     "part_size", part_size, "reproduces", reproduces)) != 0)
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
    if (!work->onnx || onnx_is_exit(work->onnx->graph->first))
        return fail(error, RABBET_NOT_FOUND, "only the nodes of an ONNX model can be told apart");
    if (!work->reference_settings.context)
        study_choose_reference(work, NULL);
    search hunt = {.work = work, .settings = settings, .rule = rule, .fault = fault};
    rabbet_status status = locate(&hunt, repro_dir, out_found, error);
    tensor_set_clear(&hunt.truth);
    arena_free(&hunt.memory);
    return status;
}
